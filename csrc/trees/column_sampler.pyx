"""Which columns a node may split on: a share of its level's, which are a share of its tree's."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastml._native.common.random cimport random_below, random_bits


@cython.final
cdef class ColumnSampler:
    def __init__(self, Py_ssize_t n_columns, double by_tree, double by_level, double by_node):
        self.n_columns, self.by_tree, self.by_level, self.by_node = n_columns, by_tree, by_level, by_node
        self.everything.resize(n_columns, True)
        self.of_tree.resize(n_columns)
        self.scratch.resize(n_columns)

    cdef int begin_tree(self, uint64_t seed) except -1 nogil:
        self.seed = seed
        self.draw(self.everything.data(), self.by_tree, seed, self.of_tree.data())
        self.of_levels.clear()
        return 0

    cdef int prepare(self, Py_ssize_t position, int depth, uint64_t node_seed) except -1 nogil:
        """Draw for the node at `position` in the current batch. Positions must come in order."""
        cdef Py_ssize_t level, n = self.n_columns
        if self.by_level < 1 or self.by_node < 1:
            for level in range(<Py_ssize_t>self.of_levels.size() // n, depth + 1):
                self.of_levels.resize((level + 1) * n)
                self.draw(&self.of_tree[0], self.by_level, random_bits(~self.seed, level), &self.of_levels[level * n])
        if self.by_node < 1:
            self.of_nodes.resize((position + 1) * n)
            self.draw(&self.of_levels[depth * n], self.by_node, node_seed, &self.of_nodes[position * n])
        return 0

    cdef const uint8_t* allowed(self, Py_ssize_t position, int depth) noexcept nogil:
        if self.by_node < 1:
            return &self.of_nodes[position * self.n_columns]
        if self.by_level < 1:
            return &self.of_levels[depth * self.n_columns]
        return self.of_tree.data()

    cdef void draw(self, const uint8_t* among, double share, uint64_t seed, uint8_t* out) noexcept nogil:
        """The first steps of a Fisher-Yates shuffle."""
        cdef Py_ssize_t column, step, pick, count = 0
        if share == 1:
            memcpy(out, among, self.n_columns)
            return
        for column in range(self.n_columns):
            self.scratch[count] = column
            count += among[column]
        memset(out, False, self.n_columns)
        for step in range(max(1, <Py_ssize_t>(share * count + 1e-9))):
            pick = step + random_below(seed, step, count - step)
            out[self.scratch[pick]] = True
            self.scratch[pick] = self.scratch[step]
