cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.ranks cimport RankedTable
from fastml._native.cart.sapling cimport Node, Sapling
from fastml._native.cart.splitter cimport Split, Splitter
from fastml._native.common.team cimport Team


cdef struct Sample:
    # What one tree is grown on.
    uint32_t* rows
    const double* weights       # indexed by row
    double weight
    const Py_ssize_t* features  # they ascend, and may repeat
    Py_ssize_t n_features


@cython.final
cdef class Builder:
    cdef RankedTable table
    cdef Splitter splitter
    cdef Sapling sapling
    cdef Team team
    cdef Sample sample
    cdef Py_ssize_t max_depth, min_rows_to_split, max_leaves, max_features
    cdef double min_weight_share, min_gain_share
    cdef vector[Py_ssize_t] features, swaps, drawn
    cdef vector[uint32_t] place_of, unlisted  # places in `features`: each column's first, and the unlisted columns'
    cdef vector[uint64_t] held                # a collected node's features, keyed by the step that draws them
    cdef vector[uint32_t] parted
    cdef vector[uint8_t] sides

    cdef int begin(self, Sample sample) except -1 nogil
    cdef int grow(self) except -1 nogil
    cdef int grow_best_first(self) except -1 nogil
    cdef int open(self, Py_ssize_t index) except -1 nogil
    cdef int search(self, Py_ssize_t index) except -1 nogil
    cdef bint is_worth_collecting(self, const Node* node) noexcept nogil
    cdef Py_ssize_t draw_held(self, const Node* node) except -1 nogil
    cdef Py_ssize_t next_feature(self, const Node* node, Py_ssize_t step) except -1 nogil
    cdef int draw_shuffled(self, const Node* node) except -1 nogil
    cdef int draw_scrambled(self, const Node* node) except -1 nogil
    cdef void forget_draws(self) noexcept nogil
    cdef int accept(self, Py_ssize_t index, Split split) except -1 nogil
    cdef int divide(self, Py_ssize_t index) except -1 nogil
    cdef int bound_children(self, Node* node) except -1 nogil
    cdef void mark_threshold_sides(self, Node* node, const uint32_t* keys) noexcept nogil
