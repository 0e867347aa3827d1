"""Takes rows down trees of any shape. Many walks advance in turn, so none waits on memory or on a branch."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastml._native.common.bitset cimport has_bit


cdef enum Flag:
    LEFT_IS_FORK = 1
    RIGHT_IS_FORK = 2
    MISSING_RIGHT = 4
    CATEGORICAL = 8
    FLAG_BITS = 4


@cython.final
cdef class Walker:
    """`positions` gives each feature's position in a Block."""

    def __init__(self, store, const int32_t[::1] positions):
        cdef const int32_t[::1] feature = store.feature, left = store.left
        cdef const int64_t[::1] categories = store.categories
        cdef const double[::1] threshold = store.threshold
        cdef const uint8_t[::1] missing_left = store.missing_left.view("uint8")
        cdef Py_ssize_t tree, node
        cdef Fork* fork
        self.roots, self.category_sets = store.roots, store.category_sets
        self.forks.resize(feature.shape[0])
        for tree in range(self.roots.shape[0] - 1):
            for node in range(self.roots[tree], self.roots[tree + 1]):
                if feature[node] < 0:
                    continue
                fork = &self.forks[node]
                fork.left = self.roots[tree] + left[node]
                fork.flags = positions[feature[node]] << FLAG_BITS | MISSING_RIGHT * (not missing_left[node])
                fork.flags |= LEFT_IS_FORK * (feature[fork.left] >= 0) | RIGHT_IS_FORK * (feature[fork.left + 1] >= 0)
                if categories[node] < 0:
                    fork.test.threshold = threshold[node]
                else:
                    fork.test.right_categories = &self.category_sets[categories[node]]
                    fork.flags |= CATEGORICAL
                    self.has_categories = True

    cdef void find_leaves(self, Block block, Py_ssize_t first_tree, Py_ssize_t n_trees, uint32_t* at) noexcept nogil:
        """Set at[t << row_bits | r] to the leaf of row r in tree t. That index must stay below CURSORS."""
        cdef uint16_t[CURSORS] walking
        cdef Py_ssize_t tree, row, root, count = 0
        for tree in range(n_trees):
            root = self.roots[first_tree + tree]
            for row in range(block.n_rows):
                at[tree << block.row_bits | row] = root
                walking[count + row] = tree << block.row_bits | row
            if self.roots[first_tree + tree + 1] > root + 1:
                count += block.n_rows
        while count:
            if block.has_gaps or self.has_categories:
                count = step(self.forks.data(), block, at, walking, count, False)
            else:
                count = step(self.forks.data(), block, at, walking, count, True)


cdef inline Py_ssize_t step(
    const Fork* forks, Block block, uint32_t* at, uint16_t* walking, Py_ssize_t count, bint plain
) noexcept nogil:
    """Move each walk down one level, and keep those that have not reached a leaf."""
    cdef size_t cursor, right, row_mask = (1 << block.row_bits) - 1
    cdef Py_ssize_t i, kept = 0
    cdef const Fork* fork
    cdef double value
    for i in range(count):
        cursor = walking[i]
        fork = forks + at[cursor]
        value = block.values[<size_t>(fork.flags >> FLAG_BITS) << block.row_bits | cursor & row_mask]
        if not plain and value != value:
            right = fork.flags & MISSING_RIGHT != 0
        elif not plain and fork.flags & CATEGORICAL:
            right = has_bit(fork.test.right_categories, <Py_ssize_t>value)
        else:
            right = value > fork.test.threshold
        walking[kept] = cursor
        kept += fork.flags >> right & 1
        at[cursor] = fork.left + right
    return kept
