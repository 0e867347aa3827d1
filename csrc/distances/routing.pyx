"""Sorts points by where they fall in a spatial tree, so that those close in space are handled together."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._native.common.rows cimport Rows, value_at
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.node cimport Node

import numpy as np

cdef enum:
    WALKS = 128  # advance in turn, so that none waits for its own next node


# A step down the top of a tree. A destination leads back to itself.
cdef struct Fork:
    double cut
    int32_t column, left


cdef tuple group_by_node(const Node* nodes, Py_ssize_t enough, Rows points, Team team):
    """Send the points down to the leaves, or to nodes of at most `enough` points.

    Returns those nodes from left to right, the points' rows grouped by them, and where each group starts.
    """
    cdef Router router = Router.__new__(Router)
    router.forks.resize(1)
    router.groups.resize(1)
    router.add_fork(nodes, 0, 0, enough)
    cdef Py_ssize_t n_groups = router.destinations.size()
    router.points, router.n_shares = points, min(team.size, blocks(points.count, 4096))
    counts, order = np.zeros((router.n_shares, n_groups), np.int32), np.empty(points.count, np.int32)
    router.places, router.order, router.group_of = counts, order, np.empty(points.count, np.int32)
    with nogil:
        team.run(<Task>Router.route, router, router.n_shares)
    sizes = counts.sum(axis=0)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    counts[:] = np.cumsum(counts, axis=0) - counts + starts[:n_groups]
    with nogil:
        team.run(<Task>Router.list_rows, router, router.n_shares)
    return router.destinations, order, starts


@cython.final
cdef class Router:
    cdef Rows points
    cdef vector[Fork] forks
    cdef vector[int32_t] groups        # of each fork that is a destination
    cdef vector[int32_t] destinations  # the node of each group
    cdef Py_ssize_t n_shares
    cdef int32_t[:, ::1] places        # for each share of the points and each group: a count, then the next free place
    cdef int32_t[::1] group_of, order

    cdef int add_fork(self, const Node* nodes, int32_t node, int32_t fork, Py_ssize_t enough) except -1:
        cdef int32_t left = self.forks.size()
        if nodes[node].column < 0 or nodes[node].count <= enough:
            self.forks[fork], self.groups[fork] = Fork(INFINITY, 0, fork), self.destinations.size()
            self.destinations.push_back(node)
            return 0
        self.forks[fork] = Fork(nodes[node].cut, nodes[node].column, left)
        self.forks.resize(left + 2)
        self.groups.resize(left + 2)
        self.add_fork(nodes, nodes[node].left, left, enough)
        return self.add_fork(nodes, nodes[node].left + 1, left + 1, enough)

    cdef void route(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Py_ssize_t i, count, first = self.start_of(share), last = self.start_of(share + 1)
        cdef Rows points = self.points
        cdef const Fork* forks = self.forks.data()
        cdef int32_t[WALKS] at
        cdef int32_t moved, next
        while first < last:
            count, moved = min(<Py_ssize_t>WALKS, last - first), 1
            for i in range(count):
                at[i] = 0
            while moved:
                moved = 0
                for i in range(count):
                    next = forks[at[i]].left + (value_at(&points, first + i, forks[at[i]].column) >= forks[at[i]].cut)
                    moved, at[i] = moved | (next - at[i]), next
            for i in range(count):
                self.group_of[first + i] = self.groups[at[i]]
                self.places[share, self.groups[at[i]]] += 1
            first += count

    cdef void list_rows(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Py_ssize_t row
        cdef int32_t* places = &self.places[share, 0]
        for row in range(self.start_of(share), self.start_of(share + 1)):
            self.order[places[self.group_of[row]]] = row
            places[self.group_of[row]] += 1

    cdef inline Py_ssize_t start_of(self, Py_ssize_t share) noexcept nogil:
        return share * self.points.count // self.n_shares
