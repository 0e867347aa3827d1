cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair
from fastml._native.common.team cimport Team
from fastml._native.trees.binned cimport BinnedTable, Feature


cdef struct Stretch:
    Py_ssize_t start, count


cdef struct Family:
    Py_ssize_t parent, left


@cython.final
cdef class Presorted:
    cdef BinnedTable table
    cdef Team team
    cdef Py_ssize_t n_features
    cdef const uint8_t* wanted      # by table column
    cdef const uint8_t* sides       # by row
    cdef vector[uint64_t] entries   # every feature's list
    cdef vector[Stretch] stretches  # by node, then feature
    cdef vector[Family] families    # whose lists are yet to be divided
    cdef vector[uint64_t] spare     # room for a list on each thread

    cdef int begin_tree(self, const uint8_t* bag, const uint8_t* wanted) except -1 nogil
    cdef void copy_list(self, Py_ssize_t feature, int thread) noexcept nogil
    cdef int plan_division(self, Py_ssize_t parent, Py_ssize_t left) except -1 nogil
    cdef int divide(self, const uint8_t* sides) except -1 nogil
    cdef void divide_lists(self, Py_ssize_t feature, int thread) noexcept nogil
    cdef Py_ssize_t sum_by_value(
        self, Py_ssize_t node, Py_ssize_t n_rows, Py_ssize_t feature, const Pair* gradients, Pair rounder, Pair total,
        Pair* sums, uint32_t* codes
    ) noexcept nogil
