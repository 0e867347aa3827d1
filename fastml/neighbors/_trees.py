"""The spatial trees, on their own."""

from typing import Any, ClassVar

import numpy as np

from fastml._base.estimator import Estimator
from fastml._base.names import check_same_names
from fastml._base.numbers import Numbers, read_matrix
from fastml._base.parameters import Positive, PositiveCount, check_value
from fastml._base.targets import read_weights
from fastml._space.indexes import Algorithm
from fastml.neighbors._density import DensityKernel, log_density
from fastml.neighbors._points import Points

_USAGE = """

    Results are exact, and ordered by distance and then by row. Metrics are those of fastml.metrics.pairwise_distances,
    and other keywords go to the metric. Leaves hold up to `leaf_size` points, rounded up to a multiple of 32.
    The tree keeps X itself as `data`, so build it again after changing X. Only `kernel_density` uses `sample_weight`.
    `valid_metrics` lists the metrics that scikit-learn's tree of this name takes too.
    """


class _Tree:
    _algorithm: ClassVar[Algorithm]
    valid_metrics: ClassVar[list[str]]
    sample_weight: np.ndarray | None = None
    __getstate__, __setstate__ = Estimator.__getstate__, Estimator.__setstate__

    def __init__(
        self, X: Any, leaf_size: int = 40, metric: Any = "minkowski", sample_weight: Any = None, **kwargs: Any
    ) -> None:
        check_value("leaf_size", leaf_size, PositiveCount)
        numbers = read_matrix(X)
        self.sample_weight = read_weights(sample_weight, numbers.values.shape[0])
        self._column_names = None if numbers.names is None else [str(name) for name in numbers.names]
        self._points = Points.indexed(
            numbers,
            metric=metric,
            p=2,
            options=kwargs,
            algorithm=self._algorithm,
            leaf_size=leaf_size,
            k=1,
            n_jobs=None,
        )

    @property
    def data(self) -> Any:
        """The points that the tree was built on."""
        return self._points.values

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """(distances, rows) of each query's k nearest points. The last three options change nothing here."""
        if type(k) is not int or k < 1:
            check_value("k", k, PositiveCount)
        if k > self.data.shape[0]:
            raise ValueError(f"k must be at most the number of points, {self.data.shape[0]}. Got {k}.")
        found = self._points.searcher.nearest(self._read_queries(X), k, None, with_distances=return_distance)
        return found if return_distance else found[1]

    def query_radius(
        self, X: Any, r: Any, return_distance: bool = False, count_only: bool = False, sort_results: bool = False
    ) -> Any:
        """An array of rows for each query, of the points within r; with `return_distance`, (rows, distances).

        `r` is one radius, or one for each query. Results are ordered with or without `sort_results`.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        if count_only:
            return self._points.searcher.count_within(self._read_queries(X), r, None)
        lists = self._points.searcher.within(self._read_queries(X), r, None, with_distances=return_distance)
        rows = lists.ragged(of_rows=True)
        return (rows, lists.ragged(of_rows=False)) if return_distance else rows

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """For each radius in r, the number of pairs of a query and a point that are within it."""
        return np.array([self.query_radius(X, radius, count_only=True).sum() for radius in np.atleast_1d(r)])

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: DensityKernel = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> np.ndarray:
        """At each query, the weighted sum of a kernel of bandwidth h on each point. Each kernel has an integral of one.

        The sum is exact, so it meets any `atol` and `rtol`, and `breadth_first` changes nothing.
        """
        check_value("h", h, Positive)
        check_value("kernel", kernel, DensityKernel)
        weights = np.ones(self.data.shape[0]) if self.sample_weight is None else self.sample_weight
        logs = log_density(self._points, weights, self._read_queries(X), kernel, h)
        return logs if return_log else np.exp(logs)

    def _read_queries(self, X: Any) -> Numbers:
        queries = read_matrix(X)
        if queries.values.shape[1] != self.data.shape[1]:
            raise ValueError(
                f"X has {queries.values.shape[1]} columns, and the tree's points have {self.data.shape[1]}."
            )
        check_same_names(self._column_names, queries.names, "X must have the columns that the tree was built on.")
        return queries

    def _is_sound(self) -> bool:
        return self.data.shape[0] > 0


class KDTree(_Tree):
    __doc__ = f"""Points in nested boxes, for quick searches in few dimensions.{_USAGE}"""
    __module__ = "fastml.neighbors"
    _algorithm = "kd_tree"
    valid_metrics: ClassVar = [
        "euclidean",
        "l2",
        "minkowski",
        "p",
        "manhattan",
        "cityblock",
        "l1",
        "chebyshev",
        "infinity",
    ]


class BallTree(_Tree):
    __doc__ = f"""Points in nested balls.{_USAGE}"""
    __module__ = "fastml.neighbors"
    _algorithm = "ball_tree"
    valid_metrics: ClassVar = [
        *KDTree.valid_metrics, "seuclidean", "mahalanobis", "hamming", "canberra", "braycurtis", "jaccard", "dice",
        "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "haversine", "pyfunc",
    ]  # fmt: skip
