"""Measures rows against a few centres, in float64. They would not fill a panel, or repay putting the rows on a grid."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from fastml._native.common.intrinsics cimport trailing_zeros
from fastml._native.common.rows cimport Rows, copy_row, row_address, rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, first_best
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.tile cimport SQUARED_GAP, TILE_ROWS, add_strip_of_tile

import numpy as np

cdef enum:
    BLOCK_CELLS = 1 << 14

MOST_CENTRES = 16 * DOUBLE_LANES


@cython.final
cdef class FewCentres:
    cdef Rows points
    cdef object owner
    cdef Py_ssize_t k, block_rows
    cdef const double[:, :, ::1] strips  # by vector of centres, column and lane; spare lanes are infinitely far
    cdef double[:, ::1] desks            # a tile's rows for each thread
    cdef int32_t[::1] labels
    cdef double[::1] least
    cdef double[:, ::1] matrix
    cdef bint takes_roots
    cdef Team team

    def __init__(self, points, centres, Team team):
        self.owner, self.points, self.k, self.team = points, rows_of(points), len(centres), team
        padded = np.full((blocks(self.k, DOUBLE_LANES) * DOUBLE_LANES, self.points.width), np.inf)
        padded[:self.k] = centres
        self.strips = np.ascontiguousarray(padded.reshape(-1, DOUBLE_LANES, self.points.width).transpose(0, 2, 1))
        self.desks = np.zeros((team.size, TILE_ROWS * self.points.width + 8))
        self.block_rows = TILE_ROWS * blocks(BLOCK_CELLS, TILE_ROWS * self.points.width)

    def nearest(self):
        """The first of each row's nearest centres, and its squared distance: infinite if the row is not finite."""
        self.labels, self.least, self.matrix = np.empty(self.points.count, np.int32), np.empty(self.points.count), None
        self.run()
        return self.labels.base, self.least.base

    def fill(self, double[:, ::1] matrix, bint takes_roots):
        self.matrix, self.takes_roots = matrix, takes_roots
        self.run()

    cdef int run(self) except -1:
        with nogil:
            return self.team.run(<Task>FewCentres.measure_block, self, blocks(self.points.count, self.block_rows))

    cdef void measure_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Rows joined
        cdef Py_ssize_t count, first = block * self.block_rows
        cdef Py_ssize_t end = min(first + self.block_rows, self.points.count)
        cdef const double* rows
        while first < end:
            count, rows = min(<Py_ssize_t>TILE_ROWS, end - first), <const double*>row_address(&self.points, first)
            if self.points.is_single or count < TILE_ROWS:
                rows = &self.desks[thread, 0]
                joined = Rows(row_address(&self.points, first), 1, count * self.points.width, self.points.is_single)
                copy_row(&joined, 0, &self.desks[thread, 0], 1)
            if self.matrix is None:
                self.keep_nearest(rows, first, count)
            else:
                self.keep_all(rows, first, count)
            first += count

    cdef inline void measure(self, const double* rows, Py_ssize_t strip, Doubles* sums) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(TILE_ROWS):
            sums[row] = doubles(0)
        add_strip_of_tile[double](SQUARED_GAP, rows, &self.strips[strip, 0, 0], self.points.width, 1, sums)

    cdef inline void keep_nearest(self, const double* rows, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Doubles[TILE_ROWS] sums, least, places
        cdef Py_ssize_t row, strip
        cdef double smallest
        cdef uint32_t lanes
        for row in range(TILE_ROWS):
            least[row], places[row] = doubles(INFINITY), doubles(0)
        for strip in range(self.strips.shape[0]):
            self.measure(rows, strip, sums)
            for row in range(TILE_ROWS):
                places[row] = (Vec[double].counting() + <double>(strip * DOUBLE_LANES)).where(
                    sums[row] < least[row], places[row]
                )
                least[row] = sums[row].min(least[row])  # which a NaN leaves infinite
        for row in range(count):
            smallest = self.least[first + row] = least[row].smallest()
            lanes = least[row].bits_at_most(doubles(smallest))
            if lanes & (lanes - 1):  # a tie
                self.labels[first + row] = first_best(-least[row], places[row])
            else:
                self.labels[first + row] = <int32_t>(<double*>&places[row])[trailing_zeros(lanes)]

    cdef inline void keep_all(self, const double* rows, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Doubles[TILE_ROWS] sums
        cdef Py_ssize_t row, strip
        for strip in range(self.strips.shape[0]):
            self.measure(rows, strip, sums)
            for row in range(count):
                (sums[row].sqrt() if self.takes_roots else sums[row]).store_some(
                    &self.matrix[first + row, strip * DOUBLE_LANES],
                    min(<Py_ssize_t>DOUBLE_LANES, self.k - strip * DOUBLE_LANES),
                )
