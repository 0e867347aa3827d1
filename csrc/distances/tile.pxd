# The register-blocked tile: a few rows against a panel of points, summed over the columns. Callers add the ending.
#
# A panel holds its points transposed, so that one vector is one column of several points:
#
#     column 0: | p0 p1 p2 ... |      sums[row][v] += term(rows[row][column], panel[column][v])
#     column 1: | p0 p1 p2 ... |

from cython cimport floating
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._native.common.rows cimport Rows, copy_row
from fastml._native.common.simd cimport VECTOR_BYTES, Vec, add_pair_products

cdef enum:
    TILE_ROWS = 6
    TILE_VECS = 2 + 2 * (VECTOR_BYTES // 64)  # AVX-512 has twice the registers
    PANEL_BYTES = TILE_VECS * VECTOR_BYTES     # of one column
    CHUNK_BYTES = 1 << 17                      # panels that stay in the cache while many rows pass

# An int32 holds two neighbouring columns as int16, and takes only PRODUCT.
ctypedef fused Cell:
    float
    double
    int32_t

cdef enum Term:
    PRODUCT
    SQUARED_GAP
    ABSOLUTE_GAP
    LARGEST_GAP


cdef inline void add_tile(
    Term term, const Cell* rows, const Cell* panel, Py_ssize_t width, Vec[Cell]* sums
) noexcept nogil:
    """sums[row * TILE_VECS + v] gains its terms. `term` should be a constant, and `sums` a local array."""
    add_strip_of_tile[Cell](term, rows, panel, width, TILE_VECS, sums)


cdef inline void add_strip_of_tile(
    Term term, const Cell* rows, const Cell* panel, Py_ssize_t width, Py_ssize_t n_vectors, Vec[Cell]* sums
) noexcept nogil:
    """The same for a narrower panel, of a constant number of vectors."""
    cdef Py_ssize_t j, row, v
    cdef Vec[Cell] value
    cdef Vec[Cell] column[TILE_VECS]
    for j in range(width):
        for v in range(n_vectors):
            column[v] = Vec[Cell].load(panel + (j * n_vectors + v) * Vec[Cell].lanes())
        for row in range(TILE_ROWS):
            value = Vec[Cell].all(rows[row * width + j])
            for v in range(n_vectors):
                if Cell is int32_t:
                    sums[row * n_vectors + v] = add_pair_products(sums[row * n_vectors + v], value, column[v])
                elif term == PRODUCT:
                    sums[row * n_vectors + v] = sums[row * n_vectors + v] + value * column[v]
                elif term == SQUARED_GAP:
                    sums[row * n_vectors + v] = sums[row * n_vectors + v] + (value - column[v]) * (value - column[v])
                elif term == ABSOLUTE_GAP:
                    sums[row * n_vectors + v] = sums[row * n_vectors + v] + (value - column[v]).abs()
                else:
                    sums[row * n_vectors + v] = sums[row * n_vectors + v].max((value - column[v]).abs())


cdef inline void pack_panel(const Rows* rows, Py_ssize_t first, Py_ssize_t size, floating* panel) noexcept nogil:
    """Transpose `size` rows from `first` on, with zeros past the last row."""
    cdef Py_ssize_t i
    if first + size > rows.count:
        memset(panel, 0, size * rows.width * sizeof(floating))
    for i in range(min(size, rows.count - first)):
        copy_row(rows, first + i, panel + i, size)


cdef inline Py_ssize_t panels_per_chunk(Py_ssize_t width) noexcept nogil:
    return max(1, CHUNK_BYTES // (PANEL_BYTES * width))
