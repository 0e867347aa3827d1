"""Fewer columns for the same problem, under an L2 penalty: the best coefficients are a combination of the rows.

A reduction's `expand` takes coefficients of the new columns to those of the old, and its `reduce` takes them back.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from fastml._base.mapped import MappedRows
from fastml._base.threads import serial_blas
from fastml._native.common.team import Team
from fastml._native.linear.dense import DenseDesign
from fastml._native.linear.vectors import symmetric

_RESOLVED = 1e-9  # of the longest row's square: what is left of a row below this is blurred by rounding
_CELLS_AT_ONCE = 1 << 16


def gram_of_rows(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Of values - origin, which exists only a block of columns at a time."""
    upper, step = np.zeros((len(values),) * 2, order="F"), max(_CELLS_AT_ONCE // len(values), 256)
    with np.errstate(all="ignore"):  # the caller names the cause
        for first in range(0, len(origin), step):
            block = np.subtract(values[:, first : first + step], origin[first : first + step], order="C")
            blas.dsyrk(1, block.T, 1, upper, trans=True, overwrite_c=True)
    return symmetric(upper.T[None])[0]


class Merged(NamedTuple):
    """Sparse columns, as merging.pyx leaves them."""

    targets: np.ndarray
    shares: np.ndarray
    width: int

    def expand(self, coefs: np.ndarray) -> np.ndarray:
        return coefs.take(self.targets, axis=1) * self.shares

    def reduce(self, coefs: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.targets, row * self.shares, self.width) for row in coefs])


class Span(NamedTuple):
    """Wide dense rows in an orthonormal basis of their own span, which Cholesky's factor of their Gram matrix holds."""

    rows: DenseDesign  # the old ones
    coordinates: np.ndarray  # of every row
    leaders: np.ndarray  # independent rows, whose coordinates form a lower triangle

    @classmethod
    def of(cls, values: np.ndarray, origin: np.ndarray, gram: np.ndarray) -> Self | None:
        """None if the Gram matrix has lost something, as when one column dwarfs the others."""
        triangle, order, rank, _ = lapack.dpstrf(gram.T, _RESOLVED * gram.diagonal().max())
        if not rank:
            return None
        coordinates, others = np.triu(triangle[:rank]).T[np.argsort(order)], order[rank:] - 1
        span = cls(DenseDesign(MappedRows(values), origin, 0), coordinates, order[:rank] - 1)
        if not len(others):
            return span
        rows = values - origin
        errors = abs(span._as_combinations(coordinates[others]) @ rows - rows[others])
        return span if (errors <= _RESOLVED * abs(rows).max(axis=0)).all() else None

    def expand(self, coefs: np.ndarray) -> np.ndarray:
        return self.rows.sums(self._as_combinations(coefs), None, np.zeros((0, 2), np.intc), Team(1))[0][:, :-1].copy()

    def reduce(self, coefs: np.ndarray) -> np.ndarray:
        products = self.rows.times(np.pad(np.ascontiguousarray(coefs), [(0, 0), (0, 1)]), Team(1))
        return self._solve(products[:, self.leaders], "N")

    def _as_combinations(self, vectors: np.ndarray) -> np.ndarray:
        """How much of each row the vectors with these coordinates hold."""
        amounts = np.zeros((len(vectors), len(self.coordinates)))
        amounts[:, self.leaders] = self._solve(vectors, "T")
        return amounts

    def _solve(self, sides: np.ndarray, trans: str) -> np.ndarray:
        with serial_blas:
            return solve_triangular(self.coordinates[self.leaders], sides.T, trans, lower=True, check_finite=False).T
