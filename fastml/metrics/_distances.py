"""Distances between every row of one matrix and every row of another."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn import get_config

from fastml._base.numbers import Numbers
from fastml._base.parameters import Jobs, NonNegative, check_value
from fastml._space.metric import Metric, MetricChoice, resolve_metric
from fastml._space.search import Searcher, stays_sparse
from fastml.metrics._pairs import as_items, by_function, check_values, checked_pairing, read_precomputed, read_two

Finiteness = bool | Literal["allow-nan"]
_NEVER_WITH_GAPS = ("euclidean", "manhattan", "cosine", "haversine")
_MOST_IN_A_MATRIX = 1 << 22


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: MetricChoice = "euclidean",
    *,
    n_jobs: Jobs = None,
    ensure_all_finite: Finiteness = True,
    **kwds: Any,
) -> np.ndarray:
    """The distance from each row of X to each row of Y, or of X itself. It is float32 if both of them are.

    `metric` is "euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev", "minkowski" (with `p=`), "haversine"
    (latitude and longitude in radians), "nan_euclidean", "precomputed", another of SciPy's names, a DistanceMetric, or
    a function of two rows, which need not be numbers. Other keywords go to the metric. Near-duplicates and rows far
    from the origin keep their true distance.

    `ensure_all_finite="allow-nan"` lets gaps reach a function or one of SciPy's metrics, and False infinity too.
    """
    check_value("ensure_all_finite", ensure_all_finite, Finiteness)
    check_value("n_jobs", n_jobs, Jobs)
    if metric == "precomputed":
        return read_precomputed(X, Y, resolve_metric(metric, None, kwds))
    if callable(metric):
        return by_function(X, Y, metric, kwds, ensure_all_finite)
    queries, points = read_two(X, Y)
    measure = _resolve(metric, queries, points, kwds)
    if ensure_all_finite is not True and _needs_scipy(measure, queries, points, ensure_all_finite):
        for numbers in (queries,) if points is queries else (queries, points):
            measure.warn_of_conversion(numbers)
        distances = measure.left_to_scipy().foreign_distances(queries.values, points.values)
    else:
        distances = checked_pairing(queries, points, measure, n_jobs).distances(measure)
    if points is queries and not (measure.takes_gaps or callable(measure.function)):
        np.fill_diagonal(distances, 0)
    return distances


def pairwise_distances_chunked(
    X: Any,
    Y: Any = None,
    *,
    reduce_func: Callable | None = None,
    metric: MetricChoice = "euclidean",
    n_jobs: Jobs = None,
    working_memory: float | None = None,
    **kwds: Any,
) -> Iterator[Any]:
    """Yields `pairwise_distances` in blocks of rows, each within `working_memory` MiB or a single row.

    With `reduce_func`, it yields reduce_func(block, first row) instead: None, something with an item for each row of
    the block, or a tuple of those. The default for `working_memory` is in sklearn.get_config().
    """
    check_value("reduce_func", reduce_func, Callable | None)
    check_value("working_memory", working_memory, NonNegative | None)
    room = 2**20 * (get_config()["working_memory"] if working_memory is None else working_memory)
    for first, block in _blocks(X, Y, metric, room, {"n_jobs": n_jobs} | kwds):
        yield block if reduce_func is None else _checked_reduction(reduce_func(block, first), block.shape[0])


def pairwise_distances_argmin_min(
    X: Any, Y: Any, *, axis: int = 1, metric: MetricChoice = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of X, the first of the nearest rows of Y and the distance to it. `axis=0` swaps the two.

    A large matrix of all distances is never made. Metrics are those of `pairwise_distances`.
    """
    check_value("axis", axis, Literal[0, 1])
    measure = resolve_metric(metric, None, metric_kwargs)
    if measure.name == "precomputed":
        given = read_precomputed(X, Y, measure)
        return given.argmin(axis=axis), given.min(axis=axis)
    queries, points = read_two(X, Y)[:: 1 if axis else -1]
    count, is_dense = queries.values.shape[0], isinstance(points.values, np.ndarray)
    if (
        is_dense
        and measure.has_squares
        and stays_sparse(queries.values, measure)
        and (count * len(points.values) <= _MOST_IN_A_MATRIX)
    ):  # a search would make the queries dense
        points = points._replace(values=points.values.astype(np.float64, copy=False))
        matrix = checked_pairing(queries, points, measure, None).distances(measure)
        return matrix.argmin(axis=1), matrix.min(axis=1)
    measure.check(points, None)
    algorithm: Literal["auto", "brute"] = "auto" if count > 500 else "brute"  # too few to repay a tree
    distances, rows = Searcher(points.values, measure, algorithm, k=1).nearest(queries, 1, None)
    return rows.ravel(), distances.ravel()


def pairwise_distances_argmin(
    X: Any, Y: Any, *, axis: int = 1, metric: MetricChoice = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> np.ndarray:
    """The rows of `pairwise_distances_argmin_min`, without the distances."""
    return pairwise_distances_argmin_min(X, Y, axis=axis, metric=metric, metric_kwargs=metric_kwargs)[0]


def _resolve(metric: Any, queries: Numbers, points: Numbers, options: dict[str, Any]) -> Metric:
    options = _with_spread(metric, queries.values, options) if points is queries else dict(options)
    if metric in ("euclidean", "l2"):  # distances come from differences, so these save nothing
        for title, rows in (("X", queries), ("Y", points)):
            norms = options.pop(f"{title}_norm_squared", None)
            if norms is not None and np.size(norms) != rows.values.shape[0]:
                raise ValueError(f"{title}_norm_squared has {np.size(norms)} values for {rows.values.shape[0]} rows.")
    return resolve_metric(metric, None, options)


def _with_spread(metric: Any, values: Any, options: dict[str, Any]) -> dict[str, Any]:
    """With one set of rows, the metrics that need their spread can measure it."""
    if metric == "seuclidean" and "V" not in options and not sparse.issparse(values):
        return options | {"V": np.var(values, axis=0, ddof=1, dtype=np.float64)}
    if metric == "mahalanobis" and not {"V", "VI"} & set(options) and not sparse.issparse(values):
        return options | {"VI": np.linalg.inv(np.atleast_2d(np.cov(values.T)))}
    return dict(options)


def _needs_scipy(metric: Metric, queries: Numbers, points: Numbers, finite: Finiteness) -> bool:
    """Whether there are values that are allowed but not finite, and that SciPy has a meaning for."""
    if metric.takes_gaps or metric.name in _NEVER_WITH_GAPS:
        return False
    check_values(queries, finite)
    check_values(points, finite)
    return not all(np.isfinite(numbers.values.sum()) for numbers in (queries, points))


def _blocks(X: Any, Y: Any, metric: Any, room: float, options: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    if metric == "precomputed":
        yield 0, pairwise_distances(X, Y, metric, **options)
        return
    is_square = Y is None or Y is X
    if callable(metric):
        X, Y = as_items(X), as_items(X if is_square else Y)
    else:
        X, Y = (numbers.values for numbers in read_two(X, Y))
        options = _with_spread(metric, X, options) if is_square else options
    X, step = X.tocsr() if sparse.issparse(X) else X, max(1, int(room // (8 * Y.shape[0])))
    options.pop("X_norm_squared", None)
    for first in range(0, X.shape[0], step):
        block = pairwise_distances(X[first : first + step], Y, metric, **options)
        if is_square and not callable(metric) and metric != "nan_euclidean":
            np.fill_diagonal(block[:, first:], 0)
        yield first, block


def _checked_reduction(reduced: Any, count: int) -> Any:
    for part in () if reduced is None else reduced if isinstance(reduced, tuple) else (reduced,):
        if not (shape := part.shape if hasattr(part, "shape") else (len(part),) if hasattr(part, "__len__") else ()):
            raise TypeError(f"reduce_func must return an item for each row of its block. Got {part!r}.")
        if shape[0] != count:
            raise ValueError(f"reduce_func returned {shape[0]} items for a block of {count} rows.")
    return reduced
