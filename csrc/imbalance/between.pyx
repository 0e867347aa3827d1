"""New rows, each a step of the way from a seed row to a partner row."""

from libc.math cimport floor
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from fastml._native.common.numbers cimport Number


cdef inline Number between(Number a, Number b, double step) noexcept nogil:
    """Integers are rounded. A gap at either end gives a."""
    cdef uint64_t span, move
    cdef Number result
    if Number is float or Number is double:
        result = <Number>(a + step * (<double>b - a))
        return result if b == b else a
    elif Number is int64_t or Number is uint64_t:  # which a double cannot hold
        span = <uint64_t>max(a, b) - <uint64_t>min(a, b)
        move = min(span, <uint64_t>(step * span + 0.5))
        return <Number>(<uint64_t>a + move if b > a else <uint64_t>a - move)
    elif Number is int32_t or Number is uint32_t:
        return <Number>floor(a + step * (<double>b - a) + 0.5)
    else:  # the offset makes the sum positive, so that truncating it rounds down, and the loop vectorises
        return <Number>(<int32_t>(a + step * (b - a) + 32768.5) - 32768)


def interpolate(
    const Number[:, ::1] points, const int64_t[::1] seeds, const int64_t[::1] partners, const double[::1] steps,
    Number[:, ::1] out,
):
    cdef Py_ssize_t i, j, width = points.shape[1]
    cdef const Number* a
    cdef const Number* b
    cdef Number* row
    cdef double step
    with nogil:
        for i in range(seeds.shape[0]):
            a, b, row, step = &points[seeds[i], 0], &points[partners[i], 0], &out[i, 0], steps[i]
            for j in range(width):
                row[j] = between(a[j], b[j], step)


def interpolate_sparse(
    const Number[::1] values, const int32_t[::1] columns, const int64_t[::1] starts,
    const int64_t[::1] seeds, const int64_t[::1] partners, const double[::1] steps,
    Number[::1] new_values, int32_t[::1] new_columns, int64_t[::1] new_starts,
):
    """Writes from new_starts[0] on, where there must be room for the entries of every seed and partner."""
    cdef Py_ssize_t row, i, j, i_end, j_end, end = new_starts[0]
    cdef int32_t in_a, in_b
    cdef Number[2] a, b  # zero and the next entry: choosing by index avoids a branch that cannot be predicted
    cdef Number value
    cdef double step
    a[0] = b[0] = 0
    with nogil:
        for row in range(seeds.shape[0]):
            i, i_end, step = starts[seeds[row]], starts[seeds[row] + 1], steps[row]
            j, j_end = starts[partners[row]], starts[partners[row] + 1]
            while i < i_end or j < j_end:
                in_a = in_b = INT32_MAX
                if i < i_end:
                    in_a, a[1] = columns[i], values[i]
                if j < j_end:
                    in_b, b[1] = columns[j], values[j]
                value = between(a[<int>(in_a <= in_b)], b[<int>(in_b <= in_a)], step)
                new_values[end], new_columns[end] = value, min(in_a, in_b)
                i, j, end = i + (in_a <= in_b), j + (in_b <= in_a), end + (value != 0)
            new_starts[row + 1] = end
