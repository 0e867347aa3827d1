"""The matrix A = [X - origin, bias] of a linear model, dense or sparse. Solvers see the rows only through this."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.caching import cached_property
from fastml._base.mapped import MappedRows, row_blocks
from fastml._base.numbers import CompressedRows, Numbers
from fastml._base.peers import Peers
from fastml._base.sampling import ALONE, Share, middle_row
from fastml._base.threads import serial_blas, team_for
from fastml._convex.reduction import Merged, Span, gram_of_rows
from fastml._native.linear.dense import DenseDesign
from fastml._native.linear.merging import merge_private_columns
from fastml._native.linear.sparse import SparseDesign
from fastml._native.linear.vectors import symmetric

MOST_SERIAL = 512
_DENSE_ENOUGH = 0.3
_MOST_SPANNED = 2000  # rows: the Gram matrix of more costs more passes than it saves
_FEWEST_SHARED = 500_000  # entries: with fewer, one fused pass beats two on threads
_NO_PAIRS, _ONE_PAIR = np.zeros((0, 2), np.intc), np.zeros((1, 2), np.intc)


class Design:
    """Arrays have a row for each output. `centre` picks an origin that keeps offsets from costing precision,
    or for dense rows may be that origin, which is rounded to their type.

    `merge` allows columns to be merged into fewer, which keeps the optimum only under a plain L2 penalty.

    Sums over rows take in those of the `peers`. Of the attributes, only `n_rows`, `values` and `team` differ by peer.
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
        peers: Peers = ALONE,
    ) -> None:
        values = numbers.values
        self.numbers, self.bias, self.n_rows, self.width = numbers, bias, values.shape[0], values.shape[1] + 1
        stored = values.nnz if sparse.issparse(values) else values.size
        counts, entries, dtypes = zip(*peers.gather((self.n_rows, stored, values.dtype)), strict=True)
        self.peers, self.share, self.dtype = peers, Share.of(counts, peers.rank), np.result_type(*set(dtypes))
        self.cells = self.share.total * values.shape[1]
        self.is_sparse = sum(entries) < _DENSE_ENOUGH * self.cells
        self.origin, self.in_float32 = np.zeros(values.shape[1]), in_float32
        self._reduction: Merged | Span | None = None
        self._is_wide = values.shape[1] > self.n_rows and peers.size == 1
        self.values: Any
        self._native = self._hold_sparse(centre, merge) if self.is_sparse else self._hold_dense(centre)
        if merge and self._is_wide and isinstance(self.values, np.ndarray) and self.n_rows <= _MOST_SPANNED:
            self._hold_span()
        self.team = team_for(n_jobs, self.cells / 2 * self.n_rows / self.share.total)

    def _hold_sparse(self, centre: bool | np.ndarray, merge: bool) -> SparseDesign:
        values = self.numbers.values
        self.values = CompressedRows.of(values[:] if isinstance(values, MappedRows) else values)
        if centre is not False:
            self.values, self.origin = self.values.centred_where_full(self.peers)
        if merge and self._is_wide:
            merged, (targets, shares) = merge_private_columns(self.values)
            self.values = CompressedRows(*merged)
            self._reduction = Merged(targets, shares, self.values.shape[1])
            self.width = self.values.shape[1] + 1
        self.cells = self.peers.sum(len(self.values.values) + self.n_rows)
        return SparseDesign(self.values, self.bias)

    def _hold_dense(self, centre: bool | np.ndarray) -> DenseDesign:
        values = self.numbers.values
        self.values = values = values.toarray() if sparse.issparse(values) else values
        if centre is True:
            self.origin = middle_row(values, self.peers)
        elif centre is not False:
            self.origin[:] = np.asarray(centre, values.dtype)
        return DenseDesign(MappedRows.of(values), self.origin, self.bias, self.in_float32, self.share.first)

    def _hold_span(self) -> None:
        with blas_for(self.n_rows):
            span = Span.of(self.values, self.origin, self.gram_of_rows())
        if span:
            self._reduction, self.values = span, span.coordinates
            self.width, self.cells = self.values.shape[1] + 1, self.values.size
            self._native = DenseDesign(MappedRows(self.values), np.zeros(self.width - 1), self.bias)

    def gram_of_rows(self) -> np.ndarray:
        """Without the bias."""
        if self.is_sparse:
            gram = (self.values.matrix() @ self.values.matrix().T).toarray()
        else:
            gram = gram_of_rows(self.values[:], self.origin)
        self.check(gram)
        return gram

    def times(self, coefs: np.ndarray) -> np.ndarray:
        """coefs @ A.T"""
        if coefs.shape[1:] != (self.width,) or not len(coefs):
            raise ValueError(f"The model's coefficients do not fit the {self.width - 1} columns of X.")
        return self._native.times(np.ascontiguousarray(coefs), self.team)

    def times_by_block(self, coefs: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """The same, for so many coefficients that the products with mapped rows might not fit in memory."""
        if not isinstance(self.values, MappedRows):
            yield slice(None), self.times(coefs)
            return
        for rows, block in row_blocks(self.values):
            part = DenseDesign(MappedRows(block), self.origin, self.bias)
            yield rows, part.times(np.ascontiguousarray(coefs), self.team)

    def weigh_rows(self, sides: np.ndarray, *, of_squares: bool = False) -> np.ndarray:
        """sides @ A, or sides @ A**2."""
        return self._total(self._native.sums(sides, None, _NO_PAIRS, self.team, of_squares)[0])[0]

    def bend(self, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(weights * (vectors @ A.T)) @ A"""
        if len(vectors) == 1 and (self.cells < _FEWEST_SHARED if self.is_sparse else self._lies_by_rows):
            return self._sum(self._native.bend(np.ascontiguousarray(vectors), weights[0], self.team))[0]
        return self.weigh_rows(weights * self.times(vectors))

    def sums_and_grams(
        self, sides: np.ndarray, roots: np.ndarray | None, pairs: np.ndarray = _ONE_PAIR, lightest: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """In one pass: sides @ A, and A.T @ diag(roots[k] * roots[l]) @ A for each pair. Roots of None are ones.

        Dense rows whose weight is below `lightest` may be sampled, with the same total weight.
        """
        sums, lower = self._total(*self._native.sums(sides, roots, pairs, self.team, lightest=lightest))
        return sums, symmetric(lower)

    def rows(self, chosen: Any) -> np.ndarray:
        """Some rows of A, dense."""
        block = self.values.matrix()[chosen].toarray() if self.is_sparse else self.values[chosen] - self._offsets
        return np.column_stack([block, np.full(len(block), self.bias)])

    @property
    def _lies_by_rows(self) -> bool:
        cells = MappedRows.of(self.values).cells
        return cells.strides[1] == cells.itemsize

    @property
    def _offsets(self) -> np.ndarray:
        """What is still to be subtracted from `values`."""
        return np.zeros(self.width - 1) if self._reduction or self.is_sparse else self.origin

    @cached_property
    def columns(self) -> Any:
        """A.T, with each column of A contiguous."""
        if self.is_sparse:
            values, rows, starts, _ = CompressedRows.of(self.values.matrix().T)
            values, rows = (
                np.append(values, np.full(self.n_rows, self.bias)),
                np.append(rows, np.arange(self.n_rows, dtype=np.int32)),
            )
            return CompressedRows(values, rows, np.append(starts, len(values)), (self.width, self.n_rows))
        columns = np.full((self.width, self.n_rows), float(self.bias))
        np.subtract(self.values[:].T, self._offsets[:, None], columns[:-1])
        return columns

    def of_columns(self, chosen: np.ndarray) -> "Design":
        return Design(self.numbers_of_columns(chosen), self.bias, centre=False, n_jobs=self.team.size)

    def numbers_of_columns(self, chosen: np.ndarray) -> Numbers:
        if self.is_sparse:
            return Numbers(self.columns.matrix()[chosen].T)
        return Numbers(self.values[:][:, chosen] - self._offsets[chosen])

    def in_plain_terms(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same model as coefficients and intercepts for X itself."""
        plain = self._reduction.expand(coefs[:, :-1]) if self._reduction else coefs[:, :-1].copy()
        return plain, coefs[:, -1] * self.bias - np.einsum("kj,j->k", plain, self.origin)

    def from_plain_terms(self, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        levels = intercepts + np.einsum("kj,j->k", coefs, self.origin)
        last = levels / self.bias if self.bias else np.zeros(len(coefs))
        return np.column_stack([self._reduction.reduce(coefs) if self._reduction else coefs, last])

    def _sum(self, *own: np.ndarray) -> tuple[np.ndarray, ...]:
        """Over the peers, as arrays that the solvers may change."""
        return own if self.peers.size == 1 else tuple(map(np.array, self.peers.sum(own)))

    def _total(self, *own: np.ndarray) -> tuple[np.ndarray, ...]:
        """The peer that holds a fault is the one to name it, but the total may yet overflow."""
        self.check(*own)
        totals = self._sum(*own)
        if totals[0] is not own[0]:
            self.check(*totals)
        return totals

    def check(self, *sums: np.ndarray) -> None:
        """A gap or an infinity anywhere spoils the sums, which saves a pass to look for them."""
        if not all(np.isfinite(array).all() for array in sums):
            self.numbers.refuse_non_finite()


def blas_for(size: int) -> AbstractContextManager:
    """BLAS's threads are worth waking only for a large matrix."""
    return serial_blas if size <= MOST_SERIAL else nullcontext()
