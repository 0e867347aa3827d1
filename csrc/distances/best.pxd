# The neighbours of one query found so far, in the order (distance, row).

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint32_t
from libcpp.algorithm cimport nth_element
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, trailing_zeros
from fastml._native.common.team cimport blocks
from fastml._native.distances.visitor cimport Visitor
from fastml._native.distances.metric cimport (
    BLOCK_VECS, EUCLIDEAN, Block, Metric, at_most, distance_of, first_bits, gauge_limit, measure_block
)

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
    best.pool.push_back(Neighbour(distance, row))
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
    cdef Doubles[BLOCK_VECS] gauges
    cdef Py_ssize_t i
    cdef double gauge
    measure_block(metric, query, block, gauges)
    cdef uint32_t near = at_most(gauges, gauge_limit(metric, best.bound)) & first_bits(count)
    if near and metric.kind == EUCLIDEAN and best.keeping == LISTED and best.k <= SHORT_LIST:
        insert_in_registers(best, <const double*>gauges, rows, near)
        return 0
    while near:
        i, near = trailing_zeros(near), near & (near - 1)
        gauge = (<const double*>gauges)[i]
        offer(best, distance_of(metric, gauge, query, block.values + i, block.stride), rows[i])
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
