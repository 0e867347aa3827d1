from cython cimport floating
from libc.math cimport pow

from fastml._native.common.simd cimport DOUBLE_LANES, Vec


cdef inline int whole_exponent(double exponent) noexcept nogil:
    """The exponent if it is a small whole number, and otherwise 0."""
    return <int>exponent if exponent < 1024 and exponent == <int>exponent else 0


cdef inline Vec[floating] power(Vec[floating] x, double exponent, int whole) noexcept nogil:
    cdef floating lanes[2 * DOUBLE_LANES]
    cdef Vec[floating] result = Vec[floating].all(1)
    cdef int lane
    if not whole:
        x.store(lanes)
        for lane in range(Vec[floating].lanes()):
            lanes[lane] = <floating>pow(lanes[lane], exponent)
        return Vec[floating].load(lanes)
    while whole:
        if whole & 1:
            result = result * x
        x, whole = x * x, whole >> 1
    return result
