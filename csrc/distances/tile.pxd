# The register-blocked tile: a few rows against a panel of points, summed over the columns. Callers add the ending.
#
# A panel holds its points transposed, so that one vector is one column of several points:
#
#     column 0: | p0 p1 p2 ... |      sums[row][v] += term(rows[row][column], panel[column][v])
#     column 1: | p0 p1 p2 ... |

from cython cimport floating
from libc.stdint cimport int32_t

from fastml._native.common.intrinsics cimport trailing_zeros
from fastml._native.common.rows cimport Rows, value_at
from fastml._native.common.simd cimport VECTOR_BYTES, Vec, add_pair_products, can_fuse_pairs

cdef enum:
    TILE_ROWS = 6
    TILE_VECS = 2 + 2 * (VECTOR_BYTES // 64)  # AVX-512 has twice the registers
    PANEL_BYTES = TILE_VECS * VECTOR_BYTES     # of one column
    CHUNK_BYTES = 1 << 17                      # panels that stay in the cache while many rows pass
    MOST_LANES = 16
    MOST_PACKED = 64                           # points in a panel

# An int32 holds two neighbouring columns as int16, and takes only the products.
ctypedef fused Cell:
    float
    double
    int32_t

cdef enum Term:
    PRODUCT
    SQUARED_GAP
    ABSOLUTE_GAP
    LARGEST_GAP
    FUSED_PRODUCT  # of int16 pairs, in an instruction that only some CPUs have


cdef inline Vec[Cell] with_term(Term term, Vec[Cell] sums, Vec[Cell] a, Vec[Cell] b) noexcept nogil:
    if Cell is int32_t:
        return add_pair_products(sums, a, b, term == FUSED_PRODUCT)
    elif term == PRODUCT:
        return sums + a * b
    elif term == SQUARED_GAP:
        return sums + (a - b) * (a - b)
    elif term == ABSOLUTE_GAP:
        return sums + (a - b).abs()
    else:
        return sums.max((a - b).abs())


cdef inline void add_tile(
    Term term, const Cell* rows, const Cell* panel, Py_ssize_t width, Vec[Cell]* sums
) noexcept nogil:
    """sums[row * TILE_VECS + v] gains its terms. `term` should be a constant, and `sums` a local array."""
    add_strip_of_tile[Cell](term, rows, panel, width, TILE_VECS, sums)


cdef inline void add_grid_tile(
    const int32_t* rows, const int32_t* panel, Py_ssize_t words, Vec[int32_t]* sums
) noexcept nogil:
    """The products of int16 pairs, which are exact either way."""
    if can_fuse_pairs():
        add_tile[int32_t](FUSED_PRODUCT, rows, panel, words, sums)
    else:
        add_tile[int32_t](PRODUCT, rows, panel, words, sums)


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
                sums[row * n_vectors + v] = with_term[Cell](term, sums[row * n_vectors + v], value, column[v])


cdef inline void load_columns(
    const Rows* rows, const int32_t* chosen, Py_ssize_t first, Vec[floating]* columns
) noexcept nogil:
    """As many columns from `first` on, of as many chosen rows, as a vector has lanes. Any past the last are junk."""
    cdef Vec[floating] dealt[MOST_LANES]
    cdef Py_ssize_t i, _, lanes = Vec[floating].lanes()
    if first + lanes > rows.width and would_overrun(rows, chosen, lanes, first + lanes):
        copy_last_columns(rows, chosen, first, <floating*>columns)
        return
    if rows.is_single:
        for i in range(lanes):
            columns[i] = Vec[floating].convert(<const float*>rows.values + first + chosen[i] * rows.width)
    else:
        for i in range(lanes):
            columns[i] = Vec[floating].convert(<const double*>rows.values + first + chosen[i] * rows.width)
    for _ in range(trailing_zeros(lanes)):
        for i in range(lanes // 2):
            dealt[i] = columns[2 * i].evens(columns[2 * i + 1])
            dealt[lanes // 2 + i] = columns[2 * i].odds(columns[2 * i + 1])
        for i in range(lanes):
            columns[i] = dealt[i]


cdef inline bint would_overrun(
    const Rows* rows, const int32_t* chosen, Py_ssize_t count, Py_ssize_t length
) noexcept nogil:
    """Whether reading this many values from the start of a chosen row would pass the end of the matrix."""
    cdef int32_t last = 0
    cdef Py_ssize_t i
    for i in range(count):
        last = max(last, chosen[i])
    return length > (rows.count - last) * rows.width


cdef inline void copy_last_columns(
    const Rows* rows, const int32_t* chosen, Py_ssize_t first, floating* columns
) noexcept nogil:
    cdef Py_ssize_t i, j, lanes = Vec[floating].lanes()
    for j in range(rows.width - first):
        for i in range(lanes):
            columns[j * lanes + i] = <floating>value_at(rows, chosen[i], first + j)


cdef inline void pack_panel(const Rows* rows, Py_ssize_t first, Py_ssize_t size, floating* panel) noexcept nogil:
    """Transpose `size` rows from `first` on. Copies of the last row fill any room after it."""
    cdef Vec[floating] columns[MOST_LANES]
    cdef int32_t[MOST_PACKED] chosen
    cdef Py_ssize_t i, j, v, column = 0, lanes = Vec[floating].lanes()
    for i in range(size):
        chosen[i] = min(first + i, rows.count - 1)
    while column < rows.width:
        for v in range(size // lanes):
            load_columns[floating](rows, chosen + v * lanes, column, columns)
            for j in range(min(lanes, rows.width - column)):
                columns[j].store(panel + (column + j) * size + v * lanes)
        column += lanes


cdef inline Py_ssize_t panels_per_chunk(Py_ssize_t width) noexcept nogil:
    return max(1, CHUNK_BYTES // (PANEL_BYTES * width))
