# A C- or Fortran-ordered matrix as slabs: runs of memory that each hold some whole rows of some columns.
#
# A slab is walked in *periods*, which are whole numbers of both rows and vectors. A lane of a period then always meets
# the same column, whatever the width:
#
#     width 3, four lanes:   | a b c a | b c a b | c a b c |   | a b c a | ...

cimport numpy as cnp
from libc.math cimport NAN

from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, load_doubles
from fastml._native.common.team cimport blocks


cdef struct Slabs:
    Py_ssize_t n_rows, n_columns
    Py_ssize_t block_rows, n_blocks  # a block of rows is one slab, or in Fortran order one for each column
    Py_ssize_t width, period         # of a slab, in cells
    bint is_single


cdef inline Slabs slabs_of(cnp.ndarray matrix) except *:
    cdef Py_ssize_t n_rows = matrix.shape[0], n_columns = matrix.shape[1]
    cdef Py_ssize_t width = n_columns if cnp.PyArray_IS_C_CONTIGUOUS(matrix) else 1, period = width
    cdef Py_ssize_t block_rows = min(8192, max(512, (1 << 17) // width // 512 * 512))
    while period % DOUBLE_LANES or period < 4 * DOUBLE_LANES:
        period *= 2
    return Slabs(
        n_rows, n_columns, block_rows, blocks(n_rows, block_rows), width, period,
        cnp.PyArray_TYPE(matrix) == cnp.NPY_FLOAT,
    )


cdef inline Py_ssize_t first_cell(const Slabs* slabs, Py_ssize_t block, Py_ssize_t column) noexcept nogil:
    """Of the slab that starts with this column."""
    return column * slabs.n_rows + block * slabs.block_rows * slabs.width


cdef inline Py_ssize_t count_cells(const Slabs* slabs, Py_ssize_t block) noexcept nogil:
    return min(slabs.block_rows, slabs.n_rows - block * slabs.block_rows) * slabs.width


cdef inline void repeat(const Slabs* slabs, const double* by_column, double* by_lane) noexcept nogil:
    cdef Py_ssize_t turn, j
    for turn in range(slabs.period // slabs.width):
        for j in range(slabs.width):
            by_lane[turn * slabs.width + j] = by_column[j]


cdef inline double cell(const void* cells, Py_ssize_t i, bint is_single) noexcept nogil:
    return (<const float*>cells)[i] if is_single else (<const double*>cells)[i]


cdef inline Doubles load_cells(const void* cells, Py_ssize_t i, bint is_single) noexcept nogil:
    if is_single:
        return Vec[double].convert(<const float*>cells + i)
    return load_doubles(<const double*>cells + i)


cdef inline Doubles load_last_cells(const void* cells, Py_ssize_t i, Py_ssize_t end, bint is_single) noexcept nogil:
    """With gaps from `end` on."""
    cdef double[DOUBLE_LANES] lanes
    cdef Py_ssize_t lane
    for lane in range(DOUBLE_LANES):
        lanes[lane] = cell(cells, i + lane, is_single) if i + lane < end else NAN
    return load_doubles(lanes)
