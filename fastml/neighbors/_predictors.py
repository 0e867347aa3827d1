"""Prediction from the nearest training rows."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import Tags

from fastml._base.entries import are_below
from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import PositiveCount
from fastml._base.targets import read_label_columns, read_targets
from fastml._native.distances.votes import average, elect, share_votes
from fastml.metrics._scoring import Classifier, Regressor
from fastml.neighbors._searches import SEARCH_PARAMETERS, _Neighbours

_PARAMETERS = f"""

    The model keeps X itself rather than a copy, so fit again after changing it. `predict(None)` predicts each training
    row from the others.

    Parameters
    ----------
    weights
        "uniform"; "distance", for 1 / distance, under which neighbours at distance zero share all the weight; or a
        function from the array of distances to an array of weights.{SEARCH_PARAMETERS}"""


@with_parameters
class _Predictor(_Neighbours):
    n_neighbors: PositiveCount | None = field(default=5, kw_only=False)
    weights: Literal["uniform", "distance"] | Callable | None = "uniform"

    def _consult(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The neighbours' rows and their weights, or None for equal ones."""
        if self.weights in ("uniform", None):
            return self.kneighbors(X, return_distance=False), None
        distances, rows = self.kneighbors(X)
        if callable(self.weights):
            return rows, _checked_weights(self.weights(distances), rows.shape)
        return rows, _inverse_distances(distances)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@with_parameters
class KNeighborsClassifier(Classifier, _Predictor):
    __doc__ = f"""Votes among the nearest training rows. A tied vote goes to the first of `classes_`.{_PARAMETERS}"""

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows and their labels, which may have several columns."""
        numbers = self._read_points(X)
        classes, labels = zip(*read_label_columns(y, numbers.values.shape[0], warn_of_column=True), strict=True)
        self._index(numbers)
        self.outputs_2d_ = len(classes) > 1
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._labels = np.array(labels, np.int32)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest vote among each row's neighbours."""
        rows, weights = self._consult(X)
        winners = [classes[elect(rows, weights, labels, len(classes))] for classes, labels in self._outputs()]
        if not self.outputs_2d_:
            return winners[0]
        is_mixed = len({column.dtype.kind in "biuf" for column in winners}) > 1  # numbers must not turn into text
        return np.array(winners, object if is_mixed else None).T

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; with several outputs, a list of such arrays."""
        rows, weights = self._consult(X)
        shares = [share_votes(rows, weights, labels, len(classes)) for classes, labels in self._outputs()]
        return shares if self.outputs_2d_ else shares[0]

    def _is_sound(self) -> bool:
        return super()._is_sound() and all(
            labels.shape == (self.n_samples_fit_,) and are_below(labels, len(classes))
            for classes, labels in (self._outputs() if hasattr(self, "_points") else ())
        )

    def _outputs(self) -> Any:
        return zip(self.classes_, self._labels, strict=True) if self.outputs_2d_ else [(self.classes_, self._labels[0])]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = self.metric == "precomputed"
        return tags


@with_parameters
class KNeighborsRegressor(Regressor, _Predictor):
    __doc__ = f"""Averages the targets of the nearest training rows.{_PARAMETERS}"""

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows and their targets, which may have several columns."""
        numbers = self._read_points(X)
        self._targets = np.array(read_targets(y, numbers.values.shape[0]), order="C")
        self._is_flat = np.asarray(y).ndim == 1
        self._index(numbers)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of each row's neighbours' targets."""
        means = average(*self._consult(X), self._targets)
        return means.ravel() if self._is_flat else means

    def _is_sound(self) -> bool:
        return super()._is_sound() and (not hasattr(self, "_points") or len(self._targets) == self.n_samples_fit_)


def _inverse_distances(distances: np.ndarray) -> np.ndarray:
    """Relative to the nearest, so that nothing overflows. A neighbour at zero then leaves the others no weight."""
    return np.divide(distances[:, :1], distances, np.ones(distances.shape), where=distances > distances[:, :1])


def _checked_weights(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    weights = np.ascontiguousarray(given, np.float64)
    if weights.shape != shape:
        raise ValueError(f"The weights function must return the distances' shape {shape}. Got {weights.shape}.")
    if not weights.min() >= 0:
        raise ValueError("The weights function returned a weight that is NaN or negative.")
    is_infinite = np.isinf(weights)  # as from 1 / distance: those neighbours share all the weight
    weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    if not (has_weight := weights.any(axis=1)).all():
        raise ValueError(f"The weights function gave all neighbors of row {has_weight.argmin()} a weight of zero.")
    return weights
