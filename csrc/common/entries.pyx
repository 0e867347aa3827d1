"""Checks on a sparse matrix's entries."""

from libc.stdint cimport int32_t

from fastml._native.common.rows cimport Place

import numpy as np


def are_distinct(const Place[::1] columns, const Place[::1] starts, Py_ssize_t n_columns):
    """Whether no row of a CSR matrix lists a column twice. Much quicker than sorting the rows to see."""
    cdef int32_t[::1] last_seen = np.zeros(n_columns, np.int32)
    cdef Py_ssize_t row, entry
    for row in range(1, starts.shape[0]):
        for entry in range(starts[row - 1], starts[row]):
            if not 0 <= columns[entry] < n_columns or last_seen[columns[entry]] == row:
                return False
            last_seen[columns[entry]] = row
    return True
