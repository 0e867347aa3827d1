from libc.stdint cimport int32_t

from fastml._native.common.team cimport Team
from fastml._native.distances.node cimport ALIKE, Node
from fastml._native.distances.tree cimport Tree


# Arrays are by place in the tree, and padded by a block.
cdef class Partners:
    cdef Tree tree
    cdef Team team
    cdef list memory
    cdef double* groups      # a point's partner must be of another group
    cdef double* spreads     # with these, a pair's cost is its gauge over their sum; otherwise NULL
    cdef double* node_groups   # the group of all a node's points, or -1
    cdef double* node_spreads  # the largest
    cdef int32_t* above  # each node's parent
    cdef double* costs
    cdef int32_t* partners
    cdef double* points      # one for each thread

    cdef int begin(self, Tree tree, Team team) except -1
    cdef double* by_place(self) except NULL
    cdef int search_all(self) except -1 nogil
    cdef void search_nodes(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void search_leaf(self, Py_ssize_t leaf, int thread) noexcept nogil
    cdef void search_block(
        self, Py_ssize_t leaf, Py_ssize_t first, double* limits, int32_t* found, int thread
    ) noexcept nogil


cdef inline Py_ssize_t distinct_count(const Node* leaf) noexcept nogil:
    """The first of a leaf's equal points stands for them all."""
    return 1 if leaf.column == ALIKE else leaf.count
