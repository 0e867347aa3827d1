"""Support vector regression."""

from typing import Any, Self

import numpy as np

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import Cost, NonNegative
from fastml._base.progress import progress
from fastml._base.threads import serial_blas, team_for
from fastml._base.training import read_regression
from fastml._base.warnings import warn_unconverged
from fastml.metrics._scoring import Regressor
from fastml.svm._groups import Groups
from fastml.svm._machine import KERNEL_PARAMETERS, UNCONVERGED, _Machine
from fastml.svm._solver import Dual


@with_parameters
class SVR(Regressor, _Machine):
    __doc__ = f"""Minimises |w|^2 / 2 plus C times the summed errors, where an error counts only beyond epsilon.

    Parameters
    ----------
    C, epsilon
        The cost of errors, and the half-width of the tube within which they are free. C=numpy.inf keeps every row
        within the tube, and is an error if the kernel cannot.{KERNEL_PARAMETERS}"""

    C: Cost = 1.0
    epsilon: NonNegative = 0.1

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find `support_vectors_` and their `dual_coef_`, for one target. A row's weight multiplies its C."""
        training = read_regression(self, X, y, sample_weight, one_output=True)
        targets = training.y[:, 0]
        costs = self.C * (np.ones(len(targets)) if training.weights is None else training.weights)
        expansion, values, origin = self._prepare(training, costs.max())
        team, level = team_for(self.n_jobs, len(targets) * 20), np.median(targets)
        groups = Groups(values, [], expansion.kernel, self.cache_size * 2**20, team)
        with progress("Solving", 1, "problem", shown=bool(self.verbose)) as advance, serial_blas:
            dual = Dual(groups.source((0, 0), team, 1), targets - level, -costs, costs, self.epsilon, team)
            solution = dual.solve(self._settings, advance)
        if not solution.converged:
            warn_unconverged(self, UNCONVERGED)
        support = np.flatnonzero(solution.coefs)
        self._keep_support(training, expansion, support, [len(support)], solution.coefs[None, support])
        self.intercept_ = np.array([solution.intercept + level])
        self.n_iter_, self.fit_status_ = solution.steps, int(not solution.converged)
        if self.kernel == "linear":
            self._keep_normals(solution.coefs[None, support] @ values[support], origin)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The sum of `dual_coef_` times the kernel to each support vector, plus `intercept_`."""
        return np.concatenate(list(self._decide(X, lambda sums: sums[0])))[:, 0]
