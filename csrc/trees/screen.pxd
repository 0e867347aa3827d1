# Rules out a sparse feature's thresholds in one pass, with no division. Most of them cannot beat the best so far.
#
# With lambda added to each child's H, and T their total, a split's score is at most
#
#     G^2 / T + (G_left - H_left G / T)^2 T / (H_left H_right),
#
# since alpha and bounds only lower it. The same holds with left and right swapped.

from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Pair, Pairs, doubles

ctypedef fused Real:
    double
    Doubles


cdef enum:
    RUN = 32  # bins that are summed, and then tested as vectors


cdef struct Screen:
    double reg_lambda
    double whole, mean  # T, and G / T
    double height       # what the second term must reach, over T


cdef inline Screen screen_at(double score, Pair total, double reg_lambda) noexcept nogil:
    cdef double whole = total.h() + 2 * reg_lambda, mean = total.g() / whole
    return Screen(reg_lambda, whole, mean, score / whole - mean * mean)


cdef inline Real lead(Screen screen, Real g, Real h) noexcept nogil:
    """Positive if a child with these sums might lift the score above the screen's."""
    cdef Real weight = h + screen.reg_lambda, offset = g - weight * screen.mean
    return offset * offset + weight * (weight - screen.whole) * screen.height


cdef inline bint passes(Screen screen, const Pair* bins, Py_ssize_t count, Py_ssize_t step, Pair* sums) noexcept nogil:
    """Whether any running sum of bins[0], bins[step], ... might. Adds the last one to `sums`."""
    cdef Pair[RUN] running
    cdef Pair so_far = Pair.of(0, 0)
    cdef Doubles leads = doubles(0)
    cdef Py_ssize_t run, i
    cdef Pairs some
    for run in range(count // RUN):
        for i in range(RUN):
            so_far = running[i] = so_far + bins[(run * RUN + i) * step]
        for i in range(RUN // DOUBLE_LANES):
            some = Pairs.load(running + i * DOUBLE_LANES)
            leads = leads.max(lead[Doubles](screen, some.g, some.h))
    cdef double top = leads.largest() if count >= RUN else 0
    for i in range(count - count % RUN, count):
        so_far += bins[i * step]
        top = max(top, lead[double](screen, so_far.g(), so_far.h()))
    sums[0] += so_far
    return top > 0
