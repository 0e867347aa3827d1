"""The mean and variance of each column, accurate however far the values lie from zero."""

from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from fastml._base.mapped import row_blocks
from fastml._base.threads import team_for
from fastml._native.columns.summaries import block_sums, sparse_sums


class Moments(NamedTuple):
    """Gaps are left out. A column with no weight has a mean and a variance of NaN."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, values: Any, weights: np.ndarray | None, n_jobs: int | None = None) -> Self:
        """For the values of Numbers. Infinity among them gives a variance that is not finite."""
        weights = None if weights is None else np.ascontiguousarray(weights)
        with np.errstate(all="ignore"):
            if sparse.issparse(values):
                return cls._merged(*_sparse_parts(values.tocsr(), weights))
            team = team_for(n_jobs, values.size / 8)
            sums = (
                block_sums(block, weights if weights is None else weights[rows], team)
                for rows, block in row_blocks(values)
            )
            return reduce(cls.merge, (cls._merged(*parts) for parts in sums))

    def merge(self, other: Self) -> Self:
        weights, means, variances = np.stack([self, other], axis=1)
        with np.errstate(all="ignore"):
            return self._merged(means, weights, np.zeros_like(means), np.where(weights > 0, variances * weights, 0))

    @classmethod
    def _merged(cls, origins: np.ndarray, weights: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> Self:
        """Each part has sums around an origin of its own. The total spread is that within parts plus that between."""
        weight, has_weight = weights.sum(axis=0), weights > 0
        origin = origins[0] if has_weight[0].all() else origins[weights.argmax(axis=0), np.arange(origins.shape[1])]
        shifts = np.divide(sums, weights, np.zeros_like(sums), where=has_weight)
        means = np.where(has_weight, origins - origin, 0) + shifts
        mean = (weights * means).sum(axis=0) / weight
        spread = (squares - sums * shifts + weights * (means - mean) ** 2).sum(axis=0)
        return cls(weight, origin + mean, np.maximum(spread, 0) / weight)


def _sparse_parts(matrix: Any, weights: np.ndarray | None) -> np.ndarray:
    """Two parts for each column: its stored entries, and its implicit zeros."""
    values, columns, starts = map(np.ascontiguousarray, (matrix.data, matrix.indices, matrix.indptr))
    parts, sums = np.zeros((4, 2, matrix.shape[1])), sparse_sums(values, columns, starts, weights, matrix.shape[1])
    total = matrix.shape[0] if weights is None else np.cumsum(weights)[-1]  # summed in the same order as the entries
    parts[:, 0], parts[1, 1] = sums[:4], np.maximum(total - sums[1] - sums[4], 0)
    return parts
