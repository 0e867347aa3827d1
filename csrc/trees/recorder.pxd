cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector


cdef struct Record:
    double threshold, gain, cover
    int64_t categories
    int32_t feature, left
    uint8_t missing_left


@cython.final
cdef class Recorder:
    cdef Py_ssize_t n_values
    cdef vector[int64_t] roots
    cdef vector[Record] records
    cdef vector[double] values
    cdef vector[uint8_t] category_sets

    cdef int begin_tree(self) except -1 nogil
    cdef int add_node(self, const double* values, double cover) except -1 nogil
    cdef void set_split(self, Py_ssize_t node, int32_t feature, int32_t left, bint missing_left, double gain) noexcept nogil
    cdef void set_threshold(self, Py_ssize_t node, double threshold) noexcept nogil
    cdef int set_categories(self, Py_ssize_t node, const uint8_t* right, Py_ssize_t n_bytes) except -1 nogil
