"""Products with the matrix A = [X - origin, bias], which exists only a cached block of rows at a time.

Sums over rows are kept apart for a fixed number of shares, so they do not depend on the threads.
"""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.random cimport random_fraction
from fastml._native.common.simd cimport DOUBLE_LANES, VECTOR_BYTES, Vec, add_to_doubles, dot, larger, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.linear.blocks cimport (
    MOST_BLOCK_ROWS, Source, Upcoming, fetch_part, load_as_doubles, load_rows, upcoming_rows
)
from fastml._native.linear.products cimport HEIGHT, SPAN, Layout, add_strip
from fastml._native.linear.single cimport RUN_ROWS, Product, multiply_in_place

import numpy as np

from fastml._native.linear.vectors import add_shares

cdef enum:
    MOST_SHARES = 32
    SHARED_BYTES = 1 << 22
    LONG_SHARE = 1 << 12  # rows, beside which it costs little to clear and add a share's sums
    MOST_IN_PLACE = 3  # outputs; for more, copying blocks for the tile pays
    CACHED_CELLS = 1 << 12
    LONG_ROW = 128  # cells; a block of longer ones would not stay in the first-level cache
    FEW_ROWS = 16
    PACKED_BYTES = 1024  # of each long row's column, multiplied between two visits to the Gram matrix


@cython.final
cdef class DenseDesign:
    """X is `rows`, a MappedRows of floats or integers with any strides. Peers hold the rows before `first_row`.

    `in_float32`, which needs X in that type, multiplies each block in it. The totals over blocks are still float64.
    """

    cdef tuple owners
    cdef Source source
    cdef Py_ssize_t first_row
    cdef const double[::1] wide_origin
    cdef bint in_float32
    cdef Py_ssize_t n_rows, width  # of A
    cdef Py_ssize_t lanes, pitch, block_rows

    def __init__(self, rows, origin, double bias, bint in_float32=False, first_row=0):
        cdef cnp.ndarray cells = rows.cells, offsets = np.ascontiguousarray(origin, "f" if in_float32 else "d")
        cdef const Py_ssize_t[::1] chosen = rows.chosen
        cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(cells)
        self.owners, self.first_row, self.in_float32 = (rows, offsets), first_row, in_float32
        self.wide_origin = offsets.astype(np.float64, copy=False)
        self.n_rows, self.width = len(rows), cells.shape[1] + 1
        self.lanes = VECTOR_BYTES // (4 if in_float32 else 8)
        self.pitch = (blocks(self.width, self.lanes) | 1) * self.lanes  # an even count would crowd the cache's sets
        self.block_rows = 64 if self.width <= LONG_ROW else FEW_ROWS if self.width > 2048 else 128 + 64 * in_float32
        self.block_rows = min(self.block_rows, blocks(self.n_rows, HEIGHT) * HEIGHT)
        self.source = Source(
            cnp.PyArray_BYTES(cells), ord(cells.dtype.kind), size, cells.strides[0] // size, cells.strides[1] // size,
            NULL, self.width - 1, cnp.PyArray_DATA(offsets), bias, self.pitch,
        )
        if chosen is not None:
            self.source.chosen = &chosen[0]

    def times(self, const double[:, ::1] coefs, Team team):
        """coefs @ A.T"""
        cdef Pass work = Pass(self, coefs.shape[0], MOST_SHARES * 8, team)
        work.is_in_place = work.outputs <= MOST_IN_PLACE and not self.source.chosen and (
            self.source.kind == b"f" or (self.source.kind == b"i" and self.source.size == 8)
        )
        if work.outputs == 1 or (self.width > LONG_ROW and work.outputs % self.lanes <= self.lanes // 4):
            work.padded = work.outputs - work.outputs % self.lanes  # a last vector would be mostly padding
        if work.is_in_place:
            work.coefs = <char*>&coefs[0, 0]
        else:
            work.coefs = <char*>allocate(work.memory, self.width * max(work.padded, work.outputs) * 8)
            if self.in_float32:
                lay_out_coefs(coefs, work.padded, <float*>work.coefs)
            else:
                lay_out_coefs(coefs, work.padded, <double*>work.coefs)
        if self.has_long_rows():
            work.block_rows = min(work.block_rows, 2 * FEW_ROWS)
        work.products = products = np.empty((work.outputs, self.n_rows))
        work.run()
        return products

    def bend(self, const double[:, ::1] vector, const double[::1] weights, Team team):
        """(weights * (vector @ A.T)) @ A, for one output, in one pass over the rows that have weight."""
        return self.add_rows(&vector[0, 0], weights, team)

    cdef add_rows(self, const double* coefs, const double[::1] weights, Team team):
        """A row at a time, by its weight times its product with any coefs."""
        cdef Pass work = Pass(self, 1, MOST_SHARES // 4, team)
        work.coefs, work.weights = <char*>coefs, weights
        work.totals = totals = np.zeros((work.n_shares, 1, self.pitch))
        work.scratch = <char*>allocate(work.memory, team.size * self.pitch * 8)
        memset(work.scratch, 0, team.size * self.pitch * 8)
        with nogil:
            team.run(<Task>Pass.add_share, work, work.n_shares)
        return totals[:, :, :self.width].sum(axis=0)

    def sums(
        self, const double[:, ::1] sides, const double[:, ::1] roots, const int[:, ::1] pairs, Team team,
        bint of_squares=False, double lightest=0
    ):
        """sides @ A; and for each pair (k, l), the lower triangle of A.T @ diag(roots[k] roots[l]) @ A.

        Roots of None are ones. With `of_squares`, every cell of A is squared first.
        """
        if sides.shape[0] == 1 and not (pairs.shape[0] or of_squares or self.in_float32) and self.has_long_rows():
            return self.add_rows(NULL, sides[0], team), np.empty((0, self.width, self.width))
        cdef Py_ssize_t outputs = sides.shape[0], height = blocks(self.width, HEIGHT) * HEIGHT
        cdef Py_ssize_t size = (pairs.shape[0] * height + outputs + HEIGHT) * self.pitch * 8
        cdef Pass work = Pass(self, outputs, self.count_shares(size), team)
        work.sides, work.roots, work.pairs, work.of_squares = sides, roots, pairs, of_squares
        work.lightest = lightest
        if pairs.shape[0] == 1 and self.has_long_rows():  # small blocks, which gather in the packed copy
            work.block_rows = min(work.block_rows, FEW_ROWS)
            work.packed_rows = PACKED_BYTES * self.lanes // VECTOR_BYTES
        work.totals = totals = np.zeros((work.n_shares, work.padded if outputs > 2 else outputs, self.pitch))
        work.grams = grams = np.empty((work.n_shares, pairs.shape[0], height, self.pitch))
        work.run()
        return totals[:, :outputs, :self.width].sum(axis=0), add_shares(grams, team)[:, :self.width, :self.width]

    cdef bint has_long_rows(self):
        return self.source.across == 1 and self.width > LONG_ROW

    cdef Py_ssize_t count_shares(self, Py_ssize_t size):
        """How many may each keep so many bytes of sums. A power of two keeps the threads even."""
        cdef Py_ssize_t shares = MOST_SHARES, room
        while shares > 2:
            room = self.n_rows * self.width * 4 if shares * LONG_SHARE <= self.n_rows else 0
            if shares * size <= max(room, SHARED_BYTES * (1 if shares > 4 else 64)):
                break
            shares //= 2
        return shares


@cython.final
cdef class Pass:
    cdef DenseDesign design
    cdef Team team
    cdef list memory
    cdef Py_ssize_t n_shares, outputs, padded, block_rows, packed_rows
    cdef char* scratch  # for each thread: a block, a packed copy of it, and a value for each of its rows and outputs
    cdef Py_ssize_t block_bytes, packed_bytes, scratch_bytes
    cdef char* coefs
    cdef double[:, ::1] products
    cdef const double[:, ::1] sides, roots
    cdef const double[::1] weights
    cdef const int[:, ::1] pairs
    cdef bint of_squares, is_in_place
    cdef double lightest
    cdef double[:, :, ::1] totals
    cdef double[:, :, :, ::1] grams

    def __init__(self, DenseDesign design, Py_ssize_t outputs, Py_ssize_t most_shares, Team team):
        self.design, self.team, self.memory, self.outputs, self.roots = design, team, [], outputs, None
        self.padded = blocks(outputs, design.lanes) * design.lanes
        self.n_shares = min(most_shares, blocks(design.n_rows, max(design.block_rows, (1 << 15) // design.width)))
        self.block_rows = self.packed_rows = design.block_rows

    cdef int run(self) except -1:
        cdef Task task = <Task>Pass.multiply_share if self.is_in_place else <Task>Pass.take_share
        cdef Py_ssize_t row_bytes = self.design.pitch * VECTOR_BYTES // self.design.lanes
        if not self.is_in_place:
            self.block_bytes, self.packed_bytes = self.block_rows * row_bytes, (self.packed_rows + 1) * row_bytes
            self.scratch_bytes = self.block_bytes + self.packed_bytes + self.block_rows * self.padded * 8
            self.scratch = <char*>allocate(self.memory, self.team.size * self.scratch_bytes)
        with nogil:
            return self.team.run(task, self, self.n_shares)

    cdef void multiply_share(self, Py_ssize_t share, int thread) noexcept nogil:
        """The outputs take turns on a few rows, which stay in the cache."""
        cdef Py_ssize_t output, count, first = share * self.design.n_rows // self.n_shares
        cdef Py_ssize_t end = (share + 1) * self.design.n_rows // self.n_shares
        cdef bint is_by_rows = self.design.source.across == 1
        while first < end:
            count = min(end - first, blocks(CACHED_CELLS, self.design.width) if is_by_rows else <Py_ssize_t>RUN_ROWS)
            for output in range(self.outputs):
                self.multiply_rows(first, count, <const double*>self.coefs + output * self.design.width, output)
            first += count

    cdef void multiply_rows(self, Py_ssize_t first, Py_ssize_t count, const double* coefs, int output) noexcept nogil:
        cdef const Source* source = &self.design.source
        cdef Product product = Product(
            count, source.columns, source.down, source.across, &self.design.wide_origin[0], coefs,
            source.bias * coefs[source.columns],
        )
        cdef const char* cells = source.cells + first * source.down * source.size
        if source.kind == b"i":
            multiply_in_place(<const int64_t*>cells, product, &self.products[output, first])
        elif source.size == 4:
            multiply_in_place(<const float*>cells, product, &self.products[output, first])
        else:
            multiply_in_place(<const double*>cells, product, &self.products[output, first])

    cdef void add_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Py_ssize_t i, v, n_rows = self.design.n_rows, n_vectors = blocks(self.design.width, DOUBLE_LANES)
        cdef double* row = <double*>self.scratch + thread * self.design.pitch
        cdef double* totals = &self.totals[share, 0, 0]
        cdef double side
        cdef Upcoming upcoming
        for i in range(share * n_rows // self.n_shares, (share + 1) * n_rows // self.n_shares):
            if self.coefs and not self.weights[i]:  # plain sums must meet every gap, which is how it is found
                continue
            load_block(&self.design.source, i, 1, row)
            side = self.weights[i] * (dot(row, <double*>self.coefs, self.design.width) if self.coefs else 1)
            upcoming = upcoming_rows(&self.design.source, i + 1, i + 1 < n_rows and self.weights[i + 1] != 0, n_vectors)
            for v in range(n_vectors):
                fetch_part(&upcoming)
                add_to_doubles(load_doubles(row + v * DOUBLE_LANES) * side, totals + v * DOUBLE_LANES)

    cdef void take_share(self, Py_ssize_t share, int thread) noexcept nogil:
        if not self.coefs and self.pairs.shape[0]:
            memset(&self.grams[share, 0, 0, 0], 0, self.pairs.shape[0] * self.grams.shape[2] * self.design.pitch * 8)
        if self.design.in_float32:
            take_blocks(self, share, thread, <float*>(self.scratch + thread * self.scratch_bytes))
        else:
            take_blocks(self, share, thread, <double*>(self.scratch + thread * self.scratch_bytes))


cdef void take_blocks(Pass work, Py_ssize_t share, int thread, floating* block) noexcept nogil:
    cdef Py_ssize_t first = share * work.design.n_rows // work.n_shares, i, count
    cdef Py_ssize_t end = (share + 1) * work.design.n_rows // work.n_shares
    cdef floating* packed = <floating*>(<char*>block + work.block_bytes)
    cdef double* spare = <double*>(<char*>packed + work.packed_bytes)
    cdef Py_ssize_t pitch = work.design.pitch, lanes = Vec[floating].lanes()
    cdef bint is_packed = work.roots is not None or work.design.width > LONG_ROW
    cdef Layout layout = Layout(0, 1, pitch, pitch, lanes, pitch)
    if is_packed:  # with an odd length, the runs do not crowd the cache's sets
        layout = Layout(0, 1, lanes, lanes, (work.packed_rows + 1) * lanes, pitch)
    memset(block, 0, work.block_bytes)
    while first < end and not (first >> 6 & 15 == 0 and work.team.should_stop(thread)):
        count = min(work.block_rows, end - first)
        load_block(&work.design.source, first, count, block)
        if work.coefs:
            if work.padded:
                multiply_by_tiles(work, block, first, count, spare)
            if work.padded < work.outputs:
                multiply_by_dots(work, block, first, count)
        else:
            for i in range(count * pitch if work.of_squares else 0):
                block[i] *= block[i]
            with cython.boundscheck(False):  # there may be no sides
                add_sides(work, block, first, count, <floating*>spare, &work.totals[share, 0, 0])
            for i in range(work.pairs.shape[0]):
                layout.steps += pack(work, i, block, first, count, packed, layout) if is_packed else count
                if layout.steps + work.block_rows > work.packed_rows or first + count == end:
                    add_gram(
                        work.design, packed if is_packed else block, layout, &work.grams[share, i, 0, 0],
                        first + count, count if i == 0 else 0,
                    )
                    layout.steps = 0
        first += count


cdef void load_block(const Source* source, Py_ssize_t first, Py_ssize_t count, floating* block) noexcept nogil:
    if floating is float:
        load_rows(source, <const float*>source.cells, first, count, block)
    else:
        load_as_doubles(source, first, count, block)


cdef void lay_out_coefs(const double[:, ::1] coefs, Py_ssize_t padded, floating* out) noexcept:
    """The first `padded` outputs are transposed, and any others follow as they are."""
    cdef Py_ssize_t j, k, width = coefs.shape[1]
    for j in range(width):
        for k in range(padded):
            out[j * padded + k] = <floating>coefs[k, j] if k < coefs.shape[0] else 0
    for k in range(padded, coefs.shape[0]):
        for j in range(width):
            out[k * width + j] = <floating>coefs[k, j]


cdef void multiply_by_tiles(
    Pass work, const floating* block, Py_ssize_t first, Py_ssize_t count, double* products
) noexcept nogil:
    """A stretch of columns at a time, whose coefs then stay in the cache."""
    cdef Py_ssize_t i, k, pitch = work.design.pitch, padded = work.padded, lanes = Vec[floating].lanes()
    cdef Py_ssize_t start = 0, depth, width = work.design.width, n_stretches = blocks(width, LONG_ROW)
    cdef Py_ssize_t n_strips = blocks(count, HEIGHT)
    cdef Upcoming upcoming = upcoming_rows(&work.design.source, first + count, count, n_stretches * n_strips)
    memset(products, 0, work.block_rows * padded * 8)
    while start < width:
        depth = min(width - start, blocks(width, n_stretches))
        for i in range(n_strips):
            fetch_part(&upcoming)
            add_strip(
                block + i * HEIGHT * pitch + start, <const floating*>work.coefs + start * padded,
                products + i * HEIGHT * padded, Layout(depth, pitch, 1, padded, lanes, padded), HEIGHT, padded // lanes,
            )
        start += depth
    for k in range(min(work.outputs, padded)):
        for i in range(count):
            work.products[k, first + i] = products[i * padded + k]


cdef void multiply_by_dots(Pass work, const floating* block, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """For the outputs that the tiles leave."""
    cdef Py_ssize_t i, k, width = work.design.width, n_next = 0 if work.padded else count
    cdef Upcoming upcoming = upcoming_rows(&work.design.source, first + count, n_next, blocks(count, HEIGHT))
    for i in range(count):
        if i % HEIGHT == 0:
            fetch_part(&upcoming)
        for k in range(work.padded, work.outputs):
            work.products[k, first + i] = dot(block + i * work.design.pitch, <floating*>work.coefs + k * width, width)


cdef void add_sides(
    Pass work, const floating* block, Py_ssize_t first, Py_ssize_t count, floating* sides, double* totals
) noexcept nogil:
    cdef Py_ssize_t i, k, pitch = work.design.pitch, n_vectors = blocks(work.design.width, work.design.lanes)
    cdef Layout layout = Layout(count, 1, work.padded, pitch, Vec[floating].lanes(), pitch)
    memset(sides, 0, count * work.padded * sizeof(floating))
    for k in range(work.outputs):
        for i in range(count):
            sides[i * work.padded + k] = <floating>work.sides[k, first + i]
    if work.outputs <= 2:
        for k in range(work.outputs):
            add_strip(sides + k, block, totals + k * pitch, layout, 1, n_vectors)
    else:
        for k in range(blocks(work.outputs, HEIGHT)):
            add_columns(sides + k * HEIGHT, block, totals + k * HEIGHT * pitch, layout, n_vectors)


cdef Py_ssize_t pack(
    Pass work, Py_ssize_t pair, const floating* block, Py_ssize_t first, Py_ssize_t count, floating* packed,
    Layout layout
) noexcept nogil:
    """Append the rows that are kept, times the roots of their weights, and count them.

    Each column of vectors is one run of memory, which the prefetcher can follow.
    """
    cdef Py_ssize_t i, v, pitch = work.design.pitch, lanes = Vec[floating].lanes()
    cdef double[MOST_BLOCK_ROWS] weights
    cdef Py_ssize_t[MOST_BLOCK_ROWS] rows
    cdef Py_ssize_t kept = weigh(work, pair, first, count, weights, rows), run = layout.b_vector
    cdef floating root
    packed += layout.steps * lanes
    for i in range(kept):
        root = <floating>sqrt(weights[i])
        for v in range(pitch // lanes):
            (Vec[floating].load(block + rows[i] * pitch + v * lanes) * root).store(packed + v * run + i * lanes)
    return kept


cdef Py_ssize_t weigh(
    Pass work, Py_ssize_t pair, Py_ssize_t first, Py_ssize_t count, double* weights, Py_ssize_t* rows
) noexcept nogil:
    """List a block's rows and their weights. Returns how many are kept: light ones only by chance."""
    cdef Py_ssize_t i, kept = 0
    cdef double weight, lightest = work.lightest
    if work.roots is None:
        for i in range(count):
            weights[i], rows[i] = 1, i
        return count
    cdef const double* roots = &work.roots[work.pairs[pair, 0], first]
    cdef const double* others = &work.roots[work.pairs[pair, 1], first]
    for i in range(count):
        weight = roots[i] * others[i]
        weights[kept], rows[kept] = larger(weight, lightest), i
        kept += weight > lightest * random_fraction(pair, work.design.first_row + first + i)
    return kept


cdef void add_gram(
    DenseDesign design, const floating* block, Layout layout, double* gram, Py_ssize_t next_row, Py_ssize_t n_next
) noexcept nogil:
    """A few vectors' worth of columns stay in the cache while the strips below them pass."""
    cdef Py_ssize_t strip, top, first = 0, lanes = Vec[floating].lanes()
    cdef Py_ssize_t n_strips = blocks(design.width, HEIGHT)
    cdef Py_ssize_t n_parts = n_strips * (n_strips * HEIGHT // (2 * SPAN * lanes) + 1)
    cdef Upcoming upcoming = upcoming_rows(&design.source, next_row, n_next, n_parts)
    while first < design.width and layout.steps:
        for strip in range(first // HEIGHT, n_strips):
            top = strip * HEIGHT
            fetch_part(&upcoming)
            add_columns(
                block + top // lanes * layout.b_vector + top % lanes, block + first // lanes * layout.b_vector,
                gram + top * design.pitch + first, layout, min(<Py_ssize_t>SPAN, blocks(top + HEIGHT - first, lanes)),
            )
        first += SPAN * lanes


cdef void add_columns(
    const floating* a, const floating* b, double* out, Layout layout, Py_ssize_t n_vectors
) noexcept nogil:
    """out += a.T @ b, for HEIGHT columns of a. Not inline, as each copy is slow to compile."""
    layout.a_row = 1  # as it always is here, and now the compiler knows
    add_strip(a, b, out, layout, HEIGHT, n_vectors)
