"""Takes rows down trees of any shape. Many walks advance in turn, so none waits on memory or on a branch."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastml._native.common.bitset cimport bitset_bytes, has_bit
from fastml._native.common.simd cimport prefetch
from fastml._native.trees.threshold_codes cimport ThresholdCodes

import numpy as np


cdef enum Flag:
    MISSING_RIGHT = 1
    CATEGORICAL = 2
    FLAG_BITS = 2

cdef enum:
    GROUP = 4  # steps for each prefetch
    STEPS_BETWEEN_CHECKS = 4
    CACHE_LINE = 64


cdef struct Span:
    Py_ssize_t first, stop

ctypedef fused AnyStop:
    Stop
    CodedStop


def is_one_hot(values):
    return (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)


@cython.final
cdef class Walker:
    """`positions` gives each feature's position in a Block."""

    def __init__(self, store, const int32_t[::1] positions):
        cdef const int32_t[::1] feature = store.feature
        cdef const int64_t[::1] n_categories = store.n_categories
        cdef const double[::1] threshold = store.threshold, cover = store.cover
        cdef const uint8_t[::1] missing_left = store.missing_left.view("uint8")
        cdef uint8_t[::1] memory = np.empty((feature.shape[0] + 1) * sizeof(Stop), np.uint8)  # on huge pages, if large
        cdef Py_ssize_t tree, node, split = 0, next_set = 0, depth, level_end
        cdef double covered = 0, covered_depth = 0
        cdef Stop* stop
        self.roots, self.category_sets = store.roots, store.category_sets
        self.value_rows = value_rows = np.zeros(feature.shape[0], np.int32)
        rows = np.arange(len(store.value))
        if store.value.shape[1] > 1:
            rows = np.where(is_one_hot(store.value), ~store.value.argmax(axis=1), rows)
        value_rows[store.feature < 0] = rows[store.value_row]
        self.memory, self.stops = memory, <Stop*>&memory[0]
        for tree in range(self.roots.shape[0] - 1):
            depth, level_end = 0, self.roots[tree] + 1
            for node in range(self.roots[tree], self.roots[tree + 1]):
                if node == level_end:
                    depth, level_end = depth + 1, 2 * split + tree + 1
                stop = self.stops + node
                if feature[node] < 0:
                    stop.left, stop.flags, stop.test.threshold = node, 0, INFINITY
                    covered, covered_depth = covered + cover[node - split], covered_depth + cover[node - split] * depth
                    continue
                stop.left, stop.test.threshold = 2 * split + tree + 1, threshold[split]
                stop.flags = positions[feature[node]] << FLAG_BITS | MISSING_RIGHT * (not missing_left[split])
                if n_categories[feature[node]]:
                    stop.test.right_categories = &self.category_sets[next_set]
                    stop.flags |= CATEGORICAL
                    next_set += bitset_bytes(n_categories[feature[node]])
                split += 1
        self.usual_depth = <Py_ssize_t>(min(covered_depth / covered, 64) + 0.5) if covered_depth / covered > 0 else 0

    cdef int add_codes(self, ThresholdCodes codes) except -1:
        """For trees with no categories."""
        cdef Py_ssize_t node, split = 0, n_nodes = self.value_rows.shape[0]
        cdef uint8_t[::1] memory = np.empty((n_nodes + 1) * sizeof(CodedStop), np.uint8)
        cdef Stop stop
        self.coded_memory, self.coded_stops, self.index = memory, <CodedStop*>&memory[0], codes.index
        for node in range(n_nodes):
            stop = self.stops[node]
            self.coded_stops[node] = CodedStop(UINT16_MAX, 0, node)
            if stop.left != node:
                self.coded_stops[node] = CodedStop(
                    codes.ranks[split], 2 * (stop.flags >> FLAG_BITS) + (stop.flags & MISSING_RIGHT), stop.left
                )
                split += 1
        return 0

    cdef void encode(self, Py_ssize_t position, const double* values, Block block) noexcept nogil:
        cdef uint16_t* codes = <uint16_t*>block.values + 2 * position * block.stride
        cdef int32_t[CURSORS] ranks
        cdef Py_ssize_t row
        self.index.find_bins(position, values, block.n_rows, -1, ranks)
        for row in range(block.n_rows):
            codes[row] = max(ranks[row], 0)
            codes[block.stride + row] = ranks[row]  # -1 wraps around to the highest code

    cdef void find_leaves(
        self, Block block, Py_ssize_t first_tree, Py_ssize_t n_trees, uint32_t* at
    ) noexcept nogil:
        """Set at[t << row_bits | r] to the node where row r ends in tree t. That index must stay below CURSORS."""
        cdef Py_ssize_t cursor, count = ((n_trees - 1) << block.row_bits) + block.n_rows
        cdef Py_ssize_t following = first_tree + n_trees
        cdef Span ahead = Span(self.roots[following], self.roots[min(following + n_trees, self.roots.shape[0] - 1)])
        for cursor in range(count):
            at[cursor] = self.roots[first_tree + (cursor >> block.row_bits)]
        if block.is_coded:
            walk(self.coded_stops, block, self.usual_depth, at, count, ahead, False)
        elif block.has_gaps or self.category_sets.shape[0]:
            walk(self.stops, block, self.usual_depth, at, count, ahead, False)
        else:
            walk(self.stops, block, self.usual_depth, at, count, ahead, True)


cdef inline void walk(
    AnyStop* stops, Block block, Py_ssize_t usual_depth, uint32_t* at, Py_ssize_t count, Span ahead, bint plain
) noexcept nogil:
    """Down to the usual depth every walk steps, arrived or not, which is cheapest. Then only those still moving do.

    Meanwhile the nodes `ahead` are fetched, if these walks are enough to pay for it.
    """
    cdef uint32_t[CURSORS] moving
    cdef Py_ssize_t _level, i, group, kept
    cdef uint32_t cursor
    cdef const char* fetched = <const char*>(stops + ahead.first)
    cdef Py_ssize_t pace = (ahead.stop - ahead.first) * sizeof(AnyStop) * GROUP // (usual_depth * count + 1)
    if pace > CACHE_LINE:
        pace = 0
    for _level in range(usual_depth):
        for group in range(count // GROUP):
            prefetch(fetched)
            fetched += pace
            for i in range(GROUP):
                at[group * GROUP + i] = step(stops + at[group * GROUP + i], block, group * GROUP + i, plain)
        for i in range(count - count % GROUP, count):
            at[i] = step(stops + at[i], block, i, plain)
    kept = 0
    for i in range(count):
        moving[kept] = i
        kept += stops[at[i]].left != at[i]
    while kept:
        for _level in range(STEPS_BETWEEN_CHECKS):
            for i in range(kept):
                at[moving[i]] = step(stops + at[moving[i]], block, moving[i], plain)
        count, kept = kept, 0
        for i in range(count):
            cursor = moving[kept] = moving[i]
            kept += stops[at[cursor]].left != at[cursor]


cdef inline uint32_t step(AnyStop* stop, Block block, size_t cursor, bint plain) noexcept nogil:
    cdef size_t row = cursor & ((1 << block.row_bits) - 1)
    cdef double value
    if AnyStop is CodedStop:
        # With no gaps a feature's two rows of codes agree, and using just one keeps the other out of the cache.
        row += (stop.position & (-1 if block.has_gaps else -2)) * block.stride
        return stop.left + ((<const uint16_t*>block.values)[row] > stop.cut)
    else:
        value = (<const double*>block.values)[(stop.flags >> FLAG_BITS) * block.stride + row]
        if not plain and value != value:
            return stop.left + (stop.flags & MISSING_RIGHT)
        if not plain and stop.flags & CATEGORICAL:
            return stop.left + has_bit(stop.test.right_categories, <Py_ssize_t>value)
        return stop.left + (value > stop.test.threshold)
