"""Predictions from neighbours' rows. Weights of None are equal."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def share_votes(
    const int64_t[:, ::1] rows, const double[:, ::1] weights, const int32_t[::1] labels, Py_ssize_t n_classes
):
    result = np.zeros((rows.shape[0], n_classes))
    cdef double[:, ::1] shares = result
    cdef Py_ssize_t i, j
    cdef double total
    with nogil:
        for i in range(rows.shape[0]):
            total = count_votes(rows, weights, labels, i, &shares[i, 0])
            for j in range(n_classes):
                shares[i, j] /= total
    return result


def elect(const int64_t[:, ::1] rows, const double[:, ::1] weights, const int32_t[::1] labels, Py_ssize_t n_classes):
    """The first class with the largest share, without a column for each class."""
    result = np.empty(rows.shape[0], np.int32)
    cdef int32_t[::1] winners = result
    cdef double[::1] votes = np.zeros(n_classes)
    cdef Py_ssize_t i, j, label
    cdef double total, share, most
    with nogil:
        for i in range(rows.shape[0]):
            total, most = count_votes(rows, weights, labels, i, &votes[0]), 0
            for j in range(rows.shape[1]):
                label = labels[rows[i, j]]
                share, votes[label] = votes[label] / total, 0
                if share > most or (share == most and label < winners[i]):
                    most, winners[i] = share, label
    return result


cdef inline double count_votes(
    const int64_t[:, ::1] rows, const double[:, ::1] weights, const int32_t[::1] labels, Py_ssize_t i, double* votes
) noexcept nogil:
    cdef double weight, total = 0
    cdef Py_ssize_t j
    for j in range(rows.shape[1]):
        weight = 1 if weights is None else weights[i, j]
        votes[labels[rows[i, j]]] += weight
        total += weight
    return total


def average(const int64_t[:, ::1] rows, const double[:, ::1] weights, const double[:, ::1] targets):
    result = np.empty((rows.shape[0], targets.shape[1]))
    cdef double[:, ::1] means = result
    cdef Py_ssize_t i, j, output
    cdef double weight, total, weighted
    with nogil:
        for i in range(rows.shape[0]):
            for output in range(targets.shape[1]):
                total = weighted = 0
                for j in range(rows.shape[1]):
                    weight = 1 if weights is None else weights[i, j]
                    total, weighted = total + weight, weighted + weight * targets[rows[i, j], output]
                means[i, output] = weighted / total
    return result
