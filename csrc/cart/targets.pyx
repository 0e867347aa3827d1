"""What a tree predicts, and the impurity that it lowers.

Every impurity but ABSOLUTE depends on a node only through its weight W and its weighted sums S[d]. Up to a constant,

    SQUARES = -sum(S[d]^2) / W        ENTROPY = POISSON = -sum(S[d] log(S[d] / W))
"""

cimport cython
from libc.math cimport log

from fastml._native.common.simd cimport DOUBLE_LANES
from fastml._native.common.team cimport blocks

import numpy as np


@cython.final
cdef class Targets:
    """`y` has a column for each output. `n_classes` has an entry for each, or none when they are numbers."""

    def __init__(self, y, n_classes, Impurity impurity):
        cdef Py_ssize_t count
        self.impurity, self.is_classes = impurity, len(n_classes) > 0
        self.n_values = self.width = sum(n_classes) or y.shape[1]
        if y.shape[1] == 1 and self.width == 1 + self.is_classes and impurity == SQUARES:
            self.form, self.width, self.y = SCALAR, 1, np.ascontiguousarray(y, np.float64)
        elif len(n_classes) == 1:
            self.form, self.labels = LABELS, np.ascontiguousarray(y[:, 0], np.int32)
        elif self.is_classes:
            self.form = VECTORS
            self.y = np.hstack([np.equal.outer(column, range(size)) * 1.0 for column, size in zip(y.T, n_classes)])
        else:
            self.form, self.y = VECTORS, np.ascontiguousarray(y, np.float64)
        self.stride = 1 + (1 if self.form == SCALAR else blocks(self.width, DOUBLE_LANES) * DOUBLE_LANES)
        for count in range(len(y) + 1 if impurity == ENTROPY else 0):
            self.whole_x_log_x.push_back(count * log(count) if count else 0)
