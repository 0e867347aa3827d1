"""XGBoost's scikit-learn interface."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.utils import Tags

from fastml._base.choices import likeliest
from fastml._base.estimator import with_parameters
from fastml._base.examples import Examples
from fastml._base.parameters import (
    Advice,
    ClassWeight,
    InvalidParameterError,
    Positive,
    PositiveCount,
    ProperShare,
    check_value,
)
from fastml._base.targets import match_labels, read_targets
from fastml._native.trees.predictor import Link
from fastml.ensemble._boosted import BoostedClassifier, flat
from fastml.ensemble._exchange.mixin import ModelFiles
from fastml.ensemble._objectives import AbsoluteError, Logistic, Objective, Poisson, PseudoHuber, Quantile, Softmax
from fastml.ensemble._xgb_model import IterationRange
from fastml.ensemble._xgb_parameters import PARAMETERS_DOC
from fastml.ensemble._xgb_training import _XGBTrainer
from fastml.metrics._scoring import Regressor


@with_parameters
class XGBClassifier(BoostedClassifier, ModelFiles, _XGBTrainer):
    __doc__ = f"""Second-order boosted trees for classification, on raw tables, arrays or sparse matrices.
    {PARAMETERS_DOC}
    objective, num_class
        Logistic loss for two classes and softmax for more, unless "multi:..." asks for softmax. `num_class` is only
        checked against y. A function gets (class numbers, raw scores) and returns (gradient, hessian).
    class_weight
        A factor for each label, or "balanced".
    """

    objective: Literal["binary:logistic", "multi:softprob", "multi:softmax"] | Callable = "binary:logistic"
    num_class: PositiveCount | None = None
    class_weight: ClassWeight = None

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> np.ndarray:
        """The likeliest class, or with `output_margin` the raw scores."""
        scores = self._predict(X, True, validate_features, base_margin, iteration_range)
        return flat(scores) if output_margin else likeliest(self.classes_, scores)

    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> np.ndarray:
        """A column for each of `classes_`. `iteration_range` is (first, stop) in rounds."""
        return self._predict(X, False, validate_features, base_margin, iteration_range)

    def _training_examples(self, given: Examples, earlier: Any) -> Examples:
        return self._labelled(given, self.class_weight, earlier and earlier.classes_)

    def _eval_target(self, y: Any, n_rows: int) -> np.ndarray:
        return match_labels(y, n_rows, self.classes_, "eval_set")

    def _objective(self, y: np.ndarray, n_classes: int) -> Objective:
        if self.num_class not in (None, n_classes):
            raise InvalidParameterError(f"num_class is {self.num_class}, but y has {n_classes} classes. Leave it out.")
        if n_classes == 2 and self.objective not in ("multi:softprob", "multi:softmax"):
            return Logistic(np.zeros(1))
        return Softmax(np.zeros(n_classes))


@with_parameters
class XGBRegressor(Regressor, ModelFiles, _XGBTrainer):
    __doc__ = f"""Second-order boosted trees for regression, on raw tables, arrays or sparse matrices.

    y may have several columns, each of which gets trees of its own.
    {PARAMETERS_DOC}
    objective
        The loss. With absolute error and quantiles, each leaf takes that quantile of its residuals. A function gets
        (y, raw scores) and returns (gradient, hessian).
    quantile_alpha
        The quantile for "reg:quantileerror", or a list of them to predict a column for each.
    huber_slope
        The residual at which "reg:pseudohubererror" turns from squared to absolute.
    """

    objective: Annotated[
        Literal[
            "reg:squarederror",
            "reg:absoluteerror",
            "reg:pseudohubererror",
            "reg:quantileerror",
            "count:poisson",
            "reg:logistic",
            "binary:logistic",
        ]
        | Callable,
        Advice("For a skewed, positive target, try 'count:poisson' or the logarithm of y."),
    ] = "reg:squarederror"
    quantile_alpha: ProperShare | Sequence | np.ndarray | None = None
    huber_slope: Positive | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> np.ndarray:
        """The predictions, or with `output_margin` the raw scores. `iteration_range` is (first, stop) in rounds."""
        predictions = self._predict(X, output_margin, validate_features, base_margin, iteration_range)
        return predictions[:, -1] if len(self._trees.base) == 1 else predictions

    def _training_examples(self, given: Examples, earlier: Any) -> Examples:
        targets = read_targets(given.y, given.X.shape[0])
        self.n_targets_ = targets.shape[1]
        return replace(given, y=targets).without_weightless()

    def _eval_target(self, y: Any, n_rows: int) -> np.ndarray:
        targets = read_targets(y, n_rows, "y in eval_set")
        if targets.shape[1] != self.n_targets_:
            raise ValueError(f"y in eval_set has shape {targets.shape}, but y has {self.n_targets_} column(s).")
        return targets

    def _scores_to_predictions(self, scores: np.ndarray) -> np.ndarray:
        predictions = super()._scores_to_predictions(scores)
        return predictions[:, 1:] if self._link == Link.SIGMOID else predictions

    def _objective(self, y: np.ndarray, n_classes: int) -> Objective:
        for name, owner in (("quantile_alpha", "reg:quantileerror"), ("huber_slope", "reg:pseudohubererror")):
            if getattr(self, name) is not None and self.objective != owner:
                raise InvalidParameterError(f"{name} has no effect on {self.objective!r}. Set objective={owner!r}.")
        if self.booster == "gblinear" and self.objective in ("reg:absoluteerror", "reg:quantileerror"):
            raise InvalidParameterError(f"objective={self.objective!r} has no curvature, so it needs booster='gbtree'.")
        each_target = np.ones(y.size // len(y))
        match self.objective:
            case "reg:absoluteerror":
                return AbsoluteError(each_target / 2)
            case "reg:pseudohubererror":
                return PseudoHuber(each_target * (self.huber_slope or 1))
            case "reg:quantileerror":
                return Quantile(self._quantiles(len(each_target)) * each_target)
            case "count:poisson":
                return Poisson(each_target)
            case "reg:logistic" | "binary:logistic":
                return Logistic(each_target)
        return Objective(each_target)

    def _quantiles(self, n_targets: int) -> np.ndarray:
        quantiles = np.ravel(np.array(self.quantile_alpha, object)).tolist()
        for quantile in quantiles or [None]:
            check_value("quantile_alpha", quantile, ProperShare)
        if len(quantiles) > 1 and n_targets > 1:
            raise InvalidParameterError("quantile_alpha can be a list only when y has a single column.")
        return np.array(quantiles, np.float64)
