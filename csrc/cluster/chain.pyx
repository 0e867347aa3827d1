"""Linkage on a condensed matrix of distances, by following nearest neighbours until two choose each other."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memmove

from fastml._native.common.simd cimport prefetch
from fastml._native.common.team cimport Team

import numpy as np

cdef enum:
    LOOK_AHEAD = 24


cdef enum Method:
    SINGLE
    COMPLETE
    AVERAGE
    WARD


cdef struct Matrix:
    double* cells
    Py_ssize_t* starts  # the distance between a < b is cells[starts[a] + b]
    int32_t* live       # in ascending order
    Py_ssize_t count
    double* sizes


def link(double[::1] condensed, Py_ssize_t count, str name, Team team):
    """(rows, other rows, distances) of the merges, children before parents. Uses up the matrix."""
    cdef Method method = <Method><int>("single", "complete", "average", "ward").index(name)
    rows = np.arange(count)
    cdef Py_ssize_t[::1] starts = rows * (2 * count - rows - 3) // 2 - 1
    cdef int32_t[::1] live = rows.astype(np.int32), chain = np.empty(count, np.int32)
    cdef double[::1] sizes = np.ones(count)
    result = *np.empty((2, count - 1), np.int32), np.empty(count - 1)
    cdef int32_t[::1] firsts = result[0], seconds = result[1]
    cdef double[::1] heights = result[2]
    cdef Matrix matrix = Matrix(&condensed[0], &starts[0], &live[0], count, &sizes[0])
    cdef Py_ssize_t done, length = 0
    cdef int32_t a, b
    with nogil:
        for done in range(count - 1):
            team.check()
            if not length:
                chain[0], length = live[0], 1
            while True:
                b = nearest(&matrix, chain[length - 1], chain[length - 2] if length > 1 else -1)
                if length > 1 and b == chain[length - 2]:
                    break
                chain[length], length = b, length + 1
            a, b, length = min(b, chain[length - 1]), max(b, chain[length - 1]), length - 2
            firsts[done], seconds[done], heights[done] = a, b, condensed[starts[a] + b]
            merge(&matrix, a, b, method)
    return result


cdef inline double* cell(const Matrix* matrix, int32_t a, int32_t b) noexcept nogil:
    return matrix.cells + matrix.starts[min(a, b)] + max(a, b)


cdef int32_t nearest(const Matrix* matrix, int32_t a, int32_t favourite) noexcept nogil:
    """The favourite wins ties, or the chain could go round for ever."""
    cdef double least = INFINITY if favourite < 0 else cell(matrix, a, favourite)[0]
    cdef const double* column = matrix.cells + a
    cdef const double* row = matrix.cells + matrix.starts[a]
    cdef const int32_t* live = matrix.live
    cdef Py_ssize_t i = 0, j
    while live[i] < a:
        prefetch(column + matrix.starts[live[min(i + LOOK_AHEAD, matrix.count - 1)]])
        if column[matrix.starts[live[i]]] < least:
            least, favourite = column[matrix.starts[live[i]]], live[i]
            prefetch(row)  # keeps this a branch, which is rarely taken
        i += 1
    for j in range(i + 1, matrix.count):
        if row[live[j]] < least:
            least, favourite = row[live[j]], live[j]
            prefetch(row)
    return favourite


cdef void merge(Matrix* matrix, int32_t a, int32_t b, Method method) noexcept nogil:
    """Into a, the lower, whose distances are more of them in a row (Lance and Williams's formulas)."""
    cdef double size_a = matrix.sizes[a], size_b = matrix.sizes[b], between = cell(matrix, a, b)[0]
    cdef double to_b, size, share_b = size_b / (size_a + size_b)
    cdef double* to_a
    cdef Py_ssize_t i, gone = 0
    cdef int32_t other, ahead
    for i in range(matrix.count):
        other, ahead = matrix.live[i], matrix.live[min(i + LOOK_AHEAD, matrix.count - 1)]
        if ahead < b:
            prefetch(cell(matrix, ahead, a))
            prefetch(cell(matrix, ahead, b))
        if other == a or other == b:
            gone = i
            continue
        to_a, to_b, size = cell(matrix, other, a), cell(matrix, other, b)[0], matrix.sizes[other]
        if method == AVERAGE:
            to_a[0] += share_b * (to_b - to_a[0])
        elif method == WARD:
            to_a[0] = sqrt(
                ((size_a + size) * to_a[0] * to_a[0] + (size_b + size) * to_b * to_b - size * between * between)
                / (size_a + size_b + size)
            )
        else:
            to_a[0] = max(to_a[0], to_b) if method == COMPLETE else min(to_a[0], to_b)
    matrix.sizes[a], matrix.count = size_a + size_b, matrix.count - 1
    memmove(matrix.live + gone, matrix.live + gone + 1, (matrix.count - gone) * 4)
