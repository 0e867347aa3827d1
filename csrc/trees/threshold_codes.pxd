cimport cython
from libc.stdint cimport int32_t

from fastml._native.trees.cut_index cimport CutIndex


@cython.final
cdef class ThresholdCodes:
    cdef CutIndex index
    cdef int32_t[::1] ranks  # for each split: its threshold's code
    cdef Py_ssize_t most_cuts
