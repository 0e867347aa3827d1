"""Steps on a quadratic plus the sum of l1[j] |x[j]|, over x >= floor. A floor is 0 or minus infinity."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

from fastml._native.common.rows cimport SparseRows, sparse_dot, sparse_rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, dot, doubles, some_doubles
from fastml._native.common.team cimport Team
from fastml._native.linear.triangle cimport drop_variable, solve_in_place

import numpy as np


cdef class Descent:
    """A subclass keeps track of how the slopes have changed since they were `slopes`."""

    cdef const double[::1] slopes, curvatures, l1, floors
    cdef double[::1] point

    def __init__(self, point, slopes, curvatures, l1, floors):
        self.point, self.slopes, self.curvatures, self.l1, self.floors = point, slopes, curvatures, l1, floors

    def sweep(self, Py_ssize_t most, double enough, Team team):
        """One sweep over the coordinates that may move, then more over the non-zero ones until none moves `enough`.

        A move is measured in units that give its coordinate a curvature of one. Returns (the first sweep's largest
        move, the number of sweeps).
        """
        cdef int32_t[::1] active = np.empty(self.point.shape[0], np.int32)
        cdef Py_ssize_t i, kept, count = 0, sweeps = 0
        cdef double largest = 0, first_largest = 0
        with nogil:
            for i in range(active.shape[0]):
                active[count] = i
                count += self.point[i] != 0 or fabs(self.slopes[i]) > self.l1[i]
            while sweeps == 0 or (sweeps < most and largest > enough):
                team.check()
                largest = kept = 0
                for i in range(count):
                    largest = max(largest, self.improve(active[i]))
                    active[kept] = active[i]
                    kept += self.point[active[i]] != 0
                first_largest, count, sweeps = first_largest if sweeps else largest, kept, sweeps + 1
        return first_largest, sweeps

    cdef inline double improve(self, Py_ssize_t j) noexcept nogil:
        cdef double curvature = self.curvatures[j], old = self.point[j], new = 0
        if not curvature > 0:  # no row bears on it, so only the penalty does
            self.point[j] = 0 if self.l1[j] else old
            return 0
        cdef double pull = curvature * old - self.slopes[j] - self.change_of_slope(j)
        if fabs(pull) > self.l1[j]:
            new = max((pull - self.l1[j] if pull > 0 else pull + self.l1[j]) / curvature, self.floors[j])
        if new != old:
            self.point[j] = new
            self.move(j, new - old)
        return fabs(new - old) * sqrt(curvature)

    cdef double change_of_slope(self, Py_ssize_t j) noexcept nogil:
        return 0

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        pass


@cython.final
cdef class MatrixDescent(Descent):
    cdef const double[:, ::1] hessian
    cdef double[::1] changes

    def __init__(self, hessian, *descent):
        super().__init__(*descent)
        self.hessian, self.changes = hessian, np.zeros(len(hessian))

    cdef double change_of_slope(self, Py_ssize_t j) noexcept nogil:
        return self.changes[j]

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef double* changes = &self.changes[0]
        cdef const double* row = &self.hessian[j, 0]
        cdef Py_ssize_t i
        for i in range(self.changes.shape[0]):
            changes[i] += step * row[i]


cdef struct Column:
    const double* values
    const int32_t* rows  # NULL for every row
    Py_ssize_t count


@cython.final
cdef class ColumnDescent(Descent):
    """For the Hessian diag(l2) + the sum over rows of (diag(own) - shared shared^T) (x) a a^T, which is never made.

    `columns` holds those of A as its rows. `shared` is None when there is one output.
    """

    cdef object owner
    cdef const double[:, ::1] dense, own, shared
    cdef SparseRows sparse
    cdef Py_ssize_t width
    cdef const double[::1] l2
    cdef double[::1] moved, shared_moves
    cdef double[:, ::1] own_moves  # how far each margin has moved, times `own`

    def __init__(self, columns, own, shared, l2, *descent):
        super().__init__(*descent)
        self.owner, self.width, self.own, self.shared, self.l2 = columns, columns.shape[0], own, shared, l2
        self.dense = columns if isinstance(columns, np.ndarray) else None
        if self.dense is None:
            self.sparse = sparse_rows_of(columns)
        self.moved, self.own_moves, self.shared_moves = np.zeros(len(l2)), np.zeros(own.shape), np.zeros(own.shape[1])

    cdef inline Column column(self, Py_ssize_t j) noexcept nogil:
        if self.dense is not None:
            return Column(&self.dense[j, 0], NULL, self.dense.shape[1])
        cdef Py_ssize_t first = self.sparse.starts[j]
        return Column(self.sparse.values + first, self.sparse.columns + first, self.sparse.starts[j + 1] - first)

    cdef double change_of_slope(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t k = j // self.width, i = j % self.width
        cdef double change = self.l2[j] * self.moved[j]
        if self.dense is None:
            change += sparse_dot(&self.sparse, i, &self.own_moves[k, 0])
        else:
            change += dot(&self.dense[i, 0], &self.own_moves[k, 0], self.dense.shape[1])
        if self.shared is not None:
            change -= triple_dot(self.column(i), &self.shared[k, 0], &self.shared_moves[0])
        return change

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef Py_ssize_t k = j // self.width
        self.moved[j] += step
        add_product(self.column(j % self.width), step, &self.own[k, 0], &self.own_moves[k, 0])
        if self.shared is not None:
            add_product(self.column(j % self.width), step, &self.shared[k, 0], &self.shared_moves[0])


cdef inline double triple_dot(Column column, const double* a, const double* b) noexcept nogil:
    cdef Py_ssize_t i = 0, left = column.count
    cdef double total = 0
    cdef Doubles totals = doubles(0)
    if column.rows:
        for i in range(column.count):
            total += column.values[i] * a[column.rows[i]] * b[column.rows[i]]
        return total
    while left > 0:
        totals = totals + some_doubles(column.values + i, left) * some_doubles(a + i, left) * some_doubles(b + i, left)
        i, left = i + DOUBLE_LANES, left - DOUBLE_LANES
    return totals.sum()


cdef inline void add_product(Column column, double step, const double* factors, double* totals) noexcept nogil:
    cdef Py_ssize_t i, row
    for i in range(column.count):
        row = column.rows[i] if column.rows else i
        totals[row] += step * column.values[i] * factors[row]


def slide(
    double[:, ::1] upper, const double[::1] scales, double[::1] point, double[::1] pulls, const double[::1] signs,
    Team team
):
    """Follow Newton's step until a coefficient would lose its sign, hold that one at zero, and go on with the others.

    `upper` is the Cholesky factor of the Hessian times `scales` both ways, and `pulls` are the slopes negated. A sign
    of 0 may change. Returns the point. All but the scales and the signs are overwritten.
    """
    cdef Py_ssize_t j, blocker = 0, size = point.shape[0]
    cdef double[::1] step = np.empty(size)
    cdef double length
    with nogil:
        while blocker >= 0:
            team.check()
            for j in range(size):
                step[j] = pulls[j] * scales[j]
            solve_in_place(&upper[0, 0], size, &step[0])
            length, blocker = 1, -1
            for j in range(size):
                step[j] *= scales[j]
                if signs[j] * (point[j] + length * step[j]) < 0:
                    length, blocker = -point[j] / step[j], j
            for j in range(size):
                point[j], pulls[j] = point[j] + length * step[j], (1 - length) * pulls[j]
                point[j] = 0 if signs[j] * point[j] < 0 else point[j]  # by rounding, in a tie with the blocker
            if blocker >= 0:
                point[blocker] = pulls[blocker] = 0
                drop_variable(&upper[0, 0], size, blocker)
    return np.asarray(point)
