"""Newton's method for a loss of the margins, plus l2.w^2 / 2 + l1.|w|. Rescaling a column does not change its steps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastml._base.threads import serial_blas
from fastml._convex.curvature import Curvature, differentiate, uses_matrix
from fastml._convex.design import Design
from fastml._convex.sparsity import SparseQuadratic
from fastml._native.linear.losses import Loss
from fastml._native.linear.vectors import inner

_ROUNDING = 1e-14
_SMALL = 1 << 20  # cells
_SUFFICIENT_DECREASE, _STILL_STEEP = 1e-4, 0.8
_FEWEST_ADDED = 200
_MOST_TRIES, _MOST_SWEEPS = 50, 200


class Solution(NamedTuple):
    coefs: np.ndarray
    iterations: int
    converged: bool
    objective: float


@dataclass
class Objective:
    """The penalties have the shape of the coefficients; `l1` may be None."""

    design: Design
    loss: Loss
    l2: np.ndarray
    l1: np.ndarray | None = None
    is_smooth: bool = False  # so a shortened step has no kink to get past, and its length may steer the damping

    def __post_init__(self) -> None:
        self.residuals, self.roots = np.empty((2, len(self.l2), self.design.n_rows))

    def minimise(
        self, coefs: np.ndarray, tolerance: float, most_iterations: int, report: Callable[[], None] = lambda: None
    ) -> Solution:
        """Ends with a step that promised less than tolerance / 10 of the objective, or a tenth of that where steps
        are cheap. The error left is far less.
        """
        margins = self.design.times(coefs) if coefs.any() else np.zeros(self.roots.shape)
        self.design.check(margins)
        value = first_value = promised = self._evaluate(coefs, margins)
        first_roots, damping = self.roots.copy(), 0.0
        first_diagonal = cache(lambda: self.design.weigh_rows(first_roots * first_roots.sum(axis=0), of_squares=True))
        may_damp = self.design.is_sparse or not self.l2.all()  # otherwise it would only drown a weak penalty
        with serial_blas:
            for iteration in range(1, most_iterations + 1):
                enough = max(tolerance / 100, _ROUNDING) * abs(value)
                stiffness = self.l2 + damping * first_diagonal() if damping else self.l2
                design, moving = self._worth_moving(coefs, first_diagonal)
                gradient, curvature = differentiate(
                    design, self.residuals, self.roots, stiffness[:, moving], for_descent=self.l1 is not None
                )
                gradient += self.l2[:, moving] * coefs[:, moving]
                accuracy = min(0.3, max(0.03, (promised / max(abs(value), 1e-300)) ** 0.25))
                step = np.zeros(coefs.shape)
                step[:, moving] = self._step(coefs, moving, gradient, curvature, accuracy, enough)
                promised = self._l1_penalty(coefs) - self._l1_penalty(coefs + step) - inner(gradient, step[:, moving])
                coefs, margins, value, length = self._search_line(coefs, margins, value, step, promised)
                report()
                is_cheap = curvature.is_exact and self.design.cells < _SMALL
                is_done = promised <= (enough if is_cheap else 10 * enough) or not length
                if (is_done and not damping) or abs(value) < _ROUNDING * first_value:
                    return Solution(coefs, iteration, length > 0 or promised <= 100 * enough, value)
                damping = 0 if is_done or not may_damp else _next_damping(damping, length)
        return Solution(coefs, most_iterations, False, value)

    def _is_steep(self, fall: float, promised: float) -> bool:
        return not self.is_smooth and fall > _STILL_STEEP * promised

    def _worth_moving(self, coefs: np.ndarray, diagonal: Callable[[], np.ndarray]) -> tuple[Design, Any]:
        """Under an L1 penalty few of many columns matter: those in use, and those that have most to gain."""
        if self.l1 is None or uses_matrix(self.design, len(coefs), for_descent=True):
            return self.design, slice(None)
        used = np.union1d(np.flatnonzero(coefs.any(axis=0)), [0, self.design.width - 1])  # a design needs these two
        excess = abs(self.design.weigh_rows(self.residuals)) - self.l1
        excess[:, used] = 0
        wanting = np.flatnonzero((excess > 0).any(axis=0))
        gains = (excess[:, wanting] / np.sqrt(diagonal()[:, wanting] + 1e-300)).max(axis=0)
        moving = np.union1d(used, wanting[np.argsort(-gains)[: max(_FEWEST_ADDED, len(used))]])
        return self.design.of_columns(moving[:-1]), moving

    def _step(
        self, coefs: np.ndarray, moving: Any, gradient: np.ndarray, curvature: Curvature, accuracy: float, enough: float
    ) -> np.ndarray:
        if self.l1 is None:
            return curvature.solve(-gradient, accuracy)
        is_softmax = len(coefs) > 1 and not self.l2.any()
        start, l1 = (np.ascontiguousarray(array[:, moving]) for array in (coefs, self.l1))
        model = SparseQuadratic(curvature, start, gradient, l1, np.full(start.shape, -np.inf), is_softmax)
        return model.minimise(1e-3 * enough**0.5, _MOST_SWEEPS, accuracy / 10)[0] - start

    def _search_line(
        self, coefs: np.ndarray, margins: np.ndarray, value: float, step: np.ndarray, promised: float
    ) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The new coefficients, margins and value, and the share of the step that gave them."""
        moves, length, short, long = self.design.times(step), 1.0, 0.0, 1.0
        for left in reversed(range(_MOST_TRIES if promised > 0 else 0)):
            tried = (
                (coefs + step, margins + moves) if length == 1 else (coefs + length * step, margins + length * moves)
            )
            reached = self._evaluate(*tried)
            if not reached <= value - _SUFFICIENT_DECREASE * length * promised + _ROUNDING * abs(value):
                long = length
            elif left and long - length > 0.01 * length and self._is_steep(value - reached, length * promised):
                short = length  # of the kink that stopped the step, which would stop the next one too
            else:
                return *tried, reached, length
            if short:
                length = (short + long) / 2
            else:  # the minimum of the parabola through what is known
                length *= max(0.1, length * promised / (2 * (reached - value + length * promised)))
        return coefs, margins, self._evaluate(coefs, margins), 0

    def _evaluate(self, coefs: np.ndarray, margins: np.ndarray) -> float:
        loss = self.design.peers.sum(self.loss.evaluate(margins, self.residuals, self.roots, self.design.team))
        return loss + inner(self.l2 * coefs, coefs) / 2 + self._l1_penalty(coefs)

    def _l1_penalty(self, coefs: np.ndarray) -> float:
        return 0 if self.l1 is None else inner(self.l1, abs(coefs))


def _next_damping(damping: float, length: float) -> float:
    """A rare column has so little curvature that its step overshoots, and cuts everyone's short. So lend it some."""
    if length < 0.3:
        return max(5 * damping, 0.01)
    return damping / 5 if damping > 1e-4 else 0
