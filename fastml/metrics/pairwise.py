"""Distances and kernels between every row of one matrix and every row of another."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from scipy import sparse

from fastml._base.names import check_same_names
from fastml._base.numbers import Numbers, read_matrix
from fastml._base.parameters import Advice, Finite, InvalidParameterError, Jobs, NonNegative, Range, check_value
from fastml._space.kernels import KernelName, kernel_formula
from fastml._space.matrices import Pairing
from fastml._space.metric import Metric, MetricChoice, resolve_metric
from fastml._space.search import Searcher

_KERNEL_PARAMETERS = {"gamma": NonNegative | None, "coef0": Finite, "degree": Annotated[float, Range(1)]}
_TAKES = {"rbf": 1, "laplacian": 1, "sigmoid": 2, "poly": 3, "polynomial": 3}  # that many of them, from the first
_OnlyFinite = Annotated[Literal[True], Advice("Fill the gaps first, for example with fastml.impute.ForestImputer.")]


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: MetricChoice = "euclidean",
    *,
    n_jobs: Jobs = None,
    ensure_all_finite: _OnlyFinite = True,
    **kwds: Any,
) -> np.ndarray:
    """The distance from each row of X to each row of Y, or of X itself. It is float32 if both of them are.

    `metric` is "euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev", "minkowski" (with `p=`), "haversine"
    (latitude and longitude in radians), "precomputed", another of SciPy's names, or a function of two rows. Other
    keywords go to the metric. Near-duplicates and rows far from the origin keep their true distance.
    """
    check_value("ensure_all_finite", ensure_all_finite, _OnlyFinite)
    check_value("n_jobs", n_jobs, Jobs)
    if metric == "precomputed":
        return _precomputed(X, Y, resolve_metric(metric, None, kwds))
    queries, points = _read_pair(X, Y)
    if points is queries:
        kwds = _estimate_spread(metric, queries.values, kwds) | kwds
    measure = resolve_metric(metric, None, kwds)
    if measure.is_native:
        distances = _pairing(queries, points, measure, n_jobs).distances(measure)
    else:
        distances = _foreign(queries, points, measure)
    if points is queries and not callable(metric):
        np.fill_diagonal(distances, 0)
    return distances


def pairwise_distances_argmin_min(
    X: Any, Y: Any, *, axis: int = 1, metric: MetricChoice = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of X, the first of the nearest rows of Y and the distance to it. `axis=0` swaps the two.

    The matrix of all distances is never made. Metrics are those of `pairwise_distances`.
    """
    check_value("axis", axis, Literal[0, 1])
    measure = resolve_metric(metric, None, metric_kwargs)
    if measure.name == "precomputed":
        given = _precomputed(X, Y, measure)
        return given.argmin(axis=axis), given.min(axis=axis)
    queries, points = _read_pair(X, Y)[:: 1 if axis else -1]
    measure.check(points, None)
    algorithm: Literal["auto", "brute"] = (
        "auto" if queries.values.shape[0] > 500 else "brute"
    )  # too few to repay a tree
    distances, rows = Searcher(points.values, measure, algorithm, k=1).nearest(queries, 1, None)
    return rows.ravel(), distances.ravel()


def pairwise_distances_argmin(
    X: Any, Y: Any, *, axis: int = 1, metric: MetricChoice = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> np.ndarray:
    """The rows of `pairwise_distances_argmin_min`, without the distances."""
    return pairwise_distances_argmin_min(X, Y, axis=axis, metric=metric, metric_kwargs=metric_kwargs)[0]


def pairwise_kernels(
    X: Any,
    Y: Any = None,
    metric: KernelName | Literal["precomputed"] | Callable = "linear",
    *,
    filter_params: bool = False,
    n_jobs: Jobs = None,
    **kwds: Any,
) -> np.ndarray:
    """The kernel between each row of X and each row of Y, or of X itself. It is float32 if both of them are.

    ===========  ================================
    "linear"     x.y
    "poly"       (gamma x.y + coef0)^degree
    "rbf"        exp(-gamma |x - y|^2)
    "laplacian"  exp(-gamma |x - y|_1)
    "sigmoid"    tanh(gamma x.y + coef0)
    "cosine"     x.y / (|x| |y|)
    ===========  ================================

    gamma defaults to 1 / n_features, coef0 to 1 and degree to 3. A keyword that the kernel has no use for is an error,
    unless `filter_params` is set. `metric` may also be "precomputed" or a function of two rows.
    """
    check_value("metric", metric, KernelName | Literal["precomputed"] | Callable)
    check_value("n_jobs", n_jobs, Jobs)
    if metric == "precomputed":
        return _precomputed(X, Y, Metric("foreign"))
    queries, points = _read_pair(X, Y)
    if callable(metric):
        return _foreign(queries, points, Metric("foreign", function=metric, options=kwds))
    given = {name: kwds[name] for name in list(_KERNEL_PARAMETERS)[: _TAKES.get(metric, 0)] if name in kwds}
    if len(given) < len(kwds) and not filter_params:
        raise InvalidParameterError(f"The {metric!r} kernel has no use for {sorted(kwds.keys() - given.keys())}.")
    for name, value in given.items():
        check_value(name, value, _KERNEL_PARAMETERS[name])
    gamma = 1 / queries.values.shape[1] if given.get("gamma") is None else given["gamma"]
    formula = kernel_formula(metric, gamma, given.get("coef0", 1), given.get("degree", 3))
    pairing = _pairing(queries, points, Metric("cosine" if metric == "cosine" else "euclidean"), n_jobs)
    return pairing.kernel(formula, of_unit_rows=metric == "cosine")


def _read_pair(X: Any, Y: Any) -> tuple[Numbers, Numbers]:
    queries = read_matrix(X)
    if Y is None or Y is X:
        return queries, queries
    points = read_matrix(Y, "Y")
    if queries.values.shape[1] != points.values.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {queries.values.shape[1]} columns "
            f"and Y has {points.values.shape[1]}."
        )
    check_same_names(queries.names, points.names, "Y must have the same columns as X.")
    return queries, points


def _pairing(queries: Numbers, points: Numbers, metric: Metric, n_jobs: int | None) -> Pairing:
    largest = metric.check(points, n_jobs)
    if queries is not points:
        largest = max(largest, metric.check(queries, n_jobs, is_query=True))
    return Pairing(queries.values, points.values, largest, n_jobs)


def _foreign(queries: Numbers, points: Numbers, metric: Metric) -> np.ndarray:
    queries.check_finite()
    points.check_finite()
    if sparse.issparse(queries.values) or sparse.issparse(points.values):
        holder = sparse.csr_matrix if queries.was_spmatrix or points.was_spmatrix else sparse.csr_array
        return metric.foreign_distances(holder(queries.values), holder(points.values))
    return metric.foreign_distances(queries.values, points.values)


def _precomputed(X: Any, Y: Any, metric: Metric) -> Any:
    given = read_matrix(X)
    metric.check(given, None)
    expected = given.values.shape[0] if Y is None else read_matrix(Y, "Y").values.shape[0]
    if given.values.shape[1] != expected:
        raise ValueError(
            f"Precomputed metric requires {expected} columns, one for each point. Got {given.values.shape}."
        )
    return given.values


def _estimate_spread(metric: Any, values: Any, given: dict[str, Any]) -> dict[str, Any]:
    """With one set of rows, the metrics that need their spread can measure it."""
    if metric == "seuclidean" and "V" not in given and not sparse.issparse(values):
        return {"V": np.var(values, axis=0, ddof=1, dtype=np.float64)}
    if metric == "mahalanobis" and "VI" not in given and not sparse.issparse(values):
        return {"VI": np.linalg.inv(np.atleast_2d(np.cov(values.T)))}
    return {}
