cimport cython
from libc.stdint cimport int32_t, uint8_t

from fastml._native.common.rows cimport Rows
from fastml._native.common.team cimport Team
from fastml._native.distances.best cimport Best
from fastml._native.distances.grid cimport Grid, Placed
from fastml._native.distances.index cimport Batch, Index


@cython.final
cdef class Sieve(Index):
    cdef Rows points
    cdef Grid grid
    cdef Py_ssize_t n_panels
    cdef int32_t* panels
    cdef int32_t* offsets  # -|b|^2 / 2, rounded up
    cdef uint8_t* is_stray
    cdef double[::1] errors  # the largest of each panel's points
    cdef double largest_error
    cdef double* scratch   # for packing

    cdef void pack(self, Py_ssize_t index, int thread) noexcept nogil
    cdef Placed place_row(self, const Rows* rows, Py_ssize_t row, double* point, int32_t* words) noexcept nogil
    cdef int search_in_parts(self, query, Best* best, Team team) except -1
    cdef int search_panels(self, queries, Batch batch, Py_ssize_t first, Py_ssize_t end, Team team) except -1
