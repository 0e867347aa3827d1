cimport cython
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair


@cython.final
cdef class Exchange:
    cdef object add_up
    cdef Py_ssize_t n_shared
    cdef vector[Py_ssize_t] places  # for each of this peer's slots, the shared one, or -1

    cdef int pool(self, const vector[Pair*]& histograms) except -1
