cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libcpp.vector cimport vector

from fastml._native.common.table cimport Table
from fastml._native.trees.cut_index cimport CutIndex

ctypedef fused Code:
    uint8_t
    uint16_t


cdef struct CodedColumn:
    uint8_t* codes        # one for each stored value
    const int32_t* rows   # as in Column
    Py_ssize_t stored
    int n_bins            # of values; a missing value has the code n_bins
    int n_codes
    int common            # the code of most rows, or else any code; in a sparse column, that of the implicit entries
    Py_ssize_t uncommon   # rows with another code


@cython.final
cdef class Codes:
    cdef vector[CodedColumn] columns
    cdef bint wide  # codes take two bytes
    cdef Py_ssize_t n_rows
    cdef Table table
    cdef CutIndex index
    cdef object memory

    cdef void encode_rows(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void encode_column(self, Py_ssize_t column, int thread) noexcept nogil
    cdef void encode(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void count_uncommon(self, Py_ssize_t column, int thread) noexcept nogil


cdef inline int get_code(const uint8_t* codes, Py_ssize_t index, bint wide) noexcept nogil:
    return (<const uint16_t*>codes)[index] if wide else codes[index]


cdef inline void set_code(uint8_t* codes, Py_ssize_t index, bint wide, int code) noexcept nogil:
    if wide:
        (<uint16_t*>codes)[index] = code
    else:
        codes[index] = code


cdef inline Py_ssize_t row_of(CodedColumn column, Py_ssize_t entry) noexcept nogil:
    return column.rows[entry] if column.rows else entry
