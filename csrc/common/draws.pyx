"""Random samples of rows."""

from libc.stdint cimport uint64_t
from libcpp.algorithm cimport upper_bound

from fastml._native.common.random cimport random_below, random_fraction

import numpy as np


def bootstrap_counts(uint64_t seed, Py_ssize_t n_rows, Py_ssize_t n_draws, const double[::1] cumulative_weights):
    """How often each row comes up in draws with replacement: evenly, or in proportion to its weight."""
    cdef double[::1] counts = np.zeros(n_rows)
    cdef const double* bounds = NULL
    cdef Py_ssize_t draw
    cdef double point
    if cumulative_weights is not None:
        bounds = &cumulative_weights[0]
    with nogil:
        for draw in range(n_draws):
            if bounds:
                point = random_fraction(seed, draw) * bounds[n_rows - 1]
                counts[upper_bound(bounds, bounds + n_rows - 1, point) - bounds] += 1
            else:
                counts[random_below(seed, draw, n_rows)] += 1
    return np.asarray(counts)
