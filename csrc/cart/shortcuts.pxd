# Ways to avoid sorting, for a SCALAR target centred on zero. With L the weighted sum on the left,
#
#     gain = L^2 W / (W_left W_right)

from libc.math cimport INFINITY
from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t

from fastml._native.cart.tally cimport Tally
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Mask, Pair, Pairs, Vec, doubles, load_doubles
from fastml._native.common.sort cimport index_of, key_of, keyed
from fastml._native.common.team cimport blocks


cdef enum:
    TINY_ROWS = 32


cdef struct RowCut:
    double gain, left_weight
    uint32_t last_left


cdef inline Doubles gains(Doubles left_sum, Doubles left, double whole, double least) noexcept nogil:
    cdef Doubles right = doubles(whole) - left
    return (left_sum * left_sum * whole / (left * right)).where(left.min(right) >= least, doubles(-INFINITY))


cdef inline RowCut cut_after(Tally tally, const uint32_t* keys, uint32_t last_left) noexcept nogil:
    cdef const Pair* pairs = <const Pair*>tally.of_rows.data()
    cdef Doubles zero = doubles(0), sums = zero, weights = zero
    cdef Py_ssize_t i
    cdef Mask[double] goes_left
    cdef Pairs some
    for i in range(blocks(tally.count, DOUBLE_LANES)):  # both arrays are padded to whole vectors
        some = Pairs.load(pairs + i * DOUBLE_LANES)
        goes_left = Vec[double].convert(keys + i * DOUBLE_LANES) <= last_left
        goes_left = goes_left & (Vec[double].counting() < tally.count - i * DOUBLE_LANES)
        sums, weights = sums + some.g.where(goes_left, zero), weights + some.h.where(goes_left, zero)
    cdef double left_sum = sums.sum(), left = weights.sum()
    return RowCut(left_sum * left_sum * tally.weight / (left * (tally.weight - left)), left, last_left)


cdef inline bint cut_tiny_node(
    Tally tally, const uint32_t* keys, uint32_t highest, double least, double to_beat, double margin, RowCut* cut
) noexcept nogil:
    """Every row's key is a candidate, and a vector of candidates sums the rows that go left of each."""
    cdef double[TINY_ROWS + 2 * DOUBLE_LANES] values, scores, left_weights
    cdef const Pair* pairs = <const Pair*>tally.of_rows.data()
    cdef Doubles[2] candidates, left_sum, left
    cdef Doubles score, refused = doubles(-INFINITY), top = refused, zero = doubles(0)
    cdef Py_ssize_t i, v, half, count = tally.count
    cdef uint64_t best = UINT64_MAX
    cdef Mask[double] goes_left
    for half in range(2):
        doubles(highest).store(values + count + half * DOUBLE_LANES)
    for i in range(count):
        values[i] = keys[i]
    for v in range(blocks(count, 2 * DOUBLE_LANES)):  # two vectors at a time, so that their sums overlap
        for half in range(2):
            candidates[half] = load_doubles(values + (2 * v + half) * DOUBLE_LANES)
            left_sum[half] = left[half] = zero
        for i in range(count):
            for half in range(2):
                goes_left = candidates[half] >= values[i]
                left_sum[half] = left_sum[half] + doubles(pairs[i].g()).where(goes_left, zero)
                left[half] = left[half] + doubles(pairs[i].h()).where(goes_left, zero)
        for half in range(2):
            score = gains(left_sum[half], left[half], tally.weight, least).where(candidates[half] < highest, refused)
            score.store(scores + (2 * v + half) * DOUBLE_LANES)
            left[half].store(left_weights + (2 * v + half) * DOUBLE_LANES)
            top = score.max(top)
    cut.gain = top.largest()
    if not cut.gain > to_beat:
        return False
    for i in range(count):
        best = min(best, keyed(keys[i], i) | -<uint64_t>(scores[i] < cut.gain - margin))
    cut.last_left, cut.left_weight = key_of(best), left_weights[index_of(best)]
    return True


cdef inline Py_ssize_t mark_promising_bins(
    Tally tally, Py_ssize_t n_bins, Pair before, double floor, uint8_t* promising
) noexcept nogil:
    """Mark the bins inside which a cut might gain `floor`, and return how many there are.

    Whatever the order of a bin's rows, their running (sum, weight) stays in the parallelogram whose far corners are
    "all the highest values first" and "all the lowest first". The gain is convex, so it peaks at a corner.
    """
    cdef const Pair* bins = <const Pair*>tally.of_bins.data()
    cdef double lowest = tally.lowest, highest = tally.highest, whole = tally.weight
    cdef double per_spread = 1 / (highest - lowest), high, low
    cdef Py_ssize_t index, marked = 0
    cdef bint reaches
    for index in range(n_bins):
        high = (bins[index].g() - lowest * bins[index].h()) * per_spread
        low = bins[index].h() - high
        reaches = reaches_floor(before.g() + high * highest, before.h() + high, whole, floor)
        reaches |= reaches_floor(before.g() + low * lowest, before.h() + low, whole, floor)
        reaches &= bins[index].h() > 0
        promising[index] |= reaches
        marked += reaches
        before += bins[index]
    return marked


cdef inline bint listed_cut_reaches(
    Tally tally, const uint64_t* items, Py_ssize_t count, uint32_t common, double floor
) noexcept nogil:
    """Whether a cut might gain `floor`. The sorted items are summed from each end, up to `common`."""
    cdef const Pair* pairs = <const Pair*>tally.of_rows.data()
    cdef Pair low = Pair.of(0, 0), high = low
    cdef Py_ssize_t i, first = 0
    cdef bint reaches = False, is_cut
    while first < count and key_of(items[first]) < common:
        low += pairs[index_of(items[first])]
        first += 1
        is_cut = first == count or key_of(items[first]) != key_of(items[first - 1])
        reaches |= is_cut & reaches_floor(low.g(), low.h(), tally.weight, floor)
    for i in reversed(range(first, count)):
        high += pairs[index_of(items[i])]
        is_cut = i == 0 or key_of(items[i]) != key_of(items[i - 1])
        reaches |= is_cut & reaches_floor(high.g(), high.h(), tally.weight, floor)
    return reaches


cdef inline bint reaches_floor(double left_sum, double left, double whole, double floor) noexcept nogil:
    return left_sum * left_sum * whole > floor * left * (whole - left)
