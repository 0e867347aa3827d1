# Read-only views of a matrix by rows. Whoever makes one keeps the matrix alive.

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.stdint cimport int32_t, int64_t

from fastml._native.common.intrinsics cimport prefetch

# The index type of a SciPy sparse matrix.
ctypedef fused Place:
    int32_t
    int64_t


cdef struct Rows:
    const char* values
    Py_ssize_t count, width
    bint is_single  # float32 rather than float64


cdef struct SparseRows:
    const double* values
    const int32_t* columns  # distinct within a row, and for distances ascending
    const int64_t* starts
    Py_ssize_t count, width


cdef inline Rows rows_of(cnp.ndarray matrix) except *:
    cdef int kind = cnp.PyArray_TYPE(matrix)
    if cnp.PyArray_NDIM(matrix) != 2 or not cnp.PyArray_ISCARRAY_RO(matrix) or not (
        kind == cnp.NPY_FLOAT or kind == cnp.NPY_DOUBLE
    ):
        raise TypeError("expected a C-ordered matrix of float32 or float64")
    return Rows(cnp.PyArray_BYTES(matrix), matrix.shape[0], matrix.shape[1], kind == cnp.NPY_FLOAT)


cdef inline SparseRows sparse_rows_of(matrix) except *:
    """For the CompressedRows of fastml._base.numbers."""
    cdef const double[::1] values = matrix.values
    cdef const int32_t[::1] columns = matrix.columns
    cdef const int64_t[::1] starts = matrix.starts
    with cython.boundscheck(False):  # there may be no entries
        return SparseRows(&values[0], &columns[0], &starts[0], matrix.shape[0], matrix.shape[1])


cdef inline const char* row_address(const Rows* rows, Py_ssize_t row) noexcept nogil:
    return rows.values + row * rows.width * (4 if rows.is_single else 8)


cdef inline void prefetch_row(const Rows* rows, Py_ssize_t row) noexcept nogil:
    """The first lines, after which the hardware follows."""
    cdef Py_ssize_t line
    for line in range(min(16, (row_address(rows, 1) - rows.values + 126) // 64)):
        prefetch(row_address(rows, row) + 64 * line)


cdef inline void copy_row(const Rows* rows, Py_ssize_t row, floating* out, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t j, width = rows.width
    cdef const char* values = row_address(rows, row)
    if rows.is_single:
        for j in range(width):
            out[j * stride] = (<const float*>values)[j]
    else:
        for j in range(width):
            out[j * stride] = <floating>(<const double*>values)[j]


cdef inline double value_at(const Rows* rows, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t place = row * rows.width + column
    return (<const float*>rows.values)[place] if rows.is_single else (<const double*>rows.values)[place]


cdef inline double sparse_dot(const SparseRows* rows, Py_ssize_t row, const double* dense) noexcept nogil:
    """In two chains, since each addition must wait for the last of its own."""
    cdef Py_ssize_t entry = rows.starts[row], end = rows.starts[row + 1]
    if entry == end:
        return 0
    cdef Py_ssize_t unpaired = (end - entry) & 1  # taken without a branch, which would often be mispredicted
    cdef double even = unpaired * rows.values[entry] * dense[rows.columns[entry]], odd = 0
    entry += unpaired
    while entry < end:
        even += rows.values[entry] * dense[rows.columns[entry]]
        odd += rows.values[entry + 1] * dense[rows.columns[entry + 1]]
        entry += 2
    return even + odd


cdef inline void add_sparse(
    const SparseRows* rows, Py_ssize_t row, double factor, bint squared, double* dense
) noexcept nogil:
    """dense += factor * the row, or its squares."""
    cdef Py_ssize_t entry
    cdef const double* values = rows.values
    cdef const int32_t* columns = rows.columns
    if squared:
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            dense[columns[entry]] += factor * values[entry] * values[entry]
    else:
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            dense[columns[entry]] += factor * values[entry]
