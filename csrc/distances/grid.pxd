# Points rounded to int16, whose distances are exact integers and twice as quick to compute as in float32.
#
# A point x goes to g(x) = round(scale * (x - centre)). Rounding moves it by at most sqrt(width) / 2, so for any a and b
#
#     | |g(a) - g(b)| - scale * |a - b| |  <=  sqrt(width)  =  error.
#
# A *stray* lies beyond GRID_RADIUS and is first pulled in onto that sphere. This can only shorten its distances, so
# the grid still gives a lower bound for them, but no upper one.

from libc.math cimport rint, sqrt
from libc.stdint cimport int16_t, int32_t

from fastml._native.common.simd cimport dot

cdef enum:
    GRID_RADIUS = 26000  # |b|^2 / 2 - a.b then fits an int32, with room for rounding


cdef struct Grid:
    const double* centre
    double scale, error
    Py_ssize_t width
    Py_ssize_t words  # pairs of columns


cdef struct Placed:
    double squared_norm
    bint is_stray
    double error  # how far rounding moved it, and a little more


cdef inline Placed place(const Grid* grid, double* point, int32_t* words) noexcept nogil:
    """Write g(point) as pairs of int16. Uses up the point."""
    cdef int16_t* cells = <int16_t*>words
    cdef const double* centre = grid.centre
    cdef Py_ssize_t j, width = grid.width
    cdef int32_t squared_norm = 0
    for j in range(width):
        point[j] -= centre[j]
    cdef double norm = sqrt(dot(point, point, width))
    cdef bint is_stray = norm * grid.scale > GRID_RADIUS
    cdef double whole, scale = GRID_RADIUS / norm if is_stray else grid.scale
    words[grid.words - 1] = 0
    for j in range(width):
        whole = rint(point[j] * scale)
        cells[j], point[j] = <int16_t><int32_t>whole, point[j] * scale - whole
        squared_norm += <int32_t>cells[j] * cells[j]
    return Placed(squared_norm, is_stray, sqrt(dot(point, point, width)) + 1e-3)
