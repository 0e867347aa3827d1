"""Lloyd's steps on sparse rows."""

cimport cython
from libc.stdint cimport int32_t

from fastml._native.common.rows cimport SparseRows, add_sparse, sparse_rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, first_best, load_doubles
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

cdef enum:
    BLOCK = 256  # rows


def nearest_centres(matrix, centres, Team team):
    """The first of the centres with the highest x.c - |c|^2 / 2."""
    cdef Assignment work = Assignment.__new__(Assignment)
    k, width = centres.shape
    scorers = np.zeros((width + 1, blocks(k, DOUBLE_LANES) * DOUBLE_LANES))
    scorers[:width, :k], scorers[width] = centres.T, -np.inf
    scorers[width, :k] = -0.5 * np.einsum("kj,kj->k", centres, centres)
    work.rows, work.scorers = sparse_rows_of(matrix), scorers
    work.labels = labels = np.empty(work.rows.count, np.int32)
    with nogil:
        team.run(<Task>Assignment.assign, work, blocks(work.rows.count, BLOCK))
    return labels


@cython.final
cdef class Assignment:
    cdef SparseRows rows
    cdef const double[:, ::1] scorers
    cdef int32_t[::1] labels

    cdef void assign(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef SparseRows rows = self.rows
        cdef Py_ssize_t row, entry, first
        cdef Doubles scores, best, places
        for row in range(block * BLOCK, min((block + 1) * BLOCK, rows.count)):
            best, places, first = doubles(-1e308), doubles(0), 0
            while first < self.scorers.shape[1]:
                scores = load_doubles(&self.scorers[rows.width, first])
                for entry in range(rows.starts[row], rows.starts[row + 1]):
                    scores = scores + load_doubles(&self.scorers[rows.columns[entry], first]) * rows.values[entry]
                places, best = (Vec[double].counting() + <double>first).where(scores > best, places), scores.max(best)
                first += DOUBLE_LANES
            self.labels[row] = first_best(best, places)


def sum_by_label(matrix, weights, labels, Py_ssize_t k, Team team):
    """For each cluster, the weighted sum of its rows and then its weight."""
    cdef Summation work = Summation.__new__(Summation)
    work.rows, work.weights, work.labels = sparse_rows_of(matrix), weights, labels
    work.sums = sums = np.zeros((k, work.rows.width + 1))
    work.n_groups = min(k, team.size)
    with nogil:
        team.run(<Task>Summation.add_group, work, work.n_groups)
    return sums


@cython.final
cdef class Summation:
    """A thread takes whole clusters, so each sum is in the order of the rows."""

    cdef SparseRows rows
    cdef const double[::1] weights
    cdef const int32_t[::1] labels
    cdef double[:, ::1] sums
    cdef Py_ssize_t n_groups

    cdef void add_group(self, Py_ssize_t group, int thread) noexcept nogil:
        cdef Py_ssize_t row, k = self.sums.shape[0]
        cdef Py_ssize_t first = group * k // self.n_groups, end = (group + 1) * k // self.n_groups
        for row in range(self.rows.count):
            if first <= self.labels[row] < end:
                self.sums[self.labels[row], self.rows.width] += self.weights[row]
                add_sparse(&self.rows, row, self.weights[row], False, &self.sums[self.labels[row], 0])


def measure_by_label(matrix, const double[:, ::1] centres, const int32_t[::1] labels):
    """The squared distance from each row to its centre: that of the columns it has, and then of the centre's rest."""
    cdef SparseRows rows = sparse_rows_of(matrix)
    cdef double[::1] norms = np.einsum("kj,kj->k", centres, centres)
    result = np.empty(rows.count)
    cdef double[::1] distances = result
    cdef Py_ssize_t row, entry
    cdef double own, rest, value
    with nogil:
        for row in range(rows.count):
            own, rest = 0, norms[labels[row]]
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                value = centres[labels[row], rows.columns[entry]]
                own, rest = own + (rows.values[entry] - value) ** 2, rest - value * value
            distances[row] = own + (rest if rest > 1e-15 * norms[labels[row]] else 0)
    return result
