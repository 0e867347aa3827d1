"""Distances whose terms need more than the gap between two values: both values, a weight, or whether one is missing.

Each is worked out from two sums over the columns. To skip points, blocks of them get boxes, and so do blocks of boxes.
Nothing in a box is nearer to a query than the box's nearest corner or face.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._native.common.intrinsics cimport trailing_zeros
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.best cimport Best, Neighbour, offer
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, at_most, first_bits, gauge_limit, metric_of, powers, root
)
from fastml._native.distances.tree cimport Tree

import numpy as np

cdef enum Rule:
    PROJECTED  # squares of the gaps times a matrix
    WEIGHTED   # powers of the gaps, each times its column's constant
    GAPPED     # squares, each capped by its column's constant, scaled up from the columns that both rows have
    CHI2
    CANBERRA
    HAMMING
    BRAYCURTIS  # on rows of 0 and 1 this is Dice's, and the rest have the same two sums
    JACCARD
    ROGERSTANIMOTO
    RUSSELLRAO
    SOKALSNEATH

RULES = (
    "projected", "weighted", "gapped", "chi2", "canberra", "hamming", "braycurtis", "jaccard", "rogerstanimoto",
    "russellrao", "sokalsneath"
)
cdef double MARGIN = 1e-9  # for the rounding of a box's distance


# Blocks of boxes, each block transposed. Points are boxes with no `high`.
cdef struct Level:
    Py_ssize_t count
    const double* low
    const double* high


@cython.final
cdef class Tally(Index):
    """Rows are float64. A distance is the p-th root of the rule's result, and infinite if no column is shared."""

    cdef Rule rule
    cdef const double[:, ::1] constants
    cdef const int32_t[::1] rows
    cdef vector[Level] levels
    cdef object origin  # of the projected rows, which the boxes then hold

    def __init__(self, points, str rule, double p, constants, Team team, bint with_boxes=False):
        cdef int number = RULES.index(rule)
        self.rule, self.constants, self.memory = <Rule>number, np.array(constants, float, ndmin=2, order="C"), []
        self.count, self.origin = len(points), points[0].copy()
        self.metric = metric_of({1: "manhattan", 2: "euclidean"}.get(p, "minkowski"), p, points.shape[1])
        self.steps_per_query = self.count * self.metric.width / 2.0
        self.batch_size = max(8, min(256, (1 << 15) // self.metric.width))
        if with_boxes:
            self.stack_boxes(points, team)
        else:
            self.rows = np.arange(self.count, dtype=np.int32)
            self.levels.push_back(Level(self.count, self.transposed(points), NULL))

    cdef int stack_boxes(self, points, Team team) except -1:
        located = self.located(points)
        cdef Tree tree = Tree(located, "euclidean", 2, BLOCK, team)
        self.rows = order = np.array(<int32_t[:self.count]>tree.rows)
        self.levels.push_back(Level(self.count, self.transposed(points.take(order, axis=0)), NULL))
        located, spare = located.take(order, axis=0), MARGIN * abs(located).max() if self.rule == PROJECTED else 0
        low, high = located - spare, located + spare
        while len(low) > BLOCK:
            starts = np.arange(0, len(low), BLOCK)
            low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
            self.levels.push_back(Level(len(low), self.transposed(low), self.transposed(high)))
        return 0

    cdef located(self, rows):
        return (rows - self.origin) @ np.asarray(self.constants).T if self.rule == PROJECTED else rows

    cdef const double* transposed(self, rows) except NULL:
        """The last block is filled up with copies of the last row."""
        whole = rows.take(np.arange(blocks(len(rows), BLOCK) * BLOCK), axis=0, mode="clip")
        cdef const double[::1] values = whole.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1).ravel()
        self.memory.append(values)
        return &values[0]

    cdef int search(self, queries, Batch batch, Team team) except -1:
        rows = queries[batch.queries[0] : batch.queries[0] + batch.count]
        cdef const double[:, ::1] asked = rows, located = self.located(rows)
        cdef Py_ssize_t i, block, top = self.levels.size() - 1
        with nogil:
            for i in range(batch.count if top else 0):
                team.check()
                self.open_boxes(&batch.found[i], &asked[i, 0], &located[i, 0], top, 0)
            for block in range(0 if top else blocks(self.count, BLOCK)):
                if block % 64 == 63:
                    team.check()
                for i in range(batch.count):
                    self.offer_points(&batch.found[i], &asked[i, 0], block)
        return 0

    cdef int open_boxes(
        self, Best* best, const double* query, const double* located, Py_ssize_t level, Py_ssize_t block
    ) except -1 nogil:
        """The nearest first, so that the rest can be skipped."""
        cdef Doubles[BLOCK_VECS] gauges
        cdef Neighbour[BLOCK] boxes
        cdef Py_ssize_t i, count = 0
        cdef uint32_t near = self.find_near(best, located, level, block, gauges)
        while near:
            i, near = trailing_zeros(near), near & (near - 1)
            boxes[count], count = Neighbour((<double*>gauges)[i], block * BLOCK + i), count + 1
        sort(&boxes[0], &boxes[0] + count)
        for i in range(count):
            if boxes[i].first > gauge_limit(&self.metric, best.bound):
                break
            if level > 1:
                self.open_boxes(best, query, located, level - 1, boxes[i].second)
            else:
                self.offer_points(best, query, boxes[i].second)
        return 0

    cdef inline int offer_points(self, Best* best, const double* query, Py_ssize_t block) except -1 nogil:
        cdef Doubles[BLOCK_VECS] gauges
        cdef Py_ssize_t i
        cdef uint32_t near = self.find_near(best, query, 0, block, gauges)
        while near:
            i, near = trailing_zeros(near), near & (near - 1)
            if (<double*>gauges)[i] < 0:
                with gil:
                    raise ValueError(
                        f"The metric gave nan as a distance to training row {self.rows[block * BLOCK + i]}. "
                        "Drop the rows that it is not defined for, such as all-zero ones."
                    )
            offer(best, root(&self.metric, (<double*>gauges)[i]), self.rows[block * BLOCK + i])
        return 0

    cdef inline uint32_t find_near(
        self, const Best* best, const double* query, Py_ssize_t level, Py_ssize_t block, Doubles* gauges
    ) noexcept nogil:
        self.measure_block(query, &self.levels[level], block, gauges)
        cdef uint32_t present = first_bits(self.levels[level].count - block * BLOCK)
        return at_most(gauges, gauge_limit(&self.metric, best.bound)) & present

    def measure(self, const double[:, ::1] queries, double[:, :] out):
        """Every distance from the queries to the points, with NaN where there is none."""
        cdef Doubles[BLOCK_VECS] gauges
        cdef Py_ssize_t i, block, query
        cdef double gauge, undefined = np.nan
        with nogil:
            for block in range(blocks(self.count, BLOCK)):
                for query in range(queries.shape[0]):
                    self.measure_block(&queries[query, 0], &self.levels[0], block, gauges)
                    for i in range(min(<Py_ssize_t>BLOCK, self.count - block * BLOCK)):
                        gauge = (<double*>gauges)[i]
                        out[query, self.rows[block * BLOCK + i]] = (
                            undefined if gauge < 0 or (gauge == INFINITY and self.rule == GAPPED)
                            else root(&self.metric, gauge)
                        )

    cdef inline void measure_block(
        self, const double* query, const Level* level, Py_ssize_t block, Doubles* gauges
    ) noexcept nogil:
        """A gauge is -1 where it is not defined."""
        cdef Doubles[BLOCK_VECS] totals
        cdef Py_ssize_t v, start = block * BLOCK * self.metric.width
        if self.rule == GAPPED:
            measure_shared(query, level.low + start, &self.constants[0, 0], self.metric.width, gauges)
            return
        if level.high:
            self.add_up(self.rule, query, level.low + start, level.high + start, gauges, totals)
        elif self.rule == PROJECTED:
            self.add_projected(query, level.low + start, gauges)
        elif self.rule >= BRAYCURTIS:  # a constant rule leaves no branch in the loop
            self.add_up(BRAYCURTIS, query, level.low + start, NULL, gauges, totals)
        else:
            self.add_up(self.rule, query, level.low + start, NULL, gauges, totals)
        for v in range(BLOCK_VECS):
            if self.rule >= HAMMING:
                gauges[v] = finished(self.rule, gauges[v], totals[v], self.metric.width)
            gauges[v] = gauges[v].where(gauges[v] >= 0, doubles(-1))
            if level.high:  # beyond 1, Bray and Curtis's distance may fall again
                gauges[v] = gauges[v].min(doubles(1 if self.rule == BRAYCURTIS else INFINITY)) * (1 - MARGIN)

    cdef inline void add_up(
        self, Rule rule, const double* query, const double* low, const double* high, Doubles* gauges, Doubles* totals
    ) noexcept nogil:
        cdef Doubles[BLOCK_VECS] sums, others
        cdef Doubles values, gaps, term, zero = doubles(0)
        cdef Py_ssize_t j, v
        for v in range(BLOCK_VECS):
            sums[v] = others[v] = zero
        for j in range(self.metric.width):
            for v in range(BLOCK_VECS):
                values = load_doubles(low + j * BLOCK + v * DOUBLE_LANES)
                if high:
                    values = values.max(doubles(query[j])).min(load_doubles(high + j * BLOCK + v * DOUBLE_LANES))
                gaps = (values - query[j]).abs()
                if rule >= BRAYCURTIS:
                    term, others[v] = gaps, others[v] + (values + query[j]).abs()
                elif rule == HAMMING:
                    term = doubles(1).where(gaps > 0, zero)
                elif rule == WEIGHTED:
                    term = powers(&self.metric, gaps) * self.constants[0, j]
                elif rule == PROJECTED:
                    term = gaps * gaps
                else:
                    term = (gaps / (values.abs() + abs(query[j]))).where(gaps > 0, zero)
                    term = term * gaps if rule == CHI2 else term
                sums[v] = sums[v] + term.unfused()
        for v in range(BLOCK_VECS):
            gauges[v], totals[v] = sums[v], others[v]

    cdef void add_projected(self, const double* query, const double* points, Doubles* gauges) noexcept nogil:
        cdef Doubles[BLOCK_VECS] along
        cdef Doubles gaps
        cdef Py_ssize_t axis, j, v
        for v in range(BLOCK_VECS):
            gauges[v] = doubles(0)
        for axis in range(self.metric.width):
            for v in range(BLOCK_VECS):
                along[v] = doubles(0)
            for j in range(self.metric.width):
                for v in range(BLOCK_VECS):
                    gaps = load_doubles(points + j * BLOCK + v * DOUBLE_LANES) - query[j]
                    along[v] = along[v] + (gaps * self.constants[axis, j]).unfused()
            for v in range(BLOCK_VECS):
                gauges[v] = gauges[v] + (along[v] * along[v]).unfused()


cdef inline void measure_shared(
    const double* query, const double* points, const double* caps, Py_ssize_t width, Doubles* gauges
) noexcept nogil:
    cdef Doubles[BLOCK_VECS] sums, shared
    cdef Doubles squares, zero = doubles(0)
    cdef Py_ssize_t j, v
    for v in range(BLOCK_VECS):
        sums[v] = shared[v] = zero
    for j in range(width):
        for v in range(BLOCK_VECS):
            squares = load_doubles(points + j * BLOCK + v * DOUBLE_LANES) - query[j]
            squares = squares * squares
            sums[v] = sums[v] + squares.min(doubles(caps[j])).where(squares == squares, zero)
            shared[v] = (shared[v] + 1).where(squares == squares, shared[v])
    for v in range(BLOCK_VECS):
        gauges[v] = (sums[v] * <double>width / shared[v]).where(shared[v] > 0, doubles(INFINITY))


cdef inline Doubles finished(Rule rule, Doubles gaps, Doubles total, double width) noexcept nogil:
    cdef Doubles both = (total - gaps) * 0.5  # the columns where two rows of 0 and 1 are both 1
    if rule == HAMMING:
        return gaps / width
    if rule == JACCARD:
        return (gaps / (gaps + both)).where(total > 0, doubles(0))
    if rule == ROGERSTANIMOTO:
        return gaps * 2 / (gaps + width)
    if rule == RUSSELLRAO:
        return (doubles(width) - both) / width
    if rule == SOKALSNEATH:
        return gaps * 2 / (gaps * 2 + both)
    return gaps / total
