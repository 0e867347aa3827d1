"""How far a map can be believed."""

from typing import Any

import numpy as np

from fastml._base.numbers import read_matrix
from fastml._base.parameters import PositiveCount, check_value
from fastml._native.metrics.counting import count_below
from fastml._space.matrices import distance_blocks
from fastml._space.metric import MetricChoice, resolve_metric
from fastml.neighbors import NearestNeighbors


def trustworthiness(X: Any, X_embedded: Any, *, n_neighbors: int = 5, metric: MetricChoice = "euclidean") -> float:
    """1 if each row's nearest neighbours in the map are also its nearest in X, and less the lower they rank there.

    Rows at equal distance in X share the best of their ranks. Memory is linear in the rows.
    """
    check_value("n_neighbors", n_neighbors, PositiveCount)
    numbers, measure, k = read_matrix(X), resolve_metric(metric), int(n_neighbors)
    count, model = numbers.values.shape[0], NearestNeighbors(n_neighbors=k).fit(X_embedded)
    if model.n_samples_fit_ != count:
        raise ValueError(f"X has {count} rows and X_embedded has {model.n_samples_fit_}.")
    if k >= count / 2:
        raise ValueError(f"n_neighbors ({k}) should be less than n_samples / 2 ({count / 2}).")
    neighbours, excess = model.kneighbors(return_distance=False), 0
    for rows, distances in distance_blocks(numbers, measure, measure.check(numbers, None), None):
        np.fill_diagonal(distances[:, rows.start :], np.inf)
        limits = np.take_along_axis(distances, neighbours[rows], axis=1)
        excess += int(np.maximum(count_below(distances, limits) + 1 - k, 0).sum())
    return 1 - 2 * excess / (count * k * (2 * count - 3 * k - 1))
