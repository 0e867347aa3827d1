# The categories that a node has, ranked so that the best subset of them is a run (Fisher, 1958).

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.cart.tally cimport Tally
from fastml._native.common.sort cimport keyed


cdef struct Categories:
    uint32_t missing                        # the key of a gap, which is one more category
    vector[uint32_t] present, bin_of_key    # the node's, and their places in that list
    vector[pair[double, uint32_t]] ranking
    vector[uint8_t] sides                   # after a split on them wins: each key's side, 1 for right


cdef inline int bin_categories(
    Categories* found, uint32_t missing, const uint32_t* keys, Py_ssize_t count, uint32_t* bins
) except -1 nogil:
    """A bin for each category that the node has, so that a small node does not pay for all the others."""
    cdef Py_ssize_t i
    cdef uint32_t key
    found.missing = missing
    found.bin_of_key.resize(max(found.bin_of_key.size(), <size_t>missing + 1))
    found.present.clear()
    for i in range(count):
        key = keys[i]
        if found.bin_of_key[key] >= found.present.size() or found.present[found.bin_of_key[key]] != key:
            found.bin_of_key[key] = found.present.size()
            found.present.push_back(key)
        bins[i] = found.bin_of_key[key]
    return 0


cdef inline int rank_categories(Categories* found, Tally tally, Py_ssize_t d, uint64_t* items) except -1 nogil:
    """An item for each bin, in order of its mean of statistic d, with its rank for a key."""
    cdef Py_ssize_t i, stride = tally.targets.stride, n_present = found.present.size()
    cdef const double* sums
    found.ranking.resize(n_present)
    for i in range(n_present):
        sums = &tally.of_bins[i * stride]
        found.ranking[i] = pair[double, uint32_t](sums[d] / sums[stride - 1], found.present[i])
    sort(found.ranking.begin(), found.ranking.end())
    for i in range(n_present):
        items[i] = keyed(i, found.bin_of_key[found.ranking[i].second])
    return 0


cdef inline int note_sides(Categories* found, uint32_t last_left, bint left_is_heavier) except -1 nogil:
    """Categories that the node lacks go with its gaps, or else to the heavier child. Returns whether that is left."""
    cdef bint missing_left = left_is_heavier
    cdef uint32_t rank
    for rank in range(found.ranking.size()):
        if found.ranking[rank].second == found.missing:
            missing_left = rank <= last_left
    found.sides.clear()
    found.sides.resize(found.missing + 1, not missing_left)
    for rank in range(found.ranking.size()):
        found.sides[found.ranking[rank].second] = rank > last_left
    return missing_left
