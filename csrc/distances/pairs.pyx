"""The exact distances of listed pairs of points."""

from libc.stdint cimport int32_t

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.rows cimport Rows, copy_row, row_address, rows_of
from fastml._native.distances.metric cimport Metric, add_term, distance_of, metric_of

import numpy as np


def measure_pairs(points, const int32_t[::1] firsts, const int32_t[::1] seconds, str name, double p):
    cdef Rows rows = rows_of(points)
    cdef Metric metric = metric_of(name, p, rows.width)
    cdef double[::1] a = np.empty(rows.width), b = np.empty(rows.width)
    result = np.empty(firsts.shape[0])
    cdef double[::1] distances = result
    cdef Py_ssize_t i, j
    cdef double gauge
    with nogil:
        for i in range(firsts.shape[0]):
            prefetch(row_address(&rows, firsts[min(i + 16, firsts.shape[0] - 1)]))
            prefetch(row_address(&rows, seconds[min(i + 16, firsts.shape[0] - 1)]))
            copy_row(&rows, firsts[i], &a[0], 1)
            copy_row(&rows, seconds[i], &b[0], 1)
            gauge = 0
            for j in range(rows.width):
                gauge = add_term(&metric, gauge, a[j] - b[j])
            distances[i] = distance_of(&metric, gauge, &a[0], &b[0], 1)
    return result
