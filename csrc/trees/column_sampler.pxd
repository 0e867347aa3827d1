cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libcpp.vector cimport vector


@cython.final
cdef class ColumnSampler:
    cdef double by_tree, by_level, by_node
    cdef uint64_t seed
    cdef Py_ssize_t n_columns
    cdef vector[uint8_t] everything, of_tree
    cdef vector[uint8_t] of_levels, of_nodes  # rows of n_columns flags
    cdef vector[int] scratch

    cdef int begin_tree(self, uint64_t seed) except -1 nogil
    cdef int prepare(self, Py_ssize_t position, int depth, uint64_t node_seed) except -1 nogil
    cdef const uint8_t* allowed(self, Py_ssize_t position, int depth) noexcept nogil
    cdef void draw(self, const uint8_t* among, double share, uint64_t seed, uint8_t* out) noexcept nogil
