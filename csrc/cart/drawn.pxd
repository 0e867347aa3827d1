# A threshold drawn evenly from a node's range of a column (Geurts et al., 2006).

from libc.stdint cimport uint32_t

from fastml._native.cart.ranks cimport RankedColumn, value_of


cdef enum:
    FEW_KEYS = 400  # their values stay in cache from a node to its children, which the steps of a bisection do not


cdef struct Drawn:
    double threshold
    uint32_t last_left, highest  # keys


cdef inline Drawn draw_threshold(
    const RankedColumn* column, double share, uint32_t lowest, uint32_t highest, const uint32_t* keys, Py_ssize_t count
) noexcept nogil:
    """`keys`, unless it is NULL, has all of the node's. A few of those are read sooner than the column is bisected."""
    cdef double low = value_of(column, lowest), high = value_of(column, highest)
    cdef double threshold = (1 - share) * low + share * high
    cdef uint32_t key, last_left = lowest, span = highest - lowest
    cdef Py_ssize_t i
    if not low <= threshold < high:
        threshold = low
    if keys and count <= FEW_KEYS:
        for i in range(count):
            key = min(keys[i], highest)
            last_left = max(last_left, key & -<uint32_t>(value_of(column, key) <= threshold))
    else:
        while span > 1:
            last_left += (span // 2) & -<uint32_t>(value_of(column, last_left + span // 2) <= threshold)
            span -= span // 2
    return Drawn(threshold, last_left, highest)


cdef inline uint32_t side_key(uint32_t key, Drawn drawn, uint32_t missing) noexcept nogil:
    """0 on the left and 1 on the right. Gaps keep their key, to be tried on either side."""
    return missing if key == missing else key > drawn.last_left
