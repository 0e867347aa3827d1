# The Cholesky factor U of a matrix U.T @ U, as the upper triangle of a C-ordered square.

from libc.math cimport sqrt

from fastml._native.common.simd cimport dot


cdef inline void solve_in_place(const double* upper, Py_ssize_t size, double* x) noexcept nogil:
    """Replace x by the vector that U.T @ U takes to it."""
    cdef Py_ssize_t i, j
    cdef const double* row
    cdef double known
    for i in range(size):
        row = upper + i * size
        known = x[i] = x[i] / row[i]
        for j in range(i + 1, size):
            x[j] -= known * row[j]
    for i in reversed(range(size)):
        row = upper + i * size
        x[i] = (x[i] - dot(row + i + 1, x + i + 1, size - i - 1)) / row[i]


cdef inline void drop_variable(double* upper, Py_ssize_t size, Py_ssize_t dropped) noexcept nogil:
    """Give the variable a row and a column of the identity. Rotations fold its row of U into those below."""
    cdef double* spare = upper + dropped * size
    cdef double* row
    cdef double length, cosine, sine
    cdef Py_ssize_t i, j
    for i in range(dropped):
        upper[i * size + dropped] = 0
    for i in range(dropped + 1, size):
        row = upper + i * size
        if spare[i]:
            length = sqrt(row[i] * row[i] + spare[i] * spare[i])
            cosine, sine = row[i] / length, spare[i] / length
            for j in range(i, size):
                row[j], spare[j] = cosine * row[j] + sine * spare[j], cosine * spare[j] - sine * row[j]
            spare[i] = 0
    spare[dropped] = 1
