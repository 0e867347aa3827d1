"""Distances between sparse rows, from an inverted index.

A gauge is the two rows' own terms plus a correction for each column that they share, and the index finds just those
columns. That sum can cancel, so it only filters: near pairs are measured exactly.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport SparseRows, sparse_rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles, rounded, trailing_zeros
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.best cimport Best, offer
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, CHEBYSHEV, COSINE, MINKOWSKI, Metric, add_term, at_most, cosine_distance, distance_of,
    first_bits, gauge_limit, has_squares, metric_of
)

cdef double CANCELLED = 1e-3  # a gauge below this share of the rows' own terms has lost too many digits


@cython.final
cdef class Inverted(Index):
    cdef SparseRows points, by_column
    cdef Py_ssize_t padded, longest
    cdef double* own  # each point's gauge from the origin

    def __init__(self, points, by_column, str metric, double p):
        self.points, self.by_column = sparse_rows_of(points), sparse_rows_of(by_column)
        self.memory = [points, by_column]
        self.count, self.metric = self.points.count, metric_of(metric, p, self.points.width)
        self.steps_per_query, self.batch_size = self.count, max(1, min(256, (1 << 22) // self.count))
        self.padded = blocks(self.count, BLOCK) * BLOCK
        self.own = <double*>allocate(self.memory, self.padded * 8)
        cdef Py_ssize_t row
        memset(self.own, 0, self.padded * 8)
        for row in range(self.count):
            self.own[row] = own_gauge(&self.metric, &self.points, row)
            self.longest = max(self.longest, self.points.starts[row + 1] - self.points.starts[row])

    cdef int search(self, queries, Batch batch, Team team) except -1:
        cdef Lookup lookup = Lookup(self, queries)
        cdef Py_ssize_t i
        for i in range(batch.count):
            lookup.make_room(batch.queries[i])
        with nogil:
            for i in range(batch.count):
                team.check()
                lookup.begin(batch.queries[i])
                lookup.offer_near(&batch.found[i])
        return 0

    def measure(self, queries, Py_ssize_t first, double[:, ::1] out, bint products):
        """The distances, or else the dot products, of the queries from `first` on."""
        cdef Lookup lookup = Lookup(self, queries)
        cdef Py_ssize_t i, row
        for i in range(out.shape[0]):
            lookup.make_room(first + i)
        with nogil:
            for i in range(out.shape[0]):
                lookup.begin(first + i)
                for row in range(self.count):
                    out[i, row] = lookup.shared[row] if products else lookup.distance(row)


@cython.final
cdef class Lookup:
    """One query at a time."""

    cdef Inverted index
    cdef Metric metric
    cdef SparseRows queries
    cdef Py_ssize_t query, room
    cdef double own
    cdef double factor   # a gauge is own + the point's own + factor * shared
    cdef double* shared  # for each point; with squares, the dot product
    cdef double* merged  # two rows side by side, over the columns that either has
    cdef list memory

    def __init__(self, Inverted index, queries):
        self.index, self.metric, self.queries, self.memory = index, index.metric, sparse_rows_of(queries), []
        self.factor, self.room = -2 if has_squares(&self.metric) else 1, -1
        self.shared = <double*>allocate(self.memory, index.padded * 8)

    cdef int make_room(self, Py_ssize_t query) except -1:
        cdef Py_ssize_t needed = self.index.longest + self.queries.starts[query + 1] - self.queries.starts[query]
        if needed > self.room:
            self.room = 2 * needed
            self.merged = <double*>allocate(self.memory, 2 * self.room * 8)
        return 0

    cdef void begin(self, Py_ssize_t query) noexcept nogil:
        cdef SparseRows by_column = self.index.by_column
        cdef Py_ssize_t entry, other, column
        cdef double a, b
        cdef double* shared = self.shared
        cdef Metric metric = self.metric
        self.query, self.own = query, own_gauge(&metric, &self.queries, query)
        memset(shared, 0, self.index.padded * 8)
        for entry in range(self.queries.starts[query], self.queries.starts[query + 1]):
            column, a = self.queries.columns[entry], self.queries.values[entry]
            for other in range(by_column.starts[column], by_column.starts[column + 1]):
                b = by_column.values[other]
                shared[by_column.columns[other]] += (
                    rounded(a * b) if has_squares(&metric)
                    else add_term(&metric, 0, a - b) - add_term(&metric, 0, a) - add_term(&metric, 0, b)
                )

    cdef int offer_near(self, Best* best) except -1 nogil:
        cdef Doubles[BLOCK_VECS] least
        cdef Doubles bound
        cdef Py_ssize_t block, row, v
        cdef uint32_t near
        cdef double limit = gauge_limit(&self.metric, best.bound)
        # No term of the sum is more than 2^p times the rows' own.
        cdef double trusted = 1 - (self.metric.slack - 1) * 2 ** (self.metric.p + 1)
        for block in range(self.index.padded // BLOCK):
            for v in range(BLOCK_VECS):
                row = block * BLOCK + v * DOUBLE_LANES
                bound = (load_doubles(self.index.own + row) + self.own) * trusted
                bound = bound + load_doubles(self.shared + row) * self.factor
                least[v] = bound.where(bound < INFINITY, doubles(0))
            near = first_bits(self.index.count - block * BLOCK)
            if self.metric.kind != CHEBYSHEV:  # a largest term is not a sum
                near &= at_most(least, limit)
            while near:
                row, near = block * BLOCK + trailing_zeros(near), near & (near - 1)
                offer(best, self.exact_distance(row), row)
                limit = gauge_limit(&self.metric, best.bound)
        return 0

    cdef inline double distance(self, Py_ssize_t row) noexcept nogil:
        cdef double own = self.own + self.index.own[row], gauge = own + self.factor * self.shared[row]
        if self.metric.kind in (CHEBYSHEV, MINKOWSKI, COSINE) or gauge < CANCELLED * own:
            return self.exact_distance(row)
        return distance_of(&self.metric, gauge, NULL, NULL, 0)

    cdef inline double exact_distance(self, Py_ssize_t row) noexcept nogil:
        if self.metric.kind == COSINE and self.shared[row] <= 0.5:
            return cosine_distance(0, self.shared[row])
        return self.merged_distance(row)

    cdef double merged_distance(self, Py_ssize_t row) noexcept nogil:
        cdef const SparseRows* points = &self.index.points
        cdef Py_ssize_t i = self.queries.starts[self.query], i_end = self.queries.starts[self.query + 1]
        cdef Py_ssize_t j = points.starts[row], j_end = points.starts[row + 1]
        cdef double* a = self.merged
        cdef double* b = self.merged + self.room
        cdef int32_t in_a, in_b
        cdef double gauge = 0
        cdef Metric metric = self.metric
        metric.width = 0
        while i < i_end or j < j_end:
            in_a = self.queries.columns[i] if i < i_end else INT32_MAX
            in_b = points.columns[j] if j < j_end else INT32_MAX
            a[metric.width] = self.queries.values[i] if in_a <= in_b else 0
            b[metric.width] = points.values[j] if in_b <= in_a else 0
            gauge = add_term(&metric, gauge, a[metric.width] - b[metric.width])
            i, j, metric.width = i + (in_a <= in_b), j + (in_b <= in_a), metric.width + 1
        return distance_of(&metric, gauge, a, b, 1)


cdef double own_gauge(const Metric* metric, const SparseRows* rows, Py_ssize_t row) noexcept nogil:
    cdef double gauge = 0
    cdef Py_ssize_t entry
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        gauge = add_term(metric, gauge, rows.values[entry])
    return gauge
