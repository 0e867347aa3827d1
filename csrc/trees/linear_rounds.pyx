"""A round of the linear booster: one sweep of coordinate descent on the loss's second-order model.

Each column in turn is centred on its mean under the hessians, so that an offset does not slow the descent. With
G = sum g x and H = sum h x^2 of the centred values, its step d minimises

    G d + H d^2 / 2 + lambda (w + d)^2 / 2 + alpha |w + d|.

Every g then moves by h x d, and the bias takes up the mean. Gaps count as zero.
"""

cimport cython
from libc.stdint cimport int32_t

from fastml._native.common.shares cimport MOST_SHARES, count_shares, share_start
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles, some_doubles
from fastml._native.common.table cimport READ_ROWS, Table
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

cdef double LEAST_SPREAD = 1e-13  # of a column's squares, below which what centring leaves is rounding


cdef struct Sums:
    double gx, hx, hxx


@cython.final
cdef class LinearSweeper:
    """The penalties are totals over the rows. A dense table is quickest with its columns contiguous."""

    cdef Table table
    cdef Team team
    cdef double reg_lambda, reg_alpha, learning_rate
    cdef double[::1] hessians, moves  # a row's gradient is its first one, plus its hessian times its move
    cdef double[::1] gradients
    cdef Py_ssize_t column, n_shares
    cdef double step                  # of the column before, which the rows have yet to make
    cdef Sums sums[MOST_SHARES]

    def __init__(self, Table table, double reg_lambda, double reg_alpha, double learning_rate, Team team):
        self.table, self.team = table, team
        self.reg_lambda, self.reg_alpha, self.learning_rate = reg_lambda, reg_alpha, learning_rate
        self.n_shares = 1 if table.is_sparse else count_shares(table.n_rows)
        self.gradients, self.hessians, self.moves = np.zeros((3, table.n_rows + DOUBLE_LANES))

    def sweep(self, const double[:, ::1] pairs, double[:] weights, double[::1] scores):
        """Move the weights, and the scores with them. The last weight is the bias, which moves first."""
        cdef Py_ssize_t row, column, n_rows = self.table.n_rows
        cdef double g = 0, h = 0, mean, shift  # the move that all the rows share is the bias's
        cdef Sums sums
        with nogil:
            for row in range(n_rows):
                self.gradients[row], self.hessians[row], self.moves[row] = pairs[row, 0], pairs[row, 1], 0
                g, h = g + pairs[row, 0], h + pairs[row, 1]
            shift, self.step = -self.learning_rate * g / h if h > 0 else 0, 0
            g += h * shift
            for column in range(self.table.n_columns if h > 0 else 0):
                self.visit(column)
                sums, mean = self.sums[0], self.sums[0].hx / h
                self.step = 0
                if sums.hxx - mean * sums.hx > LEAST_SPREAD * sums.hxx:
                    self.step = self.best_step(
                        sums.gx + shift * sums.hx - mean * g, sums.hxx - mean * sums.hx, weights[column]
                    )
                weights[column] += self.step
                shift -= mean * self.step
            self.visit(self.table.n_columns)
            weights[self.table.n_columns] += shift
            for row in range(n_rows):
                scores[row] += self.moves[row] + shift

    cdef double best_step(self, double g, double h, double weight) noexcept nogil:
        cdef double pull = h * weight - g, shrunk = pull - min(max(pull, -self.reg_alpha), self.reg_alpha)
        return self.learning_rate * (shrunk / (h + self.reg_lambda) - weight)

    cdef int visit(self, Py_ssize_t column) except -1 nogil:
        """Make the step of the column before, and leave this one's in the first of `sums`."""
        cdef Py_ssize_t share
        self.column = column
        if self.table.is_sparse:
            self.visit_share(0, 0)
            if column % 1024 == 0:
                self.team.check()
        else:
            self.team.run(<Task>LinearSweeper.visit_share, self, self.n_shares)
        for share in range(1, self.n_shares):
            add_to(self.sums, self.sums[share])
        return 0

    cdef void visit_share(self, Py_ssize_t share, int thread) noexcept nogil:
        if self.step:
            self.pass_over(self.column - 1, share, self.step)
        if self.column < self.table.n_columns:
            self.sums[share] = self.pass_over(self.column, share, 0)

    cdef Sums pass_over(self, Py_ssize_t column, Py_ssize_t share, double step) noexcept nogil:
        """With a step, move the rows; otherwise sum them."""
        cdef double[READ_ROWS + DOUBLE_LANES] x
        cdef const int32_t* rows = self.table.columns[column].rows
        cdef Py_ssize_t count, start = share_start(share, self.n_shares, self.table.columns[column].stored)
        cdef Py_ssize_t stop = share_start(share + 1, self.n_shares, self.table.columns[column].stored)
        cdef Sums total = Sums(0, 0, 0)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>READ_ROWS)
            read_filled(self.table, column, start, count, x)
            if step:
                add_scaled(&self.moves[0], rows, start, count, x, step)
            else:
                add_to(&total, self.sum_sparse(x, rows + start, count) if rows else self.sum_dense(x, start, count))
            start += count
        return total

    cdef Sums sum_dense(self, const double* values, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Doubles x, hx, g = doubles(0), h = g, first = g
        cdef Py_ssize_t i, row
        for i in range(blocks(count, DOUBLE_LANES)):
            x, row = some_doubles(values + i * DOUBLE_LANES, count - i * DOUBLE_LANES), i * DOUBLE_LANES
            hx = load_doubles(&self.hessians[start + row]) * x
            g = g + load_doubles(&self.gradients[start + row]) * x
            g, h = g + hx * some_doubles(&self.moves[start + row], count - row), h + hx * x
            first = first + hx
        return Sums(g.sum(), first.sum(), h.sum())

    cdef Sums sum_sparse(self, const double* x, const int32_t* rows, Py_ssize_t count) noexcept nogil:
        cdef double hx, g = 0, h = 0, first = 0
        cdef Py_ssize_t i
        for i in range(count):
            hx = self.hessians[rows[i]] * x[i]
            g, h = g + self.gradients[rows[i]] * x[i] + hx * self.moves[rows[i]], h + hx * x[i]
            first += hx
        return Sums(g, first, h)


def linear_scores(Table table, const double[:, ::1] weights, start):
    """start + X @ weights, with gaps as zero."""
    cdef double[:, ::1] scores = np.array(np.broadcast_to(start, (table.n_rows, weights.shape[1])).T, float, order="C")
    cdef double[READ_ROWS] x
    cdef Py_ssize_t block, column, k, count
    with nogil:
        for block in range(blocks(table.n_rows, READ_ROWS)):
            for column in range(table.n_columns):
                count = min(table.columns[column].stored - block * READ_ROWS, READ_ROWS)
                if count > 0:
                    read_filled(table, column, block * READ_ROWS, count, x)
                    for k in range(weights.shape[1]):
                        add_scaled(
                            &scores[k, 0], table.columns[column].rows, block * READ_ROWS, count, x, weights[column, k]
                        )
    return np.ascontiguousarray(scores.base.T)


cdef inline void add_to(Sums* total, Sums more) noexcept nogil:
    total[0] = Sums(total.gx + more.gx, total.hx + more.hx, total.hxx + more.hxx)


cdef inline void read_filled(
    Table table, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* x
) noexcept nogil:
    cdef Py_ssize_t i
    table.read_stored(column, start, count, x)
    for i in range(count):
        x[i] = x[i] if x[i] == x[i] else 0


cdef inline void add_scaled(
    double* totals, const int32_t* rows, Py_ssize_t start, Py_ssize_t count, const double* x, double factor
) noexcept nogil:
    """Of a column's stored values from `start` on."""
    cdef Py_ssize_t i
    if rows:
        for i in range(count):
            totals[rows[start + i]] += factor * x[i]
    else:
        for i in range(count):
            totals[start + i] += factor * x[i]
