"""XGBoost's scikit-learn interface."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.utils import Tags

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
from fastml._base.tables import RawTable
from fastml._base.targets import drop_absent_classes, match_labels, read_labels, read_targets, weigh_classes
from fastml._native.trees.predictor import Link
from fastml.ensemble._exchange.mixin import ModelFiles
from fastml.ensemble._objectives import AbsoluteError, Logistic, Objective, Poisson, PseudoHuber, Quantile, Softmax
from fastml.ensemble._xgb_model import IterationRange, _XGBModel, read_offsets
from fastml.ensemble._xgb_parameters import PARAMETERS_DOC
from fastml.metrics._scoring import Classifier, Regressor

_POISSON_MAX_DELTA_STEP = 0.7


@with_parameters
class XGBClassifier(Classifier, ModelFiles, _XGBModel):
    __doc__ = f"""Second-order boosted trees for classification, on raw tables, arrays or sparse matrices.
    {PARAMETERS_DOC}
    objective, num_class
        Logistic loss for two classes and softmax for more, unless "multi:..." asks for softmax. `num_class` is only
        checked against y.
    class_weight
        A factor for each label, or "balanced".
    """

    objective: Literal["binary:logistic", "multi:softprob", "multi:softmax"] = "binary:logistic"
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
        if scores.shape[1] == 1:
            return scores[:, 0] if output_margin else self.classes_.take(scores[:, 0] > 0)
        return scores if output_margin else self.classes_.take(scores.argmax(axis=1))

    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> np.ndarray:
        """A column for each of `classes_`. `iteration_range` is (first, stop) in rounds."""
        return self._predict(X, False, validate_features, base_margin, iteration_range)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _training_examples(self, X: RawTable, y: Any, weights: np.ndarray | None, base_margin: Any) -> Examples:
        classes, labels = read_labels(y, X.shape[0])
        weights = weigh_classes([self.class_weight], [(classes, labels)], weights)
        examples = Examples(X, labels, weights, read_offsets(base_margin, X.shape[0])).without_weightless()
        self.classes_, labels = drop_absent_classes(classes, examples.y)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class with any weight, {self.classes_.tolist()[0]!r}. It needs two or more."
            )
        return replace(examples, y=labels)

    def _eval_target(self, y: Any, n_rows: int) -> np.ndarray:
        return match_labels(y, n_rows, self.classes_, "eval_set")

    def _objective(self, y: np.ndarray) -> Objective:
        n_classes = int(y.max()) + 1
        if self.num_class not in (None, n_classes):
            raise InvalidParameterError(f"num_class is {self.num_class}, but y has {n_classes} classes. Leave it out.")
        if n_classes == 2 and self.objective == "binary:logistic":
            return Logistic(np.zeros(1))
        return Softmax(np.zeros(n_classes))


@with_parameters
class XGBRegressor(Regressor, ModelFiles, _XGBModel):
    __doc__ = f"""Second-order boosted trees for regression, on raw tables, arrays or sparse matrices.

    y may have several columns, each of which gets trees of its own.
    {PARAMETERS_DOC}
    objective
        The loss. With absolute error and quantiles, each leaf takes that quantile of its residuals.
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
        ],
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

    def _training_examples(self, X: RawTable, y: Any, weights: np.ndarray | None, base_margin: Any) -> Examples:
        targets = read_targets(y, X.shape[0])
        self.n_targets_ = targets.shape[1]
        return Examples(X, targets, weights, read_offsets(base_margin, X.shape[0])).without_weightless()

    def _eval_target(self, y: Any, n_rows: int) -> np.ndarray:
        targets = read_targets(y, n_rows, "y in eval_set")
        if targets.shape[1] != self.n_targets_:
            raise ValueError(f"y in eval_set has shape {targets.shape}, but y has {self.n_targets_} column(s).")
        return targets

    def _scores_to_predictions(self, scores: np.ndarray) -> np.ndarray:
        predictions = super()._scores_to_predictions(scores)
        return predictions[:, 1:] if self._link == Link.SIGMOID else predictions

    def _max_delta_step(self) -> float:
        if self.max_delta_step is None and self.objective == "count:poisson":
            return _POISSON_MAX_DELTA_STEP
        return super()._max_delta_step()

    def _objective(self, y: np.ndarray) -> Objective:
        for name, owner in (("quantile_alpha", "reg:quantileerror"), ("huber_slope", "reg:pseudohubererror")):
            if getattr(self, name) is not None and self.objective != owner:
                raise InvalidParameterError(f"{name} has no effect on {self.objective!r}. Set objective={owner!r}.")
        each_target = np.ones(y.size // len(y))
        match self.objective:
            case "reg:squarederror":
                return Objective(each_target)
            case "reg:absoluteerror":
                return AbsoluteError(each_target / 2)
            case "reg:pseudohubererror":
                return PseudoHuber(each_target * (self.huber_slope or 1))
            case "reg:quantileerror":
                return Quantile(self._quantiles(len(each_target)) * each_target)
            case "count:poisson":
                return Poisson(each_target * self._max_delta_step())
        return Logistic(each_target)

    def _quantiles(self, n_targets: int) -> np.ndarray:
        quantiles = np.ravel(np.array(self.quantile_alpha, object)).tolist()
        for quantile in quantiles or [None]:
            check_value("quantile_alpha", quantile, ProperShare)
        if len(quantiles) > 1 and n_targets > 1:
            raise InvalidParameterError("quantile_alpha can be a list only when y has a single column.")
        return np.array(quantiles, np.float64)
