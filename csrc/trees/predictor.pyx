"""Sums the leaves that rows reach in a store of trees, a block of rows at a time."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int32_t, uint16_t, uint32_t
from libcpp.algorithm cimport fill_n
from libcpp.vector cimport vector

from fastml._native.common.exp cimport exp
from fastml._native.common.simd cimport DOUBLE_LANES, load_doubles
from fastml._native.common.sort cimport bit_length
from fastml._native.common.table cimport Table
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.links cimport Odds, sigmoid, softmax
from fastml._native.trees.sweeper cimport MOST_LEAVES, SWEEP_ROWS, Sweeper
from fastml._native.trees.threshold_codes cimport ThresholdCodes
from fastml._native.trees.walker cimport CODES, CURSORS, DOUBLE_ROWS, FLOAT_ROWS, NUMBERS, Block, Layout, Walker

import numpy as np

from fastml._native.trees.sweeper import suits_sweeper

cnp.import_array()


cpdef enum Link:
    IDENTITY
    EXP
    SIGMOID  # one score gives the probabilities of two classes
    SOFTMAX

cdef enum:
    FEWEST_CODED_ROWS = 48
    BLOCK_BYTES = 1 << 19  # of numbers or codes, so that they stay in the L2 cache
    CACHED_NODES = 1 << 16
    TRANSPOSED_ROWS = 64


@cython.final
cdef class Predictor:
    """Safe to share between threads. With k scores and v values in a leaf, the trees take turns in k / v groups."""

    cdef readonly object positions  # of each column among those that the trees use, or -1
    cdef object store
    cdef const int32_t[::1] used, unused, every_column, position_of
    cdef const double[:, ::1] value
    cdef const double[::1] base
    cdef Walker walker
    cdef Sweeper sweeper
    cdef bint is_shallow, is_large  # as far as is known: fit for the sweeper, and for walking on codes
    cdef Py_ssize_t n_used

    def __init__(self, store):
        is_used = np.zeros(len(store.n_categories) + 1, bool)
        is_used[store.feature] = True  # leaves mark the spare flag at the end
        is_used = is_used[:len(store.n_categories)]
        self.used, self.unused = np.flatnonzero(is_used).astype(np.int32), np.flatnonzero(~is_used).astype(np.int32)
        self.every_column = np.arange(len(is_used), dtype=np.int32)
        self.positions = self.position_of = np.cumsum(is_used, dtype=np.int32) * is_used - 1
        self.store, self.value, self.base = store, store.value, store.base
        self.n_used = self.used.shape[0]
        self.walker = Walker(store, self.positions)
        self.is_shallow = np.diff(store.roots).max(initial=0) < 2 * MOST_LEAVES
        self.is_large = len(store.feature) > CACHED_NODES and not len(store.category_sets) and self.n_used < 1 << 15

    def predict(self, Table table, Py_ssize_t first_tree, Py_ssize_t stop_tree, int link, offsets, Team team):
        """link(base + leaves), a row for each row. `offsets` replaces the base. With no team, uses this thread."""
        cdef Prediction call = Prediction.__new__(Prediction, self, table, first_tree, stop_tree)
        cdef cnp.npy_intp[2] shape = [table.n_rows, 2 if link == SIGMOID else self.base.shape[0]]
        out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, False)
        call.out, call.n_out, call.link = cnp.PyArray_DATA(out), shape[1], <Link>link
        if offsets is not None:
            call.offsets = offsets
            call.has_offsets = True
            if call.offsets.shape[0] != table.n_rows or call.offsets.shape[1] != self.base.shape[0]:
                raise ValueError(f"The starting scores, of shape {offsets.shape}, do not fit the rows and outputs.")
        call.sweeper = self.choose_sweeper(table.n_rows, stop_tree - first_tree)
        call.run(<Task>Prediction.predict_block, team)
        return out

    def apply(self, Table table, Py_ssize_t first_tree, Py_ssize_t stop_tree, Team team):
        """The number, within its tree, of the leaf that each row reaches in each tree."""
        cdef Prediction call = Prediction.__new__(Prediction, self, table, first_tree, stop_tree)
        out = np.empty((table.n_rows, stop_tree - first_tree), np.intp)
        call.out, call.n_out = cnp.PyArray_DATA(out), stop_tree - first_tree
        call.run(<Task>Prediction.apply_block, team)
        return out

    cdef bint rereads_values(self, Py_ssize_t n_trees) noexcept:
        """Whether a row's walks take enough steps to outweigh copying its values, or turning them into codes."""
        return n_trees * self.walker.usual_depth > 2 * self.n_used

    cdef bint pays_to_encode(self, Py_ssize_t n_rows, Py_ssize_t n_trees) noexcept:
        return n_rows >= FEWEST_CODED_ROWS and self.rereads_values(n_trees)

    cdef Layout prepare_walker(self, Table table, Py_ssize_t n_trees) except *:
        if self.walks_on_codes(table.n_rows, n_trees):
            return CODES
        if not self.walker.stops:
            self.walker.add_stops()
        if self.rereads_values(n_trees) or self.walker.category_sets.shape[0] or not self.n_used:
            return NUMBERS
        return layout_in_place(table)

    cdef Sweeper choose_sweeper(self, Py_ssize_t n_rows, Py_ssize_t n_trees):
        if not (self.is_shallow and self.pays_to_encode(n_rows, n_trees)):
            return None
        if self.sweeper is None:
            codes = ThresholdCodes(self.store, np.asarray(self.used), self.positions)
            self.is_shallow = suits_sweeper(self.store, codes)
            self.sweeper = Sweeper(self.store, self.positions, codes) if self.is_shallow else None
        return self.sweeper

    cdef bint walks_on_codes(self, Py_ssize_t n_rows, Py_ssize_t n_trees) except -1:
        """Codes help when the trees overflow the cache, and there are enough walks to repay ranking the thresholds."""
        cdef ThresholdCodes codes
        if not (self.is_large and self.pays_to_encode(n_rows, n_trees)):
            return False
        if self.walker.index is None and 2 * n_rows * n_trees > self.walker.value_rows.shape[0]:
            codes = ThresholdCodes(self.store, np.asarray(self.used), self.positions)
            self.is_large = codes.index is not None
            if self.is_large and self.walker.index is None:
                self.walker.add_codes(codes)
        return self.walker.index is not None


@cython.final
cdef class Prediction:
    """One call's arguments and working memory."""

    cdef Predictor model
    cdef Sweeper sweeper
    cdef Table table
    cdef Py_ssize_t first_tree, stop_tree, n_out, score_stride, value_stride, cells_at, codes_at, room
    cdef int row_bits
    cdef Link link
    cdef Layout layout  # the sweeper has CODES of its own
    cdef bint has_offsets
    cdef const double[:, ::1] offsets
    cdef void* out
    cdef vector[double] memory  # `room` for each thread: the block's scores, then its numbers, then its codes

    def __cinit__(self, Predictor model, Table table, Py_ssize_t first_tree, Py_ssize_t stop_tree):
        if not 0 <= first_tree <= stop_tree < model.walker.roots.shape[0]:
            raise ValueError(f"The model has no trees {first_tree} to {stop_tree}.")
        if table.n_columns != model.position_of.shape[0]:
            raise ValueError(f"The table has {table.n_columns} columns, and the model {model.position_of.shape[0]}.")
        self.model, self.table, self.first_tree, self.stop_tree = model, table, first_tree, stop_tree

    cdef int run(self, Task task, Team team) except -1:
        cdef int thread, n_threads = 1 if team is None else team.size
        self.lay_out(1 if team is None else 2 * team.size)
        cdef Py_ssize_t block, n_blocks = blocks(self.table.n_rows, 1 << self.row_bits)
        self.memory.resize(self.room * n_threads)
        if self.table.is_by_rows and self.table.implicit != 0:
            for thread in range(n_threads):
                fill_n(self.scores(thread) + self.cells_at, self.codes_at - self.cells_at, self.table.implicit)
        if team is None:
            for block in range(n_blocks):
                task(self, block, 0)
        else:
            with nogil:
                team.run(task, self, n_blocks)
        return 0

    cdef int lay_out(self, Py_ssize_t fewest_blocks) except -1:
        """Choose how many rows make a block, and where its parts lie in a thread's room."""
        cdef Py_ssize_t n_used = max(1, self.model.n_used), rows = SWEEP_ROWS
        cdef Py_ssize_t code_bytes = 2  # the two one-byte codes that the sweeper takes
        self.layout = CODES
        if self.sweeper is None:
            self.layout = self.model.prepare_walker(self.table, self.stop_tree - self.first_tree)
            code_bytes = 2 * sizeof(uint16_t) * (self.layout == CODES)
            rows = max(8, BLOCK_BYTES // ((code_bytes or <Py_ssize_t>sizeof(double)) * n_used + 1))
            rows = min(rows, <Py_ssize_t>CURSORS, blocks(self.table.n_rows, fewest_blocks))
        self.row_bits = bit_length(max(rows, 1) - 1)
        self.score_stride = SWEEP_ROWS if self.sweeper is not None else (1 << self.row_bits) + DOUBLE_LANES
        # Columns a power of two apart would compete for the same cache sets.
        self.value_stride = (1 << self.row_bits) + (0 if self.row_bits < 6 else 32 if code_bytes > 2 else 8)
        self.cells_at = (self.model.base.shape[0] + 1) * self.score_stride + self.value_stride * self.table.is_by_rows
        self.codes_at = self.cells_at + n_used * self.value_stride * (self.table.is_by_rows or self.layout == NUMBERS)
        self.room = self.codes_at + blocks(n_used * self.value_stride * code_bytes, sizeof(double)) + 8
        return 0

    cdef inline double* scores(self, int thread) noexcept nogil:
        cdef double* start = &self.memory[thread * self.room]
        return start + -(<size_t>start // sizeof(double)) % 8  # on a cache line

    cdef Block read_block(self, Py_ssize_t start, int thread) noexcept nogil:
        """Pair it with `erase_block`."""
        cdef Py_ssize_t count = min(1 << self.row_bits, self.table.n_rows - start)
        cdef Block block = Block(NULL, self.layout, self.value_stride, NULL, self.row_bits, count, False)
        if self.layout == CODES or self.layout == NUMBERS:
            self.look_for_infinity(self.model.unused, start, count)
            self.copy_rows(start, self.scores(thread), &block)
        else:
            self.look_for_infinity(self.model.every_column, start, count)
            block.values = self.table.columns[0].values + start * self.table.columns[0].stride
            block.stride, block.columns = self.table.n_columns, &self.model.used[0]
        return block

    cdef inline void look_for_infinity(
        self, const int32_t[::1] columns, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        """In columns that are not copied. Reading is what finds it."""
        cdef double[CURSORS] buffer
        cdef Py_ssize_t index
        if columns.shape[0] and self.table.may_hold_infinity(start, count):
            for index in range(columns.shape[0]):
                self.table.read(columns[index], start, count, buffer)

    cdef void copy_rows(self, Py_ssize_t start, double* room, Block* block) noexcept nogil:
        cdef double* cells = room + self.cells_at
        cdef const int32_t* positions = &self.model.position_of[0]
        cdef double[CURSORS] buffer
        cdef double* column
        cdef Py_ssize_t index, count = block.n_rows
        block.values = room + self.codes_at if self.layout == CODES else cells
        if self.table.is_by_rows:
            block.has_gaps = self.table.spread_rows(start, count, positions, cells, block.stride, False)
            if self.layout == NUMBERS:
                return
        for index in range(self.model.n_used):
            column = &buffer[0] if self.codes_at == self.cells_at else cells + index * block.stride
            if not self.table.is_by_rows:
                self.table.read(self.model.used[index], start, count, column)
                block.has_gaps |= self.sweeper is None and has_gap(column, count)
            if self.sweeper is not None:
                self.sweeper.encode(index, column, count, <int8_t*>block.values)
            elif self.layout == CODES:
                self.model.walker.encode(index, column, block[0])

    cdef inline void erase_block(self, Py_ssize_t start, Block block, int thread) noexcept nogil:
        cdef double* cells = self.scores(thread) + self.cells_at
        if self.table.is_by_rows:
            self.table.spread_rows(start, block.n_rows, &self.model.position_of[0], cells, block.stride, True)

    cdef void predict_block(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task << self.row_bits, n_scores = self.model.base.shape[0], k, row
        cdef Py_ssize_t n_values = self.model.value.shape[1], n_groups = n_scores // n_values
        cdef Py_ssize_t stride = self.score_stride
        cdef Block block = self.read_block(start, thread)
        cdef double* scores = self.scores(thread)
        cdef double* out = <double*>self.out + start * self.n_out
        for k in range(n_scores):
            fill_n(scores + k * stride, block.n_rows, self.model.base[k])
            for row in range(block.n_rows * self.has_offsets):
                scores[k * stride + row] = self.offsets[start + row, k]
        if self.sweeper is None:
            self.add_walked_leaves(block, scores)
        else:
            for k in range(n_groups):
                self.sweeper.add_trees(
                    <const int8_t*>block.values, block.n_rows, self.first_tree + k, self.stop_tree, n_groups,
                    scores + k * n_values * stride,
                )
        self.erase_block(start, block, thread)
        for row in range(blocks(block.n_rows, DOUBLE_LANES)):
            apply_link(self.link, scores + row * DOUBLE_LANES, stride, n_scores)
        transpose(scores, stride, self.n_out, block.n_rows, out)

    cdef void add_walked_leaves(self, Block block, double* scores) noexcept nogil:
        cdef const double* value = &self.model.value[0, 0] if self.model.value.shape[0] else NULL
        cdef Py_ssize_t n_values = self.model.value.shape[1], first = self.first_tree, k = 0, count, tree
        cdef uint32_t[CURSORS] leaves
        while first < self.stop_tree:
            count = min(CURSORS >> self.row_bits, self.stop_tree - first)
            self.model.walker.find_leaves(block, first, count, leaves)
            for tree in range(count):
                add_values(
                    leaves + (tree << self.row_bits), block.n_rows, &self.model.walker.value_rows[0], value, n_values,
                    scores + k * self.score_stride, self.score_stride,
                )
                k = 0 if k + n_values == self.model.base.shape[0] else k + n_values
            first += count

    cdef void apply_block(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task << self.row_bits, tree, row
        cdef Block block = self.read_block(start, thread)
        cdef Py_ssize_t* out = <Py_ssize_t*>self.out + start * self.n_out
        cdef uint32_t[CURSORS] leaves
        for tree in range(self.first_tree, self.stop_tree):
            self.model.walker.find_leaves(block, tree, 1, leaves)
            for row in range(block.n_rows):
                out[row * self.n_out + tree - self.first_tree] = leaves[row] - self.model.walker.roots[tree]
        self.erase_block(start, block, thread)


cdef Layout layout_in_place(Table table) noexcept:
    """NUMBERS, which takes a copy, unless the table is a whole C-ordered matrix of floats with NaN for its gaps."""
    if not table.is_packed or table.picks or table.missing == table.missing:
        return NUMBERS
    cdef int dtype = table.columns[0].dtype
    return FLOAT_ROWS if dtype == cnp.NPY_FLOAT else DOUBLE_ROWS if dtype == cnp.NPY_DOUBLE else NUMBERS


cdef inline void transpose(
    const double* scores, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t n_rows, double* out
) noexcept nogil:
    """A few rows at a time, so that what is being written stays in the L1 cache."""
    cdef Py_ssize_t group, k, row
    for group in range(blocks(n_rows, TRANSPOSED_ROWS)):
        for k in range(width):
            for row in range(group * TRANSPOSED_ROWS, min(n_rows, (group + 1) * TRANSPOSED_ROWS)):
                out[row * width + k] = scores[k * stride + row]


cdef inline bint has_gap(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row, gaps = 0
    for row in range(count):
        gaps += values[row] != values[row]
    return gaps > 0


cdef inline void add_values(
    const uint32_t* leaves, Py_ssize_t count, const int32_t* value_rows, const double* value, Py_ssize_t n_values,
    double* scores, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t row, k, source
    for row in range(count):
        source = value_rows[leaves[row]]
        if n_values == 1:
            scores[row] += value[source]
        elif source < 0:
            scores[~source * stride + row] += 1
        else:
            for k in range(n_values):
                scores[k * stride + row] += value[source * n_values + k]


def apply_link_to(const double[:, :] scores, int link):
    """The predictions for raw scores that have a row for each row."""
    cdef Py_ssize_t n_rows = scores.shape[0], n_scores = scores.shape[1], i
    by_output = np.zeros((2 if link == SIGMOID else n_scores, blocks(n_rows, DOUBLE_LANES) * DOUBLE_LANES))
    by_output[:n_scores, :n_rows] = scores.T
    cdef double[:, ::1] values = by_output
    for i in range(blocks(n_rows, DOUBLE_LANES)):
        apply_link(<Link>link, &values[0, i * DOUBLE_LANES], values.shape[1], n_scores)
    return by_output[:, :n_rows].T


cdef inline void apply_link(Link link, double* scores, Py_ssize_t stride, Py_ssize_t n_scores) noexcept nogil:
    cdef Odds odds
    cdef Py_ssize_t k
    if link == SIGMOID:
        odds = sigmoid(load_doubles(scores))
        odds.no.store(scores)
        odds.yes.store(scores + stride)
    elif link == SOFTMAX:
        softmax(scores, stride, n_scores, scores, stride)
    elif link == EXP:
        for k in range(n_scores):
            exp(load_doubles(scores + k * stride)).store(scores + k * stride)
