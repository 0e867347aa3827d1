"""A store's splits in depth-first order, each with what it needs to know of the path above it."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

import numpy as np


cdef struct Visit:
    Py_ssize_t node
    int32_t level
    uint8_t side
    double share  # of the whole tree's cover

cdef struct Ancestor:
    Fork fork
    int32_t n_features  # distinct, down to this split
    uint8_t side_taken


@cython.final
cdef class Tour:
    """`positions` numbers the features in use."""

    def __init__(self, store, positions):
        cdef Guide guide = Guide(self, store, positions)
        self.value, self.category_sets = store.value, store.category_sets
        self.means, self.degrees = np.zeros((store.n_trees, store.value.shape[1])), []
        self.forks.reserve(len(store.threshold))
        self.starts.push_back(0)
        for tree in range(store.n_trees):
            self.degrees.append(guide.add_tree(tree))
            self.starts.push_back(self.forks.size())
            PyErr_CheckSignals()


@cython.final
cdef class Guide:
    """Writes a Tour."""

    cdef Tour tour
    cdef const int64_t[::1] roots, set_starts
    cdef const int32_t[::1] feature, positions, value_row
    cdef const double[::1] threshold, leaf_cover
    cdef const uint8_t[::1] missing_left
    cdef Py_ssize_t tree, root
    cdef vector[Py_ssize_t] number  # for each of the tree's nodes, its place among the store's splits, or its leaves
    cdef vector[double] cover       # for each of the tree's nodes
    cdef vector[Ancestor] path      # by level
    cdef vector[int32_t] latest     # for each position, the lowest level of the path that splits on it, or 0

    def __init__(self, Tour tour, store, positions):
        self.tour, self.positions, self.roots, self.set_starts = tour, positions, store.roots, store.set_starts
        self.feature, self.threshold, self.missing_left = store.feature, store.threshold, store.missing_left.view("u1")
        self.value_row, self.leaf_cover = store.value_row, store.cover
        self.latest.resize(len(positions))
        self.path.resize(1)
        self.path[0].fork.passing = self.path[0].fork.left_share = 1

    cdef Py_ssize_t add_tree(self, Py_ssize_t tree) except -1:
        """Returns the most distinct features on one path."""
        cdef vector[Visit] waiting = vector[Visit](1, Visit(0, 1, 0, 1))
        cdef Py_ssize_t degree = 0, left
        cdef Visit visit
        cdef Fork fork
        self.measure(tree)
        while not waiting.empty():
            visit = waiting.back()
            waiting.pop_back()
            if self.feature[self.root + visit.node] < 0:
                self.add_to_mean(visit)
                continue
            fork, left = self.fork_at(visit.node), self.left(visit.node)
            self.extend_path(&fork, visit)
            self.tour.forks.push_back(fork)
            self.tour.deepest = max(self.tour.deepest, visit.level)
            degree = max(degree, self.path.back().n_features)
            waiting.push_back(Visit(left + 1, visit.level + 1, 1, visit.share * (1 - fork.left_share)))
            waiting.push_back(Visit(left, visit.level + 1, 0, visit.share * fork.left_share))
        return degree

    cdef int measure(self, Py_ssize_t tree) except -1:
        cdef Py_ssize_t node, size = self.roots[tree + 1] - self.roots[tree]
        cdef Py_ssize_t split = (self.roots[tree + 1] - tree - 1) // 2, leaf = self.roots[tree + 1] - split
        self.tree, self.root = tree, self.roots[tree]
        self.number.resize(size)
        self.cover.resize(size)
        for node in reversed(range(size)):
            if self.feature[self.root + node] < 0:
                self.number[node] = leaf = leaf - 1
                self.cover[node] = max(self.leaf_cover[leaf], 0)
            else:
                self.number[node] = split = split - 1
                self.cover[node] = self.cover[self.left(node)] + self.cover[self.left(node) + 1]
        return 0

    cdef inline Py_ssize_t left(self, Py_ssize_t node) noexcept:
        return 2 * self.number[node] + self.tree + 1 - self.root

    cdef void add_to_mean(self, Visit leaf) noexcept:
        cdef Py_ssize_t k, row = self.value_row[self.number[leaf.node]]
        for k in range(self.tour.value.shape[1]):
            self.tour.means[self.tree, k] += leaf.share * self.tour.value[row, k]

    cdef Fork fork_at(self, Py_ssize_t node) noexcept:
        cdef Py_ssize_t split = self.number[node], left = self.left(node), side
        cdef Fork fork
        fork.position, fork.missing_left = self.positions[self.feature[self.root + node]], self.missing_left[split]
        fork.left_share = self.cover[left] / self.cover[node] if self.cover[node] > 0 else 0.5
        fork.is_categorical = self.set_starts[split + 1] > self.set_starts[split]
        if fork.is_categorical:
            fork.test.right_categories = &self.tour.category_sets[self.set_starts[split]]
        else:
            fork.test.threshold = self.threshold[split]
        for side in range(2):
            fork.value_rows[side] = -1
            if self.feature[self.root + left + side] < 0:
                fork.value_rows[side] = self.value_row[self.number[left + side]]
        return fork

    cdef int extend_path(self, Fork* fork, Visit visit) except -1:
        """Put the fork below its parent, and tell it about its ancestors."""
        while <int32_t>self.path.size() > visit.level:
            self.latest[self.path.back().fork.position] = self.path.back().fork.earlier
            self.path.pop_back()
        self.path[visit.level - 1].side_taken = visit.side
        fork.level, fork.side, fork.earlier = visit.level, visit.side, self.latest[fork.position]
        cdef Ancestor* earlier = &self.path[fork.earlier]
        fork.earlier_side = earlier.side_taken
        fork.passing = earlier.fork.passing * share_of(&earlier.fork, earlier.side_taken)
        self.latest[fork.position] = fork.level
        self.path.push_back(Ancestor(fork[0], self.path.back().n_features + (fork.earlier == 0), 0))
        return 0
