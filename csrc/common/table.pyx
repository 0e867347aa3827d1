"""Columns of numbers, read in place as float64 whatever their type and layout. NaN means missing."""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libcpp.algorithm cimport lower_bound

from fastml._native.common.numbers cimport Number
from fastml._native.common.rows cimport sparse_rows_of
from fastml._native.common.simd cimport Vec
from fastml._native.common.team cimport blocks

import numpy as np

cnp.import_array()


cpdef bint is_readable(array) noexcept:
    """Whether this is a plain NumPy array whose values a Table can read without a copy."""
    if not cnp.PyArray_CheckExact(array):
        return False
    return cnp.PyArray_TYPE(array) <= cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(array)


def is_matrix_of(array, Py_ssize_t n_columns):
    """Whether this is a readable 2-D array with at least one row and just this many columns."""
    if not (is_readable(array) and cnp.PyArray_NDIM(array) == 2):
        return False
    return cnp.PyArray_DIM(array, 0) > 0 and cnp.PyArray_DIM(array, 1) == n_columns


@cython.final
cdef class Table:
    """`data` is a 2-D array, a list of 1-D arrays, a sparse matrix in canonical form, or CompressedRows."""

    def __cinit__(self, data, double missing):
        self.arrays = data
        self.missing = missing
        self.implicit = NAN if missing == 0 else 0
        self.infinite_column = -1
        if cnp.PyArray_Check(data):
            add_matrix(self, data)
        elif isinstance(data, list):
            for column in data:
                self.columns.push_back(first_column(column))
            self.n_rows = len(data[0])
        elif hasattr(data, "starts"):
            self.sparse_rows, self.is_sparse, self.is_by_rows = sparse_rows_of(data), True, True
            self.n_rows = self.sparse_rows.count
        else:
            self.arrays = data.tocsc()
            add_sparse(self, self.arrays)
        self.n_columns = self.sparse_rows.width if self.is_by_rows else self.columns.size()

    def with_rows(self, const Py_ssize_t[::1] rows):
        """Make it just these rows of a dense matrix, without a copy."""
        cdef Py_ssize_t column
        if rows is not None:
            with cython.boundscheck(False):  # there may be none
                self.picked, self.picks, self.n_rows = rows.base, &rows[0], rows.shape[0]
            for column in range(self.n_columns):
                self.columns[column].stored = self.n_rows
        return self

    def with_implicit_gaps(self):
        """Make the cells that a sparse matrix does not store missing, rather than zero."""
        self.implicit = NAN
        return self

    def read_all(self):
        """Read every stored value, only to look for infinities."""
        cdef double[READ_ROWS] values
        cdef Py_ssize_t column, block, stored
        with nogil:
            for column in range(self.n_columns):
                stored = self.columns[column].stored
                for block in range(blocks(stored, READ_ROWS)):
                    self.read_stored(column, block * READ_ROWS, min(stored - block * READ_ROWS, READ_ROWS), values)
        self.was_read = True

    def by_columns(self):
        """The same table with each column contiguous, for many passes down one column at a time."""
        cdef Table table
        if self.is_by_rows:
            table = Table(self.arrays.matrix(), self.missing)
            table.implicit = self.implicit
            return table
        if not cnp.PyArray_Check(self.arrays):
            return self
        return Table(np.asfortranarray(self.arrays), self.missing).with_rows(self.picked)

    def count_stored(self):
        """How many rows each sparse column stores."""
        return np.diff(self.arrays.indptr)

    def stored_rows(self, Py_ssize_t column):
        """The rows that a sparse column stores."""
        return self.arrays.indices[self.arrays.indptr[column]:self.arrays.indptr[column + 1]]

    def take(self, Py_ssize_t column, const Py_ssize_t[::1] entries):
        """Some of a column's stored values."""
        cdef double[::1] values = np.empty(entries.shape[0])
        if self.picks:
            entries = self.picked[np.asarray(entries)]
        with nogil, cython.boundscheck(False):  # there may be none
            self.gather(column, Run(self.columns[column].values, self.columns[column].stride, &entries[0],
                                    entries.shape[0]), &values[0])
        return np.asarray(values)

    cdef void read_stored(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out) noexcept nogil:
        cdef const Column* source = &self.columns[column]
        if self.picks:
            self.gather(column, Run(source.values, source.stride, self.picks + start, count), out)
        else:
            self.gather(column, Run(source.values + start * source.stride, source.stride, NULL, count), out)

    cdef void gather(self, Py_ssize_t column, Run run, double* out) noexcept nogil:
        cdef int dtype = self.columns[column].dtype
        cdef double missing = self.missing
        cdef Py_ssize_t i
        convert(dtype, run, out)
        if missing == missing:
            for i in range(run.count):
                out[i] = or_gap(out[i], missing)
        if dtype >= cnp.NPY_FLOAT and has_infinity(out, run.count):
            self.infinite_column = column

    cdef void read(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out) noexcept nogil:
        """The values in `count` rows from `start`, whether they are stored or not."""
        cdef const Column* source = &self.columns[column]
        cdef Py_ssize_t i, entry
        if not self.is_sparse:
            self.read_stored(column, start, count, out)
            return
        for i in range(count):
            out[i] = self.implicit
        entry = lower_bound(source.rows, source.rows + source.stored, <int32_t>start) - source.rows
        while entry < source.stored and source.rows[entry] < start + count:
            self.read_stored(column, entry, 1, out + source.rows[entry] - start)
            entry += 1

    cdef bint may_hold_infinity(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        """Rules it out for some rows, where that is quicker than reading them a column at a time."""
        if self.was_read or self.is_sparse:
            return False
        if self.picks or not self.is_packed:
            return True
        cdef const char* values = self.columns[0].values + start * self.columns[0].stride
        if self.columns[0].dtype == cnp.NPY_FLOAT:
            return has_infinity(<const float*>values, count * self.n_columns)
        return self.columns[0].dtype == cnp.NPY_DOUBLE and has_infinity(<const double*>values, count * self.n_columns)

    cdef bint spread_rows(
        self, Py_ssize_t start, Py_ssize_t count, const int32_t* positions, double* out, Py_ssize_t stride, bint erases
    ) noexcept nogil:
        """Write what some rows store to out[position * stride + row], or erase it again. Returns whether any is a gap.

        The rest of `out` holds the implicit value. Columns at position -1 land in the stride before `out`.
        """
        cdef SparseRows rows = self.sparse_rows
        cdef double value, missing = self.missing, implicit = self.implicit
        cdef bint has_gaps = implicit != implicit
        cdef Py_ssize_t row, entry
        for row in range(count):
            for entry in range(rows.starts[start + row], rows.starts[start + row + 1]):
                value = implicit if erases else or_gap(rows.values[entry], missing)
                out[positions[rows.columns[entry]] * stride + row] = value
                has_gaps |= value != value
        return has_gaps


cdef inline double or_gap(double value, double missing) noexcept nogil:
    return NAN if (value == missing) | (value == <float>missing) else value  # a float32 column holds it rounded


cdef Column first_column(cnp.ndarray array) except *:
    if not is_readable(array):
        raise TypeError(f"cannot read an array of {array.dtype} in place")
    return Column(cnp.PyArray_BYTES(array), array.strides[0], array.shape[0], NULL, cnp.PyArray_TYPE(array))


cdef int add_matrix(Table table, cnp.ndarray matrix) except -1:
    cdef Py_ssize_t index
    table.n_rows, table.is_packed = matrix.shape[0], cnp.PyArray_IS_C_CONTIGUOUS(matrix)
    table.columns.resize(matrix.shape[1], first_column(matrix))
    for index in range(matrix.shape[1]):
        table.columns[index].values += index * matrix.strides[1]
    return 0


cdef int add_sparse(Table table, matrix) except -1:
    table.row_indices = np.ascontiguousarray(matrix.indices, np.int32)
    cdef const int32_t[::1] rows = table.row_indices
    cdef const Py_ssize_t[::1] starts = matrix.indptr.astype("intp")
    cdef Column* column
    cdef Py_ssize_t index
    table.is_sparse = True
    table.n_rows = matrix.shape[0]
    table.columns.resize(matrix.shape[1], first_column(matrix.data))
    for index in range(starts.shape[0] - 1):
        column = &table.columns[index]
        column.values += starts[index] * column.stride
        with cython.boundscheck(False):  # a column may have no entries
            column.rows = &rows[starts[index]]
        column.stored = starts[index + 1] - starts[index]
    return 0


cdef inline void convert(int dtype, Run run, double* out) noexcept nogil:
    if dtype == cnp.NPY_FLOAT:
        widen(<const float*>run.values, run, out)
    elif dtype == cnp.NPY_DOUBLE:
        widen(<const double*>run.values, run, out)
    elif dtype == cnp.NPY_BYTE:
        widen(<const int8_t*>run.values, run, out)
    elif dtype == cnp.NPY_UBYTE or dtype == cnp.NPY_BOOL:
        widen(<const uint8_t*>run.values, run, out)
    elif dtype == cnp.NPY_SHORT:
        widen(<const int16_t*>run.values, run, out)
    elif dtype == cnp.NPY_USHORT:
        widen(<const uint16_t*>run.values, run, out)
    elif dtype == cnp.NPY_INT:
        widen(<const int32_t*>run.values, run, out)
    elif dtype == cnp.NPY_UINT:
        widen(<const uint32_t*>run.values, run, out)
    elif dtype == cnp.NPY_LONG or dtype == cnp.NPY_LONGLONG:
        widen(<const int64_t*>run.values, run, out)
    else:
        widen(<const uint64_t*>run.values, run, out)


cdef inline void widen(const Number* values, Run run, double* out) noexcept nogil:
    cdef Py_ssize_t i
    if run.picks:
        for i in range(run.count):
            out[i] = (<const Number*>(run.values + run.picks[i] * run.stride))[0]
    elif run.stride == sizeof(Number):  # lets the compiler use vectors
        for i in range(run.count):
            out[i] = values[i]
    else:
        for i in range(run.count):
            out[i] = (<const Number*>(run.values + i * run.stride))[0]


cdef inline bint has_infinity(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, lanes = Vec[floating].lanes(), whole = count - count % lanes
    cdef Vec[floating] largest = Vec[floating].all(0)
    for i in range(whole, count):
        if fabs(values[i]) == INFINITY:
            return True
    for i in range(whole // lanes):
        largest = Vec[floating].load(values + i * lanes).abs().max(largest)  # max keeps its argument over a NaN
    return whole > 0 and largest.largest() == INFINITY
