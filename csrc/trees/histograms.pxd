cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair
from fastml._native.trees.binned cimport BinnedTable, Feature, FeatureList, Panel
from fastml._native.trees.partition cimport Span


@cython.final
cdef class HistogramBuilder:
    cdef BinnedTable table
    cdef const Pair* gradients
    cdef Pair rounder
    cdef vector[uint8_t] wanted_columns
    cdef vector[Pair] block_gradients   # for each thread
    cdef vector[uint64_t] block_stripes
    cdef Py_ssize_t room                # for each thread, in these two:
    cdef vector[int] held
    cdef vector[uint8_t] is_held

    cdef void begin_tree(self, const Pair* gradients, Pair magnitude, const uint8_t* wanted) noexcept nogil
    cdef FeatureList list_held(
        self, const Panel* panel, const Span* spans, Py_ssize_t n_spans, int thread
    ) noexcept nogil
    cdef void build(
        self, const Panel* panel, const FeatureList* held, const Span* spans, Py_ssize_t n_spans, int thread, Pair* out
    ) noexcept nogil
    cdef void add_dense(
        self, const Panel* panel, const Span* spans, Py_ssize_t n_spans, int thread, Pair* out
    ) noexcept nogil
    cdef void add_block(self, const Panel* panel, Py_ssize_t count, int thread, Pair* out) noexcept nogil
    cdef void add_sparse(self, const Panel* panel, Span span, Pair* out) noexcept nogil


cdef inline double fill_implicit(const Feature* feature, Pair* histogram) noexcept nogil:
    """In a panel's histogram, give the feature's implicit bin what its others leave. Returns their hessian."""
    cdef Pair* bins = histogram + feature.slot
    cdef Pair others = Pair.of(0, 0)
    cdef Py_ssize_t code, whole = feature.n_codes // 4 * 4
    for code in range(0, whole, 4):  # the four wait for one addition
        others += (bins[code] + bins[code + 1]) + (bins[code + 2] + bins[code + 3])
    for code in range(whole, feature.n_codes):
        others += bins[code]
    others -= bins[feature.implicit]
    bins[feature.implicit] = histogram[0] - others
    return others.h()
