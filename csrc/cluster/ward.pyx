"""Ward's nearest neighbours among clusters. Merging two costs |a - b|^2 / (1 / size_a + 1 / size_b)."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._native.cluster.partners cimport Partners
from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport copy_row
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, first_best, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.metric cimport BLOCK
from fastml._native.distances.node cimport ALIKE, Node
from fastml._native.distances.panels cimport Panels
from fastml._native.distances.tile cimport TILE_ROWS, TILE_VECS
from fastml._native.distances.tree cimport Tree

import numpy as np

cdef enum:
    PANEL = TILE_VECS * DOUBLE_LANES
    GROUPS = 8  # tiles' worth of clusters that go through the panels together


def partners_in_tree(Tree tree, const double[::1] sizes, Team team):
    """(partners, costs) by row, for a tree of the centroids."""
    cdef TreePartners search = TreePartners.__new__(TreePartners)
    cdef Py_ssize_t index, place
    cdef const Node* node
    search.begin(tree, team)
    search.spreads = search.by_place()
    result = np.empty(tree.count, np.int32), np.empty(tree.count)
    cdef int32_t[::1] partners = result[0]
    cdef double[::1] costs = result[1]
    with nogil:
        for index in reversed(range(tree.n_nodes)):
            node, search.node_groups[index], search.node_spreads[index] = &tree.nodes[index], -1, 0
            if node.column >= 0:
                search.node_spreads[index] = max(search.node_spreads[node.left], search.node_spreads[node.left + 1])
            for place in range(node.first, node.first + node.count * (node.column < 0)):
                search.spreads[place] = 1 / sizes[tree.rows[place]]
                search.node_spreads[index] = max(search.node_spreads[index], search.spreads[place])
        search.search_all()
        for place in range(tree.count):
            partners[tree.rows[place]], costs[tree.rows[place]] = tree.rows[search.partners[place]], search.costs[place]
    return result


@cython.final
cdef class TreePartners(Partners):
    cdef void search_leaf(self, Py_ssize_t leaf, int thread) noexcept nogil:
        cdef const Node* node = &self.tree.nodes[leaf]
        cdef double[BLOCK] limits
        cdef int32_t[BLOCK] found
        cdef Py_ssize_t block, i, count
        if node.column == ALIKE:
            for i in range(node.count):
                self.partners[node.first + i] = node.first + (i ^ 1 if i ^ 1 < node.count else 0)
            return
        for block in range(blocks(node.count, BLOCK)):
            count = min(<Py_ssize_t>BLOCK, node.count - block * BLOCK)
            for i in range(BLOCK):
                limits[i] = DBL_MAX if i < count else -1
            self.search_block(leaf, block * BLOCK, limits, found, thread)
            memcpy(self.costs + node.first + block * BLOCK, limits, count * 8)
            memcpy(self.partners + node.first + block * BLOCK, found, count * 4)


@cython.final
cdef class Centroids:
    """Merges by brute force, where a tree would not help. Only clusters whose partner was merged search again."""

    cdef Panels panels
    cdef Team team
    cdef double[:, ::1] centroids
    cdef double[::1] spreads, costs
    cdef int32_t[::1] names, partners, stale, renamed
    cdef Py_ssize_t count, n_stale
    cdef double* asked  # for each thread, the centroids that it is searching for
    cdef list memory

    def __init__(self, Panels panels, centroids, sizes, names, Team team):
        """The panels hold the centroids. Both change."""
        self.panels, self.centroids, self.team, self.memory = panels, centroids, team, []
        self.count = self.n_stale = len(centroids)
        self.spreads, self.names = np.append(1 / sizes, np.full(PANEL, np.nan)), names.astype(np.int32)
        self.costs, self.stale = np.empty(self.count), np.arange(self.count, dtype=np.int32)
        self.partners, self.renamed = np.empty((2, self.count), np.int32)
        self.asked = <double*>allocate(self.memory, team.size * GROUPS * TILE_ROWS * centroids.shape[1] * 8)

    def merge_all(self):
        """(names, other names, costs) of the merges, children before parents. A cluster keeps its first name."""
        result = *np.empty((2, self.count - 1), np.int32), np.empty(self.count - 1)
        cdef int32_t[::1] firsts = result[0], seconds = result[1]
        cdef double[::1] costs = result[2]
        cdef Py_ssize_t a, b, done = 0
        with nogil:
            while self.count > 1:
                self.team.run(<Task>Centroids.search, self, blocks(self.n_stale, GROUPS * TILE_ROWS))
                for a in range(self.count):
                    self.renamed[a] = a
                for a in range(self.count):
                    b = self.partners[a]
                    # Among ties the choices may form a ring. But any partner's partner that is no nearer will do.
                    if self.costs[b] >= self.costs[a] and self.renamed[a] >= 0 and self.renamed[b] >= 0:
                        firsts[done], seconds[done], costs[done] = self.names[a], self.names[b], self.costs[a]
                        self.merge(a, b)
                        done += 1
                self.close_up()
        return result

    cdef void search(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, panel, v, width = self.centroids.shape[1], first = task * GROUPS * TILE_ROWS
        cdef Py_ssize_t count = min(<Py_ssize_t>GROUPS * TILE_ROWS, self.n_stale - first)
        cdef double* asked = self.asked + thread * GROUPS * TILE_ROWS * width
        cdef const int32_t* rows = &self.stale[first]
        cdef Doubles[TILE_ROWS * TILE_VECS] tile
        cdef Doubles[GROUPS * TILE_ROWS] gains, best_places
        cdef Doubles places, gain
        for i in range(blocks(count, TILE_ROWS) * TILE_ROWS):
            memcpy(asked + i * width, &self.centroids[rows[min(i, count - 1)], 0], width * 8)
            gains[i], best_places[i] = doubles(-INFINITY), doubles(0)
        for panel in range(blocks(self.count, PANEL)):
            for i in range(count):
                if i % TILE_ROWS == 0:
                    self.panels.evaluate(asked + i * width, panel, tile)
                for v in range(TILE_VECS):
                    places = Vec[double].counting() + <double>(panel * PANEL + v * DOUBLE_LANES)
                    gain = load_doubles(&self.spreads[panel * PANEL + v * DOUBLE_LANES]) + self.spreads[rows[i]]
                    gain = gains[i].where(places == rows[i], -tile[i % TILE_ROWS * TILE_VECS + v] / gain)
                    best_places[i], gains[i] = places.where(gain > gains[i], best_places[i]), gain.max(gains[i])
        for i in range(count):
            self.partners[rows[i]], self.costs[rows[i]] = first_best(gains[i], best_places[i]), -gains[i].largest()

    cdef void merge(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef double share = self.spreads[a] / (self.spreads[a] + self.spreads[b])  # b's, of their size
        cdef Py_ssize_t j
        for j in range(self.centroids.shape[1]):
            self.centroids[a, j] += share * (self.centroids[b, j] - self.centroids[a, j])
        self.spreads[a], self.spreads[b], self.partners[a] = share * self.spreads[b], NAN, b
        self.renamed[a] = self.renamed[b] = -1
        self.pack(a)

    cdef void close_up(self) noexcept nogil:
        """Move the last clusters into the places of those that are gone, and list the ones that must search again."""
        cdef Py_ssize_t last, place = 0
        while place < self.count:
            if self.spreads[place] == self.spreads[place]:
                place += 1
                continue
            self.count = last = self.count - 1
            if self.spreads[last] == self.spreads[last]:
                memcpy(&self.centroids[place, 0], &self.centroids[last, 0], self.centroids.shape[1] * 8)
                self.spreads[place], self.spreads[last], self.costs[place] = self.spreads[last], NAN, self.costs[last]
                self.names[place], self.partners[place] = self.names[last], self.partners[last]
                self.renamed[last] = place if self.renamed[last] >= 0 else -1
                self.pack(place)
        self.n_stale = 0
        for place in range(self.count):
            self.partners[place], self.stale[self.n_stale] = self.renamed[self.partners[place]], place
            self.n_stale += self.partners[place] < 0

    cdef inline void pack(self, Py_ssize_t place) noexcept nogil:
        cdef double* panel = <double*>self.panels.values + (place - place % PANEL) * self.centroids.shape[1]
        copy_row(&self.panels.points, place, panel + place % PANEL, PANEL)
