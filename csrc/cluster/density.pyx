"""DBSCAN's three passes, as visitors of any index's neighbours. No list of neighbours is ever stored."""

cimport cython
from libc.stdint cimport int32_t, uint8_t

from fastml._native.common.sets cimport find, unite
from fastml._native.distances.visitor cimport Visitor

import numpy as np


@cython.final
cdef class Weigher(Visitor):
    """Adds the weights of a point's neighbours to its total, until that is enough to make it a core point."""

    cdef const double[::1] weights
    cdef double[::1] totals
    cdef double enough

    def __init__(self, weights, totals, double enough):
        self.weights, self.totals, self.enough = weights, totals, enough

    cdef bint visit(self, int32_t query, int32_t row) noexcept nogil:
        self.totals[self.rows[query]] += self.weights[row]
        return self.totals[self.rows[query]] >= self.enough


@cython.final
cdef class Linker(Visitor):
    """Joins the sets of core points that are neighbours."""

    cdef const uint8_t[::1] is_core
    cdef int32_t[::1] parents

    def __init__(self, is_core, parents):
        self.is_core, self.parents = is_core, parents

    cdef bint visit(self, int32_t query, int32_t row) noexcept nogil:
        if self.is_core[row]:
            unite(&self.parents[0], self.rows[query], row)
        return False


@cython.final
cdef class Adopter(Visitor):
    """Gives a point the lowest label among the core points that it borders."""

    cdef const uint8_t[::1] is_core
    cdef int32_t[::1] labels

    def __init__(self, is_core, labels):
        self.is_core, self.labels = is_core, labels

    cdef bint visit(self, int32_t query, int32_t row) noexcept nogil:
        cdef int32_t* label = &self.labels[self.rows[query]]
        if self.is_core[row] and (label[0] < 0 or self.labels[row] < label[0]):
            label[0] = self.labels[row]
        return label[0] == 0


def number_sets(int32_t[::1] parents, const uint8_t[::1] is_core):
    """A label for each core point, in the order of the clusters' first rows, and -1 for the rest."""
    result = np.full(parents.shape[0], -1, np.int32)
    cdef int32_t[::1] labels = result
    cdef int32_t row, first, count = 0
    for row in range(parents.shape[0]):
        if is_core[row]:
            first = find(&parents[0], row)
            labels[row], count = count if first == row else labels[first], count + (first == row)
    return result
