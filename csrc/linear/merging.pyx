"""Fewer columns for the same problem, under an L2 penalty.

Most words of a text matrix occur in one row only. The best coefficients of a row's private columns are in proportion to
their values, so one column that holds their length does the work of them all. Empty columns go too.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastml._native.common.rows cimport SparseRows, sparse_rows_of

import numpy as np


def merge_private_columns(matrix):
    """The new (values, columns, starts, shape); and for each old column, its new one and its share of that."""
    cdef SparseRows rows = sparse_rows_of(matrix)
    cdef Py_ssize_t row, entry, column, i, private, width = 0, kept = 0, size = rows.starts[rows.count]
    merged = np.empty(size + 1), np.empty(size + 1, np.int32), np.zeros(rows.count + 1, np.int64)
    mapping = np.zeros(rows.width, np.int32), np.zeros(rows.width)
    cdef double[::1] values = merged[0], shares = mapping[1]
    cdef int32_t[::1] columns = merged[1], targets = mapping[0]
    cdef int64_t[::1] starts = merged[2], entries = np.empty(rows.width + 1, np.int64)
    cdef uint8_t[::1] uses = np.zeros(rows.width, np.uint8)  # 0, 1, or 3 for more
    cdef double length
    with nogil:
        for entry in range(size):
            uses[rows.columns[entry]] = (2 * uses[rows.columns[entry]] + 1) & 3
        for column in range(rows.width):
            i = uses[column] >> 1
            targets[column], shares[column], width = width * i, i, width + i
        for row in range(rows.count):
            private, length = 0, 0
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                column = rows.columns[entry]
                values[kept], columns[kept], entries[private] = rows.values[entry], targets[column], entry
                kept, private = kept + (uses[column] >> 1), private + 1 - (uses[column] >> 1)
            for i in range(private):
                length += rows.values[entries[i]] * rows.values[entries[i]]
            if length != 0:
                length = sqrt(length)
                for i in range(private):
                    targets[rows.columns[entries[i]]] = width
                    shares[rows.columns[entries[i]]] = rows.values[entries[i]] / length
                values[kept], columns[kept], kept, width = length, width, kept + 1, width + 1
            starts[row + 1] = kept
    return (merged[0][:kept], merged[1][:kept], merged[2], (rows.count, max(width, 1))), mapping
