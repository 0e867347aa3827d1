"""Classic gradient boosting's losses: a tree fits the gradient by least squares, and then its leaves fit the loss."""

from typing import ClassVar

import numpy as np

from fastml._native.common.team import Team
from fastml._native.trees.bag import Bag
from fastml._native.trees.losses import Gradients, Loss
from fastml._native.trees.refits import HuberSteps, NewtonSteps, Quantiles, Refit, weighted_quantile
from fastml.ensemble._objectives import Logistic, Objective, Softmax, TreeGoal, goals_at


class ClassicLoss:
    """Squared error on some rows, from which the others state how they differ.

    `parameters` is shared by the training and the held-out rows. `alpha` is the estimator's.
    """

    loss: ClassVar[Loss] = Loss.SQUARED_ERROR
    objective: ClassVar[type[Objective]] = Objective  # for its link
    is_first_order: ClassVar[bool] = False  # its hessian is not 1
    reported_scale: ClassVar[float] = 2  # scikit-learn's loss over the kernel's
    gain_scale: ClassVar[float] = 1  # the same for the squared gradient

    def __init__(self, parameters: np.ndarray, y: np.ndarray, weights: np.ndarray | None, team: Team) -> None:
        self.parameters, self.y, self.weights = parameters, np.array(y.ravel(), float), weights
        self.gradients = Gradients(self.loss, parameters, self.y[None], weights, team, self.is_first_order)
        self.refits = self._refits()

    def best_constant(self) -> np.ndarray:
        return self.objective(self.parameters).best_constant(self.y[None], self.weights)

    @classmethod
    def to_scores(cls, predictions: np.ndarray) -> np.ndarray:
        return cls.objective(np.zeros(1)).to_scores(predictions)

    def goals(self, scores: np.ndarray) -> list[TreeGoal]:
        goals = goals_at(self.gradients, scores)
        return [goal._replace(refit=self.refits[k]) for k, goal in enumerate(goals)] if self.refits else goals

    def means(self, scores: np.ndarray, bag: Bag | None) -> tuple[float, float]:
        """Of the rows in the bag, and of the rest."""
        inside, outside = self.gradients.mean_losses(scores, bag)
        return self.reported_scale * inside, self.reported_scale * outside

    def _refits(self) -> list[Refit]:
        return []


class QuantileLoss(ClassicLoss):
    loss, reported_scale = Loss.PINBALL, 1

    def best_constant(self) -> np.ndarray:
        quantile = self._quantile()
        if self.weights is None:
            start = float(np.quantile(self.y, quantile))
        else:
            start = weighted_quantile(self.y, self.weights, quantile, lowest=True)
        # A lone row on the start counts as above it, as in scikit-learn. Many such rows pull neither way: counted
        # as above, the zeros of a mostly zero target would look like the rest, and no tree could split.
        return np.array([np.nextafter(start, -np.inf) if np.count_nonzero(self.y == start) == 1 else start])

    def _quantile(self) -> float:
        return self.parameters[0]

    def _refits(self) -> list[Refit]:
        return [Quantiles(self.y, self.weights, self._quantile(), True)]


class AbsoluteLoss(QuantileLoss):
    reported_scale, gain_scale = 2, 4


class HuberLoss(QuantileLoss):
    """Its parameters are the slope, which each round sets, and the quantile of |residual| that it is set to."""

    loss = Loss.HUBER

    def __init__(self, parameters: np.ndarray, y: np.ndarray, weights: np.ndarray | None, team: Team) -> None:
        super().__init__(parameters[:1], y, weights, team)
        self.slope_quantile = parameters[1]

    def goals(self, scores: np.ndarray) -> list[TreeGoal]:
        sizes = abs(self.y - scores[0, : len(self.y)])
        self.parameters[0] = self.steps.slope = weighted_quantile(sizes, self.weights, self.slope_quantile, lowest=True)
        return super().goals(scores)

    def _quantile(self) -> float:
        return 0.5

    def _refits(self) -> list[Refit]:
        self.steps = HuberSteps(self.y, self.weights, 0.5, True)
        return [self.steps]


class BinomialLoss(ClassicLoss):
    loss, is_first_order = Loss.LOGISTIC, True
    objective: ClassVar[type[Objective]] = Logistic

    def _refits(self) -> list[Refit]:
        return [NewtonSteps(curvatures, self._step_factor()) for curvatures in self.gradients.curvatures]

    def _step_factor(self) -> float:
        return 1


class ExponentialLoss(BinomialLoss):
    """Its score is half the log-odds."""

    loss, reported_scale = Loss.EXPONENTIAL, 1

    def best_constant(self) -> np.ndarray:
        return super().best_constant() / 2

    @classmethod
    def to_scores(cls, predictions: np.ndarray) -> np.ndarray:
        return super().to_scores(predictions) / 2


class MultinomialLoss(BinomialLoss):
    loss, objective, reported_scale = Loss.SOFTMAX, Softmax, 1

    @classmethod
    def to_scores(cls, predictions: np.ndarray) -> np.ndarray:
        logs = np.log(predictions.clip(np.finfo(float).eps))
        return logs - logs.mean(axis=1, keepdims=True)

    def _step_factor(self) -> float:
        """Friedman's (K - 1) / K."""
        return 1 - 1 / len(self.parameters)
