"""Brute force for the metrics built on squares: the tile runs on the int16 grid, and only survivors are measured.

The score of a point b for a query a is a.b - |b|^2 / 2 on the grid, which is larger for nearer points.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport trailing_zeros
from fastml._native.common.rows cimport Rows, copy_row, prefetch_row, rows_of
from fastml._native.common.simd cimport VECTOR_BYTES, Vec, Words, dot
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.best cimport POOLED, Best, Neighbour, offer, offer_rows
from fastml._native.distances.grid cimport GRID_RADIUS, Grid, Placed, place
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport BLOCK, COSINE, gauge_limit, metric_of
from fastml._native.distances.tile cimport PANEL_BYTES, TILE_ROWS, TILE_VECS, add_grid_tile, panels_per_chunk

import numpy as np


cdef extern from "inlining.h":
    pass

cdef enum:
    LANES = VECTOR_BYTES // 4
    PANEL = PANEL_BYTES // 4
    MOST_RANKED = 4096


cdef struct Survivor:
    int32_t score, row


cdef struct Query:
    Best* best
    Py_ssize_t row
    double squared_norm    # on the grid
    Py_ssize_t rank        # this many scores bound the last neighbour; 0 if scores cannot
    int32_t* top_scores    # the best of them, in descending order
    Survivor* survivors    # not measured yet
    Py_ssize_t n_survivors


@cython.final
cdef class Sieve(Index):
    """The grid spans `radius` around `centre`. Any choice gives the right answer; a good one leaves few survivors."""

    def __init__(self, points, str metric, const double[::1] centre, double radius, Team team):
        self.points, self.memory = rows_of(points), [points, centre]
        cdef Py_ssize_t width = self.points.width
        self.count, self.metric = self.points.count, metric_of(metric, 2, width)
        self.grid = Grid(&centre[0], GRID_RADIUS / radius, sqrt(width) + 1e-3, width, blocks(width, 2))
        self.n_panels = blocks(self.count, PANEL)
        self.steps_per_query, self.batch_size = self.count * (width + 8) / 32.0, 96 * TILE_ROWS
        self.panels = <int32_t*>allocate(self.memory, self.n_panels * PANEL_BYTES * self.grid.words)
        self.offsets = <int32_t*>allocate(self.memory, self.n_panels * PANEL_BYTES)
        self.is_stray = <uint8_t*>allocate(self.memory, self.count)
        self.scratch = <double*>allocate(self.memory, team.size * (2 * width + 32) * 8)
        self.errors = errors = np.zeros(self.n_panels)
        with nogil:
            team.run(<Task>Sieve.pack, self, self.n_panels)
        self.largest_error = errors.max()

    cdef void pack(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef double* point = self.scratch + thread * (2 * self.grid.width + 32)
        cdef int32_t* words = <int32_t*>(point + self.grid.width)
        cdef int32_t* panel = self.panels + index * PANEL * self.grid.words
        cdef Py_ssize_t j, row
        cdef Placed placed
        for row in range(index * PANEL, (index + 1) * PANEL):
            if row < self.count:
                placed = self.place_row(&self.points, row, point, words)
                self.errors[index] = max(self.errors[index], placed.error)
                self.offsets[row], self.is_stray[row] = -<int32_t>(placed.squared_norm / 2), placed.is_stray
            else:
                memset(words, 0, self.grid.words * 4)
                self.offsets[row] = INT32_MIN
            for j in range(self.grid.words):
                panel[j * PANEL + row % PANEL] = words[j]

    cdef Placed place_row(self, const Rows* rows, Py_ssize_t row, double* point, int32_t* words) noexcept nogil:
        """Under cosine a zero row is farther from everything than its place suggests, just as a stray is."""
        copy_row(rows, row, point, 1)
        cdef bint is_zero = self.metric.kind == COSINE and dot(point, point, rows.width) == 0
        cdef Placed placed = place(&self.grid, point, words)
        placed.is_stray |= is_zero
        return placed

    cdef int search(self, queries, Batch batch, Team team) except -1:
        if queries.shape[0] == 1 and team.size > 1 and batch.found.k:
            return self.search_in_parts(queries, batch.found, team)
        return self.search_panels(queries, batch, 0, self.n_panels, team)

    cdef int search_in_parts(self, query, Best* best, Team team) except -1:
        """The threads share a lone query's panels."""
        parts = [Part(self, query, best.k, index, team) for index in range(team.size)]
        team.map(Part.search, parts)
        cdef Part part
        for part in parts:
            for neighbour in part.pool:
                offer(best, neighbour.first, neighbour.second)
        return 0

    cdef int search_panels(self, queries, Batch batch, Py_ssize_t first, Py_ssize_t end, Team team) except -1:
        cdef Sifting sifting = Sifting(self, queries, batch.count, batch.found.k)
        cdef Py_ssize_t group, i, last
        with nogil:
            for i in range(batch.count):
                sifting.begin(i, batch.queries[i], &batch.found[i])
            while first < end:
                team.check()
                last = min(first + panels_per_chunk(self.grid.words), end)
                for group in range(blocks(batch.count, TILE_ROWS)):
                    sifting.sift(group * TILE_ROWS, first, last)
                first = last
            for i in range(batch.count):
                sifting.drop_beaten(i)
                sifting.measure_survivors(i)
        return 0


@cython.final
cdef class Part:
    cdef Sieve sieve
    cdef object query
    cdef Team team
    cdef Py_ssize_t k, first, end
    cdef vector[Neighbour] pool

    def __init__(self, Sieve sieve, query, Py_ssize_t k, Py_ssize_t index, Team team):
        self.sieve, self.query, self.k, self.team = sieve, query, k, team
        self.first, self.end = index * sieve.n_panels // team.size, (index + 1) * sieve.n_panels // team.size

    def search(self):
        cdef Best best = Best(POOLED, self.k, 0, INFINITY, -1, NULL, NULL, &self.pool, NULL)
        cdef int32_t row = 0
        self.sieve.search_panels(self.query, Batch(1, &row, &best, True), self.first, self.end, self.team)


@cython.final
cdef class Sifting:
    """A batch of queries on its way through the panels."""

    cdef Sieve sieve
    cdef Rows source
    cdef list memory
    cdef Py_ssize_t capacity, ranked
    cdef Query* queries
    cdef int32_t* words
    cdef int32_t* floors  # a survivor's score is above its query's floor
    cdef int32_t* top_scores
    cdef Survivor* survivors
    cdef double* point

    def __init__(self, Sieve sieve, queries, Py_ssize_t count, Py_ssize_t k):
        cdef Py_ssize_t i, padded = blocks(count, TILE_ROWS) * TILE_ROWS
        self.sieve, self.source, self.memory = sieve, rows_of(queries), []
        self.ranked = blocks(k + 1, LANES) * LANES if 0 < k < MOST_RANKED else 0
        self.capacity = 2 * self.ranked + 2 * BLOCK
        self.queries = <Query*>allocate(self.memory, count * sizeof(Query))
        self.words = <int32_t*>allocate(self.memory, padded * sieve.grid.words * 4)
        self.floors = <int32_t*>allocate(self.memory, padded * 4)
        self.top_scores = <int32_t*>allocate(self.memory, count * self.ranked * 4)
        self.survivors = <Survivor*>allocate(self.memory, count * self.capacity * sizeof(Survivor))
        self.point = <double*>allocate(self.memory, sieve.grid.width * 8)
        memset(self.words + count * sieve.grid.words, 0, (padded - count) * sieve.grid.words * 4)
        for i in range(count, padded):
            self.floors[i] = INT32_MAX
        for i in range(count * self.ranked):
            self.top_scores[i] = INT32_MIN

    cdef void begin(self, Py_ssize_t i, Py_ssize_t row, Best* best) noexcept nogil:
        cdef Placed placed = self.sieve.place_row(&self.source, row, self.point, self.words + i * self.sieve.grid.words)
        self.queries[i] = Query(
            best, row, placed.squared_norm, best.k if self.ranked and not placed.is_stray else 0,
            self.top_scores + i * self.ranked, self.survivors + i * self.capacity, 0,
        )
        self.floors[i] = INT32_MIN
        self.raise_floor_to_bound(i)

    cdef int sift(self, Py_ssize_t first, Py_ssize_t first_panel, Py_ssize_t last_panel) except -1 nogil:
        cdef Py_ssize_t panel, row, v, words = self.sieve.grid.words
        cdef const int32_t* rows = self.words + first * words
        cdef const int32_t* floors = self.floors + first
        cdef Words[TILE_ROWS * TILE_VECS] scores
        cdef Words highest
        cdef int32_t[TILE_ROWS * PANEL] spilled
        cdef uint32_t hit_rows
        for panel in range(first_panel, last_panel):
            for row in range(TILE_ROWS):
                for v in range(TILE_VECS):
                    scores[row * TILE_VECS + v] = Vec[int32_t].load(self.sieve.offsets + panel * PANEL + v * LANES)
            add_grid_tile(rows, self.sieve.panels + panel * PANEL * words, words, scores)
            hit_rows = 0
            for row in range(TILE_ROWS):
                highest = scores[row * TILE_VECS]
                for v in range(1, TILE_VECS):
                    highest = highest.max(scores[row * TILE_VECS + v])
                hit_rows |= ((highest > floors[row]).bits() != 0) << row
            if hit_rows:
                for v in range(TILE_ROWS * TILE_VECS):
                    scores[v].store(spilled + v * LANES)
                self.keep_survivors(first, hit_rows, panel * PANEL, spilled)
        return 0

    cdef int keep_survivors(
        self, Py_ssize_t first, uint32_t hit_rows, Py_ssize_t first_point, const int32_t* tile
    ) except -1 nogil:
        cdef Py_ssize_t i, row, v
        cdef uint64_t passed
        cdef int32_t floor
        cdef const int32_t* scores
        while hit_rows:
            row, hit_rows = trailing_zeros(hit_rows), hit_rows & (hit_rows - 1)
            scores, floor, passed = tile + row * PANEL, self.floors[first + row], 0
            for v in range(TILE_VECS):
                passed |= <uint64_t>(Vec[int32_t].load(scores + v * LANES) > floor).bits() << v * LANES
            while passed:
                i, passed = trailing_zeros(passed), passed & (passed - 1)
                self.keep(first + row, scores[i], first_point + i)
            self.raise_floor_to_rank(first + row)
        return 0

    cdef inline int keep(self, Py_ssize_t i, int32_t score, int32_t row) except -1 nogil:
        cdef Query* query = &self.queries[i]
        query.survivors[query.n_survivors] = Survivor(score, row)
        query.n_survivors += 1
        if query.rank and not self.sieve.is_stray[row] and row != query.best.skipped:
            insert_score(query.top_scores, query.rank, score)
        if query.n_survivors == self.capacity:
            self.raise_floor_to_rank(i)
            self.drop_beaten(i)
            if query.n_survivors > self.capacity - BLOCK:
                self.measure_survivors(i)
        return 0

    cdef inline void raise_floor_to_rank(self, Py_ssize_t i) noexcept nogil:
        """k points are within this distance on the grid, so the neighbours are within two errors more."""
        cdef Query* query = &self.queries[i]
        if query.rank:
            self.raise_floor(
                i, sqrt(query.squared_norm - 2.0 * query.top_scores[query.rank - 1] + 1) + 2 * self.sieve.grid.error
            )

    cdef void raise_floor_to_bound(self, Py_ssize_t i) noexcept nogil:
        cdef double gauge = gauge_limit(&self.sieve.metric, self.queries[i].best.bound)
        if gauge < 0:
            self.floors[i] = INT32_MAX
        else:
            self.raise_floor(i, sqrt(gauge) * self.sieve.grid.scale + self.sieve.grid.error)

    cdef inline void raise_floor(self, Py_ssize_t i, double grid_distance) noexcept nogil:
        cdef double floor = 0.5 * (self.queries[i].squared_norm - grid_distance * grid_distance) - 2
        self.floors[i] = <int32_t>max(floor, <double>self.floors[i])

    cdef void drop_beaten(self, Py_ssize_t i) noexcept nogil:
        cdef Query* query = &self.queries[i]
        cdef Py_ssize_t j, kept = 0
        cdef Survivor survivor
        for j in range(query.n_survivors):
            survivor = query.survivors[kept] = query.survivors[j]
            kept += survivor.score > self.floors[i]
        query.n_survivors = kept

    cdef int measure_survivors(self, Py_ssize_t i) except -1 nogil:
        cdef Query* query = &self.queries[i]
        cdef int32_t[BLOCK] rows
        cdef Py_ssize_t j, count
        copy_row(&self.source, query.row, self.point, 1)
        while query.n_survivors:
            count = min(<Py_ssize_t>BLOCK, query.n_survivors)
            query.n_survivors -= count
            for j in range(count):
                rows[j] = query.survivors[query.n_survivors + j].row
                prefetch_row(&self.sieve.points, rows[j])
            offer_rows(query.best, &self.sieve.metric, self.point, &self.sieve.points, rows, count)
        self.raise_floor_to_bound(i)
        return 0


cdef inline void insert_score(int32_t* scores, Py_ssize_t count, int32_t score) noexcept nogil:
    cdef Words some, last = Vec[int32_t].all(INT32_MAX)
    cdef Py_ssize_t v
    for v in range(blocks(count, LANES)):
        some = Vec[int32_t].load(scores + v * LANES)
        some.max(some.after(last).min(Vec[int32_t].all(score))).store(scores + v * LANES)
        last = some
