"""Brute force for the points and the metrics that the sieve cannot serve."""

cimport cython
from libc.stdint cimport int32_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Rows, copy_row, rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.across cimport STAGE_BYTES, add_across
from fastml._native.distances.best cimport Best, Neighbour, offer, offer_block, offer_rows
from fastml._native.distances.formula cimport formula_of
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, CHEBYSHEV, COSINE, MANHATTAN, Block, distance_of, gauge_limit, measure_block, metric_of
)
from fastml._native.distances.tile cimport (
    ABSOLUTE_GAP, LARGEST_GAP, SQUARED_GAP, TILE_ROWS, TILE_VECS, Term, pack_panel
)

import numpy as np


cdef extern from "inlining.h":
    pass


@cython.final
cdef class Scan(Index):
    """With the exact distance function alone."""

    cdef Rows points  # only while packing
    cdef double* panels

    def __init__(self, points, str metric, double p, Team team):
        self.points = rows_of(points)
        self.count, self.metric, self.memory = self.points.count, metric_of(metric, p, self.points.width), []
        self.steps_per_query = self.count * self.metric.width / 4.0
        self.batch_size = max(8, min(256, (1 << 15) // self.metric.width))
        self.panels = <double*>allocate(self.memory, blocks(self.count, BLOCK) * BLOCK * self.metric.width * 8)
        with nogil:
            team.run(<Task>Scan.pack, self, blocks(self.count, BLOCK))

    cdef void pack(self, Py_ssize_t panel, int thread) noexcept nogil:
        pack_panel(&self.points, panel * BLOCK, BLOCK, self.panels + panel * BLOCK * self.metric.width)

    cdef int search(self, queries, Batch batch, Team team) except -1:
        cdef Rows source = rows_of(queries)
        cdef Py_ssize_t i, panel, width = self.metric.width
        cdef list memory = []
        cdef double* asked = <double*>allocate(memory, batch.count * width * 8)
        cdef int32_t[BLOCK] rows
        with nogil:
            for i in range(batch.count):
                copy_row(&source, batch.queries[i], asked + i * width, 1)
            for panel in range(blocks(self.count, BLOCK)):
                if panel % 64 == 63:
                    team.check()
                for i in range(BLOCK):
                    rows[i] = panel * BLOCK + i
                for i in range(batch.count):
                    offer_block(
                        &batch.found[i], &self.metric, asked + i * width, self.block(panel), rows, self.count - rows[0]
                    )
        return 0

    def measure(self, const double[:, ::1] queries, double[:, ::1] out):
        """Every distance from the queries to the points."""
        cdef Doubles[BLOCK_VECS] gauges
        cdef Py_ssize_t i, panel, query
        with nogil:
            for panel in range(blocks(self.count, BLOCK)):
                for query in range(queries.shape[0]):
                    measure_block(&self.metric, &queries[query, 0], self.block(panel), gauges)
                    for i in range(min(<Py_ssize_t>BLOCK, self.count - panel * BLOCK)):
                        out[query, panel * BLOCK + i] = distance_of(
                            &self.metric, (<double*>gauges)[i], &queries[query, 0], self.block(panel).values + i, BLOCK
                        )

    cdef inline Block block(self, Py_ssize_t panel) noexcept nogil:
        return Block(self.panels + panel * BLOCK * self.metric.width, BLOCK)


@cython.final
cdef class WideScan(Index):
    """For wide rows, under any metric but Minkowski's. Gauges summed in the quickest order pick the ones to measure."""

    cdef Rows points
    cdef Term term

    def __init__(self, points, str metric):
        self.points, self.memory = rows_of(points), [points]
        self.count, self.metric = self.points.count, metric_of(metric, 2, self.points.width)
        self.term = {MANHATTAN: ABSOLUTE_GAP, CHEBYSHEV: LARGEST_GAP}.get(self.metric.kind, SQUARED_GAP)
        self.steps_per_query = self.count * self.metric.width / 8.0
        self.batch_size, self.has_costly_batches = TILE_ROWS * max(1, min(32, (1 << 18) // self.count)), True

    cdef int search(self, queries, Batch batch, Team team) except -1:
        rows = queries[batch.queries[0] : batch.queries[0] + batch.count]
        cdef const double[:, :] gauges = sums_between(self.term, rows_of(rows), self.points, False, team)
        cdef const double[:, ::1] asked = np.asarray(rows, np.float64)
        cdef Py_ssize_t i
        with nogil:
            for i in range(batch.count):
                team.check()
                self.offer_nearest_first(&batch.found[i], &asked[i, 0], &gauges[i, 0], batch.with_distances)
        return 0

    cdef int offer_nearest_first(
        self, Best* best, const double* query, const double* gauges, bint with_distances
    ) except -1 nogil:
        cdef vector[Neighbour] near
        cdef int32_t[BLOCK] rows
        cdef Py_ssize_t i, count, first = 0
        cdef double limit = gauge_limit(&self.metric, best.bound)
        for i in range(self.count):
            if gauges[i] <= limit and i != best.skipped:
                near.push_back(Neighbour(gauges[i], i))
        sort(near.begin(), near.end())
        if not with_distances and self.is_order_settled(near, best.k):
            for i in range(best.k):
                offer(best, near[i].first, near[i].second)
            return 0
        while first < <Py_ssize_t>near.size() and near[first].first <= gauge_limit(&self.metric, best.bound):
            count = min(best.k - first if first < best.k else BLOCK, DOUBLE_LANES, <Py_ssize_t>near.size() - first)
            for i in range(count):
                rows[i] = near[first + i].second
            offer_rows(best, &self.metric, query, &self.points, rows, count)
            first += count
        return 0

    cdef bint is_order_settled(self, vector[Neighbour]& near, Py_ssize_t k) noexcept nogil:
        """Whether the first k are too far apart, and from the rest, for rounding to have swapped any."""
        cdef Py_ssize_t i
        for i in range(min(k, <Py_ssize_t>near.size() - 1)):
            if near[i + 1].first <= near[i].first * self.metric.slack + 1e-300:
                return False
        return k <= <Py_ssize_t>near.size() and self.metric.kind != COSINE  # whose far rows go by their products


def sum_wide(queries, points, formula, bint in_float32, Team team):
    """The float64 sum of the formula's term for each query and each point, without its ending."""
    sums = sums_between(formula_of(formula).term, rows_of(queries), rows_of(points), in_float32, team)
    return np.ascontiguousarray(sums)


cdef sums_between(Term term, Rows queries, Rows points, bint in_float32, Team team):
    """If the queries are the first of the points, each pair of them is taken once."""
    cdef bint is_upper = (
        queries.values == points.values and queries.is_single == points.is_single and queries.count <= points.count
    )
    cdef list memory = []
    cdef void* stage = allocate(memory, STAGE_BYTES)
    sums = np.zeros((queries.count + TILE_ROWS, points.count + TILE_VECS))
    cdef double[:, ::1] out = sums
    cdef Py_ssize_t i, j
    with nogil:
        if in_float32:
            add_across(term, &queries, &points, is_upper, <float*>stage, out, team)
        else:
            add_across(term, &queries, &points, is_upper, <double*>stage, out, team)
        for i in range(queries.count if is_upper else 0):
            for j in range(i):
                out[i, j] = out[j, i]
    return sums[:queries.count, :points.count]
