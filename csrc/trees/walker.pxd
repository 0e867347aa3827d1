cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastml._native.trees.cut_index cimport CutIndex
from fastml._native.trees.threshold_codes cimport ThresholdCodes


cdef enum:
    CURSORS = 4096  # walks in flight


cdef union Test:
    double threshold
    const uint8_t* right_categories


cdef struct Stop:
    Test test
    uint32_t left   # a leaf is its own left child, and sends every value there
    uint32_t flags  # the feature's position among those in use, above the bits of Flag


cdef struct CodedStop:
    # Half the size, so that a large tree and a large block of codes fit in the L2 cache together.
    uint16_t cut, position  # there are two positions for each feature: gaps are lowest in one and highest in the other
    uint32_t left


cdef struct Block:
    const void* values  # numbers or codes: that of position p and row r is at p * stride + r
    Py_ssize_t stride
    int row_bits
    Py_ssize_t n_rows
    bint has_gaps, is_coded


@cython.final
cdef class Walker:
    cdef Stop* stops  # one for each node
    cdef CodedStop* coded_stops
    cdef object memory, coded_memory
    cdef const int32_t[::1] value_rows  # for each node; for a leaf of a single class k, ~k
    cdef CutIndex index
    cdef const int64_t[::1] roots
    cdef const uint8_t[::1] category_sets
    cdef Py_ssize_t usual_depth

    cdef int add_codes(self, ThresholdCodes codes) except -1
    cdef void encode(self, Py_ssize_t position, const double* values, Block block) noexcept nogil
    cdef void find_leaves(
        self, Block block, Py_ssize_t first_tree, Py_ssize_t n_trees, uint32_t* at
    ) noexcept nogil
