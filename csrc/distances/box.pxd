from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, larger, load_doubles
from fastml._native.distances.metric cimport CHEBYSHEV, Metric, add_term, add_terms


cdef inline double gauge_between(
    const Metric* metric, const double* lows, const double* highs, const double* other_lows, const double* other_highs
) noexcept nogil:
    """The least gauge from one box to another. A point is a box whose corners are the same."""
    cdef Py_ssize_t j = 0, width = metric.width
    cdef double gauge = 0, gap
    cdef Doubles gauges = doubles(0), gaps
    if width >= DOUBLE_LANES:
        while j + DOUBLE_LANES <= width:
            gaps = (load_doubles(lows + j) - load_doubles(other_highs + j)).max(
                load_doubles(other_lows + j) - load_doubles(highs + j)
            )
            gauges, j = add_terms(metric, metric.kind, gauges, gaps.max(doubles(0))), j + DOUBLE_LANES
        gauge = gauges.largest() if metric.kind == CHEBYSHEV else gauges.sum()
    while j < width:
        gap = larger(larger(lows[j] - other_highs[j], other_lows[j] - highs[j]), 0)
        gauge, j = add_term(metric, gauge, gap), j + 1
    return gauge
