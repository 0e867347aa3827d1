from libcpp.vector cimport vector

from fastml._native.trees.partition cimport Leaf, Partition


cdef class Refit:
    cdef Partition partition
    cdef Leaf* leaves
    cdef const double* scores

    cdef int refit(self, Partition partition, vector[Leaf]* leaves, const double* scores) except -1 nogil
    cdef double prepare(self, Py_ssize_t n_leaves) except -1 nogil
    cdef int finish(self, Py_ssize_t n_leaves) except -1
    cdef void run_task(self, Py_ssize_t leaf, int thread) noexcept nogil
    cdef double value_of(self, Py_ssize_t leaf) noexcept nogil
