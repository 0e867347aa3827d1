cimport cython
from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from fastml._native.common.table cimport Table
from fastml._native.trees.midpoint cimport cut_between, midpoint


cdef struct RankedColumn:
    uint8_t* keys             # `width` bytes for each row; in a listed column, for each of `rows`
    vector[int32_t] rows      # in a listed column, the ascending rows that do not hold `common`
    int width
    uint32_t missing          # the key of a gap, which is the number of distinct values
    uint32_t common
    bint has_missing, categorical
    bint is_time              # dates or durations, which never come as float32
    bint is_thin              # nearly all zero
    bint is_listed            # thin, and from a sparse matrix
    bint is_raw               # not ranked yet: each node ranks its own rows, and `missing` is above any key
    vector[float] narrow      # the distinct values, if float32 holds them exactly
    vector[double] wide       # and otherwise


cdef struct RowIndex:
    # The entries of the listed columns, row by row. An entry's code is its key plus its column's first code.
    vector[uint32_t] starts, codes
    vector[uint32_t] first_codes, column_of_code


cdef struct Ranker:
    # One thread's room to rank values in.
    vector[double] values
    vector[uint64_t] items
    vector[Py_ssize_t] picks
    RankedColumn node  # the distinct values of the raw column that was last gathered


@cython.final
cdef class RankedTable:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly object n_categories
    cdef Table table
    cdef vector[RankedColumn] columns
    cdef RowIndex by_row      # empty unless index_rows() has found it worth having
    cdef uint8_t[::1] memory  # all the keys in one block, which gets huge pages
    cdef atomic[Py_ssize_t] memory_used

    cdef int index_rows(self) except -1 nogil
    cdef int rank_column(self, Py_ssize_t index, Ranker* ranker) except -1 nogil
    cdef int rank_rows(
        self, Py_ssize_t column, const uint32_t* rows, Py_ssize_t count, uint32_t* keys, Ranker* ranker
    ) except -1 nogil
    cdef uint8_t* allocate(self, Py_ssize_t size) noexcept nogil
    cdef void gather(self, Py_ssize_t column, const uint32_t* rows, Py_ssize_t count, uint32_t* keys) noexcept nogil


cdef inline uint32_t listed_key(const RankedColumn* column, Py_ssize_t entry) noexcept nogil:
    return (<const uint32_t*>column.keys)[entry]


cdef inline double value_of(const RankedColumn* column, uint32_t key) noexcept nogil:
    return column.wide[key] if column.narrow.empty() else column.narrow[key]


cdef inline double threshold_between(const RankedColumn* column, uint32_t below, uint32_t above) noexcept nogil:
    """Midway between two keys' values."""
    if above >= column.missing:  # parts the gaps from all values
        return DBL_MAX
    cdef double low = value_of(column, below), high = value_of(column, above)
    return midpoint(low, high) if column.is_time else cut_between(low, high)
