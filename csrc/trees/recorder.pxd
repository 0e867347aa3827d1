cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector


@cython.final
cdef class Recorder:
    cdef Py_ssize_t n_values
    cdef vector[int64_t] roots
    cdef vector[int32_t] feature, value_row
    cdef vector[double] threshold, gain, cover, value
    cdef vector[uint8_t] missing_left, category_sets

    cdef int begin_tree(self) except -1 nogil
    cdef int add_split(self, int32_t feature, double threshold, bint missing_left, double gain) except -1 nogil
    cdef int add_categories(self, const uint8_t* right, Py_ssize_t n_categories) except -1 nogil
    cdef int32_t add_value(self, const double* values) except -1 nogil
    cdef int add_leaf(self, int32_t value_row, double cover) except -1 nogil
