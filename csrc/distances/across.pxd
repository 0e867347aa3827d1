# distutils: extra_compile_args = --param=max-completely-peeled-insns=1000
# Sums of terms between rows so wide that a panel would not stay in the cache. Nothing is transposed: a vector is
# several columns of one row, and its lanes are combined after each stretch of columns.

from cython cimport floating
from libc.string cimport memset

from fastml._native.common.rows cimport Rows, copy_row, row_address
from fastml._native.common.simd cimport VECTOR_BYTES, Vec
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.tile cimport (
    ABSOLUTE_GAP, LARGEST_GAP, PRODUCT, SQUARED_GAP, TILE_ROWS, TILE_VECS, Term, with_term
)

cdef enum:
    STRETCH_BYTES = 63 * 64  # of one row; rows a power of two apart would compete for the cache
    STAGED = 128             # points at a time
    STAGE_BYTES = (TILE_ROWS + STAGED) * STRETCH_BYTES


cdef inline int add_across(
    Term term, const Rows* queries, const Rows* points, bint is_upper, floating* stage, double[:, ::1] out, Team team
) except -1 nogil:
    """`out` has room for whole tiles. With `is_upper`, tiles below its diagonal are skipped."""
    cdef Py_ssize_t block, part, group, i, j, count, stretch = STRETCH_BYTES // sizeof(floating)
    cdef floating* staged = stage + TILE_ROWS * stretch
    cdef const floating* some
    for block in range(blocks(points.count, STAGED)):
        count = min(<Py_ssize_t>STAGED, points.count - block * STAGED)
        for part in range(blocks(points.width, stretch)):
            team.check()
            copy_stretch(points, block * STAGED, blocks(count, TILE_VECS) * TILE_VECS, part, staged)
            for group in range(blocks(queries.count, TILE_ROWS)):
                i = group * TILE_ROWS
                copy_stretch(queries, i, TILE_ROWS, part, stage)
                j = max(block * STAGED, i - i % TILE_VECS if is_upper else 0)
                while j < block * STAGED + count:
                    some = staged + j % STAGED * stretch
                    add_any_stretch(term, stage, some, points.width - part * stretch, &out[i, j], out.shape[1])
                    j += TILE_VECS
    return 0


cdef inline void copy_stretch(
    const Rows* rows, Py_ssize_t first, Py_ssize_t count, Py_ssize_t part, floating* out
) noexcept nogil:
    """With zeros past the last column, and copies of the last row after it."""
    cdef Py_ssize_t i, stretch = STRETCH_BYTES // sizeof(floating)
    cdef Rows one = Rows(NULL, 1, min(stretch, rows.width - part * stretch), rows.is_single)
    for i in range(count):
        one.values = row_address(rows, min(first + i, rows.count - 1)) + part * stretch * (4 if rows.is_single else 8)
        copy_row(&one, 0, out + i * stretch, 1)
        memset(out + i * stretch + one.width, 0, (stretch - one.width) * sizeof(floating))


cdef inline void add_any_stretch(
    Term term, const floating* queries, const floating* points, Py_ssize_t left, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t n_vectors = blocks(min(left * <Py_ssize_t>sizeof(floating), STRETCH_BYTES), VECTOR_BYTES)
    if term == PRODUCT:
        add_stretch(PRODUCT, queries, points, n_vectors, out, stride)
    elif term == SQUARED_GAP:
        add_stretch(SQUARED_GAP, queries, points, n_vectors, out, stride)
    elif term == ABSOLUTE_GAP:
        add_stretch(ABSOLUTE_GAP, queries, points, n_vectors, out, stride)
    else:
        add_stretch(LARGEST_GAP, queries, points, n_vectors, out, stride)


cdef inline void add_stretch(
    Term term, const floating* queries, const floating* points, Py_ssize_t n_vectors, double* out, Py_ssize_t stride
) noexcept nogil:
    """For TILE_ROWS queries and TILE_VECS points. `term` should be a constant."""
    cdef Vec[floating] sums[TILE_ROWS][TILE_VECS]
    cdef Vec[floating] some[TILE_VECS]
    cdef Vec[floating] asked
    cdef Py_ssize_t i, j, v, lanes = Vec[floating].lanes(), stretch = STRETCH_BYTES // sizeof(floating)
    for i in range(TILE_ROWS):
        for j in range(TILE_VECS):
            sums[i][j] = Vec[floating].all(0)
    for v in range(n_vectors):
        for j in range(TILE_VECS):
            some[j] = Vec[floating].load(points + j * stretch + v * lanes)
        for i in range(TILE_ROWS):
            asked = Vec[floating].load(queries + i * stretch + v * lanes)
            for j in range(TILE_VECS):
                sums[i][j] = with_term[floating](term, sums[i][j], asked, some[j])
    for i in range(TILE_ROWS):
        for j in range(TILE_VECS):
            if term == LARGEST_GAP:
                out[i * stride + j] = max(out[i * stride + j], sums[i][j].largest())
            else:
                out[i * stride + j] += sums[i][j].sum()
