"""Sequential minimal optimisation, with second-order choice of pairs (Fan, Chen and Lin, 2005).

One problem covers classification and regression:

    minimise  b.K.b / 2 - y.b + epsilon |b|_1   subject to   low <= b <= high  and  sum(b) = 0.

With the residuals r = y - K b, raising b_i gains at the rate r_i + up_i, and lowering it at -(r_i + down_i). The
offsets up and down are plus or minus epsilon, or infinite at a bound. The *gap* is the highest r + up less the lowest
r + down. At the optimum it is not positive, and the intercept lies between the two.
"""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport nth_element
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, first_best, load_doubles
from fastml._native.common.team cimport blocks

import numpy as np

ctypedef pair[double, int32_t] Ranked

cdef double FLATTEST = 1e-12  # stands in for a curvature that is not positive, as a share of the kernel's values


@cython.final
cdef class Variables:
    cdef double[::1] coefs, residuals
    cdef const double[::1] lows, highs
    cdef double epsilon

    def __init__(self, coefs, residuals, lows, highs, double epsilon):
        self.coefs, self.residuals, self.lows, self.highs, self.epsilon = coefs, residuals, lows, highs, epsilon

    cdef inline double up(self, Py_ssize_t i) noexcept nogil:
        return -INFINITY if self.coefs[i] >= self.highs[i] else -self.epsilon if self.coefs[i] >= 0 else self.epsilon

    cdef inline double down(self, Py_ssize_t i) noexcept nogil:
        return INFINITY if self.coefs[i] <= self.lows[i] else -self.epsilon if self.coefs[i] > 0 else self.epsilon

    def rates(self, const int32_t[::1] rows):
        """r + up and r + down."""
        result = np.empty((2, rows.shape[0]))
        cdef double[:, ::1] rates = result
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            rates[0, i] = self.residuals[rows[i]] + self.up(rows[i])
            rates[1, i] = self.residuals[rows[i]] + self.down(rows[i])
        return result

    def intercept(self, double highest, double lowest):
        """The mean rate of the free variables, or with none the middle of the gap."""
        cdef Py_ssize_t i, count = 0
        cdef double total = 0
        for i in range(self.coefs.shape[0]):
            if self.coefs[i] != 0 and self.lows[i] < self.coefs[i] < self.highs[i]:
                total, count = total + self.residuals[i] + self.up(i), count + 1
        return total / count if count else (highest + lowest) / 2

    def select(self, const int32_t[::1] active, const int32_t[::1] kept, Py_ssize_t size):
        """(highest, lowest, a working set in order): `kept`, and the others that most want to rise or to fall."""
        cdef vector[Ranked] rising, falling
        cdef vector[char] is_chosen
        cdef Py_ssize_t i, row, count = 0, wanted = size - kept.shape[0]
        cdef double rate, highest = -INFINITY, lowest = INFINITY
        result = np.empty(active.shape[0] + 1, np.int32)
        cdef int32_t[::1] chosen = result
        with nogil:
            is_chosen.resize(self.coefs.shape[0], active.shape[0] <= size)
            for i in range(kept.shape[0]):
                is_chosen[kept[i]] = True
            for i in range(active.shape[0]):
                row = active[i]
                highest = max(highest, self.residuals[row] + self.up(row))
                lowest = min(lowest, self.residuals[row] + self.down(row))
            for i in range(active.shape[0]):
                row = active[i]
                if not is_chosen[row]:
                    rate = self.residuals[row] + self.up(row)
                    if rate > lowest:
                        rising.push_back(Ranked(-rate, row))
                    rate = self.residuals[row] + self.down(row)
                    if rate < highest:
                        falling.push_back(Ranked(rate, row))
            choose_first(rising, wanted // 2, is_chosen.data())
            choose_first(falling, wanted // 2, is_chosen.data())
            for i in range(active.shape[0]):
                chosen[count] = active[i]
                count += is_chosen[active[i]]
        return highest, lowest, result[:count]

    def solve(self, const floating[:, ::1] kernel, const int32_t[::1] rows, double gap, Py_ssize_t most_steps):
        """Improve the coefficients of `rows`, whose kernel this is, until their own gap is at most the one given.

        Returns the number of steps. The residuals stay as they were. A vector past the kernel's end must be readable.
        """
        cdef Py_ssize_t i, j, steps = 0, count = rows.shape[0], padded = blocks(count, DOUBLE_LANES) * DOUBLE_LANES
        cdef list memory = []
        cdef double* arrays = <double*>allocate(memory, 4 * padded * 8)
        cdef Working work = Working(padded, arrays, arrays + padded, arrays + 2 * padded, arrays + 3 * padded, 0)
        cdef double step, curvature
        with nogil:
            for i in range(padded):
                work.residuals[i], work.ups[i], work.downs[i], work.diagonal[i] = 0, -INFINITY, INFINITY, 0
            for i in range(count):
                work.residuals[i], work.diagonal[i] = self.residuals[rows[i]], kernel[i, i]
                work.ups[i], work.downs[i] = self.up(rows[i]), self.down(rows[i])
                work.flattest = max(work.flattest, FLATTEST * abs(work.diagonal[i]), 1e-200)
            i = move_and_find_highest(&work, &kernel[0, 0], &kernel[0, 0], 0)
            while steps < most_steps:
                j = find_partner(&work, &kernel[i, 0], i, gap)
                if j < 0:
                    break
                curvature = max(work.diagonal[i] + work.diagonal[j] - 2 * kernel[i, j], work.flattest)
                step = (work.residuals[i] + work.ups[i] - work.residuals[j] - work.downs[j]) / curvature
                step = self.transfer(rows[i], rows[j], step)
                work.ups[i], work.downs[i] = self.up(rows[i]), self.down(rows[i])
                work.ups[j], work.downs[j] = self.up(rows[j]), self.down(rows[j])
                i, steps = move_and_find_highest(&work, &kernel[i, 0], &kernel[j, 0], step), steps + 1
        return steps

    cdef inline double transfer(self, Py_ssize_t i, Py_ssize_t j, double step) noexcept nogil:
        """Raise b_i and lower b_j, stopping exactly on a bound or on zero. Returns the step taken."""
        cdef double ceiling = self.highs[i] if self.coefs[i] >= 0 else 0
        cdef double floor = self.lows[j] if self.coefs[j] <= 0 else 0
        cdef double room_above = ceiling - self.coefs[i], room_below = self.coefs[j] - floor
        step = min(step, room_above, room_below)
        self.coefs[i] = ceiling if step >= room_above * (1 - 1e-14) else self.coefs[i] + step
        self.coefs[j] = floor if step >= room_below * (1 - 1e-14) else self.coefs[j] - step
        return step


cdef int choose_first(vector[Ranked]& ranked, Py_ssize_t count, char* is_chosen) except -1 nogil:
    cdef Py_ssize_t i
    if count < <Py_ssize_t>ranked.size():
        nth_element(ranked.begin(), ranked.begin() + count, ranked.end())
    for i in range(min(count, <Py_ssize_t>ranked.size())):
        is_chosen[ranked[i].second] = True
    return 0


# A working set, padded to whole vectors with variables that cannot move.
cdef struct Working:
    Py_ssize_t count
    double* residuals
    double* ups
    double* downs
    double* diagonal
    double flattest


cdef inline Py_ssize_t move_and_find_highest(
    Working* work, const floating* raised, const floating* lowered, double step
) noexcept nogil:
    cdef Doubles residuals, rates, highest = doubles(-INFINITY), places = Vec[double].counting(), best_places = places
    cdef Working own = work[0]
    cdef Py_ssize_t i = 0
    while i < own.count:
        residuals = load_doubles(own.residuals + i)
        residuals = residuals - (Vec[double].convert(raised + i) - Vec[double].convert(lowered + i)) * step
        residuals.store(own.residuals + i)
        rates = residuals + load_doubles(own.ups + i)
        best_places, highest = places.where(rates > highest, best_places), rates.max(highest)
        i, places = i + DOUBLE_LANES, places + <double>DOUBLE_LANES
    return first_best(highest, best_places)


cdef inline Py_ssize_t find_partner(
    const Working* work, const floating* row, Py_ssize_t first, double gap
) noexcept nogil:
    """The variable whose lowering gains most together with raising `first`, or -1 if the gap is small enough."""
    cdef Doubles rates, gains, curvatures, zero = doubles(0), widest = zero, most = zero
    cdef Doubles places = Vec[double].counting(), best_places = places
    cdef Doubles highest = doubles(work.residuals[first] + work.ups[first])
    cdef Py_ssize_t i = 0
    while i < work.count:
        rates = (highest - load_doubles(work.residuals + i) - load_doubles(work.downs + i)).max(zero)
        curvatures = load_doubles(work.diagonal + i) + work.diagonal[first] - Vec[double].convert(row + i) * 2.0
        gains = rates * rates / curvatures.max(doubles(work.flattest))
        best_places, most, widest = places.where(gains > most, best_places), gains.max(most), widest.max(rates)
        i, places = i + DOUBLE_LANES, places + <double>DOUBLE_LANES
    return first_best(most, best_places) if widest.largest() > gap and most.largest() > 0 else -1
