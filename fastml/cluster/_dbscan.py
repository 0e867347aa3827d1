"""Clustering by density."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, fits, with_parameters
from fastml._base.numbers import Numbers, read_matrix_for
from fastml._base.parameters import Jobs, Positive, PositiveCount, check_value
from fastml._base.threads import team_for
from fastml._base.training import read_unlabelled
from fastml._native.cluster.density import Adopter, Linker, Weigher, number_sets
from fastml._native.cluster.reach import Reach
from fastml._native.distances.tree import Tree
from fastml._space.indexes import Algorithm
from fastml._space.metric import MetricChoice, Power, resolve_metric
from fastml._space.search import Searcher
from fastml.neighbors import NearestNeighbors
from fastml.neighbors._points import Points


@with_parameters
class DBSCAN(ClusterMixin, Estimator):
    """Clusters are chains of core points, which have at least `min_samples` points within `eps`, themselves included.

    Any other point within `eps` of a core point joins its cluster (the first, if several), and the rest are noise, -1.
    Memory is linear in the rows at any `eps`. A row of weight zero is labelled but never a core point.

    Parameters
    ----------
    eps, min_samples
        As above. With weights, a core point needs that much weight within `eps`. See also `k_distances`.
    metric, p, metric_params
        As in fastml.neighbors.NearestNeighbors.
    algorithm, leaf_size
        These change only the speed.
    n_jobs
        Threads; None uses every core.
    """

    eps: Positive = field(default=0.5, kw_only=False)
    min_samples: PositiveCount = 5
    metric: MetricChoice = "euclidean"
    metric_params: dict | None = None
    algorithm: Algorithm = "auto"
    leaf_size: PositiveCount = 30
    p: Power | None = None
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find `labels_`, and the core points as `core_sample_indices_` and `components_`. y is ignored."""
        numbers, training = read_unlabelled(self, X, sample_weight)
        weights = np.zeros(training.n_given)
        kept = slice(None) if training.rows is None else training.rows
        weights[kept] = 1 if sample_weight is None else training.weights
        searcher = Points.indexed(numbers, **self._search_settings(self.min_samples)).searcher
        team = team_for(self.n_jobs, 20 * len(weights))
        reach = Reach(searcher.index, self.eps, team) if type(searcher.index) is Tree else None
        is_core, totals = self._find_cores(searcher, reach if sample_weight is None else None, weights)
        cores = np.flatnonzero(is_core)
        labels = self._label_cores(searcher, reach, is_core)
        if len(cores):
            may_border = (is_core == 0) & ((totals > weights) | (weights == 0))
            searcher.visit_within(np.flatnonzero(may_border), self.eps, Adopter(is_core, labels), self.n_jobs)
        self.core_sample_indices_: np.ndarray = cores
        self.labels_: np.ndarray = labels.astype(np.intp)
        self.components_ = numbers.like_input(numbers.take(cores).values)
        self._cores = Points(self.components_, **self._search_settings(1))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row's nearest core point within `eps`, or -1."""
        numbers, cores = read_matrix_for(self, X), self.core_sample_indices_
        if not len(cores):
            numbers.check_finite()
            return np.full(numbers.values.shape[0], -1)
        if self._cores.metric == "precomputed":
            return self._predict_from_distances(numbers)
        distances, rows = self._cores.searcher.nearest(numbers, 1, self.n_jobs)
        labels: np.ndarray = self.labels_[cores[rows[:, 0]]]
        labels[distances[:, 0] > self.eps] = -1
        return labels

    def _is_sound(self) -> bool:
        return not hasattr(self, "_cores") or (
            self._cores.values.shape == (len(self.core_sample_indices_), self.n_features_in_)
        )

    def _predict_from_distances(self, numbers: Numbers) -> np.ndarray:
        to_cores = numbers._replace(values=numbers.values[:, self.core_sample_indices_].copy())
        searcher = Searcher(to_cores.values.T, resolve_metric("precomputed"))
        lists = searcher.within(to_cores, self.eps, self.n_jobs, with_distances=False)
        labels, is_near = np.full(len(lists.sizes), -1), lists.sizes > 0
        nearest = lists.joined(of_rows=True)[lists.starts()[:-1][is_near]]
        labels[is_near] = self.labels_[self.core_sample_indices_[nearest]]
        return labels

    def _find_cores(
        self, searcher: Searcher, reach: Reach | None, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point is one; and for those that are not, the weight within eps."""
        is_core, totals = np.zeros(len(weights), np.uint8), weights.copy()
        enough = self.min_samples * (1 - 1e-12)  # the order of a sum must not decide
        if reach:
            reach.mark_cores_within_leaves(is_core, enough)
        unsure = np.flatnonzero((is_core == 0) & (weights > 0) & (weights < enough))
        searcher.visit_within(unsure, self.eps, Weigher(weights, totals, enough), self.n_jobs)
        return is_core | (totals >= enough), totals

    def _label_cores(self, searcher: Searcher, reach: Reach | None, is_core: np.ndarray) -> np.ndarray:
        parents = np.arange(len(is_core), dtype=np.int32)
        if reach:
            reach.link(is_core, parents)
        else:
            searcher.visit_within(np.flatnonzero(is_core), self.eps, Linker(is_core, parents), self.n_jobs)
        return number_sets(parents, is_core)

    def _search_settings(self, k: int) -> dict[str, Any]:
        algorithm = "kd_tree" if self.algorithm == "ball_tree" else self.algorithm
        metric = {"metric": self.metric, "p": self.p, "options": self.metric_params}
        return metric | {"algorithm": algorithm, "leaf_size": self.leaf_size, "k": min(k, 32), "n_jobs": self.n_jobs}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def k_distances(X: Any, k: int = 5, **search: Any) -> np.ndarray:
    """In ascending order, the least `eps` at which each row is a core point with `min_samples=k`.

    That is the distance to its k-th nearest row, counting itself. A good `eps` is where the values turn upwards.
    Other keywords are those of fastml.neighbors.NearestNeighbors.
    """
    check_value("k", k, PositiveCount)
    model = NearestNeighbors(n_neighbors=k, **search).fit(X)
    if k > model.n_samples_fit_:
        raise ValueError(f"k must be at most the number of rows, {model.n_samples_fit_}. Got {k}.")
    return np.sort(model.kneighbors(None, k - 1)[0][:, -1]) if k > 1 else np.zeros(model.n_samples_fit_)
