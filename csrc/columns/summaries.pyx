"""Statistics of each column in one pass, leaving out gaps. Each block of rows gets its own, for the caller to merge."""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY

from fastml._native.columns.slabs cimport (
    Slabs, cell, count_cells, first_cell, load_cells, load_last_cells, repeat, slabs_of
)
from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Place
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles
from fastml._native.common.team cimport Task, Team

import numpy as np

cdef enum:
    TOGETHER = 4  # periods, so that the ranges of long rows are fetched less often than the cells


def block_sums(matrix, const double[::1] weights, Team team):
    """By block and column: an origin, and the sums of w, w (x - origin) and w (x - origin)^2.

    The origin is one of the values, so that the sums neither cancel nor give a constant column any spread.
    """
    return Summaries(matrix, weights, False).run(team)


def block_ranges(matrix, Team team):
    """By block and column: the least and the greatest value."""
    return Summaries(matrix, None, True).run(team)


@cython.final
cdef class Summaries:
    cdef Slabs slabs
    cdef const char* cells
    cdef const double[::1] weights
    cdef bint of_ranges
    cdef double[:, :, ::1] results
    cdef double* scratch  # for each thread, five periods

    def __init__(self, cnp.ndarray matrix, const double[::1] weights, bint of_ranges):
        self.slabs, self.cells = slabs_of(matrix), cnp.PyArray_BYTES(matrix)
        self.weights, self.of_ranges = weights, of_ranges

    cdef run(self, Team team):
        cdef list memory = []
        self.results = results = np.zeros((2 if self.of_ranges else 4, self.slabs.n_blocks, self.slabs.n_columns))
        self.scratch = <double*>allocate(memory, team.size * (5 * self.slabs.period + 16) * 8)
        with nogil:
            team.run(<Task>Summaries.summarise, self, self.slabs.n_blocks)
        return results

    cdef void summarise(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef double* lanes = self.scratch + thread * (5 * self.slabs.period + 16)
        cdef Py_ssize_t column
        cdef const char* cells
        for column in range(self.slabs.n_columns // self.slabs.width):
            cells = self.cells + first_cell(&self.slabs, block, column) * (4 if self.slabs.is_single else 8)
            if self.of_ranges:
                self.find_ranges(cells, block, column, lanes)
            else:
                self.find_origins(cells, block, &self.results[0, block, column])
                self.add_up(cells, block, column, lanes)

    cdef void find_ranges(self, const char* cells, Py_ssize_t block, Py_ssize_t column, double* lows) noexcept nogil:
        cdef Slabs slabs = self.slabs
        cdef Py_ssize_t i = 0, lane, count = count_cells(&slabs, block)
        cdef double* highs = lows + slabs.period
        cdef Doubles values
        for lane in range(slabs.period):
            lows[lane], highs[lane] = INFINITY, -INFINITY
        while i + TOGETHER * slabs.period <= count:
            widen_ranges(cells, i, slabs.period, slabs.is_single, lows, highs)
            i += TOGETHER * slabs.period
        lane = 0
        while i < count:
            values = next_cells(cells, i, count, slabs.is_single)
            values.min(load_doubles(lows + lane)).store(lows + lane)  # min and max keep their argument over a NaN
            values.max(load_doubles(highs + lane)).store(highs + lane)
            i, lane = i + DOUBLE_LANES, 0 if lane + DOUBLE_LANES == slabs.period else lane + DOUBLE_LANES
        for lane in reversed(range(slabs.width, slabs.period)):
            lows[lane - slabs.width] = min(lows[lane - slabs.width], lows[lane])
            highs[lane - slabs.width] = max(highs[lane - slabs.width], highs[lane])
        for i in range(slabs.width):
            self.results[0, block, column + i], self.results[1, block, column + i] = lows[i], highs[i]

    cdef void find_origins(self, const char* cells, Py_ssize_t block, double* origins) noexcept nogil:
        cdef Py_ssize_t j, row, n_rows = count_cells(&self.slabs, block) // self.slabs.width
        cdef double value
        for j in range(self.slabs.width):
            for row in range(n_rows):
                value = cell(cells, row * self.slabs.width + j, self.slabs.is_single)
                if value == value and (self.weights is None or self.weights[block * self.slabs.block_rows + row]):
                    origins[j] = value
                    break

    cdef void add_up(self, const char* cells, Py_ssize_t block, Py_ssize_t column, double* origins) noexcept nogil:
        cdef Slabs slabs = self.slabs
        cdef Py_ssize_t i = 0, j, kind, lane, period = slabs.period, count = count_cells(&slabs, block)
        cdef double* weights = origins + period
        cdef double* sums = weights + period
        cdef bint is_weighted = self.weights is not None
        cdef Doubles values, gaps, weight, zero = doubles(0)
        repeat(&slabs, &self.results[0, block, column], origins)
        for lane in range(period):
            weights[lane], sums[lane], sums[period + lane], sums[2 * period + lane] = 1, 0, 0, 0
        lane = 0
        while i < count:
            if is_weighted and lane == 0:
                self.spread_weights(block * slabs.block_rows + i // slabs.width, weights)
            values = next_cells(cells, i, count, slabs.is_single)
            weight = load_doubles(weights + lane).where(values == values, zero)
            gaps = (values - load_doubles(origins + lane)).where(values == values, zero)
            (load_doubles(sums + lane) + weight).store(sums + lane)
            (load_doubles(sums + period + lane) + weight * gaps).store(sums + period + lane)
            (load_doubles(sums + 2 * period + lane) + weight * gaps * gaps).store(sums + 2 * period + lane)
            i, lane = i + DOUBLE_LANES, 0 if lane + DOUBLE_LANES == period else lane + DOUBLE_LANES
        for kind in range(3):
            for i in range(period // slabs.width):
                for j in range(slabs.width):
                    self.results[1 + kind, block, column + j] += sums[kind * period + i * slabs.width + j]

    cdef void spread_weights(self, Py_ssize_t first_row, double* by_lane) noexcept nogil:
        cdef Py_ssize_t j, row, width = self.slabs.width
        for row in range(min(self.slabs.period // width, self.slabs.n_rows - first_row)):
            for j in range(width):
                by_lane[row * width + j] = self.weights[first_row + row]


cdef inline void widen_ranges(
    const char* cells, Py_ssize_t first, Py_ssize_t period, bint is_single, double* lows, double* highs
) noexcept nogil:
    cdef Py_ssize_t turn, lane = 0
    cdef Doubles values, low, high
    while lane < period:
        low, high = load_doubles(lows + lane), load_doubles(highs + lane)
        for turn in range(TOGETHER):
            values = load_cells(cells, first + turn * period + lane, is_single)
            low, high = values.min(low), values.max(high)
        low.store(lows + lane)
        high.store(highs + lane)
        lane += DOUBLE_LANES


cdef inline Doubles next_cells(const char* cells, Py_ssize_t i, Py_ssize_t count, bint is_single) noexcept nogil:
    if i + DOUBLE_LANES <= count:
        return load_cells(cells, i, is_single)
    return load_last_cells(cells, i, count, is_single)


def sparse_sums(
    const floating[::1] values, const Place[::1] columns, const Place[::1] starts, const double[::1] weights,
    Py_ssize_t n_columns
):
    """By column, over the stored entries of a CSR matrix: the results of block_sums, and the weight of the gaps."""
    results = np.zeros((n_columns, 5))
    cdef double[:, ::1] by_column = results
    cdef double* sums
    cdef Py_ssize_t row, entry
    cdef double value, gap, weight
    with nogil:
        for row in range(starts.shape[0] - 1):
            weight = 1 if weights is None else weights[row]
            for entry in range(starts[row], starts[row + 1]):
                value, sums = values[entry], &by_column[columns[entry], 0]
                if value != value:
                    sums[4] += weight
                    continue
                if sums[1] == 0:
                    sums[0] = value
                gap = value - sums[0]
                sums[1], sums[2], sums[3] = sums[1] + weight, sums[2] + weight * gap, sums[3] + weight * gap * gap
    return results.T
