"""The Hessian of a penalised loss, as a matrix when that is small and otherwise through products with the rows.

Vectors have the shape of the coefficients: a row for each output. `roots` are those of losses.pyx.
"""

import numpy as np

from fastml._base.caching import cached_property
from fastml._base.mapped import MappedRows
from fastml._convex.design import Design
from fastml._convex.factor import Factor
from fastml._convex.krylov import Product, conjugate_gradients
from fastml._convex.preconditioners import MeanHessian, inverse_by_rows
from fastml._native.linear.descent import ColumnDescent, Descent, MatrixDescent
from fastml._native.linear.vectors import inner

_ALWAYS_NARROW, _MOST_IN_MATRIX, _MOST_INSTEAD_OF_COLUMNS = 100, 640, 3000
_MOST_ITERATIONS, _MOST_ON_SUPPORT = 400, 25
_LIGHT, _FEWEST_SAMPLED = 1e-4, 4000


class MatrixCurvature:
    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix

    def times(self, vector: np.ndarray) -> np.ndarray:
        return (self.matrix @ vector.ravel()).reshape(vector.shape)

    def solve(self, target: np.ndarray, accuracy: float) -> np.ndarray:
        """The step whose product is the target: exact, whatever the accuracy."""
        return Factor(self.matrix).solve(target.ravel()).reshape(target.shape)

    def descent(self, point: np.ndarray, slopes: np.ndarray, l1: np.ndarray, floors: np.ndarray) -> Descent:
        diagonal = self.matrix.diagonal().copy()
        return MatrixDescent(self.matrix, point.ravel(), slopes.ravel(), diagonal, l1.ravel(), floors.ravel())


class RowCurvature:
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

    def solve(self, target: np.ndarray, accuracy: float) -> np.ndarray:
        return conjugate_gradients(self.times, self._preconditioner(), target, accuracy, _MOST_ITERATIONS)

    def solve_within(self, free: np.ndarray, target: np.ndarray, accuracy: float) -> np.ndarray:
        """The free columns are few, and their system is often singular: so take them out, and do not try for long."""
        if not free[:, :-1].any():
            return target * self._inverse_diagonal * free
        kept = np.append(np.flatnonzero(free[:, :-1].any(axis=0)), self.design.width - 1)
        part, step = RowCurvature(self.design.of_columns(kept[:-1]), self.roots, self.l2[:, kept]), np.zeros(free.shape)
        scales, wanted = (self._inverse_diagonal * free).take(kept, axis=1), target.take(kept, axis=1)
        step[:, kept] = conjugate_gradients(part.times, scales.__mul__, wanted, accuracy, _MOST_ON_SUPPORT)
        return step

    def descent(self, point: np.ndarray, slopes: np.ndarray, l1: np.ndarray, floors: np.ndarray) -> Descent:
        flat = (array.ravel() for array in (self.l2, point, slopes, self._diagonal, l1, floors))
        return ColumnDescent(self.design.columns, self.own, self.shared, *flat)

    def _preconditioner(self) -> Product:
        if self.design.is_sparse:
            return self._inverse_diagonal.__mul__
        if inverse := inverse_by_rows(self.design, self.roots, self.l2):
            return inverse
        means = (array.mean(axis=0) for array in (self._row_diagonals, self.l2, self._diagonal))
        return MeanHessian(self.design, *means).inverse(len(self.l2))

    @cached_property
    def _row_diagonals(self) -> np.ndarray:
        return self.own if self.shared is None else np.maximum(self.own - self.shared**2, 0)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.design.weigh_rows(self._row_diagonals, of_squares=True) + self.l2

    @cached_property
    def _inverse_diagonal(self) -> np.ndarray:
        return np.divide(1, self._diagonal, np.zeros(self.l2.shape), where=self._diagonal > 0)


Curvature = MatrixCurvature | RowCurvature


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
        gradient, hessian = _differentiate_by_pairs(design, residuals, roots)
    hessian.flat[:: l2.size + 1] += l2.ravel()
    return gradient, MatrixCurvature(hessian)


def _differentiate_by_pairs(design: Design, residuals: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row bears on few of the pairs of classes, so sampling where it barely does saves most of the work."""
    outputs, n_rows = len(roots), design.share.total
    first, second = np.triu_indices(outputs, 1)
    lightest = _LIGHT * design.peers.sum(inner(roots, roots)) / n_rows if n_rows > _FEWEST_SAMPLED else 0
    pairs = np.column_stack([first, second]).astype(np.intc)
    gradient, grams = design.sums_and_grams(residuals, roots, pairs, lightest)
    blocks = np.zeros((outputs, design.width, outputs, design.width))
    blocks[first, :, second] = blocks[second, :, first] = -grams
    blocks[range(outputs), :, range(outputs)] = -blocks.sum(axis=2)
    return gradient, blocks.reshape(gradient.size, gradient.size)


def descends_on_all(design: Design, outputs: int) -> bool:
    """Rather than on some of the columns. Under an L1 penalty, no more of them matter than there are rows."""
    is_narrow = fits_in_matrix(design, outputs) and design.width <= max(2 * design.share.total, _ALWAYS_NARROW)
    return is_narrow or descends_on_matrix(design, outputs)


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
