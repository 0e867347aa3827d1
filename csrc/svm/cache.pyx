"""Reading stored rows of a kernel."""

from cython cimport floating
from libc.stdint cimport int32_t

from fastml._native.common.simd cimport DOUBLE_LANES, Vec, load_doubles


def subtract_rows(const floating[:, ::1] stored, const int32_t[::1] slots, const double[::1] coefs, double[::1] out):
    """out -= coefs @ stored[slots]"""
    cdef Py_ssize_t i, j, whole = out.shape[0] - out.shape[0] % DOUBLE_LANES
    cdef const floating* row
    cdef double* cells = &out[0]
    cdef double coef
    with nogil:
        for i in range(slots.shape[0]):
            row, coef = &stored[slots[i], 0], coefs[i]
            j = 0
            while j < whole:
                (load_doubles(cells + j) - Vec[double].convert(row + j) * coef).store(cells + j)
                j += DOUBLE_LANES
            for j in range(whole, out.shape[0]):
                cells[j] -= coef * row[j]


def gather_square(
    const floating[:, ::1] stored, const int32_t[::1] slots, const int32_t[::1] columns, floating[:, ::1] out
):
    """out[:] = stored[slots][:, columns]"""
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(slots.shape[0]):
            for j in range(columns.shape[0]):
                out[i, j] = stored[slots[i], columns[j]]
