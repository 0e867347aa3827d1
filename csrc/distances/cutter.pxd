cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from fastml._native.common.rows cimport Rows
from fastml._native.distances.node cimport Node


@cython.final
cdef class Cutter:
    cdef vector[Node] nodes
    cdef Py_ssize_t width, leaf_size
    cdef double* points[2]  # a node at depth d is in buffer d % 2, and every leaf ends in buffer 0
    cdef int32_t* rows[2]
    cdef uint32_t* places
    cdef uint32_t* in_order  # 0, 1, 2, ...
    cdef uint8_t* sides
    cdef list memory

    cdef int grow(self, const Rows* source, int32_t* rows, Py_ssize_t count, double* points) except -1
    cdef int split(self, Py_ssize_t index, int depth) except -1 nogil
    cdef void choose_cut(self, Node* node, const double* points) noexcept nogil
    cdef Py_ssize_t part(self, Node node, int buffer) noexcept nogil
