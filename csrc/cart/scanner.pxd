cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport Targets
from fastml._native.common.simd cimport Pair


cdef struct Sequence:
    # The rows or the bins of a node, in the order in which they move to the left child.
    uint64_t* items  # a key, and a position in the tally
    Py_ssize_t count
    bint of_rows


cdef struct Cut:
    double gain       # -infinity when there is none
    Py_ssize_t last   # the last item on the left
    double left_weight


cdef struct Bounds:
    double low, high


@cython.final
cdef class Scanner:
    cdef Tally tally
    cdef Targets targets
    cdef Py_ssize_t min_rows
    cdef double min_weight
    cdef Py_ssize_t first, stop      # the items after which a cut is allowed
    cdef Py_ssize_t n_candidates
    cdef vector[Pair] terms          # for each candidate: the left and the right child's
    cdef vector[double] left_weights, scores
    cdef vector[uint32_t] lasts
    cdef vector[double] left         # a row of statistics
    cdef int direction               # under a monotonic constraint, the sign of right minus left; otherwise 0
    cdef Bounds bounds               # on both children's predictions, if there is a direction
    cdef vector[Pair] predictions    # likewise, for each item: those of the children of a cut after it

    cdef int scan(self, Sequence sequence, Py_ssize_t first, double to_beat, Cut* cut) except -1 nogil
    cdef void find_range(self, Sequence sequence, Py_ssize_t first) noexcept nogil
    cdef double sweep_scalars(self, Sequence sequence) noexcept nogil
    cdef double sweep_labels(self, Sequence sequence) noexcept nogil
    cdef double sweep_vectors(self, Sequence sequence) noexcept nogil
    cdef double sweep_deviations(self, Sequence sequence) noexcept nogil
    cdef void sweep_means(self, Sequence sequence) noexcept nogil
    cdef void refuse_disorder(self) noexcept nogil
    cdef double score_candidates(self) noexcept nogil


cdef inline double clipped(double value, Bounds bounds) noexcept nogil:
    return min(max(value, bounds.low), bounds.high)


cdef inline double tie_margin(Tally tally) noexcept nogil:
    """Gains closer than this are equal, so rounding never decides between splits."""
    return 1e-12 * tally.impurity
