"""Hierarchical clustering."""

import heapq
from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from fastml._base.estimator import Estimator, fits, with_parameters
from fastml._base.names import record_columns
from fastml._base.numbers import read_matrix
from fastml._base.parameters import ArrayLike, InvalidParameterError, Jobs, NonNegative, PositiveCount
from fastml._native.cluster.dendrogram import hand_down
from fastml._space.metric import MetricChoice, resolve_metric
from fastml.cluster._connectivity import link_along
from fastml.cluster._linkage import Method, link_points


@runtime_checkable
class Memory(Protocol):
    def cache(self, function: Callable) -> Callable: ...


@with_parameters
class AgglomerativeClustering(ClusterMixin, Estimator):
    """Merges the two nearest clusters again and again, starting from single rows.

    `linkage_matrix_` holds every merge in SciPy's format; `children_` and `distances_` are its columns.

    Parameters
    ----------
    n_clusters, distance_threshold
        Stop at this many clusters, or before the first merge at this distance or more. Exactly one must be None.
    linkage
        The distance between clusters: "ward", by the growth in summed squares; or the "single" nearest, "complete"
        farthest or "average" pair of their rows. The last two hold a distance for every pair of rows.
    metric
        As in fastml.metrics.pairwise_distances. Ward needs "euclidean".
    connectivity
        A graph of the rows, or a function that makes one from X. Only clusters that it connects can merge.
    compute_full_tree, compute_distances
        Change nothing: the whole tree is always found.
    memory
        A folder or a joblib.Memory that keeps the merges, so that a fit with another cut need not find them again.
    n_jobs
        Threads; None uses every core.
    """

    n_clusters: PositiveCount | None = field(default=2, kw_only=False)
    metric: MetricChoice = "euclidean"
    memory: str | Memory | None = None
    connectivity: ArrayLike | sparse.sparray | sparse.spmatrix | Callable | None = None
    compute_full_tree: bool | Literal["auto"] = "auto"
    linkage: Method = "ward"
    distance_threshold: NonNegative | None = None
    compute_distances: bool = False
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find every merge, and cut the tree to give `labels_`. y is ignored."""
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InvalidParameterError(
                "Exactly one of n_clusters and distance_threshold has to be set, the other None."
            )
        numbers, metric = read_matrix(X), resolve_metric(self.metric)
        self.n_leaves_ = numbers.values.shape[0]
        if (self.n_clusters or 0) > self.n_leaves_:
            raise ValueError(
                f"Cannot extract more clusters than samples: n_clusters={self.n_clusters}, n_samples={self.n_leaves_}."
            )
        record_columns(self, numbers.values.shape[1], numbers.names)
        cached = check_memory(self.memory).cache
        if self.connectivity is None:
            merges, self.n_connected_components_ = cached(link_points)(numbers, self.linkage, metric, self.n_jobs), 1
        else:
            graph = self.connectivity(numbers.values) if callable(self.connectivity) else self.connectivity
            merges, self.n_connected_components_ = cached(link_along)(numbers, graph, self.linkage, metric, self.n_jobs)
        self.linkage_matrix_, self.children_, self.distances_ = (
            merges,
            merges[:, :2].astype(np.intp),
            merges[:, 2].copy(),
        )
        self.n_clusters_ = self.n_clusters or 1 + int(np.count_nonzero(self.distances_ >= self.distance_threshold))
        self.labels_ = _cut(self.children_, self.n_clusters_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def _cut(children: np.ndarray, n_clusters: int) -> np.ndarray:
    """Undo the last merges. The clusters are numbered by their places in a heap, as scikit-learn's are."""
    n_rows = len(children) + 1
    heap = [-(2 * n_rows - 2)]
    for first, second in children[::-1][: n_clusters - 1].tolist():
        heapq.heappush(heap, -first)
        heapq.heappushpop(heap, -second)
    labels = np.full(2 * n_rows - 1, -1)
    labels[np.negative(heap)] = np.arange(n_clusters)
    hand_down(children, labels)
    return labels[:n_rows].copy()
