"""Distances that each have a function or an object of their own."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from fastml._base.parameters import InvalidParameterError, checks_options
from fastml._space.metric import Metric, MetricChoice, resolve_metric
from fastml.metrics._distances import pairwise_distances
from fastml.metrics._pairs import checked_pairing, read_two


@checks_options
def euclidean_distances(
    X: Any, Y: Any = None, *, Y_norm_squared: Any = None, squared: bool = False, X_norm_squared: Any = None
) -> np.ndarray:
    """The distances come from differences, so the rows' norms are accepted but not needed."""
    return pairwise_distances(X, Y, squared=squared, X_norm_squared=X_norm_squared, Y_norm_squared=Y_norm_squared)


@checks_options
def nan_euclidean_distances(
    X: Any, Y: Any = None, *, squared: bool = False, missing_values: float = np.nan, copy: bool = True
) -> np.ndarray:
    """Over the columns that both rows have, scaled up to all the columns; NaN if they share none.

    X and Y are never changed, whatever `copy` is.
    """
    return pairwise_distances(X, Y, "nan_euclidean", squared=squared, missing_values=missing_values)


def manhattan_distances(X: Any, Y: Any = None) -> np.ndarray:
    """The sum of the absolute differences."""
    return pairwise_distances(X, Y, "manhattan")


def cosine_distances(X: Any, Y: Any = None) -> np.ndarray:
    """1 - cosine_similarity."""
    return pairwise_distances(X, Y, "cosine")


def haversine_distances(X: Any, Y: Any = None) -> np.ndarray:
    """The angle between places on a sphere, given as latitude and longitude in radians."""
    return pairwise_distances(X, Y, "haversine")


def paired_distances(X: Any, Y: Any, *, metric: MetricChoice = "euclidean", **kwds: Any) -> np.ndarray:
    """The distance from each row of X to the same row of Y: "euclidean", "manhattan", "cosine" or by a function."""
    measure, (first, second) = resolve_metric(metric, None, kwds), read_two(X, Y)
    if first.values.shape != second.values.shape:
        raise ValueError(f"Each row needs a partner, but X has shape {first.values.shape} and Y {second.values.shape}.")
    pairing = checked_pairing(first, second, measure, None)
    is_sparse = sparse.issparse(pairing.X) or sparse.issparse(pairing.Y)
    if callable(metric):
        return np.array([metric(pairing.X[i], pairing.Y[i], **kwds) for i in range(pairing.X.shape[0])], np.float64)
    if measure.name not in ("euclidean", "manhattan", "cosine"):
        raise InvalidParameterError(f"Paired distances are euclidean, manhattan, cosine or a function. Got {metric!r}.")
    left, right = (measure.coordinates(rows, None, compressed=is_sparse) for rows in (pairing.X, pairing.Y))
    gaps = left.matrix() - right.matrix() if is_sparse else np.subtract(left, right, dtype=pairing.working_dtype)
    if measure.name == "manhattan":
        sums = abs(gaps).sum(axis=1)
    else:
        sums = (gaps * gaps).sum(axis=1) if is_sparse else np.einsum("ij,ij->i", gaps, gaps)
        sums = sums / 2 if measure.name == "cosine" else np.sqrt(sums)
    return sums.astype(pairing.dtype, copy=False)


def paired_euclidean_distances(X: Any, Y: Any) -> np.ndarray:
    """From each row of X to the same row of Y."""
    return paired_distances(X, Y)


def paired_manhattan_distances(X: Any, Y: Any) -> np.ndarray:
    """From each row of X to the same row of Y."""
    return paired_distances(X, Y, metric="manhattan")


def paired_cosine_distances(X: Any, Y: Any) -> np.ndarray:
    """Half the squared distance from each row of X to the same row of Y, once both have unit length."""
    return paired_distances(X, Y, metric="cosine")


class DistanceMetric:
    """A metric with its parameters, which can stand wherever a metric's name can. Make one with `get_metric`."""

    __module__ = "fastml.metrics"

    def __init__(self, metric: Any, dtype: Any, options: dict[str, Any]) -> None:
        self.metric, self.dtype, self.options = metric, np.dtype(dtype), options
        if self.dtype not in (np.float32, np.float64):
            raise InvalidParameterError(f"The 'dtype' parameter must be float32 or float64. Got {self.dtype}.")
        self._resolved()

    @classmethod
    def get_metric(cls, metric: MetricChoice, dtype: Any = np.float64, **kwargs: Any) -> Self:
        """Metrics and keywords are those of `pairwise_distances`. `dtype` is that of the results."""
        return metric if isinstance(metric, cls) and not kwargs else cls(metric, dtype, kwargs)

    def pairwise(self, X: Any, Y: Any = None) -> np.ndarray:
        """The distance from each row of X to each row of Y, or of X itself."""
        queries, points = read_two(X, Y)
        pairing = checked_pairing(queries, points, metric := self._resolved(), None)
        pairing.dtype = pairing.working_dtype = np.dtype(np.float64)
        return pairing.distances(metric).astype(self.dtype, copy=False)

    def dist_to_rdist(self, dist: Any) -> Any:
        """The reduced distance, which ranks pairs alike: for example, the square of a Euclidean one."""
        return np.sin(dist / 2) ** 2 if self._resolved().name == "haversine" else dist ** self._resolved().power

    def rdist_to_dist(self, rdist: Any) -> Any:
        """The inverse of `dist_to_rdist`."""
        metric = self._resolved()
        return 2 * np.arcsin(np.sqrt(rdist)) if metric.name == "haversine" else rdist ** (1 / metric.power)

    def _resolved(self) -> Metric:
        return resolve_metric(self.metric, None, self.options)
