"""Codes for values by their rank among a model's own thresholds, which are all that the model tells apart."""

cimport cython
from libc.stdint cimport UINT16_MAX, int32_t

from fastml._native.trees.cut_index cimport CutIndex

import numpy as np


@cython.final
cdef class ThresholdCodes:
    """A categorical feature is cut between all its categories, so that its codes stay as they are.

    There is no index when some feature has too many thresholds for two bytes.
    """

    def __init__(self, store, used, positions):
        owners = positions[store.split_feature]
        order = np.argsort(owners.astype(np.min_scalar_type(len(used))), kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=len(used)))])
        thresholds = store.threshold[order]
        cuts = [
            np.arange(count - 1) + 0.5 if count else np.unique(thresholds[start:stop])
            for count, start, stop in zip(store.n_categories[used].tolist(), starts, starts[1:])
        ]
        self.most_cuts = max(map(len, cuts), default=0)
        if self.most_cuts >= UINT16_MAX:
            return
        self.index = CutIndex(np.concatenate([[], *cuts]), np.cumsum([0, *map(len, cuts)]))
        self.ranks = ranks = np.empty(len(order), np.int32)
        ranks[order] = find_all(self.index, thresholds, starts)


cdef find_all(CutIndex index, const double[::1] values, const Py_ssize_t[::1] starts):
    cdef int32_t[::1] codes = np.empty(values.shape[0], np.int32)
    cdef Py_ssize_t column, start
    for column in range(starts.shape[0] - 1):
        start = starts[column]
        with cython.boundscheck(False):  # a column may have no splits
            index.find_bins(column, &values[start], starts[column + 1] - start, 0, &codes[start])
    return codes
