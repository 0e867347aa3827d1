"""For work on neighbours that are too many to store."""

from libc.stdint cimport int32_t


cdef class Visitor:
    cdef bint visit(self, int32_t query, int32_t row) noexcept nogil:
        """Called on any thread, but on only one for each query. Returns whether the query needs no more."""
        return True
