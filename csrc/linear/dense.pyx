"""Products with the matrix A = [X - origin, bias], which exists only a cached block of rows at a time.

Sums over rows are kept apart for a fixed number of shares, so they do not depend on the threads.
"""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.numbers cimport Number
from fastml._native.common.random cimport random_fraction
from fastml._native.common.simd cimport VECTOR_BYTES, Vec, dot, larger, prefetch
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.linear.products cimport HEIGHT, SPAN, Layout, add_strip
from fastml._native.linear.single cimport RUN_ROWS, Product, multiply_in_place

import numpy as np

cdef enum:
    MOST_SHARES = 32
    MOST_BLOCK_ROWS = 192
    SHARED_BYTES = 1 << 22
    MOST_IN_PLACE = 3  # outputs; for more, copying blocks for the tile pays
    CACHED_CELLS = 1 << 12


@cython.final
cdef class DenseDesign:
    """With `in_float32`, each block is multiplied in float32, and only the totals over blocks are float64.

    X is the matrix, of floats or integers with any strides, or its `chosen` rows. Peers hold those before `first_row`.
    """

    cdef cnp.ndarray matrix
    cdef const Py_ssize_t[::1] chosen
    cdef char kind  # of the matrix's dtype
    cdef Py_ssize_t first_row
    cdef cnp.ndarray origin
    cdef const double[::1] wide_origin
    cdef double bias
    cdef bint in_float32
    cdef Py_ssize_t n_rows, width  # of A
    cdef Py_ssize_t lanes, pitch   # in a block, a row is `pitch` cells long
    cdef Py_ssize_t block_rows

    def __init__(self, rows, origin, double bias, bint in_float32=False, first_row=0):
        matrix, chosen = rows.cells, rows.chosen
        self.chosen, self.first_row, self.kind = chosen, first_row, ord(matrix.dtype.kind)
        self.matrix, self.bias, self.in_float32 = matrix, bias, in_float32
        self.origin = np.ascontiguousarray(origin, np.float32 if in_float32 else np.float64)
        self.wide_origin = self.origin.astype(np.float64, copy=False)
        self.n_rows, self.width = len(matrix if chosen is None else chosen), matrix.shape[1] + 1
        self.lanes = VECTOR_BYTES // (4 if in_float32 else 8)
        self.pitch = (blocks(self.width, self.lanes) | 1) * self.lanes  # an even count would crowd the cache's sets
        self.block_rows = 64 if self.width <= 128 else 16 if self.width > 2048 else 128 + 64 * in_float32
        self.block_rows = min(self.block_rows, blocks(self.n_rows, HEIGHT) * HEIGHT)

    def times(self, const double[:, ::1] coefs, Team team):
        """coefs @ A.T"""
        cdef Pass work = Pass(self, coefs.shape[0], MOST_SHARES * 8, team)
        cdef Py_ssize_t j, k
        work.is_in_place = work.outputs <= MOST_IN_PLACE and self.chosen is None and (
            self.kind == b"f" or self.matrix.dtype == np.int64
        )
        if work.is_in_place or (work.outputs == 1 and not self.in_float32):
            work.coefs = <char*>&coefs[0, 0]
        else:
            work.coefs = <char*>allocate(work.memory, self.width * work.padded * 8)
            for j in range(self.width):
                for k in range(work.padded):
                    if self.in_float32:
                        (<float*>work.coefs)[j * work.padded + k] = coefs[k, j] if k < work.outputs else 0
                    else:
                        (<double*>work.coefs)[j * work.padded + k] = coefs[k, j] if k < work.outputs else 0
        work.products = products = np.empty((work.outputs, self.n_rows))
        work.run()
        return products

    def bend(self, const double[:, ::1] vector, const double[::1] weights, Team team):
        """(weights * (vector @ A.T)) @ A, for one output, in one pass over the rows that have weight."""
        cdef Pass work = Pass(self, 1, MOST_SHARES // 4, team)
        work.coefs, work.weights = <char*>&vector[0, 0], weights
        work.totals = totals = np.zeros((work.n_shares, 1, self.width))
        work.scratch = <char*>allocate(work.memory, team.size * self.pitch * 8)
        with nogil:
            team.run(<Task>Pass.bend_share, work, work.n_shares)
        return totals.sum(axis=0)

    def sums(
        self, const double[:, ::1] sides, const double[:, ::1] roots, const int[:, ::1] pairs, Team team,
        bint of_squares=False, double lightest=0
    ):
        """sides @ A; and for each pair (k, l), the lower triangle of A.T @ diag(roots[k] roots[l]) @ A.

        Roots of None are ones. With `of_squares`, every cell of A is squared first.
        """
        cdef Py_ssize_t outputs = sides.shape[0], height = blocks(self.width, HEIGHT) * HEIGHT
        cdef Py_ssize_t size = (pairs.shape[0] * height + outputs + HEIGHT) * self.pitch * 8
        cdef Py_ssize_t shares = MOST_SHARES
        while shares * size > SHARED_BYTES * (1 if shares > 4 else 64) and shares > 2:  # halving keeps the threads even
            shares //= 2
        cdef Pass work = Pass(self, outputs, shares, team)
        work.sides, work.roots, work.pairs, work.of_squares = sides, roots, pairs, of_squares
        work.lightest = lightest
        work.totals = totals = np.zeros((work.n_shares, work.padded if outputs > 2 else outputs, self.pitch))
        work.grams = grams = np.zeros((work.n_shares, pairs.shape[0], height, self.pitch))
        work.run()
        return totals[:, :outputs, :self.width].sum(axis=0), grams[:, :, :self.width, :self.width].sum(axis=0)


@cython.final
cdef class Pass:
    cdef DenseDesign design
    cdef Team team
    cdef list memory
    cdef Py_ssize_t n_shares, outputs, padded
    cdef char* scratch  # for each thread: a block, a scaled copy of it, and a value for each of its rows and outputs
    cdef Py_ssize_t block_bytes, scratch_bytes
    cdef char* coefs    # transposed, unless there is one output
    cdef double[:, ::1] products
    cdef const double[:, ::1] sides, roots
    cdef const double[::1] weights
    cdef const int[:, ::1] pairs
    cdef bint of_squares, is_in_place
    cdef double lightest
    cdef double[:, :, ::1] totals
    cdef double[:, :, :, ::1] grams

    def __init__(self, DenseDesign design, Py_ssize_t outputs, Py_ssize_t most_shares, Team team):
        self.design, self.team, self.memory, self.outputs = design, team, [], outputs
        self.padded = blocks(outputs, design.lanes) * design.lanes
        self.n_shares = min(most_shares, blocks(design.n_rows, max(design.block_rows, (1 << 15) // design.width)))
        self.block_bytes = design.block_rows * design.pitch * (VECTOR_BYTES // design.lanes)
        self.scratch_bytes = 2 * self.block_bytes + design.block_rows * self.padded * 8

    cdef int run(self) except -1:
        cdef Task task = <Task>Pass.multiply_share if self.is_in_place else <Task>Pass.take_share
        if not self.is_in_place:
            self.scratch = <char*>allocate(self.memory, self.team.size * self.scratch_bytes)
        with nogil:
            return self.team.run(task, self, self.n_shares)

    cdef void multiply_share(self, Py_ssize_t share, int thread) noexcept nogil:
        """The outputs take turns on a few rows, which stay in the cache."""
        cdef Py_ssize_t output, count, first = share * self.design.n_rows // self.n_shares
        cdef Py_ssize_t end = (share + 1) * self.design.n_rows // self.n_shares
        cdef bint is_by_rows = cnp.PyArray_IS_C_CONTIGUOUS(self.design.matrix)
        while first < end:
            count = min(end - first, blocks(CACHED_CELLS, self.design.width) if is_by_rows else <Py_ssize_t>RUN_ROWS)
            for output in range(self.outputs):
                self.multiply_rows(first, count, <const double*>self.coefs + output * self.design.width, output)
            first += count

    cdef void multiply_rows(self, Py_ssize_t first, Py_ssize_t count, const double* coefs, int output) noexcept nogil:
        cdef Py_ssize_t columns = self.design.width - 1, size = cnp.PyArray_ITEMSIZE(self.design.matrix)
        cdef Product product = Product(
            count, columns, cnp.PyArray_STRIDE(self.design.matrix, 0) // size,
            cnp.PyArray_STRIDE(self.design.matrix, 1) // size, &self.design.wide_origin[0], coefs,
            self.design.bias * coefs[columns],
        )
        cdef const char* cells = cnp.PyArray_BYTES(self.design.matrix) + first * product.down * size
        if self.design.kind == b"i":
            multiply_in_place(<const int64_t*>cells, product, &self.products[output, first])
        elif size == 4:
            multiply_in_place(<const float*>cells, product, &self.products[output, first])
        else:
            multiply_in_place(<const double*>cells, product, &self.products[output, first])

    cdef void bend_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, n_rows = self.design.n_rows, width = self.design.width
        cdef double* row = <double*>self.scratch + thread * self.design.pitch
        cdef double* totals = &self.totals[share, 0, 0]
        cdef double side
        for i in range(share * n_rows // self.n_shares, (share + 1) * n_rows // self.n_shares):
            if self.weights[i]:
                load_any_block(self.design, i, 1, row)
                side = self.weights[i] * dot(row, <double*>self.coefs, width)
                for j in range(width):
                    totals[j] += side * row[j]

    cdef void take_share(self, Py_ssize_t share, int thread) noexcept nogil:
        if self.design.in_float32:
            take_blocks(self, share, thread, <float*>(self.scratch + thread * self.scratch_bytes))
        else:
            take_blocks(self, share, thread, <double*>(self.scratch + thread * self.scratch_bytes))


cdef void take_blocks(Pass work, Py_ssize_t share, int thread, floating* block) noexcept nogil:
    cdef Py_ssize_t first = share * work.design.n_rows // work.n_shares, i, count, kept
    cdef Py_ssize_t end = (share + 1) * work.design.n_rows // work.n_shares
    cdef floating* scaled = <floating*>(<char*>block + work.block_bytes)
    cdef double* spare = <double*>(<char*>scaled + work.block_bytes)
    memset(block, 0, work.block_bytes)
    while first < end and not (first >> 6 & 15 == 0 and work.team.should_stop(thread)):
        count = min(work.design.block_rows, end - first)
        load_any_block(work.design, first, count, block)
        if work.coefs:
            multiply(work, block, first, count, spare)
        else:
            for i in range(count * work.design.pitch if work.of_squares else 0):
                block[i] *= block[i]
            with cython.boundscheck(False):  # there may be no sides
                add_sides(work, block, first, count, <floating*>spare, &work.totals[share, 0, 0])
            for i in range(work.pairs.shape[0]):
                kept = count if work.roots is None else weigh(work, i, block, first, count, scaled)
                add_gram(
                    work.design, block if work.roots is None else scaled, kept, &work.grams[share, i, 0, 0],
                    first + count if i == 0 else -1,
                )
        first += count


cdef void load_any_block(DenseDesign design, Py_ssize_t first, Py_ssize_t count, floating* block) noexcept nogil:
    cdef const void* cells = cnp.PyArray_DATA(design.matrix)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(design.matrix)
    if design.kind == b"f" and size == 4:
        load_block(design, <const float*>cells, first, count, block)
    elif design.kind == b"f":
        load_block(design, <const double*>cells, first, count, block)
    elif design.kind == b"i" and size == 1:
        load_block(design, <const int8_t*>cells, first, count, block)
    elif design.kind == b"i" and size == 2:
        load_block(design, <const int16_t*>cells, first, count, block)
    elif design.kind == b"i" and size == 4:
        load_block(design, <const int32_t*>cells, first, count, block)
    elif design.kind == b"i" and size == 8:
        load_block(design, <const int64_t*>cells, first, count, block)
    elif size == 1:
        load_block(design, <const uint8_t*>cells, first, count, block)
    elif size == 2:
        load_block(design, <const uint16_t*>cells, first, count, block)
    elif size == 4:
        load_block(design, <const uint32_t*>cells, first, count, block)
    elif size == 8:
        load_block(design, <const uint64_t*>cells, first, count, block)


cdef inline void load_block(
    DenseDesign design, const Number* cells, Py_ssize_t first, Py_ssize_t count, floating* block
) noexcept nogil:
    cdef Py_ssize_t i, j, columns = design.width - 1, pitch = design.pitch, size = sizeof(Number)
    cdef Py_ssize_t down = cnp.PyArray_STRIDE(design.matrix, 0) // size
    cdef Py_ssize_t across = cnp.PyArray_STRIDE(design.matrix, 1) // size
    cdef const floating* origin = <const floating*>cnp.PyArray_DATA(design.origin)
    cdef const Number* run
    cdef Py_ssize_t[MOST_BLOCK_ROWS] starts
    for i in range(count):
        starts[i] = (first + i if design.chosen is None else design.chosen[first + i]) * down
    if across == 1:
        for i in range(count):
            run = cells + starts[i]
            for j in range(columns):
                block[i * pitch + j] = <floating>run[j] - origin[j]
    else:
        for j in range(columns):
            run = cells + j * across
            for i in range(0, count, 8):
                prefetch(run + starts[i] + count)  # too many streams for the hardware to follow
            for i in range(count):
                block[i * pitch + j] = <floating>run[starts[i]] - origin[j]
    for i in range(count):
        block[i * pitch + columns] = <floating>design.bias


cdef void multiply(
    Pass work, const floating* block, Py_ssize_t first, Py_ssize_t count, double* products
) noexcept nogil:
    cdef Py_ssize_t i, k, pitch = work.design.pitch, padded = work.padded
    cdef Upcoming upcoming = upcoming_block(work.design, first + count, blocks(count, HEIGHT))
    if floating is double:
        if work.outputs == 1:
            for i in range(count):
                if i % HEIGHT == 0:
                    fetch_part(&upcoming)
                work.products[0, first + i] = dot(block + i * pitch, <double*>work.coefs, work.design.width)
            return
    memset(products, 0, work.design.block_rows * padded * 8)
    for i in range(blocks(count, HEIGHT)):
        fetch_part(&upcoming)
        add_strip(
            block + i * HEIGHT * pitch, <const floating*>work.coefs, products + i * HEIGHT * padded,
            Layout(work.design.width, pitch, 1, padded, padded), HEIGHT, padded // Vec[floating].lanes(),
        )
    for k in range(work.outputs):
        for i in range(count):
            work.products[k, first + i] = products[i * padded + k]


cdef void add_sides(
    Pass work, const floating* block, Py_ssize_t first, Py_ssize_t count, floating* sides, double* totals
) noexcept nogil:
    cdef Py_ssize_t i, k, pitch = work.design.pitch, n_vectors = blocks(work.design.width, work.design.lanes)
    cdef Layout layout = Layout(count, 1, work.padded, pitch, pitch)
    memset(sides, 0, count * work.padded * sizeof(floating))
    for k in range(work.outputs):
        for i in range(count):
            sides[i * work.padded + k] = <floating>work.sides[k, first + i]
    if work.outputs <= 2:
        for k in range(work.outputs):
            add_strip(sides + k, block, totals + k * pitch, layout, 1, n_vectors)
    else:
        for k in range(blocks(work.outputs, HEIGHT)):
            add_strip(sides + k * HEIGHT, block, totals + k * HEIGHT * pitch, layout, HEIGHT, n_vectors)


cdef Py_ssize_t weigh(
    Pass work, Py_ssize_t pair, const floating* block, Py_ssize_t first, Py_ssize_t count, floating* scaled
) noexcept nogil:
    """Scale the rows by the roots of their weights. Returns how many are kept: light ones only by chance."""
    cdef Py_ssize_t i, v, kept = 0, pitch = work.design.pitch, lanes = Vec[floating].lanes()
    cdef const double* roots = &work.roots[work.pairs[pair, 0], first]
    cdef const double* others = &work.roots[work.pairs[pair, 1], first]
    cdef double[MOST_BLOCK_ROWS] weights
    cdef Py_ssize_t[MOST_BLOCK_ROWS] rows
    cdef double weight, lightest = work.lightest
    cdef floating root
    for i in range(count):
        weight = roots[i] * others[i]
        weights[kept], rows[kept] = larger(weight, lightest), i
        kept += weight > lightest * random_fraction(pair, work.design.first_row + first + i)
    for i in range(kept):
        root = <floating>sqrt(weights[i])
        for v in range(pitch // lanes):
            (Vec[floating].load(block + rows[i] * pitch + v * lanes) * root).store(scaled + i * pitch + v * lanes)
    return kept


cdef void add_gram(
    DenseDesign design, const floating* block, Py_ssize_t count, double* gram, Py_ssize_t next_row
) noexcept nogil:
    """A few vectors' worth of columns stay in the first-level cache while the strips below them pass."""
    cdef Py_ssize_t strip, first = 0, pitch = design.pitch, lanes = design.lanes
    cdef Py_ssize_t n_strips = blocks(design.width, HEIGHT)
    cdef Upcoming upcoming = upcoming_block(design, next_row, n_strips * (n_strips * HEIGHT // (2 * SPAN * lanes) + 1))
    while first < design.width and count:
        for strip in range(first // HEIGHT, n_strips):
            fetch_part(&upcoming)
            add_strip(
                block + strip * HEIGHT, block + first, gram + strip * HEIGHT * pitch + first,
                Layout(count, 1, pitch, pitch, pitch), HEIGHT,
                min(<Py_ssize_t>SPAN, blocks((strip + 1) * HEIGHT - first, lanes)),
            )
        first += SPAN * lanes


# The next block of C-ordered rows, to be fetched a part at a time during the arithmetic on this one.
cdef struct Upcoming:
    const char* address
    Py_ssize_t lines


cdef inline Upcoming upcoming_block(DenseDesign design, Py_ssize_t row, Py_ssize_t parts) noexcept nogil:
    """With a row of -1, nothing."""
    cdef Py_ssize_t row_bytes = cnp.PyArray_STRIDE(design.matrix, 0)
    return Upcoming(
        <const char*>cnp.PyArray_DATA(design.matrix) + row * row_bytes,
        blocks(design.block_rows * row_bytes, 64 * parts) if row >= 0 and design.chosen is None else 0,
    )


cdef inline void fetch_part(Upcoming* upcoming) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(upcoming.lines):
        prefetch(upcoming.address + 64 * line)
    upcoming.address += 64 * upcoming.lines
