"""Takes rows down trees of any shape. Many walks advance in turn, so none waits on memory or on a branch."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint16_t, uint32_t

from fastml._native.common.arrays cimport allocate
from fastml._native.common.bitset cimport bitset_bytes, has_bit
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.trees.threshold_codes cimport ThresholdCodes


cdef extern from "inlining.h":
    pass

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


@cython.final
cdef class Walker:
    """`positions` gives each feature's position in a Block."""

    def __init__(self, store, const int32_t[::1] positions):
        self.store, self.positions, self.memory = store, positions, []
        self.roots, self.feature, self.category_sets = store.roots, store.feature, store.category_sets
        self.missing_left, self.value_rows = store.missing_left.view("uint8"), store.value_rows_by_node()
        cdef double depth = self.mean_depth(store.cover)
        self.usual_depth = <Py_ssize_t>(min(depth, 64) + 0.5) if depth > 0 else 0

    cdef double mean_depth(self, const double[::1] cover) noexcept:
        """Of the leaves, by their cover."""
        cdef Py_ssize_t tree, node, depth, level_end, split = 0
        cdef double weight, covered = 0, covered_depth = 0
        for tree in range(self.roots.shape[0] - 1):
            depth, level_end = 0, self.roots[tree] + 1
            for node in range(self.roots[tree], self.roots[tree + 1]):
                if node == level_end:
                    depth, level_end = depth + 1, left_child(tree, split)
                weight = cover[node - split] * (<uint32_t>self.feature[node] >> 31)  # zero in a split
                covered, covered_depth = covered + weight, covered_depth + weight * depth
                split += self.feature[node] >= 0
        return covered_depth / covered

    cdef int add_stops(self) except -1:
        cdef const int64_t[::1] n_categories = self.store.n_categories
        cdef const double[::1] threshold = self.store.threshold
        cdef Stop* stops = <Stop*>allocate(self.memory, (self.feature.shape[0] + 1) * sizeof(Stop))
        cdef Py_ssize_t tree, node, feature, split = 0, next_set = 0
        for tree in range(self.roots.shape[0] - 1):
            for node in range(self.roots[tree], self.roots[tree + 1]):
                feature = self.feature[node]
                if feature < 0:
                    stops[node].left, stops[node].flags, stops[node].test.threshold = node, 0, INFINITY
                    continue
                stops[node].left, stops[node].test.threshold = left_child(tree, split), threshold[split]
                stops[node].flags = self.positions[feature] << FLAG_BITS | (not self.missing_left[split])
                if n_categories[feature]:
                    stops[node].test.right_categories = &self.category_sets[next_set]
                    stops[node].flags |= CATEGORICAL
                    next_set += bitset_bytes(n_categories[feature])
                split += 1
        self.stops = stops
        return 0

    cdef int add_codes(self, ThresholdCodes codes) except -1:
        """For trees with no categories."""
        cdef CodedStop* stops = <CodedStop*>allocate(self.memory, (self.feature.shape[0] + 1) * sizeof(CodedStop))
        cdef Py_ssize_t tree, node, position, split = 0
        for tree in range(self.roots.shape[0] - 1):
            for node in range(self.roots[tree], self.roots[tree + 1]):
                stops[node] = CodedStop(UINT16_MAX, 0, node)
                if self.feature[node] >= 0:
                    position = 2 * self.positions[self.feature[node]] + (not self.missing_left[split])
                    stops[node] = CodedStop(codes.ranks[split], position, left_child(tree, split))
                    split += 1
        self.coded_stops, self.index = stops, codes.index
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
        if block.layout == CODES:
            walk(self.coded_stops, block, self.usual_depth, at, count, ahead, CODES, False)
        elif block.layout == FLOAT_ROWS:
            walk(self.stops, block, self.usual_depth, at, count, ahead, FLOAT_ROWS, False)
        elif block.layout == DOUBLE_ROWS:
            walk(self.stops, block, self.usual_depth, at, count, ahead, DOUBLE_ROWS, False)
        elif block.has_gaps or self.category_sets.shape[0]:
            walk(self.stops, block, self.usual_depth, at, count, ahead, NUMBERS, False)
        else:
            walk(self.stops, block, self.usual_depth, at, count, ahead, NUMBERS, True)


cdef inline Py_ssize_t left_child(Py_ssize_t tree, Py_ssize_t split) noexcept nogil:
    """Both the split and the child are numbered over the whole store."""
    return 2 * split + tree + 1


cdef inline void walk(
    AnyStop* stops, Block block, Py_ssize_t usual_depth, uint32_t* at, Py_ssize_t count, Span ahead, Layout layout,
    bint plain,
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
                at[group * GROUP + i] = step(stops + at[group * GROUP + i], block, group * GROUP + i, layout, plain)
        for i in range(count - count % GROUP, count):
            at[i] = step(stops + at[i], block, i, layout, plain)
    kept = 0
    for i in range(count):
        moving[kept] = i
        kept += stops[at[i]].left != at[i]
    while kept:
        for _level in range(STEPS_BETWEEN_CHECKS):
            for i in range(kept):
                at[moving[i]] = step(stops + at[moving[i]], block, moving[i], layout, plain)
        count, kept = kept, 0
        for i in range(count):
            cursor = moving[kept] = moving[i]
            kept += stops[at[cursor]].left != at[cursor]


cdef inline uint32_t step(AnyStop* stop, Block block, size_t cursor, Layout layout, bint plain) noexcept nogil:
    """A `plain` walk meets no gaps and no categories."""
    cdef size_t row = cursor & ((1 << block.row_bits) - 1)
    cdef double value
    if AnyStop is CodedStop:
        # With no gaps a feature's two rows of codes agree, and using just one keeps the other out of the cache.
        row += (stop.position & (-1 if block.has_gaps else -2)) * block.stride
        return stop.left + ((<const uint16_t*>block.values)[row] > stop.cut)
    else:
        value = number_at(block, layout, stop.flags >> FLAG_BITS, row)
        if not plain and value != value:
            return stop.left + (stop.flags & MISSING_RIGHT)
        if not plain and layout == NUMBERS and stop.flags & CATEGORICAL:
            return stop.left + has_bit(stop.test.right_categories, <Py_ssize_t>value)
        return stop.left + (value > stop.test.threshold)


cdef inline double number_at(Block block, Layout layout, size_t position, size_t row) noexcept nogil:
    if layout == NUMBERS:
        return (<const double*>block.values)[position * block.stride + row]
    # A short block has spare cursors, which must stay inside the matrix.
    cdef size_t cell = min(row, <size_t>block.n_rows - 1) * block.stride + block.columns[position]
    return (<const float*>block.values)[cell] if layout == FLOAT_ROWS else (<const double*>block.values)[cell]
