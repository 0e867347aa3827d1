# Disjoint sets that threads can join at the same time. A set is named by its smallest member.

from libc.stdint cimport int32_t


cdef extern from * nogil:
    bint compare_and_swap "__sync_bool_compare_and_swap"(int32_t*, int32_t, int32_t)


cdef inline int32_t find(int32_t* parents, int32_t item) noexcept nogil:
    """Halves the path as it goes. A parent is only ever replaced by an ancestor, so races do no harm."""
    cdef int32_t parent = parents[item]
    while parent != parents[parent]:
        parents[item] = parents[parent]
        item = parents[parent]
        parent = parents[item]
    return parent


cdef inline bint unite(int32_t* parents, int32_t a, int32_t b) noexcept nogil:
    """Returns whether the two were apart."""
    while True:
        a, b = find(parents, a), find(parents, b)
        if a == b:
            return False
        if compare_and_swap(parents + max(a, b), max(a, b), min(a, b)):
            return True
