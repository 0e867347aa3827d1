cimport cython
from libc.stdint cimport int32_t, uint16_t
from libcpp.vector cimport vector


cdef struct Grid:
    double origin, scale, last_cell
    Py_ssize_t cuts, cells  # where its parts of those vectors start
    int reach               # a power of two above the number of cuts in any one cell


@cython.final
cdef class CutIndex:
    cdef vector[Grid] grids
    cdef vector[double] cuts      # each column's are followed by `reach` infinities
    cdef vector[uint16_t] cells   # the number of cuts in earlier cells

    cdef int add_column(self, const double* cuts, Py_ssize_t count) except -1
    cdef void find_bins(
        self, Py_ssize_t column, const double* values, Py_ssize_t count, int32_t missing_bin, int32_t* bins
    ) noexcept nogil
