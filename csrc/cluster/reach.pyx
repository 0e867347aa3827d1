"""DBSCAN on a KD-tree, where whole nodes that are already one cluster need no comparing, however large eps is."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport count_ones, trailing_zeros
from fastml._native.common.sets cimport find, unite
from fastml._native.common.simd cimport Doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.box cimport gauge_between
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, COSINE, Block, at_most, distance_of, first_bits, gauge_limit, measure_block
)
from fastml._native.distances.node cimport ALIKE, Node
from fastml._native.distances.tree cimport Tree, copy_point

cdef enum:
    NO_CORE = -1
    SEVERAL = -2
    BRANCHES = 48
    NODES_PER_TASK = 256


@cython.final
cdef class Reach:
    cdef Tree tree
    cdef Team team
    cdef double eps, limit, sure  # gauges up to `sure` are within eps, and those above `limit` are not
    cdef double enough
    cdef uint8_t[::1] is_core
    cdef int32_t* parents
    cdef int32_t* cores           # for each node: one of its core points if all are in one set, NO_CORE or SEVERAL
    cdef vector[int32_t] branches
    cdef double* points           # one for each thread
    cdef list memory

    def __init__(self, Tree tree, double eps, Team team):
        self.tree, self.team, self.memory = tree, team, []
        self.eps, self.limit = eps, gauge_limit(&tree.metric, eps)
        self.sure = self.limit * (1 - 1e-6) if 1e-200 < self.limit < INFINITY and tree.metric.kind != COSINE else -1
        self.cores = <int32_t*>allocate(self.memory, tree.n_nodes * 4)
        self.points = <double*>allocate(self.memory, team.size * (tree.metric.width + 16) * 8)

    def mark_cores_within_leaves(self, uint8_t[::1] is_core, double enough):
        """A quick first pass: the points that have this many neighbours in their own leaf."""
        self.is_core, self.enough = is_core, enough
        with nogil:
            self.team.run(<Task>Reach.mark_cores, self, blocks(self.tree.n_nodes, NODES_PER_TASK))

    def link(self, uint8_t[::1] is_core, int32_t[::1] parents):
        """Join the core points that are neighbours: within each branch, and then between the branches."""
        self.is_core, self.parents = is_core, &parents[0]
        self.list_branches(0)
        with nogil:
            self.team.run(<Task>Reach.link_branch, self, self.branches.size())
            self.team.run(<Task>Reach.link_to_earlier_branches, self, self.branches.size())

    cdef int list_branches(self, int32_t index) except -1:
        cdef Node node = self.tree.nodes[index]
        if node.column < 0 or node.count <= self.tree.count // BRANCHES:
            self.branches.push_back(index)
            return 0
        return self.list_branches(node.left) + self.list_branches(node.left + 1)

    cdef void mark_cores(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, index
        cdef const Node* leaf
        cdef uint32_t near
        for index in range(task * NODES_PER_TASK, min((task + 1) * NODES_PER_TASK, self.tree.n_nodes)):
            leaf = &self.tree.nodes[index]
            for i in range(leaf.count if leaf.column < 0 else 0):
                near = self.neighbours(self.fetch(leaf, i, thread), leaf, i - i % BLOCK) | 1U << i % BLOCK
                self.is_core[self.tree.rows[leaf.first + i]] = count_ones(near) >= self.enough

    cdef void link_branch(self, Py_ssize_t branch, int thread) noexcept nogil:
        self.link_within(self.branches[branch], thread)

    cdef void link_to_earlier_branches(self, Py_ssize_t branch, int thread) noexcept nogil:
        cdef Py_ssize_t other
        for other in reversed(range(branch)):
            self.link_between(self.branches[branch], self.branches[other], thread)

    cdef void link_within(self, int32_t index, int thread) noexcept nogil:
        cdef const Node* node = &self.tree.nodes[index]
        cdef Py_ssize_t i
        cdef int32_t row, core = NO_CORE
        if node.column >= 0:
            self.link_within(node.left, thread)
            self.link_within(node.left + 1, thread)
            self.link_between(node.left, node.left + 1, thread)
            self.cores[index] = self.in_common(self.cores[node.left], self.cores[node.left + 1])
            return
        self.link_leaves(node, node, False, False, thread)
        for i in range(node.count):
            row = self.tree.rows[node.first + i]
            core = self.in_common(core, row) if self.is_core[row] else core
        self.cores[index] = core

    cdef inline int32_t in_common(self, int32_t a, int32_t b) noexcept nogil:
        if a == NO_CORE or b == NO_CORE:
            return b if a == NO_CORE else a
        return a if a >= 0 and b >= 0 and find(self.parents, a) == find(self.parents, b) else SEVERAL

    cdef void link_between(self, int32_t a, int32_t b, int thread) noexcept nogil:
        cdef Py_ssize_t width = self.tree.metric.width
        cdef const double* box = self.tree.shapes + 2 * width * a
        cdef const double* other = self.tree.shapes + 2 * width * b
        cdef const Node* first = &self.tree.nodes[a]
        cdef const Node* second = &self.tree.nodes[b]
        if self.cores[a] == NO_CORE or self.cores[b] == NO_CORE or self.in_common(self.cores[a], self.cores[b]) >= 0:
            return
        if gauge_between(&self.tree.metric, box, box + width, other, other + width) > self.limit:
            return
        if first.column < 0 and second.column < 0:
            self.link_leaves(first, second, self.cores[a] >= 0, self.cores[b] >= 0, thread)
        elif second.column >= 0 and (first.column < 0 or second.count > first.count):
            self.link_between(b, a, thread)
        elif first.count < 1024 or not self.team.should_stop(thread):
            self.link_between(first.left, b, thread)
            self.link_between(first.left + 1, b, thread)

    cdef void link_leaves(
        self, const Node* a, const Node* b, bint a_is_one_set, bint b_is_one_set, int thread
    ) noexcept nogil:
        cdef const int32_t* rows = self.tree.rows
        cdef Py_ssize_t i, block, first
        cdef uint32_t near, cores, linked
        cdef int32_t row
        cdef bint only_first = a.column == ALIKE and (a == b or a_is_one_set)  # equal points link alike
        for block in range(1 if b.column == ALIKE and b_is_one_set else blocks(b.count, BLOCK)):
            first, cores, linked = block * BLOCK, 0, 0
            for i in range(min(<Py_ssize_t>BLOCK, b.count - first)):
                cores |= <uint32_t>self.is_core[rows[b.first + first + i]] << i
            for i in range(a.count if cores else 0):
                row = rows[a.first + i]
                if not self.is_core[row]:
                    continue
                near = self.neighbours(self.fetch(a, i, thread), b, first) & cores
                if near & linked:  # `linked` is all one set, so one of them stands for the rest
                    unite(self.parents, row, rows[b.first + first + trailing_zeros(near & linked)])
                    near, linked = near & ~linked, linked | near
                elif near:
                    linked = cores if b_is_one_set else near
                    near = near & (~near + 1) if b_is_one_set else near
                if near and a_is_one_set and b_is_one_set:
                    unite(self.parents, row, rows[b.first + first + trailing_zeros(near)])
                    return
                while near:
                    unite(self.parents, row, rows[b.first + first + trailing_zeros(near)])
                    near &= near - 1
                if only_first or (a == b and linked == cores and a.count <= BLOCK):
                    break

    cdef inline const double* fetch(self, const Node* leaf, Py_ssize_t i, int thread) noexcept nogil:
        return copy_point(self.tree, leaf, i, self.points + thread * (self.tree.metric.width + 16))

    cdef inline uint32_t neighbours(self, const double* point, const Node* leaf, Py_ssize_t first) noexcept nogil:
        """A bit for each point within eps, of the leaf's block that starts at `first`."""
        cdef Block block = Block(self.tree.points + leaf.first * self.tree.metric.width + first, leaf.count)
        cdef Doubles[BLOCK_VECS] gauges
        cdef Py_ssize_t i
        measure_block(&self.tree.metric, point, block, gauges)
        cdef uint32_t near = at_most(gauges, self.limit) & first_bits(leaf.count - first)
        cdef uint32_t doubtful = near & ~at_most(gauges, self.sure)
        while doubtful:
            i, doubtful = trailing_zeros(doubtful), doubtful & (doubtful - 1)
            if distance_of(&self.tree.metric, (<double*>gauges)[i], point, block.values + i, block.stride) > self.eps:
                near ^= 1U << i
        return near
