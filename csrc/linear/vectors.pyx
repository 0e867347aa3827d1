"""Steps on long vectors, without the temporaries of NumPy or the threads of BLAS."""

from fastml._native.common.simd cimport dot


def inner(a, b):
    cdef const double[::1] left = a.ravel(), right = b.ravel()
    return dot(&left[0], &right[0], left.shape[0])


def combine(double[:, ::1] target, double kept, double factor, const double[:, ::1] other):
    """target = kept * target + factor * other"""
    cdef double* cells = &target[0, 0]
    cdef const double* others = &other[0, 0]
    cdef Py_ssize_t i
    for i in range(target.shape[0] * target.shape[1]):
        cells[i] = kept * cells[i] + factor * others[i]
