# The neighbours of one query found so far, in the order (distance, row).

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint32_t
from libcpp.algorithm cimport nth_element
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastml._native.common.intrinsics cimport count_ones, trailing_zeros
from fastml._native.common.rows cimport Rows
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles
from fastml._native.common.team cimport blocks
from fastml._native.distances.visitor cimport Visitor
from fastml._native.distances.metric cimport (
    BLOCK_VECS, CHEBYSHEV, COSINE, EUCLIDEAN, Block, Kind, Metric, add_terms, at_most, cosine_distances, distance_of,
    first_bits, gauge_limit, has_squares, measure_block, multiply_block
)
from fastml._native.distances.tile cimport load_columns

ctypedef pair[double, int32_t] Neighbour

cdef enum:
    SHORT_VECS = 2 + 8 // (DOUBLE_LANES + 1)
    SHORT_LIST = SHORT_VECS * DOUBLE_LANES

cdef enum Keeping:
    LISTED   # the k nearest, always in order: for small k
    POOLED   # the k nearest among up to 2k, in any order; or with k = 0, all within the bound
    COUNTED  # only how many are within the bound
    VISITED  # nothing: each one within the bound is shown to a visitor


cdef struct Best:
    Keeping keeping
    Py_ssize_t k
    Py_ssize_t count
    double bound        # no farther point can enter
    int32_t skipped     # the query's own row, or -1
    Doubles* distances  # the list, padded to whole vectors and to at least SHORT_LIST
    Doubles* rows       # as doubles, to move under the same masks
    vector[Neighbour]* pool
    void* visitor       # which knows the query by `count`


cdef inline int offer(Best* best, double distance, int32_t row) except -1 nogil:
    if row == best.skipped:
        return 0
    if best.keeping == LISTED:
        insert(best.distances, best.rows, blocks(best.k, DOUBLE_LANES), distance, row)
        best.bound = (<double*>best.distances)[best.k - 1]
    elif distance <= best.bound:
        if best.keeping == POOLED:
            return add_to_pool(best, distance, row)
        if best.keeping == COUNTED:
            best.count += 1
        elif (<Visitor>best.visitor).visit(best.count, row):
            best.bound = -1
    return 0


cdef inline void insert(
    Doubles* distances, Doubles* rows, Py_ssize_t n_vectors, double distance, double row
) noexcept nogil:
    """Without branches: each entry that comes after the new one takes the later of that and its own predecessor."""
    cdef Doubles prior_distances, prior_rows, last_distances = doubles(-INFINITY), last_rows = last_distances
    cdef Py_ssize_t v
    for v in range(n_vectors):
        prior_distances, prior_rows = distances[v].after(last_distances), rows[v].after(last_rows)
        last_distances, last_rows = distances[v], rows[v]
        prior_rows = where_later(prior_distances, prior_rows, distance, row, prior_rows, doubles(row))
        rows[v] = where_later(last_distances, last_rows, distance, row, prior_rows, last_rows)
        distances[v] = last_distances.min(prior_distances.max(doubles(distance)))


cdef inline Doubles where_later(
    Doubles distances, Doubles rows, double distance, double row, Doubles a, Doubles b
) noexcept nogil:
    """a in the lanes that come after (distance, row), and b in the others."""
    return a.where((distances > distance) | ((distances == distance) & (rows > row)), b)


cdef inline int add_to_pool(Best* best, double distance, int32_t row) except -1 nogil:
    best.pool.emplace_back(distance, row)  # a pair made first would be copied whole, and stall on its halves
    if <Py_ssize_t>best.pool.size() == 2 * best.k:
        trim_pool(best)
    return 0


cdef inline int trim_pool(Best* best) except -1 nogil:
    nth_element(best.pool.begin(), best.pool.begin() + (best.k - 1), best.pool.end())
    best.pool.resize(best.k)
    best.bound = best.pool.back().first
    return 0


cdef inline int offer_block(
    Best* best, const Metric* metric, const double* query, Block block, const int32_t* rows, Py_ssize_t count
) except -1 nogil:
    cdef Doubles[BLOCK_VECS] gauges, products
    measure_block(metric, query, block, gauges)
    cdef uint32_t near = at_most(gauges, gauge_limit(metric, best.bound)) & first_bits(count)
    if near and metric.kind == COSINE:
        multiply_block(query, block, metric.width, products)
    return offer_near(best, metric, query, block, rows, near, gauges, products) if near else 0


cdef inline int offer_rows(
    Best* best, const Metric* metric, const double* query, const Rows* points, int32_t* rows, Py_ssize_t count
) except -1 nogil:
    """The same for points that are not transposed, under any metric but Minkowski's. `rows` has room for a block."""
    cdef Doubles[BLOCK_VECS] gauges, products
    cdef Py_ssize_t i, v
    for i in range(count, blocks(count, DOUBLE_LANES) * DOUBLE_LANES):
        rows[i] = rows[0]
    for v in range(BLOCK_VECS):
        gauges[v] = products[v] = doubles(0)
    for v in range(blocks(count, DOUBLE_LANES)):
        if has_squares(metric):
            measure_rows(metric, EUCLIDEAN, query, points[0], rows + v * DOUBLE_LANES, &gauges[v], &products[v])
        else:
            measure_rows(metric, metric.kind, query, points[0], rows + v * DOUBLE_LANES, &gauges[v], &products[v])
    cdef uint32_t near = at_most(gauges, gauge_limit(metric, best.bound)) & first_bits(count)
    return offer_near(best, metric, query, Block(query, 0), rows, near, gauges, products)


cdef inline void measure_rows(
    const Metric* metric, Kind kind, const double* query, Rows points, const int32_t* rows, Doubles* gauges,
    Doubles* products
) noexcept nogil:
    """One vector of each."""
    cdef Doubles[DOUBLE_LANES] columns
    cdef Doubles gauge = doubles(0), product = gauge
    cdef Py_ssize_t j, first = 0
    while first < points.width:
        load_columns[double](&points, rows, first, columns)
        for j in range(DOUBLE_LANES):
            if first + j < points.width:
                gauge = add_terms(metric, min(kind, CHEBYSHEV), gauge, columns[j] - query[first + j])
                product = product + (columns[j] * query[first + j]).unfused()
        first += DOUBLE_LANES
    gauges[0], products[0] = gauge, product


cdef inline int offer_near(
    Best* best, const Metric* metric, const double* query, Block block, const int32_t* rows, uint32_t near,
    Doubles* gauges, const Doubles* products
) except -1 nogil:
    """`near` has a bit for each point to offer. Only cosine reads the products."""
    cdef Py_ssize_t i
    cdef double distance
    if metric.kind == EUCLIDEAN and best.keeping == LISTED and best.k <= SHORT_LIST:
        insert_in_registers(best, <const double*>gauges, rows, near)
        return 0
    for i in range(BLOCK_VECS if metric.kind == COSINE else 0):
        gauges[i] = cosine_distances(gauges[i], products[i])
    if best.keeping == POOLED and not best.k and metric.kind in (EUCLIDEAN, COSINE):
        for i in range(BLOCK_VECS if metric.kind == EUCLIDEAN else 0):
            gauges[i] = gauges[i].sqrt()
        return pool_within(best, <const double*>gauges, rows, near & at_most(gauges, best.bound))
    while near:
        i, near = trailing_zeros(near), near & (near - 1)
        distance = (<const double*>gauges)[i]
        if metric.kind != COSINE:
            distance = distance_of(metric, distance, query, block.values + i, block.stride)
        offer(best, distance, rows[i])
    return 0


cdef inline int pool_within(Best* best, const double* distances, const int32_t* rows, uint32_t chosen) except -1 nogil:
    """Many at once, since a radius can take in most of the points."""
    cdef Py_ssize_t i, size = best.pool.size()
    cdef int32_t skipped = best.skipped
    best.pool.resize(size + count_ones(chosen))
    cdef Neighbour* pool = best.pool.data()
    while chosen:
        i, chosen = trailing_zeros(chosen), chosen & (chosen - 1)
        pool[size].first, pool[size].second, size = distances[i], rows[i], size + (rows[i] != skipped)
    best.pool.resize(size)
    return 0


cdef inline void insert_in_registers(
    Best* best, const double* squares, const int32_t* rows, uint32_t chosen
) noexcept nogil:
    """The commonest case. Each insertion waits for the last, and much less so if the list stays out of memory."""
    cdef Doubles[SHORT_VECS] listed_distances, listed_rows
    cdef Py_ssize_t i
    for i in range(SHORT_VECS):
        listed_distances[i], listed_rows[i] = best.distances[i], best.rows[i]
    while chosen:
        i, chosen = trailing_zeros(chosen), chosen & (chosen - 1)
        if rows[i] != best.skipped:
            insert(listed_distances, listed_rows, SHORT_VECS, sqrt(squares[i]), rows[i])
    for i in range(SHORT_VECS):
        best.distances[i], best.rows[i] = listed_distances[i], listed_rows[i]
    best.bound = (<double*>best.distances)[best.k - 1]
