# The weighted absolute deviation from the median, of a set of values that grows one at a time.

from fastml._native.common.heap cimport priority_queue
from fastml._native.common.quantile cimport Weighted


cdef struct Half:
    priority_queue[Weighted] heap  # the upper half holds negated values, so each top is nearest the median
    double weight, total


cdef struct Halves:
    Half lower, upper


cdef inline void reset(Half* half) noexcept nogil:
    while not half.heap.empty():
        half.heap.pop()
    half.weight = half.total = 0


cdef inline int push(Half* half, double value, double weight) except -1 nogil:
    half.heap.push(Weighted(value, weight))
    half.weight += weight
    half.total += weight * value
    return 0


cdef inline int hand_over(Half* source, Half* destination) except -1 nogil:
    cdef Weighted top = source.heap.top()
    source.heap.pop()
    source.weight -= top.second
    source.total -= top.second * top.first
    return push(destination, -top.first, top.second)


cdef inline double add_value(Halves* halves, double value, double weight) except? -1 nogil:
    """Returns the new deviation. The lower half is the lightest with half the weight, so its top is a median."""
    cdef Half* lower = &halves.lower
    cdef Half* upper = &halves.upper
    if lower.heap.empty() or value <= lower.heap.top().first:
        push(lower, value, weight)
    else:
        push(upper, -value, weight)
    while lower.weight < upper.weight and not upper.heap.empty():
        hand_over(upper, lower)
    while lower.heap.size() > 1 and lower.weight - upper.weight >= 2 * lower.heap.top().second:
        hand_over(lower, upper)
    return lower.heap.top().first * (lower.weight - upper.weight) - lower.total - upper.total


cdef inline double median(Halves* halves) noexcept nogil:
    """Midway between the halves if they weigh the same."""
    cdef double top = halves.lower.heap.top().first
    if halves.upper.heap.empty() or halves.lower.weight > halves.upper.weight:
        return top
    return (top - halves.upper.heap.top().first) / 2
