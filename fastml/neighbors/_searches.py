"""Estimators and functions that return the neighbours themselves."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, fits, with_parameters
from fastml._base.names import record_columns
from fastml._base.numbers import Numbers, is_integer_array, read_matrix, read_matrix_for
from fastml._base.parameters import Jobs, PositiveCount, Range, check_value
from fastml._base.tables import check_shape
from fastml._base.warnings import warn
from fastml._native.distances.index import Lists
from fastml._space.indexes import Algorithm
from fastml._space.metric import MetricChoice, Power, resolve_metric
from fastml.neighbors._points import Points, graph
from fastml.neighbors._trees import _Tree

Mode = Literal["connectivity", "distance"]
Radius = Annotated[float, Range(0, ends="[]")]

SEARCH_PARAMETERS = """
    n_neighbors
        How many neighbours to find.
    algorithm, leaf_size
        These change only the speed. "auto" tries a few searches on the data to choose between "kd_tree" and "brute";
        there is also "ball_tree". Leaves hold up to `leaf_size` points, rounded up to a multiple of 32. Thin sparse
        rows always use an inverted index, and a function as `metric` uses brute force.
    metric, p, metric_params
        As in fastml.metrics.pairwise_distances. With "precomputed", X holds the distances to the training rows;
        if it is sparse, only its stored entries can be neighbours.
    n_jobs
        Threads; None uses every core.
    """


@with_parameters
class _Neighbours(Estimator):
    n_neighbors: PositiveCount | None = 5
    algorithm: Algorithm = "auto"
    leaf_size: PositiveCount = 30
    metric: MetricChoice = "minkowski"
    p: Power | None = 2
    metric_params: dict | None = None
    n_jobs: Jobs = None

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """(distances, rows) of each query's neighbours, ordered by distance and then by row.

        Without X the queries are the training rows, and none is its own neighbour.
        """
        queries = self._read_queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if type(k) is not int or k < 1:
            check_value("n_neighbors", k, PositiveCount)
        assert k is not None
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k} and "
                f"n_samples_fit = {self.n_samples_fit_}. Lower n_neighbors."
            )
        found = self._points.searcher.nearest(queries, k, self.n_jobs, with_distances=return_distance)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: Mode = "connectivity"
    ) -> sparse.csr_matrix:
        """A row for each query, with a one or the distance in the columns of its neighbours."""
        check_value("mode", mode, Mode)
        found = self.kneighbors(X, n_neighbors, return_distance=mode == "distance")
        distances, rows = found if mode == "distance" else (None, found)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return graph(distances, rows, starts, self.n_samples_fit_)

    def _read_points(self, X: Any) -> Numbers:
        """A fitted model or a tree stands for its points. Integers are kept, and saved, at their own size."""
        if is_integer_array(X):
            check_shape(X.shape)
            return Numbers(X)
        if not isinstance(X, _Neighbours | _Tree):
            return read_matrix(X)
        if isinstance(X, _Neighbours) and not hasattr(X, "_points"):
            X._raise_not_fitted()
        if not X._points.measure.is_same(resolve_metric(self.metric, self.p, self.metric_params)):
            raise ValueError(
                f"The {type(X).__name__} given as X has another metric. Pass the same metric, p and metric_params, "
                "or the rows themselves."
            )
        names = X._column_names if isinstance(X, _Tree) else getattr(X, "feature_names_in_", None)
        return read_matrix(X._points.values)._replace(names=None if names is None else list(names))

    def _index(self, numbers: Numbers) -> None:
        if self.p is not None and (p := (self.metric_params or {}).get("p", self.p)) != self.p:
            warn(f"metric_params has p={p}, which takes the place of p={self.p}. Give it only once.", SyntaxWarning)
        self._points = Points.indexed(
            numbers,
            metric=self.metric,
            p=self.p,
            options=None if self.metric_params is None else dict(self.metric_params),
            algorithm=self.algorithm,
            leaf_size=self.leaf_size,
            k=self.n_neighbors or 5,
            n_jobs=self.n_jobs,
        )
        metric = self._points.measure
        self.effective_metric_ = metric.function or metric.name
        self.effective_metric_params_ = {"p": metric.p} if metric.name == "minkowski" else dict(metric.options)
        self.n_samples_fit_ = numbers.values.shape[0]
        record_columns(self, numbers.values.shape[1], numbers.names)

    def _is_sound(self) -> bool:
        if not hasattr(self, "_points"):
            return True
        return self._points.values.shape == (self.n_samples_fit_, self.n_features_in_) and self.n_samples_fit_ > 0

    def _read_queries(self, X: Any) -> Numbers | None:
        if X is None and not hasattr(self, "n_features_in_"):
            self._raise_not_fitted()
        return None if X is None else read_matrix_for(self, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


@with_parameters
class NearestNeighbors(_Neighbours):
    __doc__ = f"""Finds the nearest training rows, or all those within a radius. Every search is exact.

    The model keeps X itself rather than a copy, so fit again after changing it. X may also be a fitted neighbours model
    or a tree with the same metric.

    Parameters
    ----------
    radius
        The default for `radius_neighbors`.{SEARCH_PARAMETERS}"""

    radius: Radius | None = 1.0

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows to search among. y is ignored."""
        self._index(self._read_points(X))
        return self

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """(distances, rows), each with an array for each query, of the neighbours within the radius or just on it.

        They are ordered by distance and then by row, with or without `sort_results`.
        """
        lists = self._within(X, radius, with_distances=return_distance)
        rows = lists.ragged(of_rows=True)
        return (lists.ragged(of_rows=False), rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: Mode = "connectivity", sort_results: bool = False
    ) -> sparse.csr_matrix:
        """The same as a graph, like `kneighbors_graph`."""
        check_value("mode", mode, Mode)
        lists = self._within(X, radius, with_distances=mode == "distance")
        distances = lists.joined(of_rows=False) if mode == "distance" else None
        return graph(distances, lists.joined(of_rows=True), lists.starts(), self.n_samples_fit_)

    def _within(self, X: Any, radius: Any, *, with_distances: bool) -> Lists:
        queries, radius = self._read_queries(X), self.radius if radius is None else radius
        return self._points.searcher.within(queries, radius, self.n_jobs, with_distances=with_distances)


def kneighbors_graph(
    X: Any, n_neighbors: int, *, mode: Mode = "connectivity", include_self: bool | str = False, **search: Any
) -> sparse.csr_matrix:
    """The graph of each row's nearest rows. Other keywords are those of NearestNeighbors.

    `include_self="auto"` counts a row among its own neighbours in connectivity mode only.
    """
    model, queries = _graph_search(X, mode, include_self, search)
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any, radius: float, *, mode: Mode = "connectivity", include_self: bool | str = False, **search: Any
) -> sparse.csr_matrix:
    """The graph of the rows within a radius of each row, like `kneighbors_graph`."""
    model, queries = _graph_search(X, mode, include_self, search)
    return model.radius_neighbors_graph(queries, radius, mode)


def _graph_search(X: Any, mode: Mode, include_self: bool | str, search: dict[str, Any]) -> tuple[Any, Any]:
    """The model and its queries."""
    check_value("include_self", include_self, bool | Literal["auto"])
    is_included = mode == "connectivity" if include_self == "auto" else include_self
    model = NearestNeighbors(**search).fit(X)
    return model, (model._points.values if isinstance(X, _Neighbours | _Tree) else X) if is_included else None
