"""Half the sum of squares, plus l1 |coefs|_1 + l2 |coefs|^2 / 2."""

from typing import NamedTuple

import numpy as np

from fastml._base.threads import serial_blas
from fastml._convex.curvature import Curvature, MatrixCurvature, RowCurvature, descends_on_matrix
from fastml._convex.sparsity import SparseQuadratic
from fastml._convex.squares import Squares
from fastml._native.linear.vectors import inner

_ALWAYS_IN_GRAM, _MOST_IN_GRAM = 256, 1000
_FEWEST_ADDED = 30
_ROUNDING, _TIED = 1e-14, 1e-10


class Fit(NamedTuple):
    coefs: np.ndarray
    sweeps: int
    converged: bool
    duality_gap: float


class Settings(NamedTuple):
    l1: float
    l2: float
    positive: bool
    tolerance: float
    most_sweeps: int


def solve_lasso(problem: Squares, output: int, start: np.ndarray, settings: Settings) -> Fit:
    """For one output. Ends when no coefficient would move the fit by tolerance / 100 of the target's length."""
    solve = _solve_whole if _suits_gram(problem) or not settings.l1 else _solve_in_parts
    with serial_blas:
        return solve(problem, output, np.maximum(start, 0) if settings.positive else start, settings)


def _suits_gram(problem: Squares) -> bool:
    most = np.clip(3 * problem.total_rows, _ALWAYS_IN_GRAM, _MOST_IN_GRAM)
    return problem.width <= most or descends_on_matrix(problem.design, 1)


def _solve_in_parts(problem: Squares, output: int, start: np.ndarray, settings: Settings) -> Fit:
    """Of many columns few matter. So solve for those in use and those that pull hardest, until no other pulls."""
    target, coefs, chosen = problem.targets[output : output + 1], start.copy(), np.zeros(0, np.intp)
    residuals = target - problem.fitted(coefs[None]) if coefs.any() else target
    sweeps, is_solved = 0, not coefs.any()
    while True:
        pulls, used = problem.correlate(residuals)[0] - settings.l2 * coefs, np.flatnonzero(coefs)
        strengths = pulls.copy() if settings.positive else abs(pulls)
        strengths[chosen] = strengths[used] = 0
        wanting = np.flatnonzero(strengths > settings.l1 * (1 + _TIED))
        if (converged := is_solved and not len(wanting)) or sweeps >= settings.most_sweeps:
            weighted = problem.weighted(target)
            total, explained = inner(weighted, target), inner(weighted, target - residuals)
            return Fit(coefs, sweeps, converged, _duality_gap(coefs, pulls, total, explained, settings))
        room = max(_FEWEST_ADDED, len(used) // 2, problem.n_rows // 20)  # parts wider than they are tall crawl
        chosen = np.union1d(used, wanting[np.argsort(-strengths[wanting])[:room]])
        if len(chosen) > max(_MOST_IN_GRAM, problem.width / 4):  # a part would save little
            return _solve_whole(problem, output, coefs, settings)
        part = problem.of_columns(chosen, output)
        coefs[chosen], taken, is_solved, _ = _solve_whole(part, 0, coefs[chosen], settings)
        residuals, sweeps = target - part.fitted(coefs[None, chosen]), max(sweeps + 1, taken)


def _solve_whole(problem: Squares, output: int, start: np.ndarray, settings: Settings) -> Fit:
    l1, l2, positive, tolerance, most_sweeps = settings
    width, total = problem.width, problem.sum_of_squares(problem.targets[output : output + 1])[0]
    curvature, side, point = _as_quadratic(problem, output, start, l2)
    is_penalised = np.arange(point.size)[None] < width
    floors = np.where(is_penalised & positive, 0, -np.inf)

    def duality_gap(point: np.ndarray) -> float:
        pulls = side - curvature.times(point)
        return _duality_gap(point[0, :width], pulls[0, :width], total, inner(point, side), settings)

    enough = max(tolerance / 100, _ROUNDING) * total**0.5
    # The gap bounds half the squared distance to the best fit, if there is an L1 penalty and no free intercept.
    if l1 and start.any() and is_penalised.all() and duality_gap(point) + _ROUNDING * total < enough**2 / 2:
        return Fit(point[0], 0, True, duality_gap(point))
    model = SparseQuadratic(curvature, point, curvature.times(point) - side, float(l1) * is_penalised, floors)
    point, sweeps, converged = model.minimise(enough, most_sweeps)
    return Fit(point[0, :width], sweeps, converged, duality_gap(point))


def _as_quadratic(
    problem: Squares, output: int, start: np.ndarray, l2: float
) -> tuple[Curvature, np.ndarray, np.ndarray]:
    """(H, b, the start as x) for x.H.x / 2 - b.x. With no Gram matrix, x ends with the intercept."""
    if _suits_gram(problem):
        gram, sides = problem.normal_equations
        return MatrixCurvature(gram + l2 * np.eye(problem.width)), sides[output : output + 1], start[None]
    roots = np.ones((1, problem.n_rows)) if problem.roots is None else problem.roots
    curvature = RowCurvature(problem.design, roots, np.append(np.full(problem.width, l2, float), 0)[None])
    side = problem.design.weigh_rows(problem.weighted(problem.targets[output : output + 1]))
    return curvature, side, np.append(start, -start @ problem.means)[None]


def _duality_gap(coefs: np.ndarray, pulls: np.ndarray, total: float, explained: float, settings: Settings) -> float:
    """The dual point is the residual, shrunk until no column pulls harder than l1.

    `total` and `explained` are the target's products with itself and with the fit.
    """
    strongest = (pulls if settings.positive else abs(pulls)).max()
    shrink = settings.l1 / strongest if strongest > settings.l1 > 0 else 1
    squares = total - explained - inner(coefs, pulls)
    return max((1 + shrink**2) * squares / 2 + settings.l1 * abs(coefs).sum() - shrink * (total - explained), 0)
