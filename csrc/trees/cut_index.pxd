cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector


@cython.final
cdef class CutIndex:
    cdef vector[double] nodes       # per column, a complete search tree in breadth-first order, from position 1
    cdef vector[Py_ssize_t] starts
    cdef vector[int] depths

    cdef void find_bins(
        self, Py_ssize_t column, const double* values, Py_ssize_t count, int32_t missing_bin, int32_t* bins
    ) noexcept nogil
