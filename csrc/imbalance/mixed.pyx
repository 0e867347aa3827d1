"""Searching rows that have categories or gaps.

The distance is the mean of min(difference^2, the column's cap) over the columns that both rows have, and infinite if
there are none. A cap makes every two categories equally far apart.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Rows, row_address, rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles, trailing_zeros
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.best cimport Best, offer
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport BLOCK, BLOCK_VECS, at_most, first_bits
from fastml._native.distances.tile cimport pack_panel


@cython.final
cdef class Mixed(Index):
    """Points and queries are float64."""

    cdef const double[::1] caps
    cdef double* panels

    def __init__(self, points, const double[::1] caps):
        cdef Rows rows = rows_of(points)
        cdef Py_ssize_t panel
        self.count, self.caps, self.memory = rows.count, caps, []
        self.steps_per_query = self.count * rows.width / 2.0
        self.batch_size = max(8, min(256, (1 << 15) // rows.width))
        self.panels = <double*>allocate(self.memory, blocks(self.count, BLOCK) * BLOCK * rows.width * 8)
        for panel in range(blocks(self.count, BLOCK)):
            pack_panel(&rows, panel * BLOCK, BLOCK, self.panels + panel * BLOCK * rows.width)

    cdef int search(self, queries, Batch batch, Team team) except -1:
        cdef Rows asked = rows_of(queries)
        cdef Py_ssize_t i, panel
        with nogil:
            for panel in range(blocks(self.count, BLOCK)):
                if panel % 64 == 63:
                    team.check()
                for i in range(batch.count):
                    self.offer_panel(&batch.found[i], <const double*>row_address(&asked, batch.queries[i]), panel)
        return 0

    cdef inline int offer_panel(self, Best* best, const double* query, Py_ssize_t panel) except -1 nogil:
        cdef Doubles[BLOCK_VECS] sums, shared
        cdef Doubles squares, zero = doubles(0)
        cdef Py_ssize_t i, j, v, width = self.caps.shape[0]
        cdef const double* points = self.panels + panel * BLOCK * width
        for v in range(BLOCK_VECS):
            sums[v] = shared[v] = zero
        for j in range(width):
            for v in range(BLOCK_VECS):
                squares = load_doubles(points + j * BLOCK + v * DOUBLE_LANES) - query[j]
                squares = squares * squares
                sums[v] = sums[v] + squares.min(doubles(self.caps[j])).where(squares == squares, zero)
                shared[v] = (shared[v] + 1).where(squares == squares, shared[v])
        for v in range(BLOCK_VECS):
            sums[v] = (sums[v] / shared[v]).where(shared[v] > 0, doubles(INFINITY))
        cdef uint32_t near = at_most(sums, best.bound) & first_bits(self.count - panel * BLOCK)
        while near:
            i, near = trailing_zeros(near), near & (near - 1)
            offer(best, (<double*>sums)[i], panel * BLOCK + i)
        return 0
