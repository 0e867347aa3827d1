"""What boosting minimises: each loss's starting score, its link and its derivatives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import logit

from fastml._base.parameters import InvalidParameterError
from fastml._base.peer_quantiles import shared_quantiles
from fastml._base.peers import peers
from fastml._base.targets import read_numbers
from fastml._native.common.team import Team
from fastml._native.trees.losses import Gradients, Loss
from fastml._native.trees.predictor import Link
from fastml._native.trees.refits import Quantiles, Refit, weighted_quantile
from fastml.metrics._inputs import total_weight

# Squares of gradient sums, times hessian sums, must stay finite.
_LARGEST_MAGNITUDE = 1e100
_SMALLEST_MEAN = 1e-16


class TreeGoal(NamedTuple):
    """What one tree is fitted to."""

    gradients: np.ndarray  # (gradient, hessian) for each row
    absolute_gradient: float  # these three are sums over the rows
    hessian: float
    squared_gradient: float
    refit: Refit | None = None  # gives the leaves their values, in place of -G / H


# From the current scores (a padded row for each output) to a goal for each output.
Goals = Callable[[np.ndarray], list[TreeGoal]]


@dataclass
class Objective:
    """Squared error, from which the others state how they differ. `parameters` has an entry for each output.

    Targets come with a row for each output, or one row for all.
    """

    parameters: np.ndarray
    loss: ClassVar[Loss] = Loss.SQUARED_ERROR
    link: ClassVar[Link] = Link.IDENTITY
    default_metric: ClassVar[str] = "rmse"
    largest_hessian: ClassVar[float] = 1  # of a row of weight 1
    has_flat_hessians: ClassVar[bool] = True  # each is just its row's weight

    def check_targets(self, targets: np.ndarray) -> None:
        pass

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        return predictions

    def read_base_score(self, base_score: Any) -> np.ndarray:
        """As a raw score for each output."""
        given, n_outputs = np.ravel(base_score), len(self.parameters)
        given = read_numbers(given, "base_score", len(given))
        if len(given) not in (1, n_outputs):
            raise InvalidParameterError(f"base_score must be one number, or one for each of {n_outputs} outputs.")
        if self.link in (Link.SIGMOID, Link.EXP) and given.min() <= 0:
            raise InvalidParameterError(f"base_score must be positive for this objective. Got {base_score!r}.")
        if self.link == Link.SIGMOID and given.max() >= 1:
            raise InvalidParameterError(f"base_score is a probability, so it must be below 1. Got {base_score!r}.")
        return self.to_scores(np.resize(given, n_outputs))

    def best_constant(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        means, total = np.average(targets, axis=1, weights=weights), total_weight(targets[0], weights)
        return self.to_scores(peers().sum(means * (total / peers().sum(total))))

    def goals(self, targets: np.ndarray, weights: np.ndarray | None, team: Team) -> Goals:
        return partial(goals_at, Gradients(self.loss, self.parameters, targets, weights, team))


def goals_at(gradients: Gradients, scores: np.ndarray) -> list[TreeGoal]:
    return as_goals(gradients.pairs, gradients.update(scores))


def as_goals(pairs: np.ndarray, magnitudes: list[list[float]]) -> list[TreeGoal]:
    magnitudes = peers().combine(magnitudes, _add_magnitudes)
    if not sum(g + h for g, h, _ in magnitudes) < _LARGEST_MAGNITUDE:
        raise ValueError("The gradients overflow. Scale down y or the weights, or lower learning_rate.")
    return [TreeGoal(pairs[output], g, h, g2) for output, (g, h, g2) in enumerate(magnitudes)]


def _add_magnitudes(each: list[list[list[float]]]) -> list[list[float]]:
    return each[0] if len(each) == 1 else np.sum(each, axis=0).tolist()


def _quantile(target: np.ndarray, weights: np.ndarray | None, quantile: float) -> float:
    if peers().size == 1:
        return weighted_quantile(target, weights, quantile)
    return shared_quantiles([(target, np.ones(len(target)) if weights is None else weights)], quantile)[0]


class Quantile(Objective):
    loss, default_metric = Loss.PINBALL, "quantile"

    def best_constant(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.array([_quantile(target, weights, quantile) for target, quantile in self._outputs(targets)])

    def goals(self, targets: np.ndarray, weights: np.ndarray | None, team: Team) -> Goals:
        slopes = super().goals(targets, weights, team)
        settle = shared_quantiles if peers().size > 1 else None
        refits = [Quantiles(target, weights, quantile, False, settle) for target, quantile in self._outputs(targets)]
        return lambda scores: [goal._replace(refit=refit) for goal, refit in zip(slopes(scores), refits, strict=True)]

    def _outputs(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        return ((targets[k % len(targets)], quantile) for k, quantile in enumerate(self.parameters))


class AbsoluteError(Quantile):
    """Twice the pinball loss at the median; its parameters are 0.5."""

    default_metric = "mae"


class PseudoHuber(Objective):
    """Far from its minimum this loss is absolute error, with too little curvature to outweigh the penalties.

    So a round in which nearly all residuals are that far out is a round of absolute error.
    """

    loss, default_metric = Loss.PSEUDO_HUBER, "mphe"
    has_flat_hessians, least_mean_hessian = False, 0.02

    def best_constant(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return self._absolute_error().best_constant(targets, weights)

    def goals(self, targets: np.ndarray, weights: np.ndarray | None, team: Team) -> Goals:
        newton, absolute = super().goals(targets, weights, team), self._absolute_error().goals(targets, weights, team)
        least = self.least_mean_hessian * peers().sum(total_weight(targets[0], weights))

        def at(scores: np.ndarray) -> list[TreeGoal]:
            goals = newton(scores)
            if all(goal.hessian >= least for goal in goals):
                return goals
            return [goal if goal.hessian >= least else flat for goal, flat in zip(goals, absolute(scores), strict=True)]

        return at

    def _absolute_error(self) -> AbsoluteError:
        return AbsoluteError(np.full(len(self.parameters), 0.5))


class Poisson(Objective):
    loss, link, default_metric = Loss.POISSON, Link.EXP, "poisson-nloglik"
    has_flat_hessians, largest_hessian = False, np.inf

    def check_targets(self, targets: np.ndarray) -> None:
        if targets.min() < 0:
            raise ValueError(f"The Poisson objective needs y >= 0, but y holds {targets.min()}.")

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(predictions, _SMALLEST_MEAN))


class Logistic(Objective):
    loss, link, default_metric = Loss.LOGISTIC, Link.SIGMOID, "logloss"
    has_flat_hessians, largest_hessian = False, 0.25

    def check_targets(self, targets: np.ndarray) -> None:
        if len(targets) > 1 or targets.min() < 0 or targets.max() > 1:
            raise ValueError("The logistic objective needs a single column of y, with values from 0 to 1.")

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        return logit(np.clip(predictions, _SMALLEST_MEAN, 1 - _SMALLEST_MEAN))


class Softmax(Objective):
    loss, link, default_metric = Loss.SOFTMAX, Link.SOFTMAX, "mlogloss"
    has_flat_hessians = False

    def best_constant(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        logs = np.log(peers().sum(np.bincount(targets[0].astype(np.intp), weights, len(self.parameters))))
        return logs - logs.mean()
