"""Gaussian affinities to a point's neighbours, at the width that gives them a set perplexity."""

from libc.math cimport INFINITY, fabs, log, sqrt

from fastml._native.common.exp cimport exp
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, some_doubles

cdef enum:
    MOST_STEPS = 200

cdef double TOLERANCE = 1e-7  # of the entropy


def turn_into_affinities(double[:, ::1] distances, double perplexity):
    """In place, for rows in ascending order. Each then sums to one."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(distances.shape[0]):
            calibrate(&distances[row, 0], distances.shape[1], log(perplexity))


cdef void calibrate(double* values, Py_ssize_t count, double entropy) noexcept nogil:
    """Newton's method on the logarithm of the precision, within a bracket."""
    cdef Py_ssize_t i
    cdef double nearest = values[0], farthest = values[count - 1]
    cdef double precision = 10, low = 0, high = INFINITY, excess, variance, mean, guess
    cdef double[3] sums
    for i in range(count):  # squares from 0 to 1, so that no scale or offset matters
        values[i] = (values[i] - nearest) / (farthest - nearest) if farthest > nearest else 0
        values[i] *= (values[i] * (farthest - nearest) + 2 * nearest) / (farthest + nearest) if values[i] else 0
    for _ in range(MOST_STEPS):
        weigh(values, count, precision, sums, False)
        mean = sums[1] / sums[0]
        excess, variance = log(sums[0]) + precision * mean - entropy, sums[2] / sums[0] - mean * mean
        if fabs(excess) < TOLERANCE or (excess > 0 and precision * mean < 1e-12):  # ties may keep the entropy up
            break
        low, high = precision if excess > 0 else low, high if excess > 0 else precision
        guess = precision * exp(doubles(min(max(excess / (precision * precision * variance), -3.0), 3.0))).first()
        precision = guess if low < guess < high else 8 * low if high == INFINITY else sqrt(max(low, high / 64) * high)
    weigh(values, count, precision, sums, True)
    for i in range(count):
        values[i] /= sums[0]


cdef inline void weigh(double* squares, Py_ssize_t count, double precision, double* sums, bint keep) noexcept nogil:
    """The sums of w, w s and w s^2 for the weights w = exp(-precision s). With `keep`, those replace the squares."""
    cdef Doubles some, weights, total = doubles(0), first = total, second = total
    cdef Py_ssize_t i = 0
    while i < count:
        some = some_doubles(squares + i, count - i)
        weights = exp((some * -precision).max(doubles(-60))).where(Vec[double].counting() < count - i, doubles(0))
        weights = weights.where(some * precision < 60, doubles(0))
        total, first, second = total + weights, first + weights * some, second + weights * some * some
        if keep:
            weights.store_some(squares + i, count - i)
        i += DOUBLE_LANES
    sums[0], sums[1], sums[2] = total.sum(), first.sum(), second.sum()
