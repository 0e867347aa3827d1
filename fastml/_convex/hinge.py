"""The linear SVM: a penalty on all the coefficients, plus each row's cost times its hinge loss or the square of it."""

from dataclasses import dataclass

import numpy as np

from fastml._convex.curvature import fits_in_matrix
from fastml._convex.design import Design
from fastml._convex.newton import Objective, Solution
from fastml._native.linear.dual import DualDescent, HingeDescent, JointDescent
from fastml._native.linear.losses import Loss, SmoothHinge, SmoothJointHinge
from fastml._native.linear.vectors import inner

_MOST_EPOCHS = 300
_STIFFEST, _STEPS_PER_STIFFNESS = 1e4, 50


@dataclass(frozen=True)
class Hinge:
    """`signs` has a row for each output."""

    design: Design
    signs: np.ndarray
    costs: np.ndarray
    is_squared: bool

    def solve_l1(self, tolerance: float, most_iterations: int) -> Solution:
        zeros = np.zeros((1, self.design.width))
        return Objective(self.design, self._squared(), zeros, zeros + 1).minimise(zeros, tolerance, most_iterations)

    def solve_l2(self, tolerance: float, most_iterations: int) -> Solution:
        """Dual descent is quickest on wide sparse rows, but hands badly scaled ones over to Newton's method."""
        coefs, duals, used = np.zeros((len(self.signs), self.design.width)), np.zeros(self.signs.shape), 0
        if self.design.is_sparse and not fits_in_matrix(self.design, len(coefs)):
            solution = self._descend(coefs, duals, tolerance, min(_MOST_EPOCHS, most_iterations))
            if solution.converged or solution.iterations == most_iterations:
                return solution
            used = solution.iterations
        if self.is_squared:
            solution = Objective(self.design, self._squared(), np.ones(coefs.shape)).minimise(
                coefs, tolerance, most_iterations - used
            )
        else:
            solution = self._augment(coefs, duals / self.costs, tolerance, most_iterations - used)
        return solution._replace(iterations=used + solution.iterations)

    def _descend(self, coefs: np.ndarray, duals: np.ndarray, tolerance: float, most_epochs: int) -> Solution:
        self.design.numbers.check_finite()
        descent, epochs, enough = self._descent(duals, coefs), 0, 4 * tolerance**0.5
        while True:
            epochs += descent.descend(enough, most_epochs - epochs, self.design.team)
            value = self._objective(coefs)
            converged = value - self._lower_bound(duals, coefs) <= tolerance * value
            if converged or epochs >= most_epochs:
                return Solution(coefs, epochs, converged, value)
            enough /= 2

    def _augment(self, coefs: np.ndarray, anchors: np.ndarray, tolerance: float, most_steps: int) -> Solution:
        """The augmented Lagrangian method: a run of smoothed hinges, whose anchors converge to the dual solution."""
        stiffness, steps = 1.0, 0
        while True:
            objective = Objective(self.design, self._smoothed(anchors, stiffness), np.ones(coefs.shape))
            inner_solution = objective.minimise(coefs, tolerance / 100, min(_STEPS_PER_STIFFNESS, most_steps - steps))
            coefs, steps = inner_solution.coefs, steps + inner_solution.iterations
            duals, value = abs(objective.residuals), self._objective(coefs)
            # The pull of the duals equals the coefficients only at the smoothed optimum, and long columns magnify any
            # difference. So the gap is that of the rows' complementarity.
            shortfalls = self._shortfalls(coefs)
            gap = inner(self.costs, shortfalls.max(axis=0, initial=0)) - inner(duals, shortfalls)
            converged = inner_solution.converged and gap <= max(tolerance, 1e-13) * value
            if converged or steps >= most_steps:
                return Solution(coefs, steps, converged, value)
            if inner_solution.converged:
                anchors, stiffness = duals / self.costs, min(4 * stiffness, _STIFFEST)

    def _descent(self, duals: np.ndarray, coefs: np.ndarray) -> DualDescent:
        softness, caps = (0.5 / self.costs, self.costs + np.inf) if self.is_squared else (0 * self.costs, self.costs)
        return HingeDescent(softness, self.design.values, self.design.bias, self.signs, caps, duals, coefs)

    def _smoothed(self, anchors: np.ndarray, stiffness: float) -> Loss:
        return SmoothHinge(self.signs[0], self.costs, anchors.ravel(), stiffness, 1)

    def _squared(self) -> SmoothHinge:
        return SmoothHinge(self.signs[0], self.costs, None, 2, np.inf)

    def _shortfalls(self, coefs: np.ndarray) -> np.ndarray:
        return 1 - self.signs * self.design.times(coefs)

    def _objective(self, coefs: np.ndarray) -> float:
        losses = self._shortfalls(coefs).max(axis=0, initial=0)
        return inner(coefs, coefs) / 2 + inner(self.costs, losses**2 if self.is_squared else losses)

    def _lower_bound(self, duals: np.ndarray, coefs: np.ndarray) -> float:
        return duals.sum() - inner(coefs, coefs) / 2 - self.is_squared * inner(duals, duals / self.costs) / 4


class JointHinge(Hinge):
    """Crammer and Singer's: a row's loss is its worst shortfall against another class."""

    def _descent(self, duals: np.ndarray, coefs: np.ndarray) -> DualDescent:
        return JointDescent(self.design.values, self.design.bias, self.signs, self.costs, duals, coefs)

    def _lower_bound(self, duals: np.ndarray, coefs: np.ndarray) -> float:
        return (duals.sum() - inner(coefs, coefs)) / 2  # the own classes' duals are half of them all

    def _smoothed(self, anchors: np.ndarray, stiffness: float) -> Loss:
        return SmoothJointHinge(self.signs.argmax(axis=0).astype(float), self.costs, anchors, stiffness)

    def _shortfalls(self, coefs: np.ndarray) -> np.ndarray:
        margins, is_own = self.design.times(coefs), self.signs > 0
        return np.where(is_own, 0, 1 + margins - margins.sum(axis=0, where=is_own))
