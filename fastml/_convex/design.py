"""The matrix A = [X - origin, bias] of a linear model, dense or sparse. Solvers see the rows only through this."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.numbers import CompressedRows, Numbers
from fastml._base.sampling import middle_row
from fastml._base.threads import team_for
from fastml._native.linear.dense import DenseDesign
from fastml._native.linear.merging import merge_private_columns
from fastml._native.linear.sparse import SparseDesign

_DENSE_ENOUGH = 0.3
_FEWEST_SHARED = 500_000  # entries: with fewer, one fused pass beats two on threads
_NO_PAIRS, _ONE_PAIR = np.zeros((0, 2), np.intc), np.zeros((1, 2), np.intc)


class Design:
    """Arrays have a row for each output. `centre` picks an origin that keeps offsets from costing precision,
    or for dense rows may be that origin, which is rounded to their type.

    `merge` allows sparse columns to be merged, which keeps the optimum only under a plain L2 penalty.
    """

    def __init__(
        self,
        numbers: Numbers,
        bias: float,
        *,
        centre: bool | np.ndarray,
        n_jobs: int | None = None,
        merge: bool = False,
        in_float32: bool = False,
    ) -> None:
        values = numbers.values
        self.numbers, self.bias, self.n_rows, self.width = numbers, bias, values.shape[0], values.shape[1] + 1
        self.is_sparse = sparse.issparse(values) and values.nnz < _DENSE_ENOUGH * self.n_rows * values.shape[1]
        self.origin, self.in_float32 = np.zeros(values.shape[1]), in_float32
        self._native: DenseDesign | SparseDesign
        self._merged: tuple[np.ndarray, np.ndarray] | None = None
        if self.is_sparse:
            self.values: Any = CompressedRows.of(values)
            if centre is not False:
                self.values, self.origin = self.values.centred_where_full()
            if merge and values.shape[1] > self.n_rows:
                merged, self._merged = merge_private_columns(self.values)
                self.values = CompressedRows(*merged)
                self.width = self.values.shape[1] + 1
            self._native, self.cells = SparseDesign(self.values, bias), len(self.values.values) + self.n_rows
        else:
            self.values = values = values.toarray() if sparse.issparse(values) else values
            if centre is not False:
                self.origin = middle_row(values) if centre is True else np.asarray(centre, values.dtype).astype(float)
            self._native, self.cells = DenseDesign(values, self.origin, bias, in_float32), values.size
        self.team = team_for(n_jobs, self.cells / 2)

    def times(self, coefs: np.ndarray) -> np.ndarray:
        """coefs @ A.T"""
        return self._native.times(np.ascontiguousarray(coefs), self.team)

    def weigh_rows(self, sides: np.ndarray, *, of_squares: bool = False) -> np.ndarray:
        """sides @ A, or sides @ A**2."""
        return self._checked(self._native.sums(sides, None, _NO_PAIRS, self.team, of_squares)[0])

    def bend(self, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(weights * (vectors @ A.T)) @ A"""
        if isinstance(self._native, SparseDesign) and len(vectors) == 1 and self.cells < _FEWEST_SHARED:
            return self._native.bend(np.ascontiguousarray(vectors), weights[0])
        return self.weigh_rows(weights * self.times(vectors))

    def sums_and_grams(
        self, sides: np.ndarray, roots: np.ndarray | None, pairs: np.ndarray = _ONE_PAIR, lightest: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """In one pass: sides @ A, and A.T @ diag(roots[k] * roots[l]) @ A for each pair. Roots of None are ones.

        Dense rows whose weight is below `lightest` may be sampled, with the same total weight.
        """
        sums, lower = self._native.sums(sides, roots, pairs, self.team, False, lightest)
        grams = np.where(np.tri(self.width, dtype=bool), lower, lower.transpose(0, 2, 1))
        return self._checked(sums), self._checked(grams)

    def rows(self, chosen: Any) -> np.ndarray:
        """Some rows of A, dense."""
        block = self.values.matrix()[chosen].toarray() if self.is_sparse else self.values[chosen] - self.origin
        return np.column_stack([block, np.full(len(block), self.bias)])

    @cached_property
    def columns(self) -> Any:
        """A.T, with each column of A contiguous."""
        if self.is_sparse:
            biases = sparse.csr_array(np.full((1, self.n_rows), self.bias))
            return CompressedRows.of(sparse.vstack([self.values.matrix().T.tocsr(), biases]))
        columns = np.full((self.width, self.n_rows), float(self.bias))
        np.subtract(self.values.T, self.origin[:, None], columns[:-1])
        return columns

    def of_columns(self, chosen: np.ndarray) -> "Design":
        columns = self.columns.matrix()[chosen] if self.is_sparse else self.columns[chosen]
        return Design(Numbers(columns.T), self.bias, centre=False, n_jobs=self.team.size)

    def in_plain_terms(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same model as coefficients and intercepts for X itself."""
        plain = coefs[:, :-1].copy() if self._merged is None else coefs.take(self._merged[0], axis=1) * self._merged[1]
        return plain, coefs[:, -1] * self.bias - np.einsum("kj,j->k", plain, self.origin)

    def from_plain_terms(self, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        last = (
            (intercepts + np.einsum("kj,j->k", coefs, self.origin)) / self.bias if self.bias else np.zeros(len(coefs))
        )
        if self._merged is not None:
            targets, shares = self._merged
            coefs = np.array([np.bincount(targets, row * shares, self.width - 1) for row in coefs])
        return np.column_stack([coefs, last])

    def _checked(self, sums: np.ndarray) -> np.ndarray:
        """A gap or an infinity anywhere spoils the sums, which saves a pass to look for them."""
        if not np.isfinite(sums).all():
            self.numbers.refuse_non_finite()
        return sums


def predict_linear(numbers: Numbers, coefs: np.ndarray, intercepts: Any) -> np.ndarray:
    """X @ coefs.T + intercepts."""
    joined = np.empty((len(coefs), coefs.shape[1] + 1))
    joined[:, :-1], joined[:, -1] = coefs, intercepts
    predictions = Design(numbers, 1, centre=False).times(joined)
    if not np.isfinite(predictions).all():
        numbers.refuse_non_finite()
    return predictions.T
