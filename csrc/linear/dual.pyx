"""Dual coordinate descent for a linear SVM on sparse rows (Hsieh and others, 2008).

The coefficients are w = the sum of a_i y_i [x_i, bias], for duals a and signs y.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint64_t

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.random cimport random_below
from fastml._native.common.rows cimport SparseRows, add_sparse, sparse_dot, sparse_rows_of
from fastml._native.common.team cimport Team

import numpy as np


cdef class DualDescent:
    """`signs`, `duals` and `w` have a row for each output. The last two are improved in place."""

    cdef object matrix
    cdef SparseRows rows
    cdef double bias
    cdef const double[:, ::1] signs
    cdef const double[::1] caps
    cdef double[:, ::1] duals, w
    cdef double[::1] squares

    def __init__(self, matrix, double bias, signs, caps, duals, w):
        self.matrix, self.rows, self.bias = matrix, sparse_rows_of(matrix), bias
        self.signs, self.caps, self.duals, self.w = signs, caps, duals, w
        self.squares = np.full(self.rows.count, bias * bias)
        cdef Py_ssize_t row, entry
        for row in range(self.rows.count):
            for entry in range(self.rows.starts[row], self.rows.starts[row + 1]):
                self.squares[row] += self.rows.values[entry] * self.rows.values[entry]

    def descend(self, double enough, Py_ssize_t most_epochs, Team team):
        """Until no row's slope exceeds `enough`. Returns the number of epochs."""
        cdef int32_t[::1] order = np.arange(self.rows.count, dtype=np.int32)
        cdef Py_ssize_t i, entry, line, active = self.rows.count, epochs = 0
        cdef double slope, worst = INFINITY, hopeless
        with nogil:
            while worst > enough and epochs < most_epochs:
                team.check()
                shuffle(&order[0], active, epochs)
                i, hopeless, worst, epochs = 0, 0.5 * worst, 0, epochs + 1
                while i < active:
                    entry = self.rows.starts[order[min(i + 3, active - 1)]]
                    for line in range(4):
                        prefetch(self.rows.values + entry + 8 * line)
                        prefetch(self.rows.columns + entry + 8 * line)
                    slope = self.improve(order[i])
                    if -slope > hopeless:  # it will probably stay there
                        active -= 1
                        order[i] = order[active]
                    else:
                        i, worst = i + 1, max(worst, slope)
        return epochs

    cdef double improve(self, Py_ssize_t row) noexcept nogil:
        """Returns the size of the row's slope, negated if that only presses it against a bound."""
        return 0

    cdef inline double margin(self, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
        return sparse_dot(&self.rows, row, &self.w[k, 0]) + self.bias * self.w[k, self.rows.width]

    cdef inline bint set_dual(self, Py_ssize_t row, Py_ssize_t k, double dual) noexcept nogil:
        """Returns whether it changed."""
        cdef double step = (dual - self.duals[k, row]) * self.signs[k, row]
        if step:
            self.duals[k, row] = dual
            self.w[k, self.rows.width] += step * self.bias
            add_sparse(&self.rows, row, step, False, &self.w[k, 0])
        return step != 0


@cython.final
cdef class HingeDescent(DualDescent):
    """Minimises |w|^2 / 2 + the sum of (softness_i a_i^2 / 2 - a_i) over 0 <= a_i <= cap_i."""

    cdef const double[::1] softness

    def __init__(self, softness, *descent):
        super().__init__(*descent)
        self.softness = softness

    cdef double improve(self, Py_ssize_t row) noexcept nogil:
        cdef double dual = self.duals[0, row], softness = self.softness[row]
        cdef double slope = self.signs[0, row] * self.margin(row, 0) - 1 + softness * dual
        dual = min(max(dual - slope / (self.squares[row] + softness), 0.0), self.caps[row])
        return fabs(slope) if self.set_dual(row, 0, dual) else -fabs(slope)


@cython.final
cdef class JointDescent(DualDescent):
    """Crammer and Singer's. A row splits its cap among the classes. Its dual for a rival is that rival's part, and for
    its own class the sum of those.
    """

    cdef double[::1] parts

    def __init__(self, *descent):
        super().__init__(*descent)
        self.parts = np.empty(self.w.shape[0])

    cdef double improve(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t k, own = 0, outputs = self.parts.shape[0]
        cdef double part, score, cap = self.caps[row], square = self.squares[row], rivals = 0
        cdef double best = -INFINITY, second = -INFINITY, worst_held = INFINITY
        for k in range(outputs):
            part, score = self.duals[k, row], self.margin(row, k)
            if self.signs[k, row] > 0:
                own, part, score = k, cap - part, score - 1
            best, second = max(best, score), max(second, min(best, score))
            worst_held = min(worst_held, score) if part > 1e-12 * cap else worst_held
            self.parts[k] = part + score / (square if square else 1 / cap)
        if best == worst_held:
            return second - best
        cdef double level = water_level(&self.parts[0], outputs, cap)
        for k in range(outputs):
            if k != own:
                self.set_dual(row, k, max(self.parts[k] - level, 0.0))
                rivals += self.duals[k, row]
        self.set_dual(row, own, rivals)
        return best - worst_held


cdef inline double water_level(const double* values, Py_ssize_t size, double volume) noexcept nogil:
    """The level above which the values sum to the volume (Michelot, 1986)."""
    cdef double total, count, level = -INFINITY
    cdef Py_ssize_t k
    while True:
        total = count = 0
        for k in range(size):
            total, count = total + (values[k] if values[k] > level else 0), count + (values[k] > level)
        if not (count and (total - volume) / count > level):
            return level
        level = (total - volume) / count


cdef void shuffle(int32_t* items, Py_ssize_t count, uint64_t seed) noexcept nogil:
    cdef Py_ssize_t i, other
    for i in range(1, count):
        other = random_below(seed, i, i + 1)
        items[i], items[other] = items[other], items[i]
