"""Distances between sparse rows, from an inverted index.

A gauge is the two rows' own terms plus a correction for each column that they share, and the index finds just those
columns. That sum can cancel, so it only filters: near pairs are measured exactly.

Under the metrics with squares, queries may also be dense. A few at a time are then multiplied by every point.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memset
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport trailing_zeros
from fastml._native.common.rows cimport Rows, SparseRows, copy_row, rows_of, sparse_rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles, rounded
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.best cimport Best, Neighbour, offer
from fastml._native.distances.index cimport Batch, Index
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, CHEBYSHEV, COSINE, MINKOWSKI, Metric, add_term, at_most, cosine_distances, distance_of,
    first_bits, gauge_limit, has_squares, metric_of
)

cdef double CANCELLED = 1e-3  # a gauge below this share of the rows' own terms has lost too many digits

cdef enum:
    GROUP = 8  # dense queries at a time
    GROUP_VECS = 8 // DOUBLE_LANES


@cython.final
cdef class Inverted(Index):
    """Only sparse queries need `by_column`."""

    cdef SparseRows points, by_column
    cdef Py_ssize_t padded, longest
    cdef double* own  # each point's gauge from the origin

    def __init__(self, points, by_column, str metric, double p):
        self.points, self.memory = sparse_rows_of(points), [points, by_column]
        if by_column is not None:
            self.by_column = sparse_rows_of(by_column)
        self.count, self.metric = self.points.count, metric_of(metric, p, self.points.width)
        self.steps_per_query, self.batch_size = self.count, max(GROUP, min(256, (1 << 22) // self.count))
        self.padded = blocks(self.count, BLOCK) * BLOCK
        self.own = <double*>allocate(self.memory, self.padded * 8)
        cdef Py_ssize_t row
        memset(self.own, 0, self.padded * 8)
        for row in range(self.count):
            self.own[row] = own_gauge(&self.metric, &self.points, row)
            self.longest = max(self.longest, self.points.starts[row + 1] - self.points.starts[row])

    cdef int search(self, queries, Batch batch, Team team) except -1:
        cdef Lookup lookup = Lookup(self, queries, batch.queries[0], batch.count)
        cdef Py_ssize_t i
        with nogil:
            for i in range(batch.count):
                team.check()
                lookup.begin(batch.queries[i])
                lookup.offer_near(&batch.found[i])
        return 0

    def measure(self, queries, Py_ssize_t first, double[:, ::1] out, bint products):
        """The distances, or else the dot products, of the queries from `first` on."""
        cdef Lookup lookup = Lookup(self, queries, first, out.shape[0])
        cdef Py_ssize_t i, row
        with nogil:
            for i in range(out.shape[0]):
                lookup.begin(first + i)
                for row in range(self.count):
                    out[i, row] = lookup.shared[row] if products else lookup.distance(row)


@cython.final
cdef class Lookup:
    """A run of queries, one at a time and in order."""

    cdef Inverted index
    cdef Metric metric
    cdef SparseRows queries
    cdef Rows dense
    cdef Py_ssize_t first, end, query, room
    cdef double own
    cdef double factor   # a gauge is own + the point's own + factor * shared
    cdef double* shared  # for each point; with squares, the dot product
    cdef double* merged  # two rows side by side, over the columns that either has
    cdef double* group   # dense queries, transposed; or NULL
    cdef double* products
    cdef double[GROUP] owns
    cdef vector[Neighbour] survivors  # each with its least gauge
    cdef list memory

    def __init__(self, Inverted index, queries, Py_ssize_t first, Py_ssize_t count):
        cdef Py_ssize_t query
        self.index, self.metric, self.first, self.end, self.memory = index, index.metric, first, first + count, []
        self.factor = -2 if has_squares(&self.metric) else 1
        if hasattr(queries, "starts"):
            self.queries = sparse_rows_of(queries)
            self.shared = <double*>allocate(self.memory, index.padded * 8)
            for query in range(first, self.end):
                self.room = max(self.room, index.longest + self.queries.starts[query + 1] - self.queries.starts[query])
        else:
            self.dense, self.room = rows_of(queries), self.metric.width
            self.group = <double*>allocate(self.memory, GROUP * self.room * 8)
            self.products = <double*>allocate(self.memory, GROUP * index.padded * 8)
            memset(self.products, 0, GROUP * index.padded * 8)
        self.merged = <double*>allocate(self.memory, 2 * self.room * 8)

    cdef void begin(self, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t place = (query - self.first) % GROUP
        self.query = query
        if not self.group:
            self.follow_columns()
            return
        if place == 0:
            self.multiply_group()
        self.own, self.shared = self.owns[place], self.products + place * self.index.padded

    cdef void follow_columns(self) noexcept nogil:
        cdef SparseRows by_column = self.index.by_column
        cdef Py_ssize_t entry, other, column
        cdef double a, b
        cdef double* shared = self.shared
        cdef Metric metric = self.metric
        self.own = own_gauge(&metric, &self.queries, self.query)
        memset(shared, 0, self.index.padded * 8)
        for entry in range(self.queries.starts[self.query], self.queries.starts[self.query + 1]):
            column, a = self.queries.columns[entry], self.queries.values[entry]
            for other in range(by_column.starts[column], by_column.starts[column + 1]):
                b = by_column.values[other]
                shared[by_column.columns[other]] += (
                    rounded(a * b) if has_squares(&metric)
                    else add_term(&metric, 0, a - b) - add_term(&metric, 0, a) - add_term(&metric, 0, b)
                )

    cdef void multiply_group(self) noexcept nogil:
        cdef SparseRows points = self.index.points
        cdef Doubles[GROUP_VECS] sums
        cdef Doubles column
        cdef Py_ssize_t i, j, v, row
        for i in range(GROUP):
            copy_row(&self.dense, min(self.query + i, self.end - 1), self.group + i, GROUP)
        for v in range(GROUP_VECS):
            sums[v] = doubles(0)
            for j in range(self.room):
                column = load_doubles(self.group + j * GROUP + v * DOUBLE_LANES)
                sums[v] = sums[v] + (column * column).unfused()
            sums[v].store(&self.owns[v * DOUBLE_LANES])
        for row in range(points.count):
            for v in range(GROUP_VECS):
                sums[v] = doubles(0)
            for j in range(points.starts[row], points.starts[row + 1]):
                for v in range(GROUP_VECS):
                    column = load_doubles(self.group + <Py_ssize_t>points.columns[j] * GROUP + v * DOUBLE_LANES)
                    sums[v] = sums[v] + (column * points.values[j]).unfused()
            for i in range(GROUP):
                self.products[i * self.index.padded + row] = (<double*>sums)[i]

    cdef int offer_near(self, Best* best) except -1 nogil:
        """Where it can, this waits to measure a point until the rough gauges of the others have failed to beat it."""
        cdef Doubles[BLOCK_VECS] least
        cdef Doubles bound
        cdef priority_queue[double] ceilings  # on the gauges of the k nearest
        cdef Py_ssize_t block, row, v
        cdef uint32_t near
        cdef double gauge, ceiling, limit = gauge_limit(&self.metric, best.bound)
        # No term of the sum is more than 2^p times the rows' own.
        cdef double doubt = (self.metric.slack - 1) * 2 ** (self.metric.p + 1)
        cdef bint waits = best.k and self.metric.kind not in (CHEBYSHEV, MINKOWSKI, COSINE)
        self.survivors.clear()
        for block in range(self.index.padded // BLOCK):
            for v in range(BLOCK_VECS):
                row = block * BLOCK + v * DOUBLE_LANES
                bound = (load_doubles(self.index.own + row) + self.own) * (1 - doubt)
                bound = bound + load_doubles(self.shared + row) * self.factor
                least[v] = bound.where(bound < INFINITY, doubles(0))
            near = first_bits(self.index.count - block * BLOCK)
            if self.metric.kind != CHEBYSHEV:  # a largest term is not a sum
                near &= at_most(least, limit)
            while near:
                row, near = block * BLOCK + trailing_zeros(near), near & (near - 1)
                gauge = (<double*>least)[row % BLOCK]
                if not waits:
                    offer(best, self.exact_distance(row), row)
                    limit = gauge_limit(&self.metric, best.bound)
                elif row != best.skipped and gauge <= limit:
                    self.survivors.push_back(Neighbour(gauge, row))
                    ceiling = gauge + 3 * doubt * (self.own + self.index.own[row]) + 1e-300
                    if ceiling < limit:
                        ceilings.push(ceiling)
                        if <Py_ssize_t>ceilings.size() > best.k:
                            ceilings.pop()
                        limit = ceilings.top() if <Py_ssize_t>ceilings.size() == best.k else limit
        for v in range(<Py_ssize_t>self.survivors.size()):
            if self.survivors[v].first <= limit:
                offer(best, self.exact_distance(self.survivors[v].second), self.survivors[v].second)
        return 0

    cdef inline double distance(self, Py_ssize_t row) noexcept nogil:
        cdef double own = self.own + self.index.own[row], gauge = own + self.factor * self.shared[row]
        if self.metric.kind in (CHEBYSHEV, MINKOWSKI, COSINE) or gauge < CANCELLED * own:
            return self.exact_distance(row)
        return distance_of(&self.metric, gauge, NULL, NULL, 0)

    cdef inline double exact_distance(self, Py_ssize_t row) noexcept nogil:
        if self.metric.kind == COSINE and self.shared[row] <= 0.5:
            return cosine_distances(doubles(0), doubles(self.shared[row])).first()
        return self.dense_distance(row) if self.group else self.merged_distance(row)

    cdef double dense_distance(self, Py_ssize_t row) noexcept nogil:
        cdef const SparseRows* points = &self.index.points
        cdef double* a = self.merged
        cdef double* b = self.merged + self.room
        cdef double gauge = 0
        cdef Py_ssize_t j
        copy_row(&self.dense, self.query, a, 1)
        memset(b, 0, self.room * 8)
        for j in range(points.starts[row], points.starts[row + 1]):
            b[points.columns[j]] = points.values[j]
        for j in range(self.room):
            gauge += rounded((a[j] - b[j]) * (a[j] - b[j]))
        return distance_of(&self.metric, gauge, a, b, 1)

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
