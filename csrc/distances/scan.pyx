"""Brute force with the exact distance function alone, for the metrics that the sieve cannot serve."""

cimport cython
from libc.stdint cimport int32_t

from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Rows, copy_row, rows_of
from fastml._native.common.simd cimport Doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.best cimport offer_block
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport BLOCK, BLOCK_VECS, Block, distance_of, measure_block, metric_of
from fastml._native.distances.tile cimport pack_panel


@cython.final
cdef class Scan(Index):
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
