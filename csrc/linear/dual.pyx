"""Dual coordinate descent for a linear SVM on sparse rows (Hsieh and others, 2008).

It minimises |w|^2 / 2 + sum of (softness_i a_i^2 / 2 - a_i) over 0 <= a_i <= cap_i,
where w = sum of a_i y_i [x_i, bias].
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint64_t

from fastml._native.common.random cimport random_below
from fastml._native.common.rows cimport SparseRows, add_sparse, prefetch, sparse_dot, sparse_rows_of
from fastml._native.common.team cimport Team

import numpy as np


def descend(
    matrix, double bias, const double[::1] signs, const double[::1] softness, const double[::1] caps, double[::1] duals,
    double[::1] w, double enough, Py_ssize_t most_epochs, Team team
):
    """Improve `duals` and `w` until no row's slope exceeds `enough`. Returns the number of epochs."""
    cdef SparseRows rows = sparse_rows_of(matrix)
    cdef int32_t[::1] order = np.arange(rows.count, dtype=np.int32)
    cdef double[::1] curvatures = np.empty(rows.count)
    cdef Py_ssize_t i, row, entry, line, active = rows.count, epochs = 0
    cdef double slope, step, total, worst = INFINITY, hopeless
    with nogil:
        for row in range(rows.count):
            total = softness[row] + bias * bias
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                total += rows.values[entry] * rows.values[entry]
            curvatures[row] = total
        while worst > enough and epochs < most_epochs:
            team.check()
            shuffle(&order[0], active, epochs)
            i, hopeless, worst, epochs = 0, 0.5 * worst, 0, epochs + 1
            while i < active:
                row, entry = order[i], rows.starts[order[min(i + 3, active - 1)]]
                for line in range(4):
                    prefetch(rows.values + entry + 8 * line)
                    prefetch(rows.columns + entry + 8 * line)
                slope = signs[row] * (sparse_dot(&rows, row, &w[0]) + bias * w[rows.width]) - 1
                slope += softness[row] * duals[row]
                step = min(max(duals[row] - slope / curvatures[row], 0.0), caps[row]) - duals[row]
                if step:
                    worst, duals[row], step = max(worst, fabs(slope)), duals[row] + step, step * signs[row]
                    w[rows.width] += step * bias
                    add_sparse(&rows, row, step, False, &w[0])
                elif fabs(slope) > hopeless:  # pressed against a bound, where it will probably stay
                    active -= 1
                    order[i] = order[active]
                    continue
                i += 1
    return epochs


cdef void shuffle(int32_t* items, Py_ssize_t count, uint64_t seed) noexcept nogil:
    cdef Py_ssize_t i, other
    for i in range(1, count):
        other = random_below(seed, i, i + 1)
        items[i], items[other] = items[other], items[i]
