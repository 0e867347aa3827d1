"""One pass that tells whether numbers are finite, and how large they get."""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport NAN, fabs

from fastml._native.common.simd cimport Vec
from fastml._native.common.team cimport Task, Team, blocks

cdef enum:
    BLOCK = 1 << 16


def largest_magnitude(cnp.ndarray values, Team team=None):
    """Of a contiguous float32 or float64 array; NaN if any value is not finite."""
    cdef Magnitudes scan = Magnitudes.__new__(Magnitudes)
    scan.values, scan.count = cnp.PyArray_BYTES(values), cnp.PyArray_SIZE(values)
    scan.is_single = cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT
    if team is None:
        return scan.largest_in(0, scan.count)
    cdef double[::1] by_block = cnp.PyArray_ZEROS(1, [blocks(scan.count, BLOCK)], cnp.NPY_DOUBLE, False)
    scan.by_block = &by_block[0]
    with nogil:
        team.run(<Task>Magnitudes.scan_block, scan, by_block.shape[0])
    return largest(scan.by_block, by_block.shape[0])


@cython.final
cdef class Magnitudes:
    cdef const char* values
    cdef Py_ssize_t count
    cdef bint is_single
    cdef double* by_block

    cdef void scan_block(self, Py_ssize_t block, int thread) noexcept nogil:
        self.by_block[block] = self.largest_in(block * BLOCK, min(<Py_ssize_t>BLOCK, self.count - block * BLOCK))

    cdef double largest_in(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        if self.is_single:
            return largest(<const float*>self.values + first, count)
        return largest(<const double*>self.values + first, count)


cdef double largest(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, lanes = Vec[floating].lanes()
    cdef Vec[floating] some, most = Vec[floating].all(0), faults = most
    for i in range(count // lanes):
        some = Vec[floating].load(values + i * lanes)
        most, faults = most.max(some.abs()), faults + (some - some)  # x - x is NaN unless x is finite
    cdef double result = most.largest(), fault = faults.sum()
    for i in range(count - count % lanes, count):
        result, fault = max(result, fabs(values[i])), fault + (values[i] - values[i])
    return result if fault == 0 else NAN
