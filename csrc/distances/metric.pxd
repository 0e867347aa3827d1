# The one exact distance function, which every search ends in, so that ties fall the same way everywhere.
#
# A distance grows with its *gauge*: a sum (or the largest) of one term for each column, which is cheaper to compute
# and to bound. Terms are added in column order and in float64, with no fused multiply-add. The result therefore has
# the same bits for dense and sparse rows, and at every vector width.

from libc.math cimport INFINITY, asin, fabs, pow, sin, sqrt
from libc.stdint cimport uint32_t

from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles, rounded
from fastml._native.distances.power cimport power, whole_exponent

# Cosine and haversine take rows that are already unit vectors. The first four have squares for terms.
cdef enum Kind:
    EUCLIDEAN
    SQEUCLIDEAN
    COSINE
    HAVERSINE
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI

cdef enum:
    BLOCK = 32  # points measured at once
    BLOCK_VECS = 32 // DOUBLE_LANES


cdef struct Metric:
    Kind kind
    double p
    int whole_p
    Py_ssize_t width
    double slack  # a factor just above 1 that covers a gauge's rounding, in whatever order it is summed


# Up to BLOCK points, transposed: column j of point i is values[j * stride + i]. A whole block must be readable.
cdef struct Block:
    const double* values
    Py_ssize_t stride


cdef inline Metric metric_of(str name, double p, Py_ssize_t width) except *:
    names = "euclidean", "sqeuclidean", "cosine", "haversine", "manhattan", "chebyshev", "minkowski"
    cdef int kind = names.index(name)
    return Metric(<Kind>kind, p, whole_exponent(p), width, 1 + 1e-15 * (width + 8) * max(p, 1))


cdef inline bint has_squares(const Metric* metric) noexcept nogil:
    return metric.kind <= HAVERSINE


cdef inline Doubles powers(const Metric* metric, Doubles x) noexcept nogil:
    return power[double](x, metric.p, metric.whole_p).unfused()


cdef inline double root(const Metric* metric, double gauge) noexcept nogil:
    """The length whose single term is this gauge."""
    if has_squares(metric):
        return sqrt(gauge)
    return pow(gauge, 1 / metric.p) if metric.kind == MINKOWSKI else gauge


cdef inline Doubles add_terms(const Metric* metric, Kind kind, Doubles gauges, Doubles gaps) noexcept nogil:
    """`kind` is the metric's, given apart so that a caller can make it a constant."""
    if kind <= HAVERSINE:
        return gauges + (gaps * gaps).unfused()
    if kind == MANHATTAN:
        return gauges + gaps.abs()
    if kind == CHEBYSHEV:
        return gauges.max(gaps.abs())
    return gauges + powers(metric, gaps.abs())


cdef inline double add_term(const Metric* metric, double gauge, double gap) noexcept nogil:
    if has_squares(metric):
        return gauge + rounded(gap * gap)
    return add_terms(metric, metric.kind, doubles(gauge), doubles(gap)).first()


cdef inline void measure_block(const Metric* metric, const double* query, Block block, Doubles* gauges) noexcept nogil:
    if has_squares(metric):
        measure_as(metric, EUCLIDEAN, query, block, gauges)
    elif metric.kind == MANHATTAN:
        measure_as(metric, MANHATTAN, query, block, gauges)
    elif metric.kind == CHEBYSHEV:
        measure_as(metric, CHEBYSHEV, query, block, gauges)
    else:
        measure_as(metric, MINKOWSKI, query, block, gauges)


cdef inline void measure_as(
    const Metric* metric, Kind kind, const double* query, Block block, Doubles* gauges
) noexcept nogil:
    cdef Doubles[BLOCK_VECS] sums
    cdef Py_ssize_t j, v
    for v in range(BLOCK_VECS):
        sums[v] = doubles(0)
    for j in range(metric.width):
        for v in range(BLOCK_VECS):
            sums[v] = add_terms(
                metric, kind, sums[v], load_doubles(block.values + j * block.stride + v * DOUBLE_LANES) - query[j]
            )
    for v in range(BLOCK_VECS):
        gauges[v] = sums[v]


cdef inline void multiply_block(const double* query, Block block, Py_ssize_t width, Doubles* products) noexcept nogil:
    cdef Py_ssize_t j, v
    for v in range(BLOCK_VECS):
        products[v] = doubles(0)
    for j in range(width):
        for v in range(BLOCK_VECS):
            products[v] = products[v] + (
                load_doubles(block.values + j * block.stride + v * DOUBLE_LANES) * query[j]
            ).unfused()


cdef inline uint32_t first_bits(Py_ssize_t count) noexcept nogil:
    return 0xFFFFFFFFU if count >= BLOCK else (1U << count) - 1


cdef inline uint32_t at_most(const Doubles* gauges, double limit) noexcept nogil:
    """A bit for each point of a block."""
    cdef uint32_t chosen = 0
    cdef Py_ssize_t v
    for v in range(BLOCK_VECS):
        chosen |= gauges[v].bits_at_most(doubles(limit)) << v * DOUBLE_LANES
    return chosen


cdef inline double distance_of(
    const Metric* metric, double gauge, const double* a, const double* b, Py_ssize_t stride
) noexcept nogil:
    """The distance between a and b, given their gauge. Column j of b is b[j * stride]."""
    if metric.kind == EUCLIDEAN:
        return sqrt(gauge)
    if metric.kind == COSINE:
        return cosine_distances(doubles(gauge), doubles(dot_in_order(a, b, stride, metric.width))).first()
    if metric.kind == HAVERSINE:
        return 2 * asin(min(0.5 * sqrt(gauge), 1.0))
    if metric.kind == MINKOWSKI:
        return pow(gauge, 1 / metric.p) if 1e-280 < gauge < INFINITY else rescaled_minkowski(metric, a, b, stride)
    return gauge


cdef inline Doubles cosine_distances(Doubles gauges, Doubles products) noexcept nogil:
    """1 - product cancels for near rows, but is exactly 1 for orthogonal and zero ones."""
    return (gauges * 0.5).where(products > 0.5, (doubles(1) - products).min(doubles(2)))


cdef inline double dot_in_order(const double* a, const double* b, Py_ssize_t stride, Py_ssize_t width) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(width):
        total += rounded(a[j] * b[j * stride])
    return total


cdef inline double rescaled_minkowski(
    const Metric* metric, const double* a, const double* b, Py_ssize_t stride
) noexcept nogil:
    """For gaps whose p-th powers leave the range of float64."""
    cdef double widest = 0, gauge = 0
    cdef Py_ssize_t j
    for j in range(metric.width):
        widest = max(widest, fabs(a[j] - b[j * stride]))
    for j in range(metric.width if widest else 0):
        gauge = add_term(metric, gauge, (a[j] - b[j * stride]) / widest)
    return widest * pow(gauge, 1 / metric.p)


cdef inline double gauge_limit(const Metric* metric, double distance) noexcept nogil:
    """No point within this distance has a larger gauge."""
    cdef double gauge = distance
    if distance < 0:
        return -1
    if metric.kind == EUCLIDEAN:
        gauge = distance * distance
    elif metric.kind == COSINE:
        gauge = 2 * distance * metric.slack
    elif metric.kind == HAVERSINE:
        gauge = 4 * sin(0.5 * distance) ** 2 if distance < 3.14 else INFINITY
    elif metric.kind == MINKOWSKI:
        gauge = pow(distance * (1 + 1e-13), metric.p)  # a root of a huge or tiny number is less exact
    return gauge * metric.slack + 1e-300
