from libc.math cimport fabs
from libcpp.algorithm cimport min_element, nth_element
from libcpp.pair cimport pair

ctypedef pair[double, double] Weighted  # (value, weight)


cdef inline double select_quantile(Weighted* items, Py_ssize_t count, double quantile, bint lowest) noexcept nogil:
    """The minimiser of the pinball loss; of a whole interval, its middle or its `lowest` end. Reorders the items."""
    cdef double total = total_weight(items, count), wanted = quantile * total, slack = 1e-12 * total, lower_half
    cdef Py_ssize_t low = 0, high = count, middle
    while high - low > 1:
        middle = (low + high) // 2
        nth_element(items + low, items + middle, items + high)
        lower_half = total_weight(items + low, middle - low)
        if lower_half >= wanted - slack:
            high = middle
        else:
            low, wanted = middle, wanted - lower_half
    if not lowest and high < count and fabs(wanted - items[low].second) <= slack:
        return items[low].first / 2 + min_element(items + high, items + count).first / 2
    return items[low].first


cdef inline double total_weight(const Weighted* items, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += items[i].second
    return total
