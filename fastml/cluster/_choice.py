"""Choosing the number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._base.numbers import read_matrix
from fastml._base.parameters import PositiveCount, RandomState, check_value, draw_seed
from fastml.cluster._kmeans import KMeans
from fastml.metrics import silhouette_score


@dataclass(frozen=True)
class ChoiceOfK:
    """`inertia` and `silhouette` have a value for each of `ks`. One cluster has no silhouette, so that is NaN."""

    __module__ = "fastml.cluster"

    ks: np.ndarray
    inertia: np.ndarray
    silhouette: np.ndarray
    elbow: int
    best_k: int


def choose_k(
    X: Any,
    ks: Iterable[int] = range(2, 11),
    *,
    random_state: RandomState = None,
    sample_size: int | None = 10_000,
    n_init: int = 3,
    **kmeans: Any,
) -> ChoiceOfK:
    """Run KMeans for each k, with any other keywords given.

    `best_k` has the highest silhouette, measured on the same sample of at most `sample_size` rows each time. The
    `elbow` is where the inertia falls farthest below the line between its first and last values, on a log scale.
    """
    check_value("random_state", random_state, RandomState)
    counts = list(ks)
    for k in counts:
        check_value("ks", k, PositiveCount)
    numbers, seed, tried = read_matrix(X), draw_seed(random_state), np.unique(counts)
    numbers.check_finite()
    inertia, silhouette = np.empty(len(tried)), np.full(len(tried), np.nan)
    for index, k in enumerate(tried):
        model = KMeans(k, n_init=n_init, random_state=seed, **kmeans).fit(numbers.values)
        inertia[index] = model.inertia_
        if 1 < len(np.unique(model.labels_)) < len(model.labels_):
            silhouette[index] = silhouette_score(
                numbers.values, model.labels_, sample_size=sample_size, random_state=seed
            )
    if np.isnan(silhouette).all():
        raise ValueError(f"ks must hold a count that splits the rows, but not into single ones. Got {counts}.")
    heights = np.log(np.maximum(inertia, 1e-12 * inertia.max() + 1e-300))
    line = np.interp(tried, tried[[0, -1]], heights[[0, -1]])
    return ChoiceOfK(
        tried, inertia, silhouette, int(tried[(line - heights).argmax()]), int(tried[np.nanargmax(silhouette)])
    )
