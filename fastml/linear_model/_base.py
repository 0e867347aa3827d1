"""What linear models share."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, with_parameters
from fastml._base.numbers import read_matrix_for
from fastml._convex.design import predict_linear
from fastml.metrics._scoring import Classifier


@with_parameters
class _Linear(Estimator):
    fit_intercept: bool = True

    def _margins(self: Any, X: Any) -> np.ndarray:
        """A column for each row of coef_."""
        return predict_linear(
            read_matrix_for(self, X, any_order=True, mapped=True), np.atleast_2d(self.coef_), self.intercept_
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _LinearClassifier(Classifier, _Linear):
    classes_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class; with two classes, one score that is positive for the second."""
        margins = self._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))


def warm_coefs(model: Any, shape: tuple[int, int]) -> np.ndarray:
    """The coefficients that `warm_start` kept, or zeros."""
    if not hasattr(model, "coef_"):
        return np.zeros(shape)
    coefs = np.array(model.coef_, np.float64, ndmin=2)
    if coefs.shape != shape:
        raise ValueError(
            f"warm_start needs the last fit's columns and outputs, {coefs.shape}, but now they are {shape}."
        )
    return coefs
