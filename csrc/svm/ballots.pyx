"""The vote among pairs of classes."""

from libc.math cimport fabs

import numpy as np


def count_wins(const double[:, :] decisions, Py_ssize_t n_classes, bint with_confidence):
    """Each class's wins, given a column for each pair that is positive for its first class.

    The confidence adds less than a third either way, so it orders only the classes that tie.
    """
    if 2 * decisions.shape[1] != n_classes * (n_classes - 1):
        raise ValueError(f"The model's {decisions.shape[1]} intercepts do not fit its {n_classes} classes.")
    result = np.zeros((decisions.shape[0], n_classes))
    cdef double[:, ::1] wins = result
    cdef double[::1] totals = np.zeros(n_classes)
    cdef Py_ssize_t row, first, second, pair
    cdef double decision
    with nogil:
        for row in range(decisions.shape[0]):
            pair = 0
            for first in range(n_classes):
                for second in range(first + 1, n_classes):
                    decision, pair = decisions[row, pair], pair + 1
                    wins[row, second + (first - second) * (decision > 0)] += 1
                    totals[first] += decision
                    totals[second] -= decision
                if with_confidence:
                    wins[row, first] += totals[first] / (3 * (fabs(totals[first]) + 1))
                totals[first] = 0
    return result
