"""Which rows are in which node.

Rows are cut into fixed shards, and each shard is partitioned on its own: threads never merge anything, and a shard's
codes stay in cache. A node's rows are one span in each shard. Children are written to the other of two buffers, the
left one forwards and the right one backwards, so nothing is copied back:

    parent    | 1 2 3 4 5 6 7 |
    children  | 1 4 5 | 7 6 3 2 |

Rows that subsampling leaves out of bag have spans of their own, which only the scores use.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._native.common.parting cimport part_rows, place
from fastml._native.common.simd cimport Vec, Words
from fastml._native.common.table cimport Table
from fastml._native.common.team cimport Task, Team
from fastml._native.trees.bag cimport AMPLIFIED, OUT_OF_BAG, Bag
from fastml._native.trees.binned cimport SORTED, SPARSE, BinnedTable, Feature, Panel

import numpy as np


cdef enum:
    SMALL_SHARD = 4096
    LARGE_SHARD = 32768
    ENOUGH_SHARDS = 16
    PADDING = 64  # prefetching reads a little past a span


@cython.final
cdef class Partition:
    def __init__(self, BinnedTable table, double most_leaves, Team team):
        self.table, self.team = table, team
        self.row_sides.resize(table.n_rows if table.sorted_features.size() else 0)
        # A power of two divides evenly among most teams. Every node has a span in every shard, so trees with very
        # many leaves get fewer.
        self.n_shards = 1
        while table.n_rows // self.n_shards >= (
            2 * SMALL_SHARD if self.n_shards < ENOUGH_SHARDS else max(LARGE_SHARD, 32 * most_leaves)
        ):
            self.n_shards *= 2
        self.buffer_size = table.n_rows + PADDING
        self.buffers = np.zeros(2 * self.buffer_size, np.uint32)

    cdef Span* spans_of(self, Py_ssize_t node) noexcept nogil:
        """The first n_shards of them are in bag."""
        return &self.spans[node * self.n_bags * self.n_shards]

    cdef Py_ssize_t count(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t shard, total = 0
        for shard in range(self.n_shards):
            total += self.spans_of(node)[shard].count
        return total

    cdef int reset(self, Bag bag) except -1 nogil:
        """Put all rows in the root. With no bag, all of them count."""
        self.n_bags = 1
        self.marks = NULL
        if bag is not None:
            self.n_bags, self.marks, self.amplification = 2, &bag.marks[0], bag.amplification
        self.spans.resize(self.n_bags * self.n_shards)
        return self.team.run(<Task>Partition.reset_shard, self, self.n_shards, self.table.n_rows * (self.n_bags - 0.9))

    cdef void reset_shard(self, Py_ssize_t shard, int thread) noexcept nogil:
        cdef Py_ssize_t start = shard * self.table.n_rows // self.n_shards, i
        cdef Py_ssize_t count = (shard + 1) * self.table.n_rows // self.n_shards - start, in_bag = 0
        cdef uint32_t* rows = &self.buffers[start]
        if self.n_bags == 1:
            for i in range(count):
                rows[i] = start + i
            self.spans[shard] = Span(rows, count)
            return
        for i in range(count):
            in_bag = place(start + i, self.marks[start + i] == OUT_OF_BAG, rows, count, i, in_bag)
        self.spans[shard] = Span(rows, in_bag)
        self.spans[self.n_shards + shard] = Span(rows + in_bag, count - in_bag)

    cdef uint8_t* plan_division(
        self, Py_ssize_t node, Py_ssize_t left, const Feature* feature, double threshold, bint others
    ) except NULL nogil:
        """Queue a node for divide(), and return where to write each of the feature's codes' side (1 for right).

        The codes that the feature's column holds for other features go to the side `others`.
        """
        cdef Py_ssize_t start = self.sides.size()
        cdef int n_codes = 3 if feature.column == SORTED else feature.n_codes
        if feature.column >= 0:
            n_codes = self.table.columns[feature.column].n_codes
        self.divisions.push_back(Division(node, left, feature, start, threshold))
        self.sides.resize(start + n_codes, others)
        self.spans.resize((left + 2) * self.n_bags * self.n_shards)
        return &self.sides[start + feature.base]

    cdef int divide(self) except -1 nogil:
        cdef Py_ssize_t index, rows = 0
        for index in range(<Py_ssize_t>self.divisions.size()):
            rows += self.count(self.divisions[index].node)
        self.team.run(<Task>Partition.divide_shard, self, self.n_shards, rows)
        self.divisions.clear()
        self.sides.clear()
        return 0

    cdef void divide_shard(self, Py_ssize_t shard, int thread) noexcept nogil:
        cdef Py_ssize_t index, bag
        for index in range(<Py_ssize_t>self.divisions.size()):
            for bag in range(self.n_bags):
                self.divide_span(&self.divisions[index], bag * self.n_shards + shard)

    cdef void divide_span(self, const Division* division, Py_ssize_t lane) noexcept nogil:
        cdef Span span = self.spans_of(division.node)[lane]
        cdef bint in_first_buffer = span.rows < &self.buffers[self.buffer_size]
        cdef uint32_t* out = span.rows + (self.buffer_size if in_first_buffer else -self.buffer_size)
        cdef const uint8_t* sides = &self.sides[division.sides]
        cdef const Feature* feature = division.feature
        cdef Py_ssize_t i, left
        if feature.column == SORTED:
            left = divide_by_value(span, self.table.source, division, sides, out)
        elif feature.column == SPARSE:
            left = divide_sparse(span, &self.table.panels[feature.panel], feature, sides, out)
        elif self.table.wide:
            left = part_rows(span.rows, span.count, <uint16_t*>self.table.columns[feature.column].codes, sides, out)
        else:
            left = part_rows(span.rows, span.count, self.table.columns[feature.column].codes, sides, out)
        self.spans_of(division.left)[lane] = Span(out, left)
        self.spans_of(division.left + 1)[lane] = Span(out + left, span.count - left)
        for i in range(span.count if self.row_sides.size() else 0):
            self.row_sides[out[i]] = i >= left

    cdef void unite(self, Py_ssize_t node, Py_ssize_t left) noexcept nogil:
        """Undo a division, whose children have not been divided or have been united."""
        cdef Py_ssize_t lane
        cdef Span span
        for lane in range(self.n_bags * self.n_shards):
            span = self.spans_of(node)[lane]
            memcpy(span.rows, self.spans_of(left)[lane].rows, span.count * sizeof(uint32_t))

    cdef double factor(self, Py_ssize_t row) noexcept nogil:
        """On the weight of a row in the bag."""
        return self.amplification if self.marks and self.marks[row] == AMPLIFIED else 1

    cdef int add_to_scores(self, const vector[Leaf]& leaves, double* scores) except -1 nogil:
        self.leaves, self.n_leaves, self.scores = leaves.const_data(), leaves.size(), scores
        return self.team.run(<Task>Partition.add_to_shard, self, self.n_shards, self.table.n_rows)

    cdef void add_to_shard(self, Py_ssize_t shard, int thread) noexcept nogil:
        cdef double* scores = self.scores
        cdef Py_ssize_t index, bag, i
        cdef Leaf leaf
        cdef Span span
        for index in range(self.n_leaves):
            leaf = self.leaves[index]
            for bag in range(self.n_bags):
                span = self.spans_of(leaf.node)[bag * self.n_shards + shard]
                for i in range(span.count):
                    scores[span.rows[i]] += leaf.value


cdef Py_ssize_t divide_by_value(
    Span span, Table table, const Division* division, const uint8_t* sides, uint32_t* out
) noexcept nogil:
    cdef Py_ssize_t i, left = 0
    cdef double value
    for i in range(span.count):
        table.read(division.feature.index, span.rows[i], 1, &value)
        left = place(span.rows[i], sides[(value > division.threshold) + 2 * (value != value)], out, span.count, i, left)
    return left


cdef Py_ssize_t divide_sparse(
    Span span, const Panel* panel, const Feature* feature, const uint8_t* sides, uint32_t* out
) noexcept nogil:
    """A row has at most one slot of the feature, so the largest of those in its range is that one."""
    cdef Py_ssize_t i, entry, stop, left = 0
    cdef int32_t code
    cdef Words codes, found, none = Vec[int32_t].all(-1), lanes = Vec[int32_t].counting()
    for i in range(span.count):
        entry, stop, found = panel.row_starts[span.rows[i]], panel.row_starts[span.rows[i] + 1], none
        while entry < stop:
            codes = Vec[int32_t].load(<int32_t*>panel.slots + entry) - <int32_t>feature.slot
            found = found.max(codes.where((codes < feature.n_codes) & (lanes < <int32_t>(stop - entry)), none))
            entry += Vec[int32_t].lanes()
        code = found.largest()
        left = place(span.rows[i], sides[feature.implicit if code < 0 else code], out, span.count, i, left)
    return left
