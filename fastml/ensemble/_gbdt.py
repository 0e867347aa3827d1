"""Classic gradient boosting (Friedman, 2001), with scikit-learn's interface."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from fastml._base.choices import likeliest
from fastml._base.estimator import with_parameters
from fastml._base.examples import Examples
from fastml._base.parameters import InvalidParameterError, ProperShare
from fastml._base.tables import RawTable
from fastml._base.targets import read_targets
from fastml._native.trees.predictor import Link, apply_link_to
from fastml.ensemble import _classic_losses as losses
from fastml.ensemble._boosted import BoostedClassifier, flat
from fastml.ensemble._gbdt_parameters import PARAMETERS_DOC
from fastml.ensemble._gbdt_training import _GradientBoosting
from fastml.metrics._scoring import Regressor

_REGRESSION_LOSSES = {
    "squared_error": losses.ClassicLoss,
    "absolute_error": losses.AbsoluteLoss,
    "huber": losses.HuberLoss,
    "quantile": losses.QuantileLoss,
}


@with_parameters
class GradientBoostingClassifier(BoostedClassifier, _GradientBoosting):
    __doc__ = f"""Trees fitted in turn to the gradient of a loss, on raw tables, arrays or sparse matrices.
    {PARAMETERS_DOC}
    loss
        "log_loss", or for two classes AdaBoost's "exponential". Each leaf takes a Newton step on it.
    """

    loss: Literal["log_loss", "exponential"] = "log_loss"

    def decision_function(self, X: Any) -> np.ndarray:
        """The raw scores: one for two classes, and otherwise a column for each."""
        return flat(self._raw(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        scores = self._raw(X)
        return likeliest(self.classes_, scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        self._fitted_trees()
        return self._probabilities(self._raw(X)) if self._is_halved else self._raw(X, self._link())

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The natural logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """The raw scores after each round, always in columns."""
        yield from self._staged_raw(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The classes after each round."""
        yield from (likeliest(self.classes_, scores) for scores in self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """The probabilities after each round."""
        yield from map(self._probabilities, self._staged_raw(X))

    def _link(self) -> Link:
        return Link.SIGMOID if len(self.classes_) == 2 else Link.SOFTMAX

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return apply_link_to(scores * (1 + self._is_halved), self._link())

    def _read_examples(self, X: RawTable, y: Any, weights: np.ndarray | None, is_warm: bool) -> Examples:
        examples = self._labelled(Examples(X, y, weights), None, self.classes_ if is_warm else None)
        if self.loss == "exponential" and len(self.classes_) > 2:
            raise InvalidParameterError(f"loss='exponential' is for two classes, but y has {len(self.classes_)}.")
        if is_warm and self._is_halved != (self.loss == "exponential"):
            raise InvalidParameterError("A warm start cannot change the loss: the trees' scores have another meaning.")
        self._is_halved: bool = self.loss == "exponential"  # whether scores are half the log-odds
        return examples

    def _loss_class(self) -> type[losses.ClassicLoss]:
        if len(self.classes_) > 2:
            return losses.MultinomialLoss
        return losses.ExponentialLoss if self._is_halved else losses.BinomialLoss

    def _loss_parameters(self) -> np.ndarray:
        return np.zeros(len(self.classes_) if len(self.classes_) > 2 else 1)

    def _init_predictions(self, X: Any) -> np.ndarray:
        probabilities = self.init_.predict_proba(X)
        return probabilities[:, 1:] if len(self.classes_) == 2 else probabilities


@with_parameters
class GradientBoostingRegressor(Regressor, _GradientBoosting):
    __doc__ = f"""Trees fitted in turn to the gradient of a loss, on raw tables, arrays or sparse matrices.
    {PARAMETERS_DOC}
    loss, alpha
        Each leaf takes the mean of its residuals, their median, Huber's estimate or their `alpha` quantile. Huber's
        loss turns from squared to absolute at the `alpha` quantile of each round's absolute residuals.
    """

    loss: Literal["squared_error", "absolute_error", "huber", "quantile"] = "squared_error"
    alpha: ProperShare = 0.9

    def predict(self, X: Any) -> np.ndarray:
        """The starting prediction, plus the leaf that each row reaches in each tree."""
        return self._raw(X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The predictions after each round."""
        yield from map(flat, self._staged_raw(X))

    def _read_examples(self, X: RawTable, y: Any, weights: np.ndarray | None, is_warm: bool) -> Examples:
        targets = read_targets(y, X.shape[0], warn_of_column=True)
        if targets.shape[1] > 1:
            raise ValueError(f"y should be a 1d array, but has shape {targets.shape}. XGBRegressor takes several.")
        return Examples(X, targets[:, 0], weights).without_weightless()

    def _loss_class(self) -> type[losses.ClassicLoss]:
        return _REGRESSION_LOSSES[self.loss]

    def _loss_parameters(self) -> np.ndarray:
        return np.array({"huber": [0, self.alpha], "quantile": [self.alpha]}.get(self.loss, [0.5]), float)

    def _init_predictions(self, X: Any) -> np.ndarray:
        return self.init_.predict(X)
