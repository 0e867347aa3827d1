"""Takes rows down trees of any shape. Many walks advance in turn, so none waits on memory or on a branch."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastml._native.common.bitset cimport bitset_bytes, has_bit


cdef enum Flag:
    LEFT_IS_FORK = 1
    RIGHT_IS_FORK = 2
    MISSING_RIGHT = 4
    CATEGORICAL = 8
    FLAG_BITS = 4


cdef struct Walk:
    uint32_t fork, cursor


@cython.final
cdef class Walker:
    """`positions` gives each feature's position in a Block."""

    def __init__(self, store, const int32_t[::1] positions):
        cdef const int32_t[::1] feature = store.feature
        cdef const int64_t[::1] n_categories = store.n_categories
        cdef const double[::1] threshold = store.threshold
        cdef const uint8_t[::1] missing_left = store.missing_left.view("uint8")
        cdef Py_ssize_t tree, node, left, split = 0, next_fork, next_set = 0
        cdef Fork* fork
        self.roots, self.category_sets = store.roots, store.category_sets
        self.forks.resize(threshold.shape[0])
        for tree in range(self.roots.shape[0] - 1):
            next_fork = split + 1
            for node in range(self.roots[tree], self.roots[tree + 1]):
                if feature[node] < 0:
                    continue
                fork, left = &self.forks[split], 2 * split + tree + 1
                fork.next = next_fork
                fork.flags = positions[feature[node]] << FLAG_BITS | MISSING_RIGHT * (not missing_left[split])
                fork.flags |= LEFT_IS_FORK * (feature[left] >= 0) | RIGHT_IS_FORK * (feature[left + 1] >= 0)
                fork.test.threshold = threshold[split]
                if n_categories[feature[node]]:
                    fork.test.right_categories = &self.category_sets[next_set]
                    fork.flags |= CATEGORICAL
                    next_set += bitset_bytes(n_categories[feature[node]])
                next_fork += (feature[left] >= 0) + (feature[left + 1] >= 0)
                split += 1

    cdef void find_leaves(
        self, Block block, Py_ssize_t first_tree, Py_ssize_t n_trees, uint32_t* leaves
    ) noexcept nogil:
        """Set leaves[t << row_bits | r] to the node where row r ends in tree t. That index must stay below CURSORS."""
        cdef Walk[CURSORS] walks
        cdef Py_ssize_t t, tree, row, root_fork, count = 0
        for t in range(n_trees):
            tree = first_tree + t
            root_fork = (self.roots[tree] - tree) // 2
            for row in range(block.n_rows):
                leaves[t << block.row_bits | row] = 2 * root_fork - 1  # for a root that is itself a leaf
                walks[count + row] = Walk(root_fork, t << block.row_bits | row)
            if self.roots[tree + 1] > self.roots[tree] + 1:
                count += block.n_rows
        while count:
            if block.has_gaps or self.category_sets.shape[0]:
                count = step(self.forks.data(), block, walks, count, leaves, False)
            else:
                count = step(self.forks.data(), block, walks, count, leaves, True)
        for t in range(n_trees):
            for row in range(block.n_rows):
                leaves[t << block.row_bits | row] += first_tree + t + 1


cdef inline Py_ssize_t step(
    const Fork* forks, Block block, Walk* walks, Py_ssize_t count, uint32_t* turns, bint plain
) noexcept nogil:
    """Move each walk down one level, note its turn as 2 * fork + side, and keep it unless it has reached a leaf."""
    cdef size_t right, row_mask = (1 << block.row_bits) - 1
    cdef Py_ssize_t i, kept = 0
    cdef const Fork* fork
    cdef double value
    cdef Walk walk
    for i in range(count):
        walk = walks[i]
        fork = forks + walk.fork
        value = block.values[<size_t>(fork.flags >> FLAG_BITS) << block.row_bits | walk.cursor & row_mask]
        if not plain and value != value:
            right = fork.flags & MISSING_RIGHT != 0
        elif not plain and fork.flags & CATEGORICAL:
            right = has_bit(fork.test.right_categories, <Py_ssize_t>value)
        else:
            right = value > fork.test.threshold
        turns[walk.cursor] = 2 * walk.fork + right
        walks[kept] = Walk(fork.next + (right & fork.flags), walk.cursor)
        kept += fork.flags >> right & 1
    return kept
