"""Weighted sums over the rows of an error or a loss."""

cimport cython

from fastml._native.common.exp cimport log
from fastml._native.common.shares cimport count_shares, share_start
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, load_doubles
from fastml._native.common.table cimport READ_ROWS, Table
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

cdef enum:
    BUFFER = READ_ROWS + DOUBLE_LANES


def sum_errors(Table truth, Table predictions, const double[::1] weights, Py_ssize_t origin, Team team):
    """Four rows, with a column for each output: the sums of |e|, e^2, d and d^2.

    e = truth - prediction, and d is the truth less its own value in the row `origin`.
    """
    cdef Errors errors = Errors()
    errors.origin = origin
    return errors.total(truth, predictions, weights, 4 * truth.n_columns, team).reshape(4, -1)


def sum_log_losses(Table labels, Table probabilities, const double[::1] weights, double least, Team team):
    """The sum of -log p(label), with p kept `least` away from 0 and 1. One column stands for the second class of two.

    Then how far probabilities lie outside [0, 1], and the weight of the rows whose total is not close to 1.
    """
    cdef LogLosses losses = LogLosses()
    losses.least = least
    return losses.total(labels, probabilities, weights, 3, team)


cdef class Sums:
    cdef Table truth, predictions
    cdef const double* weights
    cdef double[:, ::1] by_share

    cdef total(self, Table truth, Table predictions, const double[::1] weights, Py_ssize_t n_sums, Team team):
        cdef Py_ssize_t n_shares = count_shares(truth.n_rows)
        self.by_share = sums = np.zeros((n_shares, n_sums + 8))  # spare cells keep the shares' cache lines apart
        self.truth, self.predictions = truth, predictions
        self.weights = &weights[0] if weights is not None else NULL
        with nogil:
            team.run(<Task>Sums.add_share, self, n_shares)
        return sums[:, :n_sums].sum(axis=0) if n_shares > 1 else sums[0, :n_sums]

    cdef void add_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef double[BUFFER] weights
        cdef Py_ssize_t i, count, start = share_start(share, self.by_share.shape[0], self.truth.n_rows)
        cdef Py_ssize_t stop = share_start(share + 1, self.by_share.shape[0], self.truth.n_rows)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>READ_ROWS)
            for i in range(count):
                weights[i] = self.weights[start + i] if self.weights else 1
            doubles(0).store(weights + count)
            self.add_block(start, count, weights, &self.by_share[share, 0])
            start += count

    cdef void add_block(self, Py_ssize_t start, Py_ssize_t count, const double* weights, double* sums) noexcept nogil:
        pass


@cython.final
cdef class Errors(Sums):
    cdef Py_ssize_t origin

    cdef void add_block(self, Py_ssize_t start, Py_ssize_t count, const double* weights, double* sums) noexcept nogil:
        cdef double[BUFFER] truth, predictions
        cdef Vec[double] totals[4]
        cdef Doubles e, d, weight
        cdef Py_ssize_t i, output, n_outputs = self.truth.n_columns
        cdef double origin
        for output in range(n_outputs):
            self.truth.read_stored(output, self.origin, 1, &origin)
            read_padded(self.truth, output, start, count, truth)
            read_padded(self.predictions, output, start, count, predictions)
            totals[0] = totals[1] = totals[2] = totals[3] = doubles(0)
            for i in range(blocks(count, DOUBLE_LANES)):
                e, d, weight = vector(truth, i) - vector(predictions, i), vector(truth, i) - origin, vector(weights, i)
                totals[0], totals[1] = totals[0] + weight * e.abs(), totals[1] + weight * e * e
                totals[2], totals[3] = totals[2] + weight * d, totals[3] + weight * d * d
            for i in range(4):
                sums[i * n_outputs + output] += totals[i].sum()


@cython.final
cdef class LogLosses(Sums):
    cdef double least

    cdef void add_block(self, Py_ssize_t start, Py_ssize_t count, const double* weights, double* sums) noexcept nogil:
        cdef double[BUFFER] labels, column, chosen, totals
        cdef Doubles p, label, loss = doubles(0), outside = loss, uneven = loss
        cdef Py_ssize_t i, k, n_vectors = blocks(count, DOUBLE_LANES), n_columns = self.predictions.n_columns
        cdef double slack = self.least ** 0.5
        read_padded(self.truth, 0, start, count, labels)
        for k in range(n_columns):
            read_padded(self.predictions, k, start, count, column)
            for i in range(n_vectors):
                p, label = vector(column, i), vector(labels, i)
                outside = outside + (p - p.clip(0, 1)).abs()
                if n_columns == 1:
                    p = p.where(label == 1, -p + 1.0)
                (p.where(label == k, vector(chosen, i)) if k else p).store(chosen + i * DOUBLE_LANES)
                (p + vector(totals, i) if k else p).store(totals + i * DOUBLE_LANES)
        for i in range(n_vectors):
            loss = loss - log(vector(chosen, i).clip(self.least, 1 - self.least)) * vector(weights, i)
            uneven = uneven + vector(weights, i).where((vector(totals, i) - 1.0).abs() > slack, doubles(0))
        sums[0] += loss.sum()
        sums[1] += outside.sum()
        sums[2] += uneven.sum() if n_columns > 1 else 0


cdef inline Doubles vector(const double* values, Py_ssize_t index) noexcept nogil:
    return load_doubles(values + index * DOUBLE_LANES)


cdef inline void read_padded(
    Table table, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    table.read_stored(column, start, count, out)
    doubles(0).store(out + count)
