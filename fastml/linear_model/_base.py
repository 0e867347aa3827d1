"""What linear models share."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from fastml._base.entries import dense
from fastml._base.estimator import Estimator, with_parameters
from fastml._base.numbers import read_matrix_for
from fastml._base.rounding import set_rounded, unrounded
from fastml._convex.prediction import predict_linear
from fastml._native.linear.losses import highest
from fastml.metrics._scoring import Classifier


@with_parameters
class _Linear(Estimator):
    fit_intercept: bool = True

    def _margins(self: Any, X: Any) -> tuple[np.ndarray, np.dtype]:
        """A float64 column for each row of coef_; and the type for results, float32 if both X and coef_ are."""
        numbers = read_matrix_for(self, X, mapped=True, for_products=True)
        margins = predict_linear(numbers, np.atleast_2d(self._plain_coefs()), unrounded(self, "intercept_"))
        return margins, np.promote_types(numbers.values.dtype, getattr(self.coef_, "dtype", float))

    def _plain_coefs(self) -> Any:
        if not hasattr(self, "coef_"):
            self._raise_not_fitted()
        return dense(unrounded(self, "coef_"), "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _LinearClassifier(Classifier, _Linear):
    classes_: np.ndarray
    coef_: Any

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class; with two classes, one score that is positive for the second."""
        margins, dtype = self._margins(X)
        return (margins[:, 0] if margins.shape[1] == 1 else margins).astype(dtype, copy=False)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score in `decision_function`."""
        margins, _ = self._margins(X)
        return self.classes_.take(margins[:, 0] > 0 if margins.shape[1] == 1 else highest(margins.T))

    def sparsify(self) -> Self:
        """Hold `coef_` as a float64 CSR matrix, which is the smaller when an L1 penalty has left it mostly zeros."""
        set_rounded(self, float, coef_=sparse.csr_matrix(self._plain_coefs()), intercept_=unrounded(self, "intercept_"))
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        coefs = self._plain_coefs()
        if sparse.issparse(self.coef_):
            self.coef_ = coefs
        return self


def warm_coefs(model: Any, shape: tuple[int, int]) -> np.ndarray:
    """The coefficients that `warm_start` kept, or zeros."""
    if not hasattr(model, "coef_"):
        return np.zeros(shape)
    coefs = np.array(model._plain_coefs(), np.float64, ndmin=2)
    if coefs.shape != shape:
        raise ValueError(
            f"warm_start needs the last fit's columns and outputs, {coefs.shape}, but now they are {shape}."
        )
    return coefs
