cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.categories cimport Categories
from fastml._native.cart.drawn cimport Drawn
from fastml._native.cart.listing cimport Listing
from fastml._native.cart.ranks cimport RankedColumn, RankedTable, Ranker
from fastml._native.cart.scanner cimport Scanner, Sequence
from fastml._native.cart.tally cimport Tally


cdef struct Split:
    double merit         # the gain, less what chance would give; -infinity while there is no split
    double gain, left_weight
    Py_ssize_t feature
    Py_ssize_t n_candidates
    uint32_t last_left   # the highest key that goes left
    bint missing_left
    double drawn         # the threshold, if it was drawn at random


cdef struct KeyRange:
    uint32_t lowest, highest  # of the values; lowest is `missing` when there are only gaps
    uint32_t missing
    bint has_gaps


@cython.final
cdef class Splitter:
    cdef RankedTable table
    cdef Tally tally
    cdef Scanner scanner
    cdef Ranker ranker
    cdef Listing listing
    cdef Categories categories
    cdef Py_ssize_t max_bins
    cdef bint is_random                    # each feature gets one threshold, drawn from the node's `seed`
    cdef uint64_t seed
    cdef vector[int] directions            # of each feature's monotonic constraint; empty if there are none
    cdef vector[uint32_t] keys, bins, positions
    cdef vector[uint64_t] items, spare
    cdef vector[uint8_t] promising

    cdef int load(self, const uint32_t* rows, Py_ssize_t count, const double* weights) except -1 nogil
    cdef int try_feature(self, Py_ssize_t feature, Split* best) except -1 nogil
    cdef int sharpen(self, Split* best) except -1 nogil
    cdef int gather(self, Py_ssize_t feature, KeyRange* span) except -1 nogil
    cdef const RankedColumn* values_of(self, Py_ssize_t feature) noexcept nogil
    cdef double place_threshold(self, const Split* split, uint32_t below, uint32_t above) noexcept nogil
    cdef int try_random(self, Py_ssize_t feature, KeyRange keys, Split* best) except -1 nogil
    cdef int try_random_listed(self, Py_ssize_t feature, Py_ssize_t count, Split* best) except -1 nogil
    cdef Drawn draw(self, Py_ssize_t feature, uint32_t lowest, uint32_t highest, const uint32_t* keys) noexcept nogil
    cdef int try_drawn(self, Py_ssize_t feature, Sequence sides, Drawn drawn, Split* best) except -1 nogil
    cdef void try_tiny(self, Py_ssize_t feature, KeyRange keys, Split* best) noexcept nogil
    cdef int try_bounded(self, Py_ssize_t feature, KeyRange keys, Split* best) except -1 nogil
    cdef Py_ssize_t open_up_bins(self, Sequence* sequence, Py_ssize_t n_bins) except -1 nogil
    cdef int count_rows(self, KeyRange keys, int shift, Sequence* sequence) except -1 nogil
    cdef int read_keys(self, Py_ssize_t feature, uint32_t* keys) except -1 nogil
    cdef int try_listed(self, Py_ssize_t feature, Split* best) except -1 nogil
    cdef int bin_listed(self, uint32_t common, Py_ssize_t count, Sequence* sequence) except -1 nogil
    cdef Sequence sort_rows(self, uint32_t lowest) noexcept nogil
    cdef Py_ssize_t list_bins(self, Py_ssize_t n_bins, uint32_t lowest, int shift) noexcept nogil
    cdef int try_thresholds(self, Py_ssize_t feature, Sequence sequence, Split* best) except -1 nogil
    cdef int try_subsets(self, Py_ssize_t feature, Split* best) except -1 nogil
    cdef Sequence rows_of_bins(self, Sequence bins) noexcept nogil
    cdef double chance_gain(self, Py_ssize_t feature, Py_ssize_t n_present) noexcept nogil
