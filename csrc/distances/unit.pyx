"""Rows scaled to length one, with the same bits whether they are dense or sparse. A zero row stays zero."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t

from fastml._native.common.rows cimport Rows, copy_row, rows_of
from fastml._native.common.simd cimport rounded
from fastml._native.common.team cimport Team

import numpy as np

cdef Py_ssize_t CELLS_AT_ONCE = 1 << 16


def unit_rows(points, Team team):
    out = np.empty(points.shape)
    step = max(1, CELLS_AT_ONCE // points.shape[1])
    team.map(lambda first: write_unit_rows(points, first, out[first:first + step]), range(0, len(out), step))
    return out


cdef write_unit_rows(points, Py_ssize_t first, double[:, ::1] out):
    cdef Rows rows = rows_of(points)
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            copy_row(&rows, first + i, &out[i, 0], 1)
            normalise(&out[i, 0], rows.width)


def normalise_sparse(double[::1] values, const int64_t[::1] starts):
    cdef Py_ssize_t row
    with nogil:
        for row in range(starts.shape[0] - 1):
            with cython.boundscheck(False):  # there may be no entries
                normalise(&values[0] + starts[row], starts[row + 1] - starts[row])


cdef void normalise(double* values, Py_ssize_t count) noexcept nogil:
    """Dividing by the largest value first gives multiples of a row the very same result, and cannot overflow."""
    cdef double largest = 0, squares = 0
    cdef Py_ssize_t j
    for j in range(count):
        largest = max(largest, fabs(values[j]))
    if largest:
        for j in range(count):
            values[j] /= largest
        for j in range(count):
            squares += rounded(values[j] * values[j])
        squares = 1 / sqrt(squares)
        for j in range(count):
            values[j] *= squares
