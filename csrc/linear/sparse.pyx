"""The products of dense.pyx, for A = [X, bias] with X in compressed rows."""

cimport cython
from libc.stdint cimport int32_t

from fastml._native.common.rows cimport SparseRows, add_sparse, sparse_dot, sparse_rows_of
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

from fastml._native.linear.vectors import add_shares

cdef enum:
    ENTRIES_PER_SHARE = 1 << 17


@cython.final
cdef class SparseDesign:
    cdef object matrix
    cdef SparseRows rows
    cdef double bias

    def __init__(self, matrix, double bias):
        self.matrix, self.rows, self.bias = matrix, sparse_rows_of(matrix), bias

    def times(self, coefs, Team team):
        cdef Pass work = Pass(self, len(coefs), 256, team)
        work.coefs = np.ascontiguousarray(coefs.T)
        work.products = products = np.empty((self.rows.count, work.outputs))
        with nogil:
            team.run(<Task>Pass.multiply, work, work.n_shares)
        return np.ascontiguousarray(products.T)

    def bend(self, const double[:, ::1] vector, const double[::1] weights, Team team):
        """(weights * (vector @ A.T)) @ A, for one output, in one pass."""
        cdef SparseRows rows = self.rows
        result = np.zeros((1, rows.width + 1))
        cdef double[::1] product = result[0]
        cdef Py_ssize_t row
        cdef double side, total = 0, offset = self.bias * vector[0, rows.width]
        with nogil:
            for row in range(rows.count):
                if weights[row]:
                    side = weights[row] * (offset + sparse_dot(&rows, row, &vector[0, 0]))
                    add_sparse(&rows, row, side, False, &product[0])
                    total += side
        product[rows.width] = self.bias * total
        return result

    def sums(
        self, sides, const double[:, ::1] roots, const int[:, ::1] pairs, Team team, bint of_squares=False, lightest=0
    ):
        """A sparse row is cheap, so none is left out for being light."""
        cdef Py_ssize_t width = self.rows.width + 1
        cdef Py_ssize_t cells = width * (len(sides) + pairs.shape[0] * width)
        cdef Pass work = Pass(self, len(sides), max(1, min(16, self.rows.starts[self.rows.count] // cells)), team)
        work.sides, work.roots, work.pairs = np.ascontiguousarray(sides.T), roots, pairs
        work.of_squares = of_squares
        work.totals = totals = np.zeros((work.n_shares, width, work.outputs))
        work.grams = grams = np.zeros((work.n_shares, pairs.shape[0], width, width))
        with nogil:
            team.run(<Task>Pass.add_up, work, work.n_shares)
        return np.ascontiguousarray(add_shares(totals, team).T), add_shares(grams, team)


@cython.final
cdef class Pass:
    """Here the outputs of a row or a column lie side by side."""

    cdef SparseRows rows
    cdef double bias
    cdef Py_ssize_t n_shares, outputs
    cdef const double[:, ::1] coefs, sides, roots
    cdef const int[:, ::1] pairs
    cdef bint of_squares
    cdef double[:, ::1] products
    cdef double[:, :, ::1] totals
    cdef double[:, :, :, ::1] grams

    def __init__(self, SparseDesign design, Py_ssize_t outputs, Py_ssize_t most_shares, Team team):
        self.rows, self.bias, self.outputs = design.rows, design.bias, outputs
        self.n_shares = min(most_shares, blocks(self.rows.starts[self.rows.count] * outputs + 1, ENTRIES_PER_SHARE))

    cdef inline Py_ssize_t start_of(self, Py_ssize_t share) noexcept nogil:
        return share * self.rows.count // self.n_shares

    cdef void multiply(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef SparseRows rows = self.rows
        cdef Py_ssize_t row, entry, k, outputs = self.outputs
        cdef const double* coefs = &self.coefs[0, 0]
        cdef double* products = &self.products[0, 0]
        cdef double offset = self.bias * coefs[rows.width]
        if outputs == 1:
            for row in range(self.start_of(share), self.start_of(share + 1)):
                products[row] = offset + sparse_dot(&rows, row, coefs)
            return
        for row in range(self.start_of(share), self.start_of(share + 1)):
            products = &self.products[row, 0]
            for k in range(outputs):
                products[k] = self.bias * coefs[rows.width * outputs + k]
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                add_multiple(products, rows.values[entry], coefs + rows.columns[entry] * outputs, outputs)

    @cython.boundscheck(False)  # there may be no sides
    cdef void add_up(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef SparseRows rows = self.rows
        cdef Py_ssize_t row, entry, pair, outputs = self.outputs
        cdef double* totals = &self.totals[share, 0, 0]
        cdef const double* sides
        cdef bint of_squares = self.of_squares
        cdef double value, weight = 1, bias = self.bias * self.bias if self.of_squares else self.bias
        for row in range(self.start_of(share), self.start_of(share + 1)):
            sides = &self.sides[0, 0] + row * outputs
            add_multiple(totals + rows.width * outputs, bias, sides, outputs)
            if outputs == 1:
                add_sparse(&rows, row, sides[0], of_squares, totals)
            for entry in range(rows.starts[row], rows.starts[row + 1] if outputs > 1 else 0):
                value = rows.values[entry] * rows.values[entry] if of_squares else rows.values[entry]
                add_multiple(totals + rows.columns[entry] * outputs, value, sides, outputs)
            for pair in range(self.pairs.shape[0]):
                if self.roots is not None:
                    weight = self.roots[self.pairs[pair, 0], row] * self.roots[self.pairs[pair, 1], row]
                if weight:
                    self.add_outer_product(row, weight, &self.grams[share, pair, 0, 0])

    cdef void add_outer_product(self, Py_ssize_t row, double weight, double* gram) noexcept nogil:
        cdef Py_ssize_t i, j, first = self.rows.starts[row], last = self.rows.width, width = last + 1
        cdef const int32_t* columns = self.rows.columns
        cdef const double* values = self.rows.values
        cdef double weighted
        for i in range(first, self.rows.starts[row + 1]):
            weighted = weight * values[i]
            for j in range(first, i + 1):
                gram[max(columns[i], columns[j]) * width + min(columns[i], columns[j])] += weighted * values[j]
            gram[last * width + columns[i]] += weighted * self.bias
        gram[last * width + last] += weight * self.bias * self.bias


cdef inline void add_multiple(double* totals, double factor, const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        totals[k] += factor * values[k]
