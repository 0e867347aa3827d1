cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libcpp.vector cimport vector

from fastml._native.common.team cimport Team
from fastml._native.trees.bag cimport Bag
from fastml._native.trees.binned cimport BinnedTable, Feature


cdef struct Span:
    uint32_t* rows
    Py_ssize_t count


cdef struct Division:
    Py_ssize_t node, left  # the right child is left + 1
    const Feature* feature
    Py_ssize_t sides       # where its table of sides starts
    double threshold       # a sorted feature has no codes to look up, so its table is by (left, right, missing)


cdef struct Leaf:
    Py_ssize_t node
    double gradient, value


@cython.final
cdef class Partition:
    cdef BinnedTable table
    cdef Team team
    cdef Py_ssize_t n_shards, buffer_size
    cdef int n_bags           # 2 when some rows are out of bag
    cdef const uint8_t* marks  # of the bag, or NULL
    cdef double amplification
    cdef vector[uint8_t] row_sides  # where each row went last, kept only for sorted features
    cdef uint32_t[::1] buffers
    cdef vector[Span] spans   # by node, then bag, then shard
    cdef vector[Division] divisions
    cdef vector[uint8_t] sides
    cdef const Leaf* leaves
    cdef Py_ssize_t n_leaves
    cdef double* scores

    cdef int reset(self, Bag bag) except -1 nogil
    cdef void reset_shard(self, Py_ssize_t shard, int thread) noexcept nogil
    cdef uint8_t* plan_division(
        self, Py_ssize_t node, Py_ssize_t left, const Feature* feature, double threshold, bint others
    ) except NULL nogil
    cdef int divide(self) except -1 nogil
    cdef void divide_shard(self, Py_ssize_t shard, int thread) noexcept nogil
    cdef void divide_span(self, const Division* division, Py_ssize_t lane) noexcept nogil
    cdef void unite(self, Py_ssize_t node, Py_ssize_t left) noexcept nogil
    cdef double factor(self, Py_ssize_t row) noexcept nogil
    cdef int add_to_scores(self, const vector[Leaf]& leaves, double* scores) except -1 nogil
    cdef void add_to_shard(self, Py_ssize_t shard, int thread) noexcept nogil
    cdef Span* spans_of(self, Py_ssize_t node) noexcept nogil
    cdef Py_ssize_t count(self, Py_ssize_t node) noexcept nogil
