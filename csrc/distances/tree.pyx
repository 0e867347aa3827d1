"""The KD-tree.

The top is grown on a sample. All the points are then routed through it, and each of its leaves becomes a branch that
one thread grows within its cache.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.rows cimport Rows, copy_row, row_address, rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, load_doubles, rounded
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.best cimport COUNTED, POOLED, Best, Neighbour, offer, offer_block
from fastml._native.distances.box cimport gauge_between
from fastml._native.distances.cutter cimport Cutter
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, COSINE, Block, add_term, distance_of, gauge_limit, measure_block, metric_of
)
from fastml._native.distances.node cimport ALIKE, DEEPEST, Node
from fastml._native.distances.routing cimport group_by_node

import numpy as np


cdef extern from "inlining.h":
    pass

cdef enum:
    BRANCH_BYTES = 1 << 18
    FEWEST_IN_BRANCH = 1024
    MOST_BRANCHES = 1024
    SAMPLED_PER_BRANCH = 32
    FEWEST_ORDERED = 512  # queries


cdef struct Postponed:
    int32_t node
    double gauge  # to the plane that cuts it off


cdef class Tree(Index):
    def __init__(self, points, str metric, double p, Py_ssize_t leaf_size, Team team):
        cdef Rows source = rows_of(points)
        self.count, self.metric, self.memory = source.count, metric_of(metric, p, source.width), []
        self.batch_size = max(16, 4096 // source.width)
        self.steps_per_query = min(self.count, 64 << min(source.width // 2, 20)) * source.width / 2.0
        self.points = <double*>allocate(self.memory, (self.count * source.width + BLOCK) * 8)
        memset(self.points + self.count * source.width, 0, BLOCK * 8)
        self.grow(source, blocks(leaf_size, BLOCK) * BLOCK, team)

    cdef int grow(self, Rows source, Py_ssize_t leaf_size, Team team) except -1:
        cdef Py_ssize_t index
        cdef Cutter top = grow_top(source, leaf_size)
        tips, order, starts = group_by_node(top.nodes.data(), 0, source, team)
        cdef int32_t[::1] rows = order
        self.memory.append(order)
        self.rows = &rows[0]
        branches = [Branch(self, tip, starts[i], starts[i + 1], leaf_size) for i, tip in enumerate(tips)]
        self.n_nodes = top.nodes.size()
        cdef Branch branch
        for branch in branches:
            branch.source = source
        team.map(Branch.grow, branches)
        for branch in branches:
            branch.offset = self.n_nodes - 1  # its root takes the place of the tip
            self.n_nodes += branch.cutter.nodes.size() - 1
        self.nodes = <Node*>allocate(self.memory, self.n_nodes * sizeof(Node))
        self.shapes = <double*>allocate(self.memory, self.n_nodes * 2 * source.width * 8)
        team.map(Branch.graft, branches)
        for index in reversed(range(<Py_ssize_t>top.nodes.size())):
            if top.nodes[index].column >= 0:
                self.nodes[index] = top.nodes[index]
                self.nodes[index].first = self.nodes[self.nodes[index].left].first
                self.nodes[index].count = (
                    self.nodes[self.nodes[index].left].count + self.nodes[self.nodes[index].left + 1].count
                )
                self.fit_box(index)
        return 0

    cdef void fit_box(self, Py_ssize_t index) noexcept nogil:
        """Its children's boxes must be known."""
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t j, width = self.metric.width
        cdef double* box = self.shapes + 2 * width * index
        cdef const double* children = self.shapes + 2 * width * node.left
        for j in range(width):
            if node.column < 0:
                find_range(self.points + node.first * width + j * node.count, node.count, box + j, box + width + j)
            else:
                box[j] = min(children[j], children[2 * width + j])
                box[width + j] = max(children[width + j], children[3 * width + j])

    cdef double least_gauge(self, const double* query, Py_ssize_t node) noexcept nogil:
        cdef const double* box = self.shapes + 2 * self.metric.width * node
        return gauge_between(&self.metric, query, query, box, box + self.metric.width)

    cdef bint lies_within(self, const double* query, Py_ssize_t node, double distance) noexcept nogil:
        """Whether all a node's points surely do."""
        cdef const double* box = self.shapes + 2 * self.metric.width * node
        cdef double gauge = gauge_between(&self.metric, query, query, box + self.metric.width, box)  # to the far corner
        return self.is_surely_within(gauge, distance)

    cdef bint is_surely_within(self, double gauge, double distance) noexcept nogil:
        return self.metric.kind != COSINE and 1e-200 < gauge < gauge_limit(&self.metric, distance * (1 - 1e-6))

    cdef order_queries(self, queries, Team team):
        cdef Rows asked = rows_of(queries)
        if asked.count >= FEWEST_ORDERED:
            return group_by_node(self.nodes, max(64, 16 * self.count // asked.count), asked, team)[1]

    cdef int search(self, queries, Batch batch, Team team) except -1:
        cdef Rows source = rows_of(queries)
        cdef list memory = []
        cdef double* asked = <double*>allocate(memory, batch.count * source.width * 8)
        cdef Py_ssize_t i, steps = 0
        with nogil:
            for i in range(batch.count):
                prefetch(row_address(&source, batch.queries[min(i + 16, batch.count - 1)]))
                copy_row(&source, batch.queries[i], asked + i * source.width, 1)
            for i in range(batch.count):
                steps += self.search_one(asked + i * source.width, &batch.found[i])
                if steps * source.width > 20_000:
                    steps = team.check()
        return 0

    def blocks_measured(self, const double[:, ::1] queries, Py_ssize_t k):
        """How much work it is to find these queries' k nearest."""
        cdef vector[Neighbour] pool
        cdef Py_ssize_t i, total = 0
        cdef Best best
        for i in range(queries.shape[0]):
            pool.clear()
            best = Best(POOLED, k, 0, INFINITY, -1, NULL, NULL, &pool, NULL)
            total += self.search_one(&queries[i, 0], &best)
        return total

    cdef Py_ssize_t search_one(self, const double* query, Best* best) except -1 nogil:
        """Returns how many blocks of points it measured."""
        cdef Postponed[2 * DEEPEST + 1] stack
        cdef Py_ssize_t index, depth = 1, measured = 0
        cdef const Node* nodes = self.nodes
        cdef double gap, side, limit = gauge_limit(&self.metric, best.bound)
        cdef bint is_counting = best.keeping == COUNTED and best.skipped < 0
        stack[0] = Postponed(0, 0)
        while depth:
            depth -= 1
            index = stack[depth].node
            if stack[depth].gauge > limit or (index and self.least_gauge(query, index) > limit):
                continue
            while nodes[index].column >= 0:
                if is_counting and self.lies_within(query, index, best.bound):
                    break
                gap = query[nodes[index].column] - nodes[index].cut
                index, side = nodes[index].left, add_term(&self.metric, 0, gap)
                if gap < 0:  # a branch, because neighbouring queries mostly take the same turns
                    stack[depth] = Postponed(index + 1, rounded(side))
                else:
                    stack[depth], index = Postponed(index, side), index + 1
                depth += 1
            if nodes[index].column >= 0:
                best.count += nodes[index].count
            elif limit == INFINITY or self.metric.width < 4 or self.least_gauge(query, index) <= limit:
                measured += self.offer_leaf(query, &nodes[index], best)
                limit = gauge_limit(&self.metric, best.bound)
        return measured

    cdef Py_ssize_t offer_leaf(self, const double* query, const Node* leaf, Best* best) except -1 nogil:
        cdef Block block = Block(self.points + leaf.first * self.metric.width, leaf.count)
        cdef Py_ssize_t i = 0
        if leaf.column == ALIKE:
            return offer_alike(best, self, query, block, self.rows + leaf.first)
        while i < leaf.count:
            offer_block(best, &self.metric, query, block, self.rows + leaf.first + i, leaf.count - i)
            block.values, i = block.values + BLOCK, i + BLOCK
        return i // BLOCK


cdef Py_ssize_t offer_alike(
    Best* best, Tree tree, const double* query, Block block, const int32_t* rows
) except -1 nogil:
    """Equal points tie, so only the first few can be among the k nearest."""
    cdef Doubles[BLOCK_VECS] gauges
    cdef Py_ssize_t i
    measure_block(&tree.metric, query, block, gauges)
    cdef double distance = distance_of(&tree.metric, gauges[0].first(), query, block.values, block.stride)
    if distance <= best.bound:
        for i in range(min(best.k + 1, block.stride) if best.k else block.stride):
            offer(best, distance, rows[i])
            if best.bound < 0:
                break
    return 1


cdef Cutter grow_top(Rows source, Py_ssize_t leaf_size):
    cdef Py_ssize_t in_branch = max(BRANCH_BYTES // (8 * source.width), <Py_ssize_t>FEWEST_IN_BRANCH, 4 * leaf_size)
    if source.count < 8 * in_branch:
        in_branch = max(in_branch // 4, <Py_ssize_t>FEWEST_IN_BRANCH, 4 * leaf_size)  # enough branches to share
    cdef Py_ssize_t sampled = min(source.count // in_branch, <Py_ssize_t>MOST_BRANCHES) * SAMPLED_PER_BRANCH + 1
    cdef int32_t[::1] rows = (np.arange(sampled) * source.count // sampled).astype(np.int32)
    cdef list memory = []
    cdef Cutter top = Cutter(SAMPLED_PER_BRANCH)
    top.grow(&source, &rows[0], sampled, <double*>allocate(memory, sampled * source.width * 8))
    return top


@cython.final
cdef class Branch:
    """The part of a tree below one tip of its top."""

    cdef Tree tree
    cdef Rows source
    cdef Cutter cutter
    cdef Py_ssize_t tip, first, last, offset

    def __init__(self, Tree tree, Py_ssize_t tip, Py_ssize_t first, Py_ssize_t last, Py_ssize_t leaf_size):
        self.tree, self.tip, self.first, self.last, self.cutter = tree, tip, first, last, Cutter(leaf_size)

    def grow(self):
        self.cutter.grow(
            &self.source, self.tree.rows + self.first, self.last - self.first,
            self.tree.points + self.first * self.source.width,
        )

    def graft(self):
        cdef Py_ssize_t i, index
        cdef Node node
        with nogil:
            for i in reversed(range(<Py_ssize_t>self.cutter.nodes.size())):
                node, index = self.cutter.nodes[i], self.offset + i if i else self.tip
                node.left, node.first = node.left + self.offset, node.first + self.first
                self.tree.nodes[index] = node
                self.tree.fit_box(index)


cdef inline void find_range(const double* values, Py_ssize_t count, double* low, double* high) noexcept nogil:
    cdef Py_ssize_t i
    cdef Doubles some, lows, highs
    if count < DOUBLE_LANES:
        low[0] = high[0] = values[0]
        for i in range(count):
            low[0], high[0] = min(low[0], values[i]), max(high[0], values[i])
        return
    lows = highs = load_doubles(values + count - DOUBLE_LANES)
    for i in range(count // DOUBLE_LANES):
        some = load_doubles(values + i * DOUBLE_LANES)
        lows, highs = lows.min(some), highs.max(some)
    low[0], high[0] = lows.smallest(), highs.largest()
