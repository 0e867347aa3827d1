# X @ w for one vector w, straight from X. Copying X into blocks first would take longer than the arithmetic.

from libc.stdint cimport int64_t

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, load_doubles
from fastml._native.common.team cimport blocks

ctypedef fused Cell:
    float
    double
    int64_t

cdef enum:
    RUN_ROWS = 1024  # whose products stay in the L1 cache while the columns pass
    AHEAD_BYTES = 2048
    STREAMS = 8  # columns that are read side by side


cdef struct Product:
    Py_ssize_t n_rows, n_columns
    Py_ssize_t down, across  # X's strides, in cells
    const double* origin
    const double* coefs
    double offset


cdef inline void multiply_in_place(const Cell* cells, Product product, double* out) noexcept nogil:
    """out = (X - origin) @ coefs + offset"""
    if product.across == 1 and product.n_columns >= DOUBLE_LANES:
        along_rows(cells, product, out)
    else:
        down_columns(cells, product, out)


cdef inline void along_rows(const Cell* cells, Product product, double* out) noexcept nogil:
    """The last vector of a row overlaps the one before it, and has coefficients of zero there."""
    cdef Py_ssize_t row, v, last = product.n_columns - DOUBLE_LANES, whole = (product.n_columns - 1) // DOUBLE_LANES
    cdef Doubles places = Vec[double].counting() + <double>last, last_origin = load_doubles(product.origin + last)
    cdef Doubles last_coefs = load_doubles(product.coefs + last).where(places >= whole * DOUBLE_LANES, doubles(0))
    cdef Doubles total
    for row in range(product.n_rows):
        total = (Vec[double].convert(cells + last) - last_origin) * last_coefs
        for v in range(whole):
            prefetch(<const char*>(cells + v * DOUBLE_LANES) + AHEAD_BYTES)
            total = total + (
                Vec[double].convert(cells + v * DOUBLE_LANES) - load_doubles(product.origin + v * DOUBLE_LANES)
            ) * load_doubles(product.coefs + v * DOUBLE_LANES)
        out[row] = total.sum() + product.offset
        cells += product.down


cdef inline void down_columns(const Cell* cells, Product product, double* out) noexcept nogil:
    cdef Py_ssize_t row, column, group
    cdef Py_ssize_t whole = product.n_rows // DOUBLE_LANES * DOUBLE_LANES if product.down == 1 else 0
    for row in range(product.n_rows):
        out[row] = product.offset
    for group in range(blocks(product.n_columns, STREAMS)):
        add_streams(cells, product, group * STREAMS, min((group + 1) * STREAMS, product.n_columns), whole, out)
    for column in range(product.n_columns):
        add_column(cells + column * product.across, product, product.origin[column], product.coefs[column], whole, out)


cdef inline void add_streams(
    const Cell* cells, Product product, Py_ssize_t first, Py_ssize_t end, Py_ssize_t n_rows, double* out
) noexcept nogil:
    """Some contiguous columns, for whole vectors of rows."""
    cdef Py_ssize_t column, row = 0
    cdef const Cell* run
    cdef Doubles total
    while row < n_rows:
        total = load_doubles(out + row)
        for column in range(first, end):
            run = cells + column * product.across + row
            prefetch(<const char*>run + AHEAD_BYTES // 4)
            total = total + (Vec[double].convert(run) - product.origin[column]) * product.coefs[column]
        total.store(out + row)
        row += DOUBLE_LANES


cdef inline void add_column(
    const Cell* cells, Product product, double origin, double coef, Py_ssize_t first_row, double* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(first_row, product.n_rows):
        out[row] += (cells[row * product.down] - origin) * coef
