"""Predicts with small trees by testing every split on every row, a vector of bytes at a time.

Values become one-byte codes, by their rank among the model's own thresholds. Leaves are numbered from left to right,
and a row is always "at" the leftmost leaf below its node. Going left changes nothing, so a split is just:

    at = right_leaf if at == leaf and code > cut else at

Each feature has two rows of codes: missing is lowest in the first and highest in the second.
"""

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from fastml._native.common.bitset cimport bitset_bytes, put_bit
from fastml._native.common.simd cimport VECTOR_BYTES, Bytes, Vec, is_member
from fastml._native.common.team cimport blocks
from fastml._native.trees.threshold_codes cimport ThresholdCodes

import numpy as np


cdef enum:
    HIGHEST_CODE = 255
    SIGN = 128  # taken off each code, because vectors compare signed bytes
    SET_BYTES = 32
    TILE_VECTORS = 8 - VECTOR_BYTES // 64 * 4  # as many as fit in registers, and in a block
    TILE_ROWS = TILE_VECTORS * VECTOR_BYTES
    TREES_AT_ONCE = 4


def suits_sweeper(store, ThresholdCodes codes):
    """Whether codes and categories all fit in bytes. The trees must have at most MOST_LEAVES leaves."""
    return max(codes.most_cuts, store.n_categories[store.split_feature].max(initial=0)) <= HIGHEST_CODE


@cython.final
cdef class Sweeper:
    def __init__(self, store, const int32_t[::1] positions, ThresholdCodes codes):
        cdef const int32_t[::1] feature = store.feature
        cdef const int64_t[::1] roots = store.roots, n_categories = store.n_categories, set_starts = store.set_starts
        cdef const uint8_t[::1] missing_left = store.missing_left.view("uint8"), sets = store.category_sets
        cdef const Py_ssize_t[::1] left = store.left
        cdef const Py_ssize_t[::1] leftmost = number_leaves(store)
        cdef Py_ssize_t tree, node, split, size
        cdef Turn turn
        self.index, self.n_values = codes.index, store.value.shape[1]
        is_leaf = store.feature < 0
        tree_starts = np.repeat((store.roots + np.arange(len(roots)))[:len(roots) - 1] // 2, np.diff(store.roots))
        self.leaf_values = store.value[store.value_row[np.argsort((tree_starts + leftmost)[is_leaf])]]
        for tree in range(roots.shape[0] - 1):
            self.first_turn.push_back(self.turns.size())
            for node in range(roots[tree], roots[tree + 1]):
                if feature[node] < 0:
                    continue
                split = self.turns.size()
                turn.codes = (2 * positions[feature[node]] + (not missing_left[split])) * SWEEP_ROWS
                turn.cut, turn.categories = codes.ranks[split] - SIGN, -1
                turn.leaf, turn.right_leaf = leftmost[node], leftmost[left[node] + 1]
                size = n_categories[feature[node]]
                if size:
                    turn.codes |= SWEEP_ROWS
                    turn.categories = add_set(self.category_sets, &sets[set_starts[split]], size, missing_left[split])
                self.turns.push_back(turn)
        self.first_turn.push_back(self.turns.size())

    cdef void encode(self, Py_ssize_t position, const double* values, Py_ssize_t count, int8_t* codes) noexcept nogil:
        cdef int32_t[SWEEP_ROWS] ranks
        cdef Py_ssize_t row
        self.index.find_bins(position, values, count, -1, ranks)
        codes += 2 * position * SWEEP_ROWS
        for row in range(count):
            codes[row] = max(ranks[row], 0) - SIGN
            codes[SWEEP_ROWS + row] = ranks[row] - SIGN  # -1 wraps around to the highest code

    cdef void add_trees(
        self, const int8_t* codes, Py_ssize_t count, Py_ssize_t tree, Py_ssize_t stop, Py_ssize_t step, double* scores
    ) noexcept nogil:
        """Add the trees in range(tree, stop, step) to n_values rows of scores, in order."""
        cdef uint8_t[TREES_AT_ONCE][SWEEP_ROWS] leaves
        cdef const double* values[TREES_AT_ONCE]
        cdef Py_ssize_t n_trees, t
        while tree < stop:
            n_trees = TREES_AT_ONCE if self.n_values == 1 and tree + (TREES_AT_ONCE - 1) * step < stop else 1
            for t in range(n_trees):
                self.sweep(tree, codes, count, leaves[t])
                values[t] = &self.leaf_values[self.first_turn[tree] + tree, 0]
                tree += step
            if n_trees == TREES_AT_ONCE:
                add_leaves(values, &leaves[0][0], TREES_AT_ONCE, 1, count, scores)
            else:
                add_leaves(values, &leaves[0][0], 1, self.n_values, count, scores)

    cdef void sweep(self, Py_ssize_t tree, const int8_t* codes, Py_ssize_t count, uint8_t* leaves) noexcept nogil:
        cdef Py_ssize_t tile
        for tile in range(blocks(count, TILE_ROWS)):
            sweep_tile(
                self.turns.data() + self.first_turn[tree], self.first_turn[tree + 1] - self.first_turn[tree],
                self.category_sets.data(), codes + tile * TILE_ROWS, <int8_t*>leaves + tile * TILE_ROWS,
            )


cdef number_leaves(store):
    """For each node, the number in its tree of the leftmost leaf below it."""
    left, n_leaves = store.left, store.totals(np.ones(len(store.cover)))
    leftmost = np.zeros(len(left), np.intp)
    leftmost[left[left >= 0] + 1] = n_leaves[left[left >= 0]]
    return store.shape.sum_down(leftmost)


cdef int32_t add_set(vector[uint8_t]& sets, const uint8_t* members, Py_ssize_t size, bint missing_left) except -1:
    cdef Py_ssize_t start = sets.size()
    sets.insert(sets.end(), members, members + bitset_bytes(size))
    sets.resize(start + SET_BYTES)
    put_bit(&sets[start], HIGHEST_CODE, not missing_left)
    return start


cdef inline void sweep_tile(
    const Turn* turns, Py_ssize_t n_turns, const uint8_t* sets, const int8_t* codes, int8_t* leaves
) noexcept nogil:
    cdef Bytes[TILE_VECTORS] at
    cdef int8_t[TILE_ROWS] memberships
    cdef const int8_t* tested
    cdef Bytes code, right_leaf
    cdef Py_ssize_t index, v
    cdef Turn turn
    for v in range(TILE_VECTORS):
        at[v] = Vec[int8_t].all(0)
    for index in range(n_turns):
        turn = turns[index]
        tested, right_leaf = codes + turn.codes, Vec[int8_t].all(turn.right_leaf)
        if turn.categories >= 0:
            test_categories(tested, sets + turn.categories, memberships)
            tested = memberships
        for v in range(TILE_VECTORS):
            code = Vec[int8_t].load(tested + v * VECTOR_BYTES)
            at[v] = right_leaf.where((at[v] == turn.leaf) & (code > turn.cut), at[v])
    for v in range(TILE_VECTORS):
        at[v].store(leaves + v * VECTOR_BYTES)


cdef inline void test_categories(const int8_t* codes, const uint8_t* members, int8_t* out) noexcept nogil:
    """The highest code for members and the lowest for the rest, which any cut tells apart."""
    cdef Bytes code, highest = Vec[int8_t].all(HIGHEST_CODE - SIGN), lowest = Vec[int8_t].all(-SIGN)
    cdef Py_ssize_t v
    for v in range(TILE_VECTORS):
        code = Vec[int8_t].load(codes + v * VECTOR_BYTES)
        highest.where(is_member(code, members), lowest).store(out + v * VECTOR_BYTES)


cdef inline void add_leaves(
    const double** values, const uint8_t* leaves, int n_trees, Py_ssize_t n_values, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Py_ssize_t k, row, tree
    cdef double score
    for k in range(n_values):
        for row in range(count):
            score = scores[k * SWEEP_ROWS + row]
            for tree in range(n_trees):
                score += values[tree][leaves[tree * SWEEP_ROWS + row] * n_values + k]
            scores[k * SWEEP_ROWS + row] = score
