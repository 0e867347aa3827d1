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
from fastml._native.trees.cut_index cimport CutIndex

import numpy as np


cdef enum:
    MOST_LEAVES = 256
    HIGHEST_CODE = 255
    SIGN = 128  # taken off each code, because vectors compare signed bytes
    SET_BYTES = 32
    TILE_VECTORS = 8 - VECTOR_BYTES // 64 * 4  # as many as fit in registers, and in a block
    TILE_ROWS = TILE_VECTORS * VECTOR_BYTES
    TREES_AT_ONCE = 4


def make_sweeper(store, used, positions):
    """A Sweeper, or None when the trees are too large or have too many thresholds for bytes."""
    if np.diff(store.roots).max(initial=0) >= 2 * MOST_LEAVES:
        return None
    numeric = np.flatnonzero((store.feature >= 0) & (store.categories < 0))
    n_categories = store.n_categories[used]
    # A categorical feature is cut between all its codes, so that its ranks are its codes.
    category_cuts = [np.arange(count - 1) + 0.5 for count in n_categories[n_categories > 0]]
    cuts = np.concatenate([store.threshold[numeric], *category_cuts])
    owners = np.concatenate([
        positions[store.feature[numeric]], np.repeat(np.arange(len(used)), np.maximum(n_categories - 1, 0))
    ])
    values, value_ranks = np.unique(cuts, return_inverse=True)
    keys, key_ranks = np.unique(owners * len(values) + value_ranks, return_inverse=True)
    starts = np.searchsorted(keys, np.arange(len(used) + 1) * len(values))
    if np.diff(starts).max(initial=0) > HIGHEST_CODE or n_categories.max(initial=0) > HIGHEST_CODE:
        return None
    ranks = np.zeros(len(store.feature), np.intp)
    ranks[numeric] = (key_ranks - starts[owners])[:len(numeric)]
    return Sweeper(store, positions, ranks, CutIndex(values[keys % max(len(values), 1)], starts))


@cython.final
cdef class Sweeper:
    def __init__(self, store, const int32_t[::1] positions, const Py_ssize_t[::1] ranks, CutIndex index):
        cdef const int32_t[::1] feature = store.feature, left = store.left
        cdef const int64_t[::1] roots = store.roots, categories = store.categories, n_categories = store.n_categories
        cdef const uint8_t[::1] missing_left = store.missing_left.view("uint8"), sets = store.category_sets
        cdef const double[:, ::1] value = store.value
        cdef int[2 * MOST_LEAVES] leftmost
        cdef Py_ssize_t tree, root, node, k
        cdef Turn turn
        self.index, self.n_values = index, value.shape[1]
        self.leaf_values.resize((feature.shape[0] + roots.shape[0]) // 2 * self.n_values)
        for tree in range(roots.shape[0] - 1):
            root = roots[tree]
            number_leaves(&feature[root], &left[root], roots[tree + 1] - root, leftmost)
            self.first_turn.push_back(self.turns.size())
            for node in range(root, roots[tree + 1]):
                if feature[node] < 0:
                    for k in range(self.n_values):
                        self.leaf_values[
                            (self.first_turn[tree] + tree + leftmost[node - root]) * self.n_values + k
                        ] = value[node, k]
                    continue
                turn.codes = (2 * positions[feature[node]] + (not missing_left[node])) * SWEEP_ROWS
                turn.cut, turn.leaf, turn.right_leaf = ranks[node] - SIGN, leftmost[node - root], leftmost[left[node] + 1]
                turn.categories = -1
                if categories[node] >= 0:
                    turn.codes |= SWEEP_ROWS
                    turn.categories = add_set(
                        self.category_sets, &sets[categories[node]], n_categories[feature[node]], not missing_left[node]
                    )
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
                values[t] = &self.leaf_values[(self.first_turn[tree] + tree) * self.n_values]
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


cdef void number_leaves(const int32_t* feature, const int32_t* left, Py_ssize_t n_nodes, int* leftmost) noexcept:
    """The number of the leftmost leaf below each node. Children come after their parents."""
    cdef int[2 * MOST_LEAVES] n_leaves
    cdef Py_ssize_t node
    for node in reversed(range(n_nodes)):
        n_leaves[node] = 1 if feature[node] < 0 else n_leaves[left[node]] + n_leaves[left[node] + 1]
    leftmost[0] = 0
    for node in range(n_nodes):
        if feature[node] >= 0:
            leftmost[left[node]] = leftmost[node]
            leftmost[left[node] + 1] = leftmost[node] + n_leaves[left[node]]


cdef int32_t add_set(vector[uint8_t]& sets, const uint8_t* members, Py_ssize_t size, bint has_missing) except -1:
    cdef Py_ssize_t start = sets.size()
    sets.insert(sets.end(), members, members + bitset_bytes(size))
    sets.resize(start + SET_BYTES)
    put_bit(&sets[start], HIGHEST_CODE, has_missing)
    return start


cdef inline void sweep_tile(
    const Turn* turns, Py_ssize_t n_turns, const uint8_t* sets, const int8_t* codes, int8_t* leaves
) noexcept nogil:
    cdef Bytes[TILE_VECTORS] at
    cdef Bytes code, right_leaf
    cdef Py_ssize_t index, v
    cdef Turn turn
    for v in range(TILE_VECTORS):
        at[v] = Vec[int8_t].all(0)
    for index in range(n_turns):
        turn = turns[index]
        right_leaf = Vec[int8_t].all(turn.right_leaf)
        if turn.categories < 0:
            for v in range(TILE_VECTORS):
                code = Vec[int8_t].load(codes + turn.codes + v * VECTOR_BYTES)
                at[v] = right_leaf.where((at[v] == turn.leaf) & (code > turn.cut), at[v])
        else:
            for v in range(TILE_VECTORS):
                code = Vec[int8_t].load(codes + turn.codes + v * VECTOR_BYTES)
                at[v] = right_leaf.where((at[v] == turn.leaf) & is_member(code, sets + turn.categories), at[v])
    for v in range(TILE_VECTORS):
        at[v].store(leaves + v * VECTOR_BYTES)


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
