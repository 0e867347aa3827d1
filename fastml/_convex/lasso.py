"""Half the sum of squares, plus l1 |coefs|_1 + l2 |coefs|^2 / 2."""

from typing import NamedTuple

import numpy as np

from fastml._base.threads import serial_blas
from fastml._convex.curvature import Curvature, MatrixCurvature, RowCurvature, descends_on_matrix
from fastml._convex.sparsity import SparseQuadratic
from fastml._convex.squares import Squares

_ALWAYS_IN_GRAM, _MOST_IN_GRAM = 256, 1000
_ROUNDING = 1e-14


class Fit(NamedTuple):
    coefs: np.ndarray
    sweeps: int
    converged: bool
    duality_gap: float


def solve_lasso(
    problem: Squares, output: int, start: np.ndarray, l1: float, l2: float, positive: bool, tolerance: float, most: int
) -> Fit:
    """For one output. Ends when no coefficient would move the fit by tolerance / 100 of the target's length."""
    target, width = problem.targets[output : output + 1], problem.width
    total = problem.sum_of_squares(target)[0]
    curvature: Curvature
    if width <= np.clip(3 * problem.total_rows, _ALWAYS_IN_GRAM, _MOST_IN_GRAM) or descends_on_matrix(
        problem.design, 1
    ):
        gram, sides = problem.normal_equations
        side, curvature, point = sides[output : output + 1], MatrixCurvature(gram + l2 * np.eye(width)), start[None]
    else:  # the intercept is then a coefficient like the others, but with no penalty
        roots = np.ones((1, problem.n_rows)) if problem.roots is None else problem.roots
        side, point = problem.design.weigh_rows(target * roots**2), np.append(start, -start @ problem.means)[None]
        curvature = RowCurvature(problem.design, roots, np.append(np.full(width, l2), 0)[None])
    is_penalised = np.arange(point.size)[None] < width
    floors = np.where(is_penalised & positive, 0, -np.inf)
    point = np.maximum(point, floors)

    def duality_gap(point: np.ndarray) -> float:
        """The dual point is the residual, shrunk until no column pulls harder than l1."""
        pulls = side - curvature.times(point)
        explained, overlap = (point * side).sum(), (point * pulls).sum()
        strongest = (pulls if positive else abs(pulls))[is_penalised].max()
        shrink = l1 / strongest if strongest > l1 > 0 else 1
        squares = total - explained - overlap
        gap = (1 + shrink**2) * squares / 2 + l1 * abs(point[is_penalised]).sum() - shrink * (total - explained)
        return max(gap, 0)

    enough = max(tolerance / 100, _ROUNDING) * total**0.5
    with serial_blas:
        # The gap bounds half the squared distance to the best fit, if there is an L1 penalty and no free intercept.
        if l1 and start.any() and is_penalised.all() and duality_gap(point) + _ROUNDING * total < enough**2 / 2:
            return Fit(point[0], 0, True, duality_gap(point))
        model = SparseQuadratic(curvature, point, curvature.times(point) - side, float(l1) * is_penalised, floors)
        point, sweeps, converged = model.minimise(enough, most)
        return Fit(point[0, :width], sweeps, converged, duality_gap(point))
