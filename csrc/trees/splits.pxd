cimport cython
from libc.stdint cimport int8_t, uint8_t
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair
from fastml._native.trees.binned cimport BinnedTable, Feature, FeatureList, Panel
from fastml._native.trees.gain cimport Bounds, Penalties

ctypedef pair[double, int] RankedCategory


cdef struct Split:
    double gain
    double merit            # the gain, less what chance would give a search among so many categories
    const Feature* feature  # NULL while there is no split
    int last_left           # the last bin on the left; for categories, a position in their ranking
    int first_right         # the first bin on the right that has rows, or n_bins
    bint missing_left
    Pair left


cdef struct Search:
    # One node, as one thread searches it.
    Pair total
    double n_rows             # where they are counted
    const Pair* missing       # the feature's bin of gaps, or NULL
    Py_ssize_t bin_layer      # from a bin to its count of rows
    Py_ssize_t layer          # the same for a candidate; 0 unless rows are counted
    Bounds bounds
    double parent_score
    Split best
    Pair* candidates          # the sums on the left of each candidate split of one feature
    double* scores
    RankedCategory* ranking
    uint8_t* right_categories  # the best split's, as a set


@cython.final
cdef class SplitFinder:
    cdef BinnedTable table
    cdef Penalties penalties
    cdef double gamma, cat_smooth, fewest_rows
    cdef double chance_gain  # what one free choice gains on noise: the gradients' variance per unit of hessian
    cdef int max_cat_to_onehot, max_cat_threshold
    cdef bint is_free
    cdef const int8_t[::1] directions
    cdef Py_ssize_t room
    cdef vector[Pair] candidates  # these have `room` for each thread (and layer)
    cdef vector[double] scores
    cdef vector[RankedCategory] ranking
    cdef vector[uint8_t] right_categories

    cdef Search begin(self, Pair total, double n_rows, Bounds bounds, int thread) noexcept nogil
    cdef Search search(
        self, const Panel* panel, Pair* histogram, Bounds bounds, FeatureList* features, const uint8_t* allowed,
        bint is_root, int thread
    ) noexcept nogil
    cdef bint try_feature(self, Search* search, const Feature* feature, Pair* histogram) noexcept nogil
    cdef void try_thresholds(self, Search* search, const Feature* feature, const Pair* bins) noexcept nogil
    cdef void try_subsets(self, Search* search, const Feature* feature, const Pair* bins) noexcept nogil
    cdef bint try_bins(self, Search* search, const Feature* feature, const Pair* bins, int count) noexcept nogil
    cdef bint try_candidates(self, Search* search, const Feature* feature, int count) noexcept nogil
    cdef bint try_side(self, Search* search, const Feature* feature, int count, bint missing_left) noexcept nogil


cdef bint is_better(double merit, const Feature* feature, const Split* best) noexcept nogil
