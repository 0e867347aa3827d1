cimport cython

from fastml._native.common.rows cimport Rows
from fastml._native.distances.formula cimport Formula


@cython.final
cdef class Panels:
    cdef Formula formula
    cdef Rows points  # whose values are not kept alive once they are packed
    cdef readonly Py_ssize_t size  # points in a panel
    cdef Py_ssize_t n_panels
    cdef char* values
    cdef list memory

    cdef void pack(self, Py_ssize_t panel, int thread) noexcept nogil
    cdef void evaluate(self, const void* rows, Py_ssize_t panel, void* tile) noexcept nogil
