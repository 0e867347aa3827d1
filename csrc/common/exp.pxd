from fastml._native.common.simd cimport Doubles, Floats, exponent_of, power_of_two


cdef inline Doubles exp(Doubles x) noexcept nogil:
    """e^x to within two units in the last place, with x clipped so that the result is finite and normal.

    x = k ln 2 + r with k whole and |r| <= ln(2) / 2, so e^x = 2^k e^r, and Taylor's series for e^r is short.
    """
    cdef double rounder = 6755399441055744.0  # 1.5 * 2^52: adding it leaves no bits for a fraction
    cdef double ln2_high = 0.693145751953125, ln2_low = 1.4286068203094173e-06  # k * ln2_high is exact
    x = x.clip(-708, 709)
    cdef Doubles shifted = x * 1.4426950408889634 + rounder
    cdef Doubles k = shifted - rounder
    cdef Doubles r = x - k * ln2_high - k * ln2_low
    cdef Doubles r2 = r * r
    # The odd and even terms form two short chains instead of one long one.
    cdef Doubles even = (((r2 * (1.0 / 479001600) + 1.0 / 3628800) * r2 + 1.0 / 40320) * r2 + 1.0 / 720) * r2 + 1.0 / 24
    cdef Doubles odd = (((r2 * (1.0 / 6227020800.0) + 1.0 / 39916800) * r2 + 1.0 / 362880) * r2 + 1.0 / 5040) * r2
    cdef Doubles tail = ((odd + 1.0 / 120) * r2 + 1.0 / 6) * r + (even * r2 + 0.5)
    return (tail * r2 + r + 1.0) * power_of_two(shifted)


cdef inline Floats exp_floats(Floats x) noexcept nogil:
    """The same in float32."""
    cdef float rounder = 12582912.0  # 1.5 * 2^23
    cdef float ln2_high = 0.693359375, ln2_low = -2.12194440e-4
    x = x.clip(-87, 88)
    cdef Floats shifted = x * <float>1.44269504 + rounder
    cdef Floats k = shifted - rounder
    cdef Floats r = x - k * ln2_high - k * ln2_low
    cdef Floats tail = (r * <float>(1.0 / 5040) + <float>(1.0 / 720)) * r + <float>(1.0 / 120)
    tail = ((tail * r + <float>(1.0 / 24)) * r + <float>(1.0 / 6)) * r + <float>0.5
    return (tail * (r * r) + r + <float>1) * power_of_two(shifted)


cdef inline Doubles log(Doubles x) noexcept nogil:
    """For a positive normal x = 2^k m with m within a factor sqrt(2) of one, ln m = 2 atanh((m - 1) / (m + 1))."""
    cdef Doubles k = exponent_of(x * 1.4142135623730951)
    cdef Doubles m = x * power_of_two(-k + 6755399441055744.0)
    cdef Doubles s = (m - 1.0) / (m + 1.0), s2 = s * s, series = s2 * (1.0 / 21) + 1.0 / 19
    cdef int term
    for term in range(17, 0, -2):
        series = series * s2 + 1.0 / term
    return k * 0.6931471805599453 + (s + s) * series


cdef inline Doubles log1p(Doubles x) noexcept nogil:
    cdef Doubles total = x + 1.0
    return log(total) + (x - (total - 1.0)) / total  # puts back what the sum rounded away
