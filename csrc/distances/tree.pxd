from libc.stdint cimport int32_t

from fastml._native.common.rows cimport Rows
from fastml._native.common.team cimport Team
from fastml._native.distances.best cimport Best
from fastml._native.distances.index cimport Index
from fastml._native.distances.node cimport Node


cdef class Tree(Index):
    cdef Py_ssize_t n_nodes
    cdef Node* nodes
    cdef double* points  # leaf by leaf, each transposed
    cdef int32_t* rows   # the row of each place
    cdef double* shapes  # 2 * width for each node: the low and high corners of its box

    cdef int grow(self, Rows source, Py_ssize_t leaf_size, Team team) except -1
    cdef void fit_box(self, Py_ssize_t index) noexcept nogil
    cdef bint lies_within(self, const double* query, Py_ssize_t node, double distance) noexcept nogil
    cdef bint is_surely_within(self, double gauge, double distance) noexcept nogil
    cdef double least_gauge(self, const double* query, Py_ssize_t node) noexcept nogil
    cdef Py_ssize_t search_one(self, const double* query, Best* best) except -1 nogil
    cdef Py_ssize_t offer_leaf(self, const double* query, const Node* leaf, Best* best) except -1 nogil


cdef inline const double* copy_point(Tree tree, const Node* leaf, Py_ssize_t i, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(tree.metric.width):
        out[j] = tree.points[leaf.first * tree.metric.width + j * leaf.count + i]
    return out
