"""Newton's method for a loss of the margins, plus l2.w^2 / 2 + l1.|w|. Rescaling a column does not change its steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml._base.caching import cached_property
from fastml._base.threads import serial_blas
from fastml._convex.curvature import Curvature, MatrixCurvature, descends_on_all, differentiate
from fastml._convex.design import Design
from fastml._convex.sparsity import SparseQuadratic
from fastml._native.linear.losses import Loss
from fastml._native.linear.vectors import inner

_ROUNDING = 1e-14
_SMALL = 1 << 20  # cells
_SUFFICIENT_DECREASE, _STILL_STEEP = 1e-4, 0.8
_HIGHEST_FLOOR, _FLOOR_PER_PROMISE = 0.2, 10  # see Loss.floor, which must fade for the last steps to be exact
_FEWEST_ADDED = 200
_MOST_TRIES, _MOST_SWEEPS = 50, 200


class Solution(NamedTuple):
    coefs: np.ndarray
    iterations: int
    converged: bool
    objective: float


class Position(NamedTuple):
    coefs: np.ndarray
    margins: np.ndarray
    value: float

    def share_of_value(self, fall: float) -> float:
        return max(fall, 0) / max(abs(self.value), 1e-300)


class Step(NamedTuple):
    coefs: np.ndarray
    margins: np.ndarray
    promised: float  # the fall in the objective, to first order
    is_cheap: bool


class Damping:
    """A rare column has so little curvature that its step overshoots, and cuts everyone's short. So lend it some."""

    def __init__(self, design: Design, first_roots: np.ndarray) -> None:
        self.design, self.first_roots, self.share = design, first_roots, 0.0

    @cached_property
    def first_diagonal(self) -> np.ndarray:
        return self.design.weigh_rows(self.first_roots * self.first_roots.sum(axis=0), of_squares=True)

    def added_to(self, l2: np.ndarray) -> np.ndarray:
        return l2 + self.share * self.first_diagonal if self.share else l2

    def adapt(self, length: float) -> None:
        """To how much of the last step could be taken."""
        self.share = max(5 * self.share, 0.01) if length < 0.3 else self.share / 5 if self.share > 1e-4 else 0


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
        here = self._start_at(coefs)
        first_value = promised = here.value
        damping = Damping(self.design, self.roots.copy())
        may_damp = self.design.is_sparse or not self.l2.all()  # otherwise it would only drown a weak penalty
        with serial_blas:
            for iteration in range(1, most_iterations + 1):
                enough = max(tolerance / 100, _ROUNDING) * abs(here.value)
                accuracy = min(0.3, max(0.03, here.share_of_value(promised) ** 0.25))
                step = self._plan_step(here.coefs, damping, accuracy, enough)
                promised = step.promised
                self.loss.floor = min(_HIGHEST_FLOOR, _FLOOR_PER_PROMISE * here.share_of_value(promised))
                here, length = self._search_line(here, step)
                report()
                is_done = promised <= (enough if step.is_cheap else 10 * enough) or not length
                if (is_done and not damping.share) or abs(here.value) < _ROUNDING * first_value:
                    return Solution(here.coefs, iteration, length > 0 or promised <= 100 * enough, here.value)
                if is_done:
                    damping.share = 0
                elif may_damp:
                    damping.adapt(length)
        return Solution(here.coefs, most_iterations, False, here.value)

    def _start_at(self, coefs: np.ndarray) -> Position:
        margins = self.design.times(coefs) if coefs.any() else np.zeros(self.roots.shape)
        self.design.check(margins)
        self.loss.floor = _HIGHEST_FLOOR
        return self._evaluate(coefs, margins)

    def _plan_step(self, coefs: np.ndarray, damping: Damping, accuracy: float, enough: float) -> Step:
        design, moving = self._worth_moving(coefs, damping)
        stiffness, step = damping.added_to(self.l2)[:, moving], np.zeros(coefs.shape)
        gradient, curvature = differentiate(
            design, self.residuals, self.roots, stiffness, for_descent=self.l1 is not None
        )
        gradient += self.l2[:, moving] * coefs[:, moving]
        step[:, moving] = self._step(coefs, moving, gradient, curvature, accuracy, enough)
        promised = self._l1_penalty(coefs) - self._l1_penalty(coefs + step) - inner(gradient, step[:, moving])
        is_cheap = isinstance(curvature, MatrixCurvature) and self.design.cells < _SMALL
        return Step(step, design.times(step[:, moving]), promised, is_cheap)

    def _worth_moving(self, coefs: np.ndarray, damping: Damping) -> tuple[Design, Any]:
        """Under an L1 penalty few of many columns matter: those in use, and those that have most to gain."""
        if self.l1 is None or descends_on_all(self.design, len(coefs)):
            return self.design, slice(None)
        used = np.union1d(np.flatnonzero(coefs.any(axis=0)), [0, self.design.width - 1])  # a design needs these two
        excess = abs(self.design.weigh_rows(self.residuals)) - self.l1
        excess[:, used] = 0
        wanting = np.flatnonzero((excess > 0).any(axis=0))
        gains = (excess[:, wanting] / np.sqrt(damping.first_diagonal[:, wanting] + 1e-300)).max(axis=0)
        growth = len(used) if self.design.is_sparse else len(used) // 2  # dense columns cost their count squared
        room = max(growth, min(_FEWEST_ADDED, self.design.n_rows // 2 + 1))
        moving = np.union1d(used, wanting[np.argsort(-gains)[:room]])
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

    def _search_line(self, here: Position, step: Step) -> tuple[Position, float]:
        """Also returns the share of the step that was taken."""
        margins = np.empty(here.margins.shape)
        length, short, long = 1.0, 0.0, 1.0
        for left in reversed(range(_MOST_TRIES if step.promised > 0 else 0)):
            tried = self._evaluate(here.coefs + length * step.coefs, margins, here.margins, step.margins, length)
            fall, hoped = here.value - tried.value, length * step.promised
            if not fall >= _SUFFICIENT_DECREASE * hoped - _ROUNDING * abs(here.value):
                long = length
            elif left and long - length > 0.01 * length and not self.is_smooth and fall > _STILL_STEEP * hoped:
                short = length  # of the kink that stopped the step, which would stop the next one too
            else:
                return tried, length
            # Bisect, or else go to the minimum of the parabola through what is known.
            length = (short + long) / 2 if short else length * max(0.1, hoped / (2 * (hoped - fall)))
        return self._evaluate(here.coefs, here.margins), 0

    def _evaluate(self, coefs: np.ndarray, margins: np.ndarray, *line: Any) -> Position:
        """Leaves the loss's derivatives in `residuals` and `roots`. For `line`, see Loss.evaluate."""
        loss = self.design.peers.sum(self.loss.evaluate(margins, self.residuals, self.roots, self.design.team, *line))
        return Position(coefs, margins, loss + inner(self.l2 * coefs, coefs) / 2 + self._l1_penalty(coefs))

    def _l1_penalty(self, coefs: np.ndarray) -> float:
        return 0 if self.l1 is None else inner(self.l1, abs(coefs))
