# Student's t similarity w = u^((f + 1) / 2), where u = 1 / (1 + d^2 / f) and f is 1, or 2 in three dimensions.
#
# The gradient of KL(P | Q) at y_i is  strength * sum over j of (p_ij - w_ij / Z) u_ij (y_i - y_j),  where Z = sum of w.

from fastml._native.common.simd cimport Floats, Vec


cdef extern from "inlining.h":
    pass

cdef enum:
    MOST_DIMENSIONS = 3


cdef inline Floats closeness(const Floats* gaps, int dimensions) noexcept nogil:
    """u"""
    cdef Floats total = Vec[float].all(2 if dimensions == 3 else 1)
    cdef Floats freedom = total
    cdef int j
    for j in range(dimensions):
        total = total + gaps[j] * gaps[j]
    return freedom / total


cdef inline Floats similarity(Floats u, int dimensions) noexcept nogil:
    return u * u.sqrt() if dimensions == 3 else u


cdef inline float strength(int dimensions) noexcept nogil:
    return 3 if dimensions == 3 else 4
