"""Support vector classification, one pair of classes at a time."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import ClassWeight, Cost, RandomState, draw_seed
from fastml._base.progress import Advance, progress
from fastml._base.threads import serial_blas, team_for
from fastml._base.training import read_classification
from fastml._base.warnings import warn_unconverged
from fastml._native.common.team import Team
from fastml._native.svm.ballots import count_wins
from fastml.metrics._scoring import Classifier
from fastml.svm._calibration import agree_with, couple, fit_sigmoid
from fastml.svm._groups import Groups
from fastml.svm._machine import KERNEL_PARAMETERS, UNCONVERGED, _Machine
from fastml.svm._solver import Dual, Solution
from fastml.svm._sources import Source

_FOLDS = 5


def _has_probabilities(model: "SVC") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


@with_parameters
class SVC(Classifier, _Machine):
    __doc__ = f"""Minimises |w|^2 / 2 plus C times the summed hinge loss for each pair of classes, which then vote.

    `margin_` is the width 2 / |w|; with more than two classes, an array with one for each pair.

    Parameters
    ----------
    C
        The cost of errors. `numpy.inf` makes the margin hard, and is an error if the classes are not separable.
    class_weight
        A factor on C for each label, or "balanced". Probabilities are then calibrated to the reweighted classes.
    probability, random_state
        Calibrate `predict_proba` by five-fold cross-validation, in folds drawn from `random_state`. The likeliest
        class is always the one that `predict` gives.
    decision_function_shape
        "ovr" gives each class its votes, plus a fraction for their confidence; "ovo" gives each pair's value.
    break_ties
        Whether tied votes go to the more confident class rather than the first.{KERNEL_PARAMETERS}"""

    C: Cost = 1.0
    probability: bool = False
    class_weight: ClassWeight = None
    decision_function_shape: Literal["ovr", "ovo"] = "ovr"
    break_ties: bool = False
    random_state: RandomState = None

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find `support_vectors_` and their `dual_coef_`. A row's weight multiplies its C."""
        training = read_classification(self, X, y, sample_weight)
        weights = np.ones(len(training.y)) if training.weights is None else training.weights
        expansion, values, origin = self._prepare(training, self.C * weights.max())
        team = team_for(self.n_jobs, len(weights) * 20 + values.size / 3)
        members = [np.flatnonzero(training.y == label) for label in range(len(self.classes_))]
        groups = Groups(values, members, expansion.kernel, self.cache_size * 2**20, team)
        solutions, sigmoids = self._solve_pairs(groups, training.y, weights, team)
        coefs = _by_opponent(solutions, groups, training.y, len(members))
        del groups  # whose kernels take as much memory as the support vectors
        if not all(solution.converged for solution in solutions):
            warn_unconverged(self, UNCONVERGED)
        support = [rows[coefs[:, rows].any(axis=0)] for rows in members]
        rows = np.concatenate(support)
        self._keep_support(training, expansion, rows, list(map(len, support)), np.ascontiguousarray(coefs[:, rows]))
        self._keep_summaries(solutions, sigmoids)
        self.class_weight_ = training.class_factors
        if self.kernel == "linear":
            sums = np.array([coefs[:, rows] @ values[rows] for rows in support])
            self._keep_normals(_by_pair(sums), origin)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, one value that is positive for the second. Otherwise see `decision_function_shape`."""
        blocks = self._decisions(X)
        if len(self.classes_) > 2 and self.decision_function_shape == "ovr":
            blocks = (count_wins(decisions, len(self.classes_), True) for decisions in blocks)
        decisions = np.concatenate(list(blocks))
        return decisions[:, 0] if len(self.classes_) == 2 else decisions

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins the most pairs."""
        winners = np.concatenate([self._winners(decisions) for decisions in self._decisions(X)])
        return self.classes_[winners]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        blocks = self._decisions(X)
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Fit again.")
        return np.concatenate([agree_with(self._probabilities(block), self._winners(block)) for block in blocks])

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _solve_pairs(
        self, groups: Groups, labels: np.ndarray, weights: np.ndarray, team: Team
    ) -> tuple[list[Solution], list[Any]]:
        """With enough pairs each thread takes its own. Otherwise the threads share each pair's kernel work."""
        pairs = list(combinations(range(len(self.classes_)), 2))
        is_parallel = len(pairs) >= 3 * team.size
        seed = draw_seed(self.random_state) if self.probability else 0

        def solve(pair: tuple[int, int]) -> tuple[Solution, Any]:
            rows, own_team = groups.rows(pair), Team(1, team) if is_parallel else team
            # As in LIBSVM the first of a pair is positive, except that with two classes the second is.
            signs = 2.0 * (labels.take(rows) == pair[len(pairs) == 1]) - 1
            source = groups.source(pair, own_team, 1 / team.size if is_parallel else 1)
            return self._solve_pair(partial(_pose, source, signs, own_team), signs, weights.take(rows), seed, advance)

        total = len(pairs) * (1 + _FOLDS * self.probability)
        with (
            progress("Solving", total, "problem", shown=bool(self.verbose), may_end_early=True) as advance,
            serial_blas,
        ):
            results = team.map(solve, pairs) if is_parallel else list(map(solve, pairs))
        return [solution for solution, _ in results], [sigmoid for _, sigmoid in results if sigmoid]

    def _solve_pair(
        self, pose: Any, signs: np.ndarray, weights: np.ndarray, seed: int, advance: Advance
    ) -> tuple[Solution, Any]:
        """With the sigmoid for its probabilities, if they are wanted."""
        solution = pose(self.C * weights).solve(self._settings, advance)
        if not self.probability:
            return solution, None
        decisions = self._held_out_decisions(pose, self.C * weights, signs, seed, advance)
        return solution, fit_sigmoid(decisions, signs, weights)

    def _held_out_decisions(self, pose: Any, costs: np.ndarray, signs: np.ndarray, seed: int, advance: Advance) -> Any:
        """A row is held out by giving it no cost. Its residual then tells the decision on it."""
        shuffled = np.random.default_rng(seed).permutation(len(signs))
        folds, decisions = np.empty(len(signs), int), np.zeros(len(signs))
        folds[shuffled[np.argsort(signs[shuffled], kind="stable")]] = np.arange(len(signs)) % _FOLDS
        for held in (folds == fold for fold in range(min(_FOLDS, len(signs)))):
            if len(np.unique(signs[~held])) == 2:
                dual = pose(np.where(held, 0, costs))
                intercept = dual.solve(self._settings, advance).intercept
                decisions[held] = (signs - dual.residuals + intercept)[held]
        return decisions

    def _keep_summaries(self, solutions: list[Solution], sigmoids: list[Any]) -> None:
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.n_iter_ = np.array([solution.steps for solution in solutions])
        self.fit_status_ = int(not all(solution.converged for solution in solutions))
        with np.errstate(divide="ignore"):
            margins = 2 / np.array([solution.squared_norm for solution in solutions]).clip(0) ** 0.5
        self.margin_ = margins[0] if len(margins) == 1 else margins
        # LIBSVM's form: the first of a pair has the probability 1 / (1 + exp(A d + B)), where d is positive for it.
        slopes, offsets = np.reshape(sigmoids, (-1, 2)).T
        self.probA_, self.probB_ = -slopes, offsets if len(solutions) == 1 else -offsets

    def _decisions(self, X: Any) -> Iterator[np.ndarray]:
        if not hasattr(self, "classes_"):
            self._raise_not_fitted()
        return self._decide(X, _by_pair)

    def _winners(self, decisions: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            return (decisions[:, 0] > 0).astype(np.intp)
        return count_wins(decisions, len(self.classes_), self.break_ties).argmax(axis=1)

    def _probabilities(self, decisions: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            return expit((self.probB_ - self.probA_ * decisions) * [-1, 1])
        return couple(-self.probA_ * decisions - self.probB_, len(self.classes_))


def _pose(source: Source, signs: np.ndarray, team: Team, costs: np.ndarray) -> Dual:
    bounds = signs * costs
    return Dual(source, signs, np.minimum(bounds, 0.0), np.maximum(bounds, 0.0), 0, team)


def _by_opponent(solutions: list[Solution], groups: Groups, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """LIBSVM's layout: a column for each row, holding its coefficient against each class but its own."""
    pairs = list(combinations(range(n_classes), 2))
    parts = [groups.rows(pair) for pair in pairs]
    rows, coefs = np.concatenate(parts), np.zeros((n_classes - 1, len(labels)))
    opponents = np.repeat(np.sum(pairs, axis=1), list(map(len, parts))) - labels[rows]
    coefs[opponents - (opponents > labels[rows]), rows] = np.concatenate([solution.coefs for solution in solutions])
    return coefs


def _by_pair(sums: np.ndarray) -> np.ndarray:
    """From sums by class and opponent."""
    first, second = _pairs(len(sums))
    return sums[first, second - 1] + sums[second, first]


@cache
def _pairs(n_classes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n_classes, 1)
