cimport cython
from libc.stdint cimport int32_t, uint32_t
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.cart.deviations cimport Link
from fastml._native.cart.targets cimport Targets
from fastml._native.common.quantile cimport Weighted


@cython.final
cdef class Tally:
    cdef Targets targets
    cdef const uint32_t* rows
    cdef Py_ssize_t count
    cdef double weight
    cdef double impurity           # times the weight
    cdef bint is_pure
    cdef double lowest, highest    # of a SCALAR, centred
    cdef vector[double] value      # the prediction
    cdef double other_share        # for two classes as SCALAR, that of the first
    cdef vector[double] total      # a row of statistics
    cdef vector[double] of_rows    # a row of statistics for each row; for LABELS, just its weight
    cdef vector[int32_t] labels
    cdef vector[double] of_bins
    cdef vector[int32_t] bin_counts
    cdef vector[Weighted] spare
    cdef vector[Link] links        # under ABSOLUTE, for each output: its centred values in order, and two ends
    cdef vector[uint32_t] ranks    # and each row's place among those
    cdef vector[pair[double, uint32_t]] order

    cdef int load(self, const uint32_t* rows, Py_ssize_t count, const double* weights) except -1 nogil
    cdef void load_scalars(self, const double* weights) noexcept nogil
    cdef void load_labels(self, const double* weights) noexcept nogil
    cdef int load_vectors(self, Py_ssize_t d, const double* weights) except -1 nogil
    cdef int rank_values(self, Py_ssize_t d) except -1 nogil
    cdef int fill_bins(
        self, Py_ssize_t n_bins, const uint32_t* bins, const uint32_t* positions, Py_ssize_t count, bint counted
    ) except -1 nogil
    cdef double effective_count(self) noexcept nogil
    cdef int make_room_for(self, Py_ssize_t n_bins) except -1 nogil
    cdef void put_rest_in(self, Py_ssize_t rest, Py_ssize_t n_bins) noexcept nogil
