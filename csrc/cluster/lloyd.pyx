"""Assigns dense points to their nearest centres, exactly, and keeps the clusters' sums up to date.

Centres are scored against points on the sieve's int16 grid. Only when the best two are within the grid's error does a
point get exact distances. Its *slack* is how much farther the second centre is at least (Hamerly, 2010): until the
centres have moved that much, the point is skipped.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MIN, int32_t, uint8_t

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.rows cimport Rows, copy_row, prefetch_row, rows_of
from fastml._native.common.simd cimport VECTOR_BYTES, Floats, Vec, Words, dot
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.grid cimport GRID_RADIUS, Placed
from fastml._native.distances.sieve cimport Sieve
from fastml._native.distances.tile cimport PANEL_BYTES, TILE_ROWS, TILE_VECS, add_grid_tile

import numpy as np


cdef extern from "inlining.h":
    pass

cdef enum:
    LANES = VECTOR_BYTES // 4
    PANEL = PANEL_BYTES // 4
    RUN = 16 * PANEL  # points that are checked for slack together


# A thread's scratch space, and the share of the points that it is on.
cdef struct Desk:
    int32_t* scores  # by centre, for one panel
    int32_t* panel
    double* point
    double* gaps
    double* sums     # the share's changes: for each cluster, weight * (point - the grid's centre), then the weight
    const char* upcoming  # panels to fetch while scoring, so many cache lines with each tile
    Py_ssize_t lines
    Py_ssize_t moved
    bint moved_stray


def drifts_of(shifts, double radius):
    """The slack that each cluster's points lose, on a grid of this radius."""
    # A point's own centre may have left it, and the fastest of the others may have come nearer.
    ordered = np.sort(np.append(shifts, 0))
    second, first = ordered[len(shifts) - 1], ordered[len(shifts)]
    drifts = (shifts + np.where(shifts == first, second, first)) * (GRID_RADIUS / radius)
    return np.append(np.minimum(drifts * 1.0001 + 0.01, 1e9), 1).astype(np.float32)


@cython.final
cdef class DenseLloyd:
    cdef Sieve sieve
    cdef const double[::1] weights
    cdef readonly object labels, slacks
    cdef int32_t[::1] label_of
    cdef float[::1] slack_of, drifts   # in the grid's units
    cdef Py_ssize_t k, n_shares, desk_bytes
    cdef Rows centres
    cdef double largest_error  # of a centre's place on the grid
    cdef int32_t[:, ::1] words
    cdef int32_t[::1] offsets
    cdef uint8_t[::1] is_stray
    cdef double[:, :, ::1] changes
    cdef Py_ssize_t[:, ::1] moves
    cdef double[::1] distances
    cdef char* desks
    cdef list memory

    def __init__(self, Sieve sieve, const double[::1] weights, Py_ssize_t k, Team team):
        self.sieve, self.weights, self.k, self.memory = sieve, weights, k, []
        self.label_of = self.labels = np.full(sieve.count, -1, np.int32)
        self.slack_of = self.slacks = np.zeros(sieve.count, np.float32)
        cdef Py_ssize_t padded = blocks(k, TILE_ROWS) * TILE_ROWS, width = sieve.grid.width
        self.n_shares = max(1, min(blocks(sieve.count, RUN), max(2, min(32, (1 << 19) // (k * width)))))
        self.words, self.offsets = np.zeros((padded, sieve.grid.words), np.int32), np.full(padded, INT32_MIN, np.int32)
        self.is_stray = np.zeros(k, np.uint8)
        self.desk_bytes = (padded + sieve.grid.words) * PANEL_BYTES + blocks(2 * width, 8) * 64
        self.desks = <char*>allocate(self.memory, team.size * self.desk_bytes)

    def assign(self, centres, float[::1] drifts, Team team):
        """(the changes to the sums, how many points moved, whether any was far enough out to spoil the sums).

        `drifts` are those of the centres' shifts since the last call.
        """
        cdef Py_ssize_t centre
        cdef Placed placed
        self.centres, self.drifts, self.largest_error = rows_of(centres), drifts, 0
        for centre in range(self.k):
            placed = self.sieve.place_row(&self.centres, centre, self.desk(0).point, &self.words[centre, 0])
            self.offsets[centre], self.is_stray[centre] = -<int32_t>(placed.squared_norm / 2), placed.is_stray
            self.largest_error = max(self.largest_error, placed.error)
        self.moves = moves = np.zeros((self.n_shares, 2), np.intp)
        return self.sum_over_shares(<Task>DenseLloyd.assign_share, team), moves[:, 0].sum(), moves[:, 1].any()

    def sums(self, Team team):
        """Afresh. The caller may have changed the labels."""
        self.slack_of[:] = 0
        return self.sum_over_shares(<Task>DenseLloyd.sum_share, team)

    def squared_distances(self, centres, Team team):
        """From each point to its own centre."""
        self.centres = rows_of(centres)
        self.distances = distances = np.empty(self.sieve.count)
        with nogil:
            team.run(<Task>DenseLloyd.measure_share, self, self.n_shares)
        return distances

    cdef sum_over_shares(self, Task task, Team team):
        self.changes = changes = np.zeros((self.n_shares, self.k, self.sieve.grid.width + 1))
        with nogil:
            team.run(task, self, self.n_shares)
        return changes.sum(axis=0)

    cdef inline Py_ssize_t start_of(self, Py_ssize_t share) noexcept nogil:
        return min(self.sieve.count, share * blocks(self.sieve.count, RUN) // self.n_shares * RUN)

    cdef inline Desk desk(self, int thread) noexcept nogil:
        cdef int32_t* scores = <int32_t*>(self.desks + thread * self.desk_bytes)
        cdef int32_t* panel = scores + self.words.shape[0] * PANEL
        cdef double* point = <double*>(panel + self.sieve.grid.words * PANEL)
        return Desk(scores, panel, point, point + self.sieve.grid.width, NULL, NULL, 0, 0, False)

    cdef void sum_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Desk desk = self.desk(thread)
        cdef Py_ssize_t row
        desk.sums = &self.changes[share, 0, 0]
        for row in range(self.start_of(share), self.start_of(share + 1)):
            self.transfer(&desk, row, -1, self.label_of[row])

    cdef void measure_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Desk desk = self.desk(thread)
        cdef Py_ssize_t row
        for row in range(self.start_of(share), self.start_of(share + 1)):
            copy_row(&self.sieve.points, row, desk.point, 1)
            self.distances[row] = self.squared_distance(&desk, self.label_of[row])

    cdef void assign_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Desk desk = self.desk(thread)
        cdef int32_t[RUN + PANEL] rows
        cdef Py_ssize_t i, row, end, count, waiting = 0, first = self.start_of(share), last = self.start_of(share + 1)
        cdef Py_ssize_t words = self.sieve.grid.words, tiles, run = PANEL * max(2, min(16, 512 // words))
        cdef bint is_crowded
        cdef float* slacks = &self.slack_of[0]
        cdef const float* drifts = &self.drifts[0]
        cdef const int32_t* labels = &self.label_of[0]
        desk.sums = &self.changes[share, 0, 0]
        while first < last:
            end, count = min(first + run, last), waiting
            for row in range(first, end):
                slacks[row] -= drifts[max(labels[row], 0)]
                rows[count] = row
                count += slacks[row] <= 0
            is_crowded = count - waiting > 0.65 * (end - first)  # gathering them would cost more than taking all
            desk.upcoming = <const char*>(self.sieve.panels + end * words)
            tiles = blocks(run if is_crowded else count + 1, PANEL) * self.words.shape[0] // TILE_ROWS
            desk.lines = run * words * 4 // 64 // tiles
            if is_crowded:
                self.assign_whole_panels(&desk, first, end)
                count = waiting
            waiting = count % PANEL if end < last else 0
            for i in range(blocks(count - waiting, PANEL)):
                self.assign_gathered(&desk, rows + i * PANEL, min(<Py_ssize_t>PANEL, count - i * PANEL))
            for i in range(waiting):
                rows[i] = rows[count - waiting + i]
            first = end
        self.moves[share, 0], self.moves[share, 1] = desk.moved, desk.moved_stray

    cdef void assign_whole_panels(self, Desk* desk, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef int32_t[PANEL] rows
        cdef Py_ssize_t i
        while first < end:
            for i in range(PANEL):
                rows[i] = first + i
            self.assign_panel(
                desk, self.sieve.panels + first * self.sieve.grid.words, rows, min(<Py_ssize_t>PANEL, end - first)
            )
            first += PANEL

    cdef void assign_gathered(self, Desk* desk, const int32_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, j, words = self.sieve.grid.words
        cdef const int32_t* sources[PANEL]
        cdef int32_t* panel = desk.panel
        cdef size_t row
        for i in range(PANEL):
            row = rows[min(i, count - 1)]
            sources[i] = self.sieve.panels + (row - row % PANEL) * words + row % PANEL
        for j in range(words):
            for i in range(PANEL):
                panel[j * PANEL + i] = sources[i][j * PANEL]
        self.assign_panel(desk, panel, rows, count)

    cdef void assign_panel(
        self, Desk* desk, const int32_t* panel, const int32_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef int32_t[PANEL] bests, seconds, labels, offsets
        cdef float[PANEL] nears, slacks
        cdef Py_ssize_t i, row, v
        cdef Floats near, far
        cdef float error = 2 * (self.sieve.largest_error + self.largest_error)
        cdef double floor
        self.score(panel, desk)
        rank_scores(desk.scores, self.k, bests, seconds, labels)
        for i in range(PANEL):
            offsets[i] = self.sieve.offsets[rows[min(i, count - 1)]]
        for v in range(TILE_VECS):
            near = grid_distances(bests + v * LANES, offsets + v * LANES, 4) * <float>1.000001
            far = grid_distances(seconds + v * LANES, offsets + v * LANES, -4)
            (near + error).store(nears + v * LANES)
            (far - near - error).store(slacks + v * LANES)
        for i in range(count):
            if slacks[i] <= 0 or labels[i] != self.label_of[rows[i]]:
                prefetch_row(&self.sieve.points, rows[i])
        for i in range(count):
            row = rows[i]
            if self.sieve.is_stray[row] or self.is_stray[labels[i]]:
                slacks[i], nears[i] = 0, INFINITY
            if slacks[i] <= 0:
                floor = -0.5 * nears[i] * nears[i] - offsets[i] - 4
                labels[i] = self.nearest_exactly(desk, row, desk.scores + i, floor)
            self.slack_of[row] = slacks[i]
            if labels[i] != self.label_of[row]:
                desk.moved, desk.moved_stray = desk.moved + 1, desk.moved_stray or (
                    self.sieve.is_stray[row] and self.label_of[row] >= 0
                )
                self.transfer(desk, row, self.label_of[row], labels[i])
                self.label_of[row] = labels[i]

    cdef void score(self, const int32_t* panel, Desk* desk) noexcept nogil:
        cdef Words[TILE_ROWS * TILE_VECS] tile
        cdef Py_ssize_t group, v
        for group in range(self.words.shape[0] // TILE_ROWS):
            for v in range(desk.lines):
                prefetch(desk.upcoming + 64 * v)
            desk.upcoming += 64 * desk.lines
            for v in range(TILE_ROWS * TILE_VECS):
                tile[v] = Vec[int32_t].all(self.offsets[group * TILE_ROWS + v // TILE_VECS])
            add_grid_tile(&self.words[group * TILE_ROWS, 0], panel, self.words.shape[1], tile)
            for v in range(TILE_ROWS * TILE_VECS):
                tile[v].store(desk.scores + group * TILE_ROWS * PANEL + v * LANES)

    cdef int32_t nearest_exactly(self, Desk* desk, Py_ssize_t row, const int32_t* scores, double floor) noexcept nogil:
        """The first of the nearest, among the centres that score at least the floor."""
        cdef int32_t centre, nearest = 0
        cdef double distance, least = INFINITY
        copy_row(&self.sieve.points, row, desk.point, 1)
        for centre in range(self.k):
            if scores[centre * PANEL] >= floor:
                distance = self.squared_distance(desk, centre)
                if distance < least:
                    nearest, least = centre, distance
        return nearest

    cdef inline double squared_distance(self, Desk* desk, Py_ssize_t centre) noexcept nogil:
        cdef Py_ssize_t j, width = self.centres.width
        cdef const double* values = <const double*>self.centres.values + centre * width
        for j in range(width):
            desk.gaps[j] = desk.point[j] - values[j]
        return dot(desk.gaps, desk.gaps, width)

    cdef inline void transfer(self, Desk* desk, Py_ssize_t row, Py_ssize_t old, Py_ssize_t new) noexcept nogil:
        cdef Py_ssize_t j, width = self.sieve.grid.width
        cdef double weight = 1 if self.weights is None else self.weights[row]
        cdef double* point = desk.point
        cdef double* sums = desk.sums
        cdef const double* origin = self.sieve.grid.centre
        copy_row(&self.sieve.points, row, point, 1)
        for j in range(width):
            point[j] = (point[j] - origin[j]) * weight
            sums[new * (width + 1) + j] += point[j]
        sums[new * (width + 1) + width] += weight
        if old >= 0:
            for j in range(width):
                sums[old * (width + 1) + j] -= point[j]
            sums[old * (width + 1) + width] -= weight


cdef inline void rank_scores(
    const int32_t* scores, Py_ssize_t k, int32_t* bests, int32_t* seconds, int32_t* labels
) noexcept nogil:
    cdef Words[TILE_VECS] best, second, label
    cdef Words score
    cdef Py_ssize_t centre, v
    for v in range(TILE_VECS):
        best[v] = second[v] = Vec[int32_t].all(-1_500_000_000)  # below any score, with room to add an offset
        label[v] = Vec[int32_t].all(0)
    for centre in range(k):
        for v in range(TILE_VECS):
            score = Vec[int32_t].load(scores + centre * PANEL + v * LANES)
            label[v] = Vec[int32_t].all(centre).where(score > best[v], label[v])
            second[v], best[v] = second[v].max(best[v].min(score)), best[v].max(score)
    for v in range(TILE_VECS):
        best[v].store(bests + v * LANES)
        second[v].store(seconds + v * LANES)
        label[v].store(labels + v * LANES)


cdef inline Floats grid_distances(const int32_t* scores, const int32_t* offsets, float rounding) noexcept nogil:
    """`rounding` covers that of the halved norms, upwards or downwards."""
    cdef int32_t[LANES] halves
    (-(Vec[int32_t].load(scores) + Vec[int32_t].load(offsets))).store(halves)
    return (Vec[float].convert(<const int32_t*>halves) * <float>2 + rounding).max(Vec[float].all(0)).sqrt()
