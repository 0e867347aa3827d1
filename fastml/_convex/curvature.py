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
_MOST_CELLS_IN_KERNEL, _LARGEST_IN_KERNEL = 1 << 24, 1e11
_MOST_ITERATIONS, _MOST_ON_SUPPORT = 400, 25
_LEADERS = 31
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
    if not uses_matrix(design, outputs, for_descent=for_descent):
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


def uses_matrix(design: Design, outputs: int, *, for_descent: bool) -> bool:
    return fits_in_matrix(design, outputs) or (for_descent and descends_on_matrix(design, outputs))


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
            (self.triangle, failed), damping = lapack.dpotrf(scaled.T, clean=False), damping * 100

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
            return self._conjugate_gradients(target, accuracy, self._preconditioner(), _MOST_ITERATIONS)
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
        return ColumnDescent(self.design.columns, self.own, self.shared, *flat)

    def _preconditioner(self) -> Callable:
        """Dense columns are correlated, so their diagonal is not enough."""
        if self.design.is_sparse:
            return self._inverse_diagonal.__mul__
        width, n_rows = self.design.width, self.design.share.total
        is_tall = width <= min(_MOST_PRECONDITIONED, n_rows / 2) and width**2 <= _LEADERS * n_rows * len(self.l2)
        return self._inverse_by_rows() or (self._inverse_of_sample() if is_tall else self._inverse_by_leaders())

    @cached_property
    def _row_diagonals(self) -> np.ndarray:
        return self.own if self.shared is None else np.maximum(self.own - self.shared**2, 0)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.design.weigh_rows(self._row_diagonals, of_squares=True) + self.l2

    @cached_property
    def _inverse_diagonal(self) -> np.ndarray:
        return np.divide(1, self._diagonal, np.zeros(self.l2.shape), where=self._diagonal > 0)

    def _inverse_by_rows(self) -> Callable | None:
        """Few rows bear on a hinge's curvature, and rough steps throw them in and out. Woodbury's identity is exact."""
        design, penalties = self.design, self.l2.mean(axis=0)
        if design.peers.size > 1 or not penalties.all():
            return None
        bearing = np.count_nonzero(self.roots, axis=0)
        rank = (bearing if self.shared is None else np.maximum(bearing - 1, 0)).sum()
        if not 0 < rank <= min(self.l2.size, _MOST_PRECONDITIONED, _MOST_CELLS_IN_KERNEL / design.width):
            return None
        chosen = np.flatnonzero(bearing)
        owners, mixes = _rank_one_terms(self.roots[:, chosen])
        rows = design.rows(chosen)
        # The rounding of a very long column would outweigh the others, so it takes a stiffer penalty here.
        longest = np.einsum("ij,ij->j", rows, rows) * self.own.max()
        scales = np.maximum(penalties, longest / _LARGEST_IN_KERNEL) ** -0.5
        rows *= scales
        kernel, rows = (rows @ rows.T)[owners].take(owners, axis=1) * (mixes @ mixes.T), rows[owners]
        factor = Factor(kernel + np.eye(len(kernel)))

        def solve(target: np.ndarray) -> np.ndarray:
            scaled = target * scales
            amounts = factor.solve(np.einsum("ik,ik->i", rows @ scaled.T, mixes))
            return (scaled - (mixes.T * amounts) @ rows) * scales

        return solve

    def _inverse_by_leaders(self) -> Callable:
        """Of the outputs' mean Hessian, taken to be diagonal once the heaviest columns and the bias are eliminated."""
        design, l2, diagonal = self.design, self.l2.mean(axis=0), self._diagonal.mean(axis=0)
        leaders = np.append(np.argsort(-diagonal[:-1])[:_LEADERS], design.width - 1)
        units = (leaders[:, None] == np.arange(design.width)).astype(float)
        strip = design.bend(units, self._row_diagonals.mean(axis=0, keepdims=True)) + units * l2
        factor = Factor(strip[:, leaders], 1e-9)
        slopes = factor.solve(strip.T)
        left = np.maximum(diagonal - np.einsum("jk,kj->j", slopes, strip), 1e-9 * diagonal)
        scales = np.divide(~units.any(axis=0), left, np.zeros(design.width), where=left > 0)

        def solve(target: np.ndarray) -> np.ndarray:
            step = (target - target[:, leaders] @ slopes.T) * scales
            step[:, leaders] = factor.solve(target[:, leaders]) - step @ slopes
            return step

        return solve

    def _inverse_of_sample(self) -> Callable:
        """Of the outputs' mean Hessian on rows drawn by curvature."""
        design = self.design
        weights, count = np.cumsum(self._row_diagonals.mean(axis=0)), 4 * design.width
        share = Share.of(design.peers.gather(weights[-1]), design.peers.rank)
        marks = share.own((np.arange(count) + 0.5) / count * share.total)
        drawn, times = np.unique(np.searchsorted(weights[:-1], marks), return_counts=True)
        sample = design.rows(drawn) * np.sqrt(times)[:, None]
        gram, diagonal = design.peers.sum(sample.T @ sample) * (share.total / count), self._diagonal.mean(axis=0)
        sampled = gram.diagonal() + self.l2[0]
        np.fill_diagonal(gram, np.where(sampled < 0.5 * diagonal, diagonal, sampled))  # rare values go unsampled
        return Factor(gram, 1e-9).solve


def _rank_one_terms(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows, a vector over the outputs for each): a row's curvature is the sum of its vectors' outer products."""
    if len(roots) == 1:
        return np.arange(roots.shape[1]), roots.T
    tails = np.cumsum(roots[::-1], axis=0)[::-1]
    outputs, rows = np.nonzero(roots[:-1] * tails[1:])  # each sets one output against all the later ones
    later, every = tails[outputs + 1, rows], np.arange(len(roots))
    mixes = (every == outputs[:, None]) - (every > outputs[:, None]) * roots.T[rows] / later[:, None]
    return rows, mixes * np.sqrt(tails[0, rows] * roots[outputs, rows] * later / tails[outputs, rows])[:, None]
