"""Linkage on a matrix of distances, by following nearest neighbours until two choose each other.

The upper triangle is kept in bands of eight rows, each stored by columns. Reading down a column then costs a cache miss
for every eighth distance, rather than for each.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memmove
from libcpp.algorithm cimport lower_bound

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

cdef enum:
    BAND = 8
    LOOK_AHEAD = 96
    PARTS = 16  # of a row, for the threads to share


cdef enum Method:
    SINGLE
    COMPLETE
    AVERAGE
    WARD


cdef struct Nearest:
    double distance
    int32_t row


@cython.final
cdef class Matrix:
    cdef Method method
    cdef Team team
    cdef double[::1] cells, sizes
    cdef Py_ssize_t[::1] starts  # the distance between a < b is cells[starts[a] + BAND * b]
    cdef int32_t[::1] live       # in ascending order
    cdef Py_ssize_t count
    cdef int32_t a, b            # the clusters that the tasks are on
    cdef Nearest[PARTS] found
    cdef const double[:, :] block

    def __init__(self, Py_ssize_t count, str method, Team team):
        self.method = <Method><int>("single", "complete", "average", "ward").index(method)
        rows = np.arange(count)
        bands = rows // BAND
        self.starts = BAND * bands * count - BAND * BAND * bands * (bands + 1) // 2 + rows % BAND
        self.cells, self.sizes = np.empty(self.starts[count - 1] + BAND * count), np.ones(count)
        self.live, self.count, self.team = rows.astype(np.int32), count, team

    def store(self, int32_t first, const double[:, :] block):
        """Some rows of distances from `first` on, without the columns before that."""
        self.a, self.block = first, block
        with nogil:
            self.team.run(<Task>Matrix.store_band, self, blocks(block.shape[0], BAND))

    def link(self):
        """(rows, other rows, distances) of the merges, children before parents. Uses up the matrix."""
        result = *np.empty((2, self.count - 1), np.int32), np.empty(self.count - 1)
        cdef int32_t[::1] firsts = result[0], seconds = result[1], chain = np.empty(self.count, np.int32)
        cdef double[::1] heights = result[2]
        cdef Py_ssize_t done, length = 0
        cdef Nearest next
        with nogil:
            for done in range(heights.shape[0]):
                if not length:
                    chain[0], length = self.live[0], 1
                while True:
                    self.find_nearest(chain[length - 1], &next)
                    # The way back wins ties, or the chain could go round for ever.
                    if length > 1 and self.cell(chain[length - 2], chain[length - 1])[0] <= next.distance:
                        break
                    chain[length], length = next.row, length + 1
                length -= 2
                self.merge(min(chain[length], chain[length + 1]), max(chain[length], chain[length + 1]))
                firsts[done], seconds[done], heights[done] = self.a, self.b, next.distance
        return result

    cdef inline double* cell(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return &self.cells[self.starts[min(a, b)] + BAND * max(a, b)]

    cdef void store_band(self, Py_ssize_t band, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, end = min((band + 1) * BAND, self.block.shape[0])
        for j in range(band * BAND + 1, self.block.shape[1]):
            for i in range(band * BAND, min(end, j)):
                self.cells[self.starts[self.a + i] + BAND * (self.a + j)] = self.block[i, j]

    cdef int find_nearest(self, int32_t a, Nearest* best) except -1 nogil:
        cdef Py_ssize_t part
        self.a, best[0] = a, Nearest(INFINITY, 0)
        self.team.run(<Task>Matrix.search_part, self, PARTS, 4.0 * self.count)
        for part in range(PARTS):
            if self.found[part].distance < best.distance:
                best[0] = self.found[part]
        return 0

    cdef void search_part(self, Py_ssize_t part, int thread) noexcept nogil:
        cdef Py_ssize_t i, a = self.a, end = (part + 1) * self.count // PARTS
        cdef const int32_t* live = &self.live[0]
        cdef Nearest best = Nearest(INFINITY, 0)
        for i in range(part * self.count // PARTS, end):
            prefetch(self.cell(a, live[min(i + LOOK_AHEAD, self.count - 1)]))
            if live[i] != a and self.cell(a, live[i])[0] < best.distance:
                best = Nearest(self.cell(a, live[i])[0], live[i])
        self.found[part] = best

    cdef int merge(self, int32_t a, int32_t b) except -1 nogil:
        self.a, self.b = a, b
        self.team.run(<Task>Matrix.merge_part, self, PARTS, 4.0 * self.count)
        cdef int32_t* gone = lower_bound(&self.live[0], &self.live[0] + self.count, b)
        self.sizes[a], self.count = self.sizes[a] + self.sizes[b], self.count - 1
        memmove(gone, gone + 1, (&self.live[0] + self.count - gone) * 4)
        return 0

    cdef void merge_part(self, Py_ssize_t part, int thread) noexcept nogil:
        """By Lance and Williams's formulas. Both rows have just been searched, so they are in the cache."""
        cdef Py_ssize_t i, other, a = self.a, b = self.b
        cdef double size_a = self.sizes[a], size_b = self.sizes[b], between = self.cell(a, b)[0]
        cdef double to_a, to_b, size, share_b = size_b / (size_a + size_b)
        for i in range(part * self.count // PARTS, (part + 1) * self.count // PARTS):
            other = self.live[i]
            if other == a or other == b:
                continue
            to_a, to_b = self.cell(other, a)[0], self.cell(other, b)[0]
            if self.method == AVERAGE:
                to_a += share_b * (to_b - to_a)
            elif self.method == WARD:
                size = self.sizes[other]
                to_a = (size_a + size) * to_a * to_a + (size_b + size) * to_b * to_b - size * between * between
                to_a = sqrt(max(to_a, 0.0) / (size_a + size_b + size))
            else:
                to_a = max(to_a, to_b) if self.method == COMPLETE else min(to_a, to_b)
            self.cell(other, a)[0] = to_a
