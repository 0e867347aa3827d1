cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t
from libcpp.vector cimport vector

from fastml._native.trees.cut_index cimport CutIndex


cdef enum:
    SWEEP_ROWS = 256
    MOST_LEAVES = 256


cdef struct Turn:
    # Rows at `leaf` that pass the test move to `right_leaf`.
    int32_t codes       # where the tested codes start in a block
    int32_t categories  # where the set of right categories starts, or -1 for the test code > cut
    int8_t cut, leaf, right_leaf


@cython.final
cdef class Sweeper:
    cdef CutIndex index
    cdef vector[Turn] turns
    cdef vector[Py_ssize_t] first_turn   # of each tree; its leaves start at first_turn + tree
    cdef const double[:, ::1] leaf_values
    cdef vector[uint8_t] category_sets
    cdef Py_ssize_t n_values

    cdef void encode(self, Py_ssize_t position, const double* values, Py_ssize_t count, int8_t* codes) noexcept nogil
    cdef void add_trees(
        self, const int8_t* codes, Py_ssize_t count, Py_ssize_t tree, Py_ssize_t stop, Py_ssize_t step, double* scores
    ) noexcept nogil
    cdef void sweep(self, Py_ssize_t tree, const int8_t* codes, Py_ssize_t count, uint8_t* leaves) noexcept nogil
