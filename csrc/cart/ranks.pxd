cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.trees.table cimport Table


cdef struct RankedColumn:
    vector[uint8_t] keys      # `width` bytes for each row, or for each of `rows`
    vector[int32_t] rows      # in a listed column, the ascending rows that do not hold `common`
    vector[int32_t] examples  # for each key, a stored entry that has it, or -1 for the implicit zero
    int width
    uint32_t missing          # the key of a gap, which is the number of distinct values
    uint32_t common
    bint has_missing, categorical
    bint is_thin              # nearly all zero
    bint is_listed            # thin, and from a sparse matrix


@cython.final
cdef class RankedTable:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly object n_categories
    cdef Table table
    cdef vector[RankedColumn] columns

    cdef int rank_column(self, Py_ssize_t index, vector[double]& values, vector[uint64_t]& items) except -1 nogil
    cdef void gather(self, Py_ssize_t column, const uint32_t* rows, Py_ssize_t count, uint32_t* keys) noexcept nogil
    cdef double value(self, Py_ssize_t column, uint32_t key) noexcept nogil


cdef inline uint32_t listed_key(const RankedColumn* column, Py_ssize_t entry) noexcept nogil:
    return (<const uint32_t*>column.keys.const_data())[entry]
