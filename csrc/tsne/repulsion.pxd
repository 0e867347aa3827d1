cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastml._native.common.simd cimport VECTOR_BYTES, Floats
from fastml._native.tsne.student cimport MOST_DIMENSIONS

ctypedef pair[float, int32_t] Keyed

cdef enum:
    GROUP = 32  # points that go through the tree together
    GROUP_VECS = 128 // VECTOR_BYTES


cdef struct Mass:
    float at[MOST_DIMENSIONS]
    float count


cdef struct Cell:
    Mass mass
    float lows[MOST_DIMENSIONS]
    float highs[MOST_DIMENSIONS]
    float opening       # the squared distance within which it must be opened
    int32_t first, count
    int32_t after       # the next cell that is not below it; its children come just behind it


cdef struct Group:
    Floats at[MOST_DIMENSIONS * GROUP_VECS]
    Floats pushes[MOST_DIMENSIONS * GROUP_VECS]  # the sum of w u (y_i - y_j)
    Floats totals[GROUP_VECS]                    # the sum of w
    float lows[MOST_DIMENSIONS]
    float highs[MOST_DIMENSIONS]


@cython.final
cdef class Cells:
    cdef const float[:, ::1] positions
    cdef int dimensions
    cdef vector[Cell] cells
    cdef vector[int32_t] order
    cdef vector[Mass] masses  # the points, in that order

    cdef int regroup(self) except -1 nogil
    cdef int divide(self, int32_t first, int32_t count, vector[Keyed]& keys) except -1 nogil
    cdef void refit(self, float angle) noexcept nogil
    cdef Py_ssize_t repel(self, Group* group) noexcept nogil


cdef inline void gather_group(Group* group, const Mass* members, Py_ssize_t count, int dimensions) noexcept nogil:
    """Ready for `repel`. The last member fills any spare lanes."""
    cdef Py_ssize_t i, j
    cdef float value
    memset(group.pushes, 0, sizeof(group.pushes))
    memset(group.totals, 0, sizeof(group.totals))
    for j in range(dimensions):
        group.lows[j] = group.highs[j] = members[0].at[j]
        for i in range(GROUP):
            value = (<float*>group.at)[j * GROUP + i] = members[min(i, count - 1)].at[j]
            group.lows[j], group.highs[j] = min(group.lows[j], value), max(group.highs[j], value)
