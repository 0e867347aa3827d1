"""A classifier that fits another, and passes X to it untouched."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from fastml._base.estimator import Estimator, with_parameters
from fastml._base.parameters import InvalidParameterError
from fastml._base.targets import read_labels, read_weights
from fastml.ensemble._members import check_base, with_input_tags_of
from fastml.imbalance._rows import count_rows, take_rows
from fastml.linear_model import LogisticRegression


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: Any = None

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        if not (n_rows := count_rows(X)):
            raise ValueError("X is empty: it has 0 sample(s) while a minimum of 1 is required.")
        classes, labels = read_labels(y, n_rows)
        return cls(X, classes[labels], read_weights(sample_weight, n_rows), groups)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(None if part is None else take_rows(part, rows) for part in self))  # type: ignore[arg-type]

    def without_weightless(self) -> Self:
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(self.estimator_ if hasattr(self, "estimator_") else self._template(), method)


@with_parameters
class _Wrapper(ClassifierMixin, Estimator):
    estimator: Any = field(default=None, kw_only=False)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """`estimator_`'s probabilities, if it has any."""
        return self._fitted().predict_proba(X)

    @available_if(_inner_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """`estimator_`'s log-probabilities, if it has any."""
        return self._fitted().predict_log_proba(X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """`estimator_`'s decision values, if it has any."""
        return self._fitted().decision_function(X)

    def _template(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_base(self, self._template())
        if get_tags(self._template()).input_tags.pairwise:
            raise InvalidParameterError("The 'estimator' must take rows of features, not a precomputed matrix.")

    def _fit_copy(self, rows: Rows, fit_params: dict[str, Any]) -> Any:
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        return clone(self._template()).fit(rows.X, rows.y, **weights, **fit_params)

    def _adopt(self, fitted: Any) -> None:
        self.estimator_, self.classes_ = fitted, fitted.classes_
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))

    def _fitted(self) -> Any:
        if not hasattr(self, "estimator_"):
            self._raise_not_fitted()
        return self.estimator_

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags_of(self._template(), super().__sklearn_tags__())
