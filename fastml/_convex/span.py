"""Fewer columns for the same problem, under an L2 penalty: the best coefficients are a combination of the rows.

So dense rows that are fewer than their columns can be written in an orthonormal basis of their own span. Cholesky's
factor of their Gram matrix holds just that.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fastml._base.threads import serial_blas

_RESOLVED = 1e-9  # of the longest row's square: what is left of a row below this is blurred by rounding
_CELLS_AT_ONCE = 1 << 16


def gram_of_rows(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Of values - origin, which exists only a block of columns at a time."""
    gram, step = np.zeros((len(values), len(values))), max(_CELLS_AT_ONCE // len(values), 2 * len(values))
    with np.errstate(all="ignore"):  # the caller names the cause
        for first in range(0, len(origin), step):
            block = values[:, first : first + step] - origin[first : first + step]
            gram += block @ block.T
    return gram


class Span(NamedTuple):
    coordinates: np.ndarray  # of every row
    leaders: np.ndarray  # independent rows, whose coordinates form a lower triangle

    @classmethod
    def of(cls, values: np.ndarray, origin: np.ndarray, gram: np.ndarray) -> Self | None:
        """None if the Gram matrix has lost something, as when one column dwarfs the others."""
        triangle, order, rank, _ = lapack.dpstrf(gram.T, _RESOLVED * gram.diagonal().max())
        if not rank:
            return None
        span, others = cls(np.triu(triangle[:rank]).T[np.argsort(order)], order[:rank] - 1), order[rank:] - 1
        if not len(others):
            return span
        rows = values - origin
        errors = abs(span.as_combinations(span.coordinates[others]) @ rows - rows[others])
        return span if (errors <= _RESOLVED * abs(rows).max(axis=0)).all() else None

    def as_combinations(self, vectors: np.ndarray) -> np.ndarray:
        """How much of each row the vectors with these coordinates hold."""
        amounts = np.zeros((len(vectors), len(self.coordinates)))
        amounts[:, self.leaders] = self._solve(vectors, "T")
        return amounts

    def from_products(self, products: np.ndarray) -> np.ndarray:
        """The coordinates of the vectors that have these products with the rows."""
        return self._solve(products[:, self.leaders], "N")

    def _solve(self, sides: np.ndarray, trans: str) -> np.ndarray:
        with serial_blas:
            return solve_triangular(self.coordinates[self.leaders], sides.T, trans, lower=True, check_finite=False).T
