"""The inner loop of greedy k-means++: what each of a few candidates would do to the distances to the nearest centre."""

cimport cython
from cython cimport floating

from fastml._native.common.rows cimport Rows, row_address, rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.panels cimport Panels
from fastml._native.distances.tile cimport TILE_ROWS, TILE_VECS

import numpy as np

cdef enum:
    MOST_TRIALS = 4 * TILE_ROWS


@cython.final
cdef class Trials:
    """`nearest[t]` holds each point's squared distance to the nearest centre, were candidate t added."""

    cdef Panels panels
    cdef const double[::1] weights
    cdef readonly object nearest
    cdef Rows candidates, outcomes
    cdef Py_ssize_t count, chosen, block_size
    cdef double[:, ::1] by_block

    def __init__(self, Panels panels, weights, Py_ssize_t n_trials, Py_ssize_t block_size):
        """A block is a whole number of panels."""
        padded, self.block_size = panels.n_panels * panels.size, block_size
        self.panels, self.weights = panels, None if weights is None else np.pad(weights, (0, padded - len(weights)))
        self.nearest = np.zeros((n_trials, padded), np.float32 if panels.points.is_single else np.float64)
        self.nearest[0, :panels.points.count] = np.inf
        self.outcomes = rows_of(self.nearest)

    def try_out(self, candidates, Py_ssize_t chosen, Team team):
        """Go on from the last round's candidate `chosen`. Returns weighted sums by candidate and block of points."""
        self.count, self.chosen = len(candidates), chosen
        padded = np.zeros((blocks(self.count, TILE_ROWS) * TILE_ROWS, candidates.shape[1]), self.nearest.dtype)
        padded[:self.count] = candidates
        self.candidates = rows_of(padded)
        self.by_block = by_block = np.empty((self.count, blocks(self.panels.points.count, self.block_size)))
        with nogil:
            team.run(<Task>Trials.try_block, self, self.by_block.shape[1])
        return by_block

    cdef void try_block(self, Py_ssize_t block, int thread) noexcept nogil:
        if self.outcomes.is_single:
            try_panels(self, block, <float*>self.outcomes.values)
        else:
            try_panels(self, block, <double*>self.outcomes.values)


cdef void try_panels(Trials work, Py_ssize_t block, floating* nearest) noexcept nogil:
    cdef Vec[floating] tile[TILE_ROWS * TILE_VECS]
    cdef Vec[floating] before[TILE_VECS]
    cdef Doubles[MOST_TRIALS] totals
    cdef Doubles values
    cdef floating* out
    cdef Py_ssize_t i, panel, trial, v, size = work.panels.size, lanes = Vec[floating].lanes()
    cdef Py_ssize_t in_block = work.block_size // size
    for trial in range(work.count):
        totals[trial] = doubles(0)
    for panel in range(block * in_block, min((block + 1) * in_block, work.panels.n_panels)):
        for v in range(TILE_VECS):
            before[v] = Vec[floating].load(nearest + work.chosen * work.outcomes.width + panel * size + v * lanes)
        for trial in range(work.count):
            if trial % TILE_ROWS == 0:
                work.panels.evaluate(row_address(&work.candidates, trial), panel, tile)
            out = nearest + trial * work.outcomes.width + panel * size
            for v in range(TILE_VECS):
                before[v].min(tile[trial % TILE_ROWS * TILE_VECS + v]).store(out + v * lanes)
            for i in range(TILE_VECS * lanes // DOUBLE_LANES):
                values = Vec[double].convert(out + i * DOUBLE_LANES)
                if work.weights is not None:
                    values = values * load_doubles(&work.weights[panel * size + i * DOUBLE_LANES])
                totals[trial] = totals[trial] + values
    for trial in range(work.count):
        work.by_block[trial, block] = totals[trial].sum()


MOST_AT_ONCE = MOST_TRIALS
