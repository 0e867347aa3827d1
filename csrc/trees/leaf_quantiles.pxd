cimport cython
from libcpp.vector cimport vector

from fastml._native.common.quantile cimport Weighted
from fastml._native.common.team cimport Team
from fastml._native.trees.partition cimport Leaf, Partition


@cython.final
cdef class LeafQuantiles:
    cdef const double[::1] target, weights
    cdef double quantile, huber_slope, learning_rate
    cdef Team team
    cdef Partition partition
    cdef Leaf* leaves
    cdef const double* scores
    cdef vector[Weighted] residuals
    cdef vector[Py_ssize_t] starts

    cdef int refit(
        self, Partition partition, vector[Leaf]* leaves, const double* scores, double learning_rate
    ) except -1 nogil
    cdef void refit_leaf(self, Py_ssize_t leaf, int thread) noexcept nogil
