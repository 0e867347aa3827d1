cimport cython
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair
from fastml._native.trees.binned cimport BinnedTable


@cython.final
cdef class Exchange:
    cdef BinnedTable table
    cdef object add_up, buffer
    cdef Py_ssize_t n_shared
    cdef vector[Py_ssize_t] places  # for each of this peer's slots, the shared one, or -1

    cdef int pool(self, const vector[Pair*]& histograms) except -1
