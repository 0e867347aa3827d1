cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._native.common.rows cimport SparseRows


cdef enum:
    READ_ROWS = 256  # values read at a time into a buffer on the stack


cdef struct Column:
    const char* values
    Py_ssize_t stride     # bytes from one stored value to the next
    Py_ssize_t stored     # every row of a dense column; the explicit entries of a sparse one
    const int32_t* rows   # the ascending row of each stored value, or NULL in a dense column
    int dtype             # NumPy's type number


cdef struct Run:
    const char* values
    Py_ssize_t stride
    const Py_ssize_t* picks  # which values to read, or NULL for the first `count`
    Py_ssize_t count


@cython.final
cdef class Table:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly Py_ssize_t infinite_column  # a column in which a read has met infinity, or -1
    cdef readonly bint is_sparse
    cdef bint was_read    # in full, so `infinite_column` is settled
    cdef vector[Column] columns
    cdef bint is_by_rows  # then it has no `columns`, and only `spread_rows` reads it
    cdef SparseRows sparse_rows
    cdef bint is_packed   # a C-ordered matrix
    cdef const Py_ssize_t* picks  # the rows of a dense matrix that it consists of, or NULL for all
    cdef object picked
    cdef double missing   # a value that reads as NaN
    cdef readonly double implicit  # what the entries that a sparse column leaves out read as
    cdef object arrays, row_indices  # keep the memory alive

    cdef void read_stored(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out) noexcept nogil
    cdef void gather(self, Py_ssize_t column, Run run, double* out) noexcept nogil
    cdef void read(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out) noexcept nogil
    cdef bint may_hold_infinity(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil
    cdef bint spread_rows(
        self, Py_ssize_t start, Py_ssize_t count, const int32_t* positions, double* out, Py_ssize_t stride, bint erases
    ) noexcept nogil
