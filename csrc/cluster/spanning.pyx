"""Minimum spanning trees of points, in linear memory. Each returns its edges as (rows, other rows)."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._native.cluster.partners cimport Partners, distinct_count
from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Rows, copy_row, rows_of
from fastml._native.common.sets cimport find, unite
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, first_best, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.metric cimport BLOCK, BLOCK_VECS, Block, Metric, measure_block, metric_of
from fastml._native.distances.node cimport Node
from fastml._native.distances.tile cimport pack_panel
from fastml._native.distances.tree cimport Tree

import numpy as np

cdef enum:
    NODES_PER_TASK = 256


@cython.final
cdef class Edges:
    cdef int32_t[::1] firsts, seconds
    cdef Py_ssize_t count

    def __init__(self, Py_ssize_t n_points):
        self.firsts, self.seconds = np.empty((2, n_points - 1), np.int32)

    cdef inline void add(self, int32_t first, int32_t second) noexcept nogil:
        self.firsts[self.count], self.seconds[self.count] = first, second
        self.count += 1

    cdef arrays(self):
        return np.asarray(self.firsts), np.asarray(self.seconds)


def by_boruvka(Tree tree, Team team):
    """In rounds, each group of joined points takes its shortest edge out."""
    cdef Boruvka search = Boruvka(tree, team)
    with nogil:
        search.join_equal_points()
        while search.edges.count < tree.count - 1:
            search.regroup()
            search.search_all()
            search.join_groups()
    return search.edges.arrays()


@cython.final
cdef class Boruvka(Partners):
    """A point's partner stays valid until it joins the point's group. The old cost is then still a lower bound."""

    cdef Edges edges
    cdef int32_t* parents
    cdef int32_t* exits  # for each group, the place with the shortest edge out
    cdef double* bounds  # and the length of some edge out
    cdef vector[int32_t] live
    cdef int32_t[::1] hopefuls, n_hopefuls  # for each leaf, the places that could be exits

    def __init__(self, Tree tree, Team team):
        self.begin(tree, team)
        self.edges, self.bounds = Edges(tree.count), self.by_place()
        self.parents = <int32_t*>self.by_place()
        self.exits = self.parents + tree.count
        self.hopefuls, self.n_hopefuls = np.empty(tree.count, np.int32), np.zeros(tree.n_nodes, np.int32)
        self.live.resize(tree.count)
        cdef int32_t place
        for place in range(tree.count):
            self.parents[place] = self.live[place] = place

    cdef void join_equal_points(self) noexcept nogil:
        cdef Py_ssize_t i, index
        cdef const Node* node
        for index in range(self.tree.n_nodes):
            node = &self.tree.nodes[index]
            for i in range(distinct_count(node), node.count):
                self.join(node.first, node.first + i)

    cdef inline void join(self, int32_t place, int32_t other) noexcept nogil:
        if unite(self.parents, place, other):
            self.edges.add(self.tree.rows[place], self.tree.rows[other])

    cdef int regroup(self) except -1 nogil:
        cdef Py_ssize_t index, kept = 0
        cdef int32_t group, left
        for index in range(<Py_ssize_t>self.live.size()):
            group = self.live[kept] = self.live[index]
            self.parents[group], self.bounds[group], self.exits[group] = find(self.parents, group), DBL_MAX, -1
            kept += self.parents[group] == group
        self.live.resize(kept)
        self.team.run(<Task>Boruvka.regroup_leaves, self, blocks(self.tree.n_nodes, NODES_PER_TASK))
        for index in reversed(range(self.tree.n_nodes)):
            if self.tree.nodes[index].column >= 0:
                left = self.tree.nodes[index].left
                self.node_groups[index] = (
                    self.node_groups[left] if self.node_groups[left] == self.node_groups[left + 1] else -1
                )
        return 0

    cdef void regroup_leaves(self, Py_ssize_t task, int thread) noexcept nogil:
        """Threads race to lower the bounds, but whichever wins leaves a true one."""
        cdef Py_ssize_t index, place, group, partner
        cdef const Node* node
        cdef bint is_mixed
        for index in range(task * NODES_PER_TASK, min((task + 1) * NODES_PER_TASK, self.tree.n_nodes)):
            node, is_mixed = &self.tree.nodes[index], False
            if node.column >= 0:
                continue
            for place in range(node.first, node.first + node.count):
                group, partner = self.parents[<Py_ssize_t>self.groups[place]], self.partners[place]
                self.groups[place] = group
                is_mixed |= group != self.groups[node.first]
                if partner >= 0:
                    if self.parents[<Py_ssize_t>self.groups[partner]] == group:
                        self.partners[place] = -1
                    elif self.costs[place] < self.bounds[group]:
                        self.bounds[group] = self.costs[place]
            self.node_groups[index] = -1 if is_mixed else self.groups[node.first]

    cdef void search_leaf(self, Py_ssize_t leaf, int thread) noexcept nogil:
        cdef const Node* node = &self.tree.nodes[leaf]
        cdef double[BLOCK] limits
        cdef int32_t[BLOCK] found
        cdef Py_ssize_t block, i, place, count
        cdef double* bound
        cdef bint is_hopeful, is_needed, any_needed, any_hopeful = False
        for block in range(blocks(distinct_count(node), BLOCK)):
            count, any_needed = min(<Py_ssize_t>BLOCK, distinct_count(node) - block * BLOCK), False
            for i in range(BLOCK):
                limits[i] = -1
            for i in range(count):
                place = node.first + block * BLOCK + i
                bound = &self.bounds[<Py_ssize_t>self.groups[place]]
                is_hopeful = self.costs[place] <= bound[0]
                is_needed, any_hopeful = is_hopeful & (self.partners[place] < 0), any_hopeful | is_hopeful
                limits[i], any_needed = bound[0] if is_needed else -1, any_needed | is_needed
            if not any_needed:
                continue
            self.search_block(leaf, block * BLOCK, limits, found, thread)
            for i in range(count):
                place = node.first + block * BLOCK + i
                if limits[i] >= 0:
                    self.costs[place], self.partners[place] = limits[i], found[i]
                    bound = &self.bounds[<Py_ssize_t>self.groups[place]]
                    if limits[i] < bound[0]:
                        bound[0] = limits[i]
        count = 0
        for i in range(distinct_count(node) if any_hopeful else 0):
            place = node.first + i
            self.hopefuls[node.first + count] = place
            count += (self.partners[place] >= 0) & (self.costs[place] <= self.bounds[<Py_ssize_t>self.groups[place]])
        self.n_hopefuls[leaf] = count

    cdef void join_groups(self) noexcept nogil:
        cdef int32_t i, leaf, place, group
        for leaf in range(self.tree.n_nodes):
            for i in range(self.n_hopefuls[leaf]):
                place = self.hopefuls[self.tree.nodes[leaf].first + i]
                group = <int32_t>self.groups[place]
                if self.exits[group] < 0 or self.is_shorter(place, self.exits[group]):
                    self.exits[group] = place
        for group in self.live:
            place = self.exits[group]
            self.join(place, self.partners[place])

    cdef inline bint is_shorter(self, int32_t a, int32_t b) noexcept nogil:
        """A strict order of edges, so that equal lengths can close no cycle and threads change no choice."""
        if self.costs[a] != self.costs[b]:
            return self.costs[a] < self.costs[b]
        if a ^ self.partners[a] != b ^ self.partners[b]:
            return a ^ self.partners[a] < b ^ self.partners[b]
        return min(a, self.partners[a]) < min(b, self.partners[b])


def by_prim(points, str name, double p, Team team):
    """For many dimensions. The points not yet joined stay packed at the front of the panels."""
    cdef Rows source = rows_of(points)
    cdef Metric metric = metric_of(name, p, source.width)
    cdef Py_ssize_t block, v, width = source.width, left = source.count, padded = blocks(left, BLOCK) * BLOCK
    cdef list memory = []
    cdef double* panels = <double*>allocate(memory, (padded + 1) * width * 8)
    cdef double* newest = panels + padded * width
    cdef double[::1] gauges = np.full(padded, DBL_MAX), sources = np.zeros(padded)
    cdef int32_t[::1] rows = np.arange(left, dtype=np.int32)
    cdef Edges edges = Edges(left)
    cdef Doubles[BLOCK_VECS] measured
    cdef Doubles known, most, places, best_places
    cdef Py_ssize_t place = 0, row, i
    with nogil:
        for block in range(padded // BLOCK):
            pack_panel(&source, block * BLOCK, BLOCK, panels + block * BLOCK * width)
        for i in range(left, padded):
            gauges[i] = NAN  # never compares as nearer
        while left > 1:
            team.check()
            row, left = rows[place], left - 1
            copy_row(&source, row, newest, 1)
            copy_row(&source, rows[left], panels + (place - place % BLOCK) * width + place % BLOCK, BLOCK)
            rows[place], gauges[place], sources[place], gauges[left] = rows[left], gauges[left], sources[left], NAN
            most, places, best_places = doubles(-INFINITY), Vec[double].counting(), doubles(0)
            for block in range(blocks(left, BLOCK)):
                measure_block(&metric, newest, Block(panels + block * BLOCK * width, BLOCK), measured)
                for v in range(BLOCK_VECS):
                    i = block * BLOCK + v * DOUBLE_LANES
                    known = load_doubles(&gauges[i])
                    doubles(row).where(measured[v] < known, load_doubles(&sources[i])).store(&sources[i])
                    known = measured[v].min(known)
                    known.store(&gauges[i])
                    best_places, most = places.where(-known > most, best_places), (-known).max(most)
                    places = places + <double>DOUBLE_LANES
            place = first_best(most, best_places)
            edges.add(<int32_t>sources[place], rows[place])
    return edges.arrays()
