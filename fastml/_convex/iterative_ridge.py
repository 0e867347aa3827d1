"""Ridge regression by LSQR, for sparse rows that are too wide for a Gram matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml._convex.factor import lengths_from
from fastml._convex.krylov import lsqr
from fastml._convex.squares import Squares

_UNEVEN = 1e3  # the longest column over the median one


class Run(NamedTuple):
    coefs: np.ndarray
    iterations: int
    converged: bool


@dataclass
class IterativeRidge:
    problem: Squares
    alpha: float
    tolerance: float
    most_iterations: int

    def __post_init__(self) -> None:
        squares = self.problem.squared_norms
        self.lengths, self.ones = lengths_from(squares + self.alpha), np.ones(len(squares))
        self.is_uneven = squares.any() and self.lengths.max() > _UNEVEN * np.median(self.lengths[squares > 0])

    def solve(self, target: np.ndarray) -> Run:
        """Tall rows converge sooner with scaled columns, but dependent ones may then miss the shortest answer."""
        if self.is_uneven or self.problem.total_rows > 2 * self.problem.width:
            scaled = self._run(target, self.lengths)
            if self.alpha or self._is_shortest(scaled.coefs):
                return scaled
            if self.is_uneven:
                return self._shortened(scaled)
        return self._run(target, self.ones)

    def _run(self, target: np.ndarray, units: np.ndarray) -> Run:
        """On the columns divided by their units, with the penalty as further rows."""
        problem, peers = self.problem, self.problem.design.peers
        roots = 1 if problem.roots is None else problem.roots[0]
        damping = (self.alpha / peers.size) ** 0.5  # each peer's rows bear a share of the penalty

        def times(vector: np.ndarray) -> np.ndarray:
            return np.concatenate([problem.fitted(vector[None] / units)[0] * roots, damping * vector / units])

        def transposed(vector: np.ndarray) -> np.ndarray:
            top, bottom = vector[None, : problem.n_rows], vector[problem.n_rows :]
            return (problem.correlate(top / roots)[0] + (damping * peers.sum(bottom) if damping else 0)) / units

        padded = np.concatenate([target * roots, np.zeros(problem.width)])
        found, count, converged = lsqr(times, transposed, padded, self.tolerance / 100, self.most_iterations, peers)
        return Run(found / units, count, converged)

    def _is_shortest(self, coefs: np.ndarray) -> bool:
        """It is if it combines the rows, as any scaled answer does once it is multiplied by the squared lengths."""
        squares = self.lengths**2
        nearest = self._run(self.problem.fitted(coefs[None] / squares)[0], self.lengths).coefs * squares
        return bool(np.linalg.norm(nearest - coefs) <= 100 * self.tolerance * np.linalg.norm(coefs))

    def _shortened(self, run: Run) -> Run:
        """The shortest coefficients with the same fit, if unscaled columns can find them."""
        problem = self.problem
        fitted = problem.fitted(run.coefs[None])
        shortest = self._run(fitted[0], self.ones).coefs
        change = problem.sum_of_squares(problem.fitted(shortest[None]) - fitted)
        return run._replace(coefs=shortest) if change <= self.tolerance**2 * problem.sum_of_squares(fitted) else run
