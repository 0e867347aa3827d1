from libc.math cimport INFINITY, isfinite, nextafter, nextafterf


cdef inline double midpoint(double below, double above) noexcept nogil:
    cdef double cut = below / 2 + above / 2
    return cut if below <= cut < above else below


cdef inline double cut_between(double below, double above) noexcept nogil:
    """A cut near the middle, with below <= cut < above.

    Where it can, it lies on a float32 rounding boundary: a value and its float32 copy then fall on the same side.
    """
    cdef float low = <float>below, high = <float>above, middle = <float>((<double>low + high) / 2)
    if not (low < high and isfinite(low) and isfinite(high)):
        return midpoint(below, above)
    if middle == high:
        middle = low
    cdef double cut = (<double>middle + nextafterf(middle, INFINITY)) / 2
    return cut if <float>cut == middle else nextafter(cut, -INFINITY)
