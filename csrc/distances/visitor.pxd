from libc.stdint cimport int32_t


cdef class Visitor:
    cdef public const int32_t[::1] rows  # the row of each query, which is one of the points

    cdef bint visit(self, int32_t query, int32_t row) noexcept nogil
