cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libcpp.vector cimport vector


cdef enum:
    CURSORS = 1024  # walks in flight


cdef union Test:
    double threshold
    const uint8_t* right_categories


cdef struct Fork:
    Test test
    uint32_t next   # the fork of its first child that is not a leaf
    uint32_t flags  # the feature's position among those in use, above the bits of Flag


cdef struct Block:
    const double* values  # feature f of row r is at f << row_bits | r
    int row_bits
    Py_ssize_t n_rows
    bint has_gaps


@cython.final
cdef class Walker:
    cdef vector[Fork] forks  # one for each split
    cdef const int64_t[::1] roots
    cdef const uint8_t[::1] category_sets

    cdef void find_leaves(self, Block block, Py_ssize_t first_tree, Py_ssize_t n_trees, uint32_t* leaves) noexcept nogil
