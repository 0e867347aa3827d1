"""The tile, ending in weighted sums: for kernel machines and silhouettes."""

cimport cython
from cython cimport floating
from libc.string cimport memcpy, memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Rows, row_address, rows_of
from fastml._native.common.simd cimport Vec, add_to_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.panels cimport Panels
from fastml._native.distances.tile cimport TILE_ROWS, TILE_VECS

import numpy as np

cdef enum:
    CHUNK = 8 * TILE_ROWS  # centres whose kernel values are weighed together


def expand(Panels panels, centres, coefs, Team team):
    """coefs @ kernel(centres, the panels' points), without storing the kernel. `coefs` has a row for each output."""
    cdef Expansion work = Expansion.__new__(Expansion)
    cdef list memory = []
    cdef Rows given = rows_of(centres)
    cdef Py_ssize_t size = row_address(&given, given.count) - given.values
    work.panels, work.count, work.row_bytes = panels, given.count, row_address(&given, 1) - given.values
    work.centres = <char*>allocate(memory, size + TILE_ROWS * work.row_bytes)
    memcpy(work.centres, given.values, size)
    memset(work.centres + size, 0, TILE_ROWS * work.row_bytes)
    coefs = np.ascontiguousarray(coefs, centres.dtype)
    work.coefs, work.team = rows_of(coefs), team
    work.sums = sums = np.zeros((len(coefs), panels.n_panels * panels.size))
    with nogil:
        team.run(<Task>Expansion.take_panel, work, panels.n_panels, <double>panels.n_panels * size)
    return sums[:, :panels.points.count]


@cython.final
cdef class Expansion:
    cdef Panels panels
    cdef Team team
    cdef char* centres
    cdef Py_ssize_t count, row_bytes
    cdef Rows coefs
    cdef double[:, ::1] sums

    cdef void take_panel(self, Py_ssize_t panel, int thread) noexcept nogil:
        cdef Vec[double] values[CHUNK * TILE_VECS]
        cdef Py_ssize_t i, output, count, first = 0
        cdef double* sums
        while first < self.count and not (first % (64 * CHUNK) == 63 * CHUNK and self.team.should_stop(thread)):
            count = min(<Py_ssize_t>CHUNK, self.count - first)
            for i in range(blocks(count, TILE_ROWS)):
                self.panels.evaluate(
                    self.centres + (first + i * TILE_ROWS) * self.row_bytes, panel, values + i * TILE_ROWS * TILE_VECS
                )
            for output in range(self.coefs.count):
                sums = &self.sums[output, panel * self.panels.size]
                if self.coefs.is_single:
                    weigh(<const float*>values, <const float*>row_address(&self.coefs, output) + first, count, sums)
                else:
                    weigh(<const double*>values, <const double*>row_address(&self.coefs, output) + first, count, sums)
            first += count


cdef inline void weigh(const floating* values, const floating* coefs, Py_ssize_t count, double* sums) noexcept nogil:
    cdef Vec[floating] totals[TILE_VECS]
    cdef Py_ssize_t i, v, lanes = Vec[floating].lanes()
    for v in range(TILE_VECS):
        totals[v] = Vec[floating].all(0)
    for i in range(count):
        for v in range(TILE_VECS):
            totals[v] = totals[v] + Vec[floating].load(values + (i * TILE_VECS + v) * lanes) * coefs[i]
    for v in range(TILE_VECS):
        add_to_doubles(totals[v], sums + v * lanes)
