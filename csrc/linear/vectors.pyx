"""Steps on long vectors, without the temporaries of NumPy or the threads of BLAS."""

cimport cython

from fastml._native.common.simd cimport dot
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

cdef enum:
    RUN = 2048  # cells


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


def add_shares(shares, Team team):
    """shares.sum(axis=0), in order."""
    if len(shares) == 1 or not shares.size:
        return shares[0]
    cdef Addition work = Addition.__new__(Addition)
    total = np.empty(shares.shape[1:])
    work.shares, work.total = shares.reshape(len(shares), -1), total.reshape(-1)
    cdef double steps = shares.size / 8
    with nogil:
        team.run(<Task>Addition.add_run, work, blocks(work.total.shape[0], RUN), steps)
    return total


@cython.final
cdef class Addition:
    cdef const double[:, ::1] shares
    cdef double[::1] total

    cdef void add_run(self, Py_ssize_t run, int thread) noexcept nogil:
        cdef Py_ssize_t share, i, count = min(<Py_ssize_t>RUN, self.total.shape[0] - run * RUN)
        cdef double* total = &self.total[run * RUN]
        cdef const double* part
        for share in range(self.shares.shape[0]):
            part = &self.shares[share, run * RUN]
            for i in range(count):
                total[i] = total[i] + part[i] if share else part[i]


def symmetric(const double[:, :, :] lower):
    """The whole matrices that have these lower triangles. A few rows at a time share the lines that they write."""
    cdef Py_ssize_t k, strip, i, j, size = lower.shape[1]
    result = np.empty((lower.shape[0], size, size))
    cdef double[:, :, ::1] out = result
    with nogil:
        for k in range(lower.shape[0]):
            for strip in range(blocks(size, 8)):
                for j in range(min(8 * strip + 8, size)):
                    for i in range(max(8 * strip, j), min(8 * strip + 8, size)):
                        out[k, i, j] = out[k, j, i] = lower[k, i, j]
    return result
