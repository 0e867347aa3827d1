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


cdef enum Layout:
    CODES        # that of position p and row r is at p * stride + r
    NUMBERS      # likewise, as doubles
    FLOAT_ROWS   # the user's own matrix: at r * stride + columns[p]
    DOUBLE_ROWS


cdef struct Block:
    const void* values
    Layout layout
    Py_ssize_t stride
    const int32_t* columns
    int row_bits
    Py_ssize_t n_rows
    bint has_gaps


@cython.final
cdef class Walker:
    cdef Stop* stops  # one for each node; both kinds are NULL until a walk needs them
    cdef CodedStop* coded_stops
    cdef list memory
    cdef object store
    cdef const int32_t[::1] feature, positions
    cdef const int32_t[::1] value_rows  # for each node; for a leaf of a single class k, ~k
    cdef CutIndex index
    cdef const int64_t[::1] roots
    cdef const uint8_t[::1] category_sets, missing_left
    cdef Py_ssize_t usual_depth

    cdef double mean_depth(self, const double[::1] cover) noexcept
    cdef int add_stops(self) except -1
    cdef int add_codes(self, ThresholdCodes codes) except -1
    cdef void encode(self, Py_ssize_t position, const double* values, Block block) noexcept nogil
    cdef void find_leaves(
        self, Block block, Py_ssize_t first_tree, Py_ssize_t n_trees, uint32_t* at
    ) noexcept nogil
