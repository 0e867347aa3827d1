cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.ranks cimport RankedTable
from fastml._native.cart.scanner cimport Bounds
from fastml._native.cart.splitter cimport Split
from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport Targets
from fastml._native.trees.recorder cimport Recorder


cdef struct Node:
    Py_ssize_t start, count   # its rows, in the tree's list of them
    Py_ssize_t depth
    uint64_t seed
    Py_ssize_t left           # 0 in a leaf; the right child is left + 1
    Py_ssize_t value          # where its prediction starts in `values`, unless it is pure
    int32_t pure_label        # or -1
    int32_t graft             # the limb whose root takes its place, or 0
    Py_ssize_t sides          # where its set of right categories starts in `sets`
    uint32_t below, above     # the children's nearest keys
    double threshold          # NaN if it is yet to be looked up from those
    double weight, impurity
    Bounds bounds             # on its prediction, from the monotonic constraints of the splits above it
    Split split


cdef struct Limb:
    # A sapling's arrays.
    const Node* nodes
    const double* values
    const uint8_t* sets


cdef struct Place:
    const Node* node
    const Limb* limb


@cython.final
cdef class Sapling:
    cdef Targets targets
    cdef Py_ssize_t n_values
    cdef vector[Node] nodes
    cdef vector[double] values
    cdef vector[uint8_t] sets
    cdef vector[Limb] limbs  # the first is kept for its own; the rest are those of:
    cdef list branches

    cdef Py_ssize_t add_node(self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t depth, uint64_t seed) except -1 nogil
    cdef int describe(self, Py_ssize_t index, Tally tally) except -1 nogil
    cdef int keep_sides(self, Py_ssize_t index, const uint8_t* sides, Py_ssize_t n_categories) except -1 nogil
    cdef int graft(self, Py_ssize_t index, Sapling branch) except -1
    cdef Limb as_limb(self) noexcept nogil
    cdef void clear(self) noexcept nogil


@cython.final
cdef class Harvest:
    cdef RankedTable table
    cdef Recorder recorder
    cdef bint keeps_inner_values
    cdef vector[int32_t] n_rows
    cdef vector[double] impurities, medians
    cdef vector[int32_t] pure_rows  # for each class, the row of values that this tree's pure leaves share, or -1

    cdef int add(self, Sapling tree) except -1 nogil
    cdef int add_leaf(self, const Node* node, const double* value) except -1 nogil
    cdef int add_split(self, const Node* node, const double* value, const uint8_t* sets) except -1 nogil
    cdef void place_thresholds(self, const vector[Place]& splits) noexcept nogil
    cdef dict take(self)
