cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.ranks cimport RankedTable
from fastml._native.cart.scanner cimport Bounds
from fastml._native.cart.splitter cimport Split
from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport Targets


cdef struct Node:
    Py_ssize_t start, count   # its rows, in the tree's list of them
    Py_ssize_t depth
    uint64_t seed
    Py_ssize_t left           # 0 in a leaf; the right child is left + 1
    Py_ssize_t value          # where its prediction starts in `values`, unless it is pure
    int32_t pure_label        # or -1
    Py_ssize_t sides          # where its set of right categories starts in `sets`
    uint32_t below, above     # the children's nearest keys
    double threshold          # NaN if it is yet to be looked up from those
    double weight, impurity
    Bounds bounds             # on its prediction, from the monotonic constraints of the splits above it
    Split split


@cython.final
cdef class Sapling:
    cdef Targets targets
    cdef Py_ssize_t n_values
    cdef vector[Node] nodes
    cdef vector[double] values
    cdef vector[uint8_t] sets

    cdef Py_ssize_t add_node(self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t depth, uint64_t seed) except -1 nogil
    cdef int describe(self, Py_ssize_t index, Tally tally) except -1 nogil
    cdef int keep_sides(self, Py_ssize_t index, const uint8_t* sides, Py_ssize_t n_categories) except -1 nogil
    cdef int graft(self, Py_ssize_t index, Sapling branch) except -1 nogil
    cdef void clear(self) noexcept nogil
    cdef dict export(self, RankedTable table, bint with_inner_values)
