cimport cython
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

from fastml._native.trees.walker cimport Test


cdef struct Fork:
    Test test
    double left_share      # of the cover
    double passing         # the product of the shares taken at the splits above on the same feature
    int32_t position       # of the feature among those in use
    int32_t level          # 1 at a root
    int32_t earlier        # the level of the nearest split above on the same feature, or 0
    int32_t value_rows[2]  # for each child; -1 unless it is a leaf
    uint8_t side           # 1 in a right child
    uint8_t earlier_side   # the side taken at `earlier`
    uint8_t missing_left, is_categorical


@cython.final
cdef class Tour:
    cdef vector[Fork] forks
    cdef vector[Py_ssize_t] starts  # tree t has forks[starts[t]:starts[t + 1]]
    cdef readonly list degrees      # for each tree, the most distinct features on one path
    cdef double[:, ::1] means       # for each tree, its leaves' values weighted by their shares
    cdef const double[:, ::1] value
    cdef const uint8_t[::1] category_sets
    cdef Py_ssize_t deepest


cdef inline double share_of(const Fork* fork, bint side) noexcept nogil:
    return 1 - fork.left_share if side else fork.left_share
