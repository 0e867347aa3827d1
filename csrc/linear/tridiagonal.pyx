"""Householder's reduction of a symmetric matrix to a tridiagonal one, which has the same eigenvalues.

Each reflection takes one pass over the lower triangle. While that stays in the cache, this beats LAPACK's blocks.
"""

cimport cython
from cython cimport floating
from libc.math cimport copysign, fabs, sqrt
from libc.string cimport memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.simd cimport VECTOR_BYTES, Vec, dot
from fastml._native.common.team cimport blocks

import numpy as np

cdef enum:
    HEIGHT = 2 + 2 * (VECTOR_BYTES // 64)  # rows that are updated together

cdef double NEGLIGIBLE = 1e-30


@cython.final
cdef class Tridiagonal:
    """T = Q.T @ matrix @ Q, for a matrix whose largest cell is near 1. Arithmetic is in the matrix's type."""

    cdef readonly object diagonal, beside  # of T
    cdef list memory
    cdef void* rows  # row i ends as the reflector u that clears it, with Q a product of I - u u.T
    cdef Py_ssize_t pitch

    def __init__(self, matrix):
        cdef Py_ssize_t size = len(matrix), lanes = VECTOR_BYTES // matrix.itemsize
        self.memory, self.pitch = [], (blocks(size, lanes) | 1) * lanes
        self.rows = allocate(self.memory, (size + 2) * self.pitch * matrix.itemsize)
        self.diagonal, self.beside = np.empty(size, matrix.dtype), np.empty(size, matrix.dtype)
        if matrix.itemsize == 4:
            reduce[float](matrix, <float*>self.rows, self.pitch, self.diagonal, self.beside)
        else:
            reduce[double](matrix, <double*>self.rows, self.pitch, self.diagonal, self.beside)
        self.beside = self.beside[1:]

    def turn_back(self, vectors):
        """T's eigenvectors, as rows, to the matrix's."""
        turned = np.array(vectors, self.diagonal.dtype, order="C")
        if turned.itemsize == 4:
            reflect[float](turned, <float*>self.rows, self.pitch)
        else:
            reflect[double](turned, <double*>self.rows, self.pitch)
        return turned


cdef void reduce(
    const floating[:, :] matrix, floating* rows, Py_ssize_t pitch, floating[::1] diagonal, floating[::1] beside
) noexcept:
    """From the last row up. Reflecting by v subtracts v w.T + w v.T, which waits for the next row's pass."""
    cdef Py_ssize_t i, j, strip, size = matrix.shape[0], lanes = Vec[floating].lanes()
    cdef floating* w = rows + size * pitch
    cdef floating* product = w + pitch
    cdef floating* v = w
    cdef floating* u
    cdef floating half
    with nogil:
        memset(rows, 0, (size + 2) * pitch * sizeof(floating))
        for i in range(size):
            for j in range(min(size, blocks(i + 1, lanes) * lanes)):
                rows[i * pitch + j] = matrix[i, j]
        for i in range(size - 1, -1, -1):
            u = rows + i * pitch
            for j in range(i + 1):
                u[j] -= v[i] * w[j] + w[i] * v[j]
            diagonal[i] = u[i]
            memset(u + i, 0, (pitch - i) * sizeof(floating))
            beside[i] = make_reflector(u, i)
            memset(product, 0, pitch * sizeof(floating))
            for j in range(i // HEIGHT):
                strip = j if i & 1 else i // HEIGHT - 1 - j  # to and fro, so as to start on rows that are cached
                update_and_multiply(rows, pitch, strip * HEIGHT, HEIGHT, v, w, u, product)
            for j in range(i - i % HEIGHT, i):
                update_and_multiply(rows, pitch, j, 1, v, w, u, product)
            half = dot(product, u, i) / 2
            for j in range(i):
                product[j] -= half * u[j]
            v, w, product = u, product, w


cdef floating make_reflector(floating* cells, Py_ssize_t count) noexcept nogil:
    """Turn the cells into the u that reflects them onto their last place. Returns what they would be there."""
    cdef double squares = 0
    cdef Py_ssize_t j
    for j in range(count):
        squares += <double>cells[j] * cells[j]
    cdef double length = sqrt(squares)
    if length < NEGLIGIBLE:
        memset(cells, 0, count * sizeof(floating))
        return 0
    cdef double last = cells[count - 1], scale = 1 / sqrt(length * (length + fabs(last)))
    cells[count - 1] += <floating>copysign(length, last)
    for j in range(count):
        cells[j] *= <floating>scale
    return <floating>-copysign(length, last)


cdef inline void update_and_multiply(
    floating* rows, Py_ssize_t pitch, Py_ssize_t top, int height, const floating* v, const floating* w,
    const floating* u, floating* product
) noexcept nogil:
    """Some rows' part of A -= v w.T + w v.T and of product += A u. `height` should be a constant.

    A row is held up to the end of the diagonal's vector. The cells before that vector stand for its column too.
    """
    cdef Py_ssize_t i, j = 0, lanes = Vec[floating].lanes()
    cdef Vec[floating] sums[HEIGHT]
    cdef Vec[floating] cells, v_j, w_j, u_j, column_sums
    cdef floating[HEIGHT] v_i, w_i, u_i
    for i in range(height):
        sums[i], v_i[i], w_i[i], u_i[i] = Vec[floating].all(0), v[top + i], w[top + i], u[top + i]
    while j <= top:
        v_j, w_j, u_j = Vec[floating].load(v + j), Vec[floating].load(w + j), Vec[floating].load(u + j)
        column_sums = Vec[floating].load(product + j)
        for i in range(height):
            cells = Vec[floating].load(rows + (top + i) * pitch + j) - w_j * v_i[i] - v_j * w_i[i]
            cells.store(rows + (top + i) * pitch + j)
            sums[i], column_sums = sums[i] + cells * u_j, column_sums + cells * u_i[i]
        if j + lanes <= top:
            column_sums.store(product + j)
        j += lanes
    for i in range(height):
        product[top + i] += sums[i].sum()


cdef void reflect(floating[:, ::1] vectors, const floating* reflectors, Py_ssize_t pitch) noexcept:
    cdef Py_ssize_t i, j, k
    cdef const floating* u
    cdef floating* vector
    cdef floating along
    with nogil:
        for i in range(vectors.shape[1]):
            u = reflectors + i * pitch
            for k in range(vectors.shape[0]):
                vector = &vectors[k, 0]
                along = dot(u, vector, i)
                for j in range(i):
                    vector[j] -= along * u[j]
