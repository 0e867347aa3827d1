"""The Hessian of a penalised loss, as a matrix when that is small and otherwise through products with the rows.

Vectors have the shape of the coefficients: a row for each output. `roots` are those of losses.pyx.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from fastml._base.caching import cached_property
from fastml._base.mapped import MappedRows
from fastml._base.sampling import Share
from fastml._convex.design import Design
from fastml._native.linear.descent import ColumnDescent, Descent, MatrixDescent
from fastml._native.linear.vectors import combine, inner

_MOST_IN_MATRIX, _MOST_PRECONDITIONED = 640, 1500
_MOST_INSTEAD_OF_COLUMNS = 3000
_MOST_ITERATIONS, _MOST_ON_SUPPORT = 400, 25
_LIGHT, _FEWEST_SAMPLED = 1e-4, 4000


class Curvature(Protocol):
    is_exact: bool  # whether `solve` is, whatever accuracy it is asked for

    def times(self, vector: np.ndarray) -> np.ndarray: ...

    def solve(self, target: np.ndarray, accuracy: float, free: np.ndarray | None = None) -> np.ndarray:
        """The step whose product is the target, in the free coordinates alone."""

    def descent(self, point: np.ndarray, slopes: np.ndarray, l1: np.ndarray, floors: np.ndarray) -> Descent: ...


def differentiate(
    design: Design, residuals: np.ndarray, roots: np.ndarray, l2: np.ndarray, *, for_descent: bool
) -> tuple[np.ndarray, Curvature]:
    """The gradient of the loss, and the Hessian with the penalty's."""
    outputs = len(residuals)
    if not (fits_in_matrix(design, outputs) or (for_descent and descends_on_matrix(design, outputs))):
        return design.weigh_rows(residuals), RowCurvature(design, roots, l2)
    if outputs == 1:
        gradient, (hessian,) = design.sums_and_grams(residuals, roots)
    else:
        first, second = np.triu_indices(outputs, 1)
        # A row bears on few of the pairs of classes, so sampling where it barely does saves most of the work.
        n_rows = design.share.total
        lightest = _LIGHT * design.peers.sum(inner(roots, roots)) / n_rows if n_rows > _FEWEST_SAMPLED else 0
        pairs = np.column_stack([first, second]).astype(np.intc)
        gradient, grams = design.sums_and_grams(residuals, roots, pairs, lightest)
        blocks = np.zeros((outputs, outputs, design.width, design.width))
        blocks[first, second] = blocks[second, first] = -grams
        blocks[range(outputs), range(outputs)] = -blocks.sum(axis=1)
        hessian = blocks.transpose(0, 2, 1, 3).reshape(l2.size, l2.size)
    return gradient, MatrixCurvature(hessian + np.diag(l2.ravel()))


def fits_in_matrix(design: Design, outputs: int) -> bool:
    size = design.width * outputs
    return size <= _MOST_IN_MATRIX and (not design.is_sparse or size**3 < 3000 * outputs * design.cells)


def descends_on_matrix(design: Design, outputs: int) -> bool:
    """Coordinate descent otherwise needs a copy of each whole column, which no peer has and a file may not allow."""
    size = (design.width - 1) * outputs
    if design.peers.size > 1 and size > _MOST_INSTEAD_OF_COLUMNS:
        raise ValueError(
            f"A distributed fit with an L1 penalty (l1_ratio > 0) or positive=True takes at most "
            f"{_MOST_INSTEAD_OF_COLUMNS:,} coefficients, and this one has {size:,}. Do without, or use fewer columns."
        )
    return size <= _MOST_INSTEAD_OF_COLUMNS and (design.peers.size > 1 or isinstance(design.values, MappedRows))


class Factor:
    """Cholesky's, of a positive semi-definite matrix scaled to a unit diagonal, with the least damping that works."""

    def __init__(self, matrix: np.ndarray, damping: float = 1e-14) -> None:
        diagonal = matrix.diagonal()
        self.scales = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        scaled, failed = matrix * self.scales * self.scales[:, None], True
        while failed:
            np.fill_diagonal(scaled, 1 + damping)
            (self.triangle, failed), damping = lapack.dpotrf(scaled.T), damping * 100

    def solve(self, target: np.ndarray) -> np.ndarray:
        """For a vector, or for each row of a matrix."""
        return np.ascontiguousarray(self.scales * lapack.dpotrs(self.triangle, (self.scales * target).T)[0].T)


class MatrixCurvature:
    is_exact = True

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix

    def times(self, vector: np.ndarray) -> np.ndarray:
        return (self.matrix @ vector.ravel()).reshape(vector.shape)

    def solve(self, target: np.ndarray, accuracy: float, free: np.ndarray | None = None) -> np.ndarray:
        if free is None:
            return Factor(self.matrix).solve(target.ravel()).reshape(target.shape)
        step, chosen = np.zeros(target.shape), np.flatnonzero(free)
        step[free] = Factor(self.matrix[chosen][:, chosen]).solve(target[free])
        return step

    def descent(self, point: np.ndarray, slopes: np.ndarray, l1: np.ndarray, floors: np.ndarray) -> Descent:
        diagonal = self.matrix.diagonal().copy()
        return MatrixDescent(self.matrix, point.ravel(), slopes.ravel(), diagonal, l1.ravel(), floors.ravel())


class RowCurvature:
    is_exact = False

    def __init__(self, design: Design, roots: np.ndarray, l2: np.ndarray) -> None:
        self.design, self.roots, self.l2 = design, roots, l2
        # A row's curvature is diag(own) - shared shared^T.
        self.shared = roots if len(roots) > 1 else None
        self.own = roots * roots.sum(axis=0)

    def times(self, vector: np.ndarray) -> np.ndarray:
        if self.shared is None:
            product = self.design.bend(vector, self.own)
        else:
            moves = self.design.times(vector)
            shared_moves = np.einsum("ki,ki->i", self.shared, moves)
            moves *= self.own
            product = self.design.weigh_rows(moves - self.shared * shared_moves)
        product += self.l2 * vector
        return product

    def solve(self, target: np.ndarray, accuracy: float, free: np.ndarray | None = None) -> np.ndarray:
        if free is None:
            return self._conjugate_gradients(target, accuracy, self._precondition, _MOST_ITERATIONS)
        if not free[:, :-1].any():
            return target * self._inverse_diagonal * free
        # The free columns are few, and their system is often singular: so take them out, and do not try for long.
        kept = np.append(np.flatnonzero(free[:, :-1].any(axis=0)), self.design.width - 1)
        part, step = RowCurvature(self.design.of_columns(kept[:-1]), self.roots, self.l2[:, kept]), np.zeros(free.shape)
        scales = self._inverse_diagonal.take(kept, axis=1) * free.take(kept, axis=1)
        wanted = target.take(kept, axis=1)
        step[:, kept] = part._conjugate_gradients(wanted, accuracy, scales.__mul__, _MOST_ON_SUPPORT)
        return step

    def _conjugate_gradients(
        self, target: np.ndarray, accuracy: float, precondition: Callable, most: int
    ) -> np.ndarray:
        step, residual = np.zeros(target.shape), target.copy()
        direction = precondition(residual)
        size = inner(residual, direction)
        enough = accuracy**2 * size
        for _ in range(most):
            product = self.times(direction)
            if (bend := inner(direction, product)) <= 0:
                break
            combine(step, 1, size / bend, direction)
            combine(residual, 1, -size / bend, product)
            eased = precondition(residual)
            size, last_size = inner(residual, eased), size
            if size <= enough:
                break
            combine(direction, size / last_size, 1, eased)
        return step

    def descent(self, point: np.ndarray, slopes: np.ndarray, l1: np.ndarray, floors: np.ndarray) -> Descent:
        flat = (array.ravel() for array in (self.l2, point, slopes, self._diagonal, l1, floors))
        return ColumnDescent(self.design.columns, np.sqrt(self.own), self.shared, *flat)

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        return residual * self._inverse_diagonal if self._sampled is None else self._sampled.solve(residual)

    @cached_property
    def _row_diagonals(self) -> np.ndarray:
        return self.own if self.shared is None else np.maximum(self.own - self.shared**2, 0)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.design.weigh_rows(self._row_diagonals, of_squares=True) + self.l2

    @cached_property
    def _inverse_diagonal(self) -> np.ndarray:
        return np.divide(1, self._diagonal, np.zeros(self.l2.shape), where=self._diagonal > 0)

    @cached_property
    def _sampled(self) -> Factor | None:
        """Dense columns are correlated, so precondition by the outputs' mean Hessian on rows drawn by curvature."""
        design = self.design
        if design.is_sparse or design.width > _MOST_PRECONDITIONED or design.share.total < 2 * design.width:
            return None
        weights, count = np.cumsum(self._row_diagonals.mean(axis=0)), 4 * design.width
        share = Share.of(design.peers.gather(weights[-1]), design.peers.rank)
        marks = share.own((np.arange(count) + 0.5) / count * share.total)
        sample = design.rows(np.searchsorted(weights[:-1], marks))
        gram, diagonal = design.peers.sum(sample.T @ sample) * (share.total / count), self._diagonal.mean(axis=0)
        sampled = gram.diagonal() + self.l2[0]
        np.fill_diagonal(gram, np.where(sampled < 0.5 * diagonal, diagonal, sampled))  # rare values go unsampled
        return Factor(gram, 1e-9)
