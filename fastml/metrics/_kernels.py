"""Kernels between every row of one matrix and every row of another."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from scipy import sparse

from fastml._base.numbers import Numbers
from fastml._base.parameters import Finite, InvalidParameterError, Jobs, NonNegative, Range, check_value
from fastml._space.kernels import KernelName, kernel_formula
from fastml._space.metric import Metric
from fastml._space.rules import Rule
from fastml.metrics._pairs import by_function, checked_pairing, read_precomputed, read_two

Kernel = KernelName | Literal["chi2", "additive_chi2", "precomputed"] | Callable
_PARAMETERS = {"gamma": NonNegative | None, "coef0": Finite, "degree": Annotated[float, Range(1)]}
_TAKES = {"rbf": 1, "laplacian": 1, "chi2": 1, "sigmoid": 2, "poly": 3, "polynomial": 3}  # that many, from the first
_CHI2 = Metric("foreign", function="chi2", rule=Rule("chi2"))


def pairwise_kernels(
    X: Any, Y: Any = None, metric: Kernel = "linear", *, filter_params: bool = False, n_jobs: Jobs = None, **kwds: Any
) -> np.ndarray:
    """The kernel between each row of X and each row of Y, or of X itself. It is float32 if both of them are.

    ===============  ================================
    "linear"         x.y
    "poly"           (gamma x.y + coef0)^degree
    "rbf"            exp(-gamma |x - y|^2)
    "laplacian"      exp(-gamma |x - y|_1)
    "sigmoid"        tanh(gamma x.y + coef0)
    "cosine"         x.y / (|x| |y|)
    "additive_chi2"  -sum((x - y)^2 / (x + y))
    "chi2"           exp(gamma additive_chi2)
    ===============  ================================

    gamma defaults to 1 / n_features (for "chi2", to 1), coef0 to 1 and degree to 3. A keyword that the kernel has no
    use for is an error, unless `filter_params` is set. `metric` may also be "precomputed" or a function of two rows.
    """
    check_value("metric", metric, Kernel)
    check_value("n_jobs", n_jobs, Jobs)
    if metric == "precomputed":
        return read_precomputed(X, Y, Metric("foreign"))
    if callable(metric):
        return by_function(X, Y, metric, kwds)
    queries, points = read_two(X, Y)
    given = _parameters_of(metric, kwds, filter_params)
    if metric in ("chi2", "additive_chi2"):
        return _chi2(queries, points, given.get("gamma", 1) if metric == "chi2" else None, n_jobs)
    gamma = given.get("gamma", 1 / queries.values.shape[1])
    formula = kernel_formula(metric, gamma, given.get("coef0", 1), given.get("degree", 3))
    pairing = checked_pairing(queries, points, Metric("cosine" if metric == "cosine" else "euclidean"), n_jobs)
    return pairing.kernel(formula, of_unit_rows=metric == "cosine")


def linear_kernel(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """x.y. Without `dense_output`, two sparse matrices give a sparse one."""
    return _products(X, Y, "linear", dense_output)


def cosine_similarity(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """x.y / (|x| |y|), and 0 for a row of zeros. Without `dense_output`, two sparse matrices give a sparse one."""
    return _products(X, Y, "cosine", dense_output)


def polynomial_kernel(
    X: Any, Y: Any = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> np.ndarray:
    """(gamma x.y + coef0)^degree. gamma defaults to 1 / n_features."""
    return pairwise_kernels(X, Y, "poly", degree=degree, gamma=gamma, coef0=coef0)


def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> np.ndarray:
    """tanh(gamma x.y + coef0). gamma defaults to 1 / n_features."""
    return pairwise_kernels(X, Y, "sigmoid", gamma=gamma, coef0=coef0)


def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """exp(-gamma |x - y|^2). gamma defaults to 1 / n_features."""
    return pairwise_kernels(X, Y, "rbf", gamma=gamma)


def laplacian_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """exp(-gamma |x - y|_1). gamma defaults to 1 / n_features."""
    return pairwise_kernels(X, Y, "laplacian", gamma=gamma)


def additive_chi2_kernel(X: Any, Y: Any = None) -> np.ndarray:
    """-sum((x - y)^2 / (x + y)), for histograms. No value may be negative."""
    return pairwise_kernels(X, Y, "additive_chi2")


def chi2_kernel(X: Any, Y: Any = None, gamma: float = 1.0) -> np.ndarray:
    """exp(gamma additive_chi2_kernel(X, Y))."""
    return pairwise_kernels(X, Y, "chi2", gamma=gamma)


def _parameters_of(kernel: str, options: dict[str, Any], may_be_spare: bool) -> dict[str, Any]:
    taken = list(_PARAMETERS)[: _TAKES.get(kernel, 0)]
    if not may_be_spare and (spare := sorted(options.keys() - taken)):
        raise InvalidParameterError(f"The {kernel!r} kernel has no use for {spare}.")
    given = {name: options[name] for name in taken if name in options}
    for name, value in given.items():
        check_value(name, value, _PARAMETERS[name])
    return {name: value for name, value in given.items() if value is not None}


def _chi2(queries: Numbers, points: Numbers, gamma: float | None, n_jobs: int | None) -> np.ndarray:
    pairing = checked_pairing(queries, points, _CHI2, n_jobs)
    for numbers in (queries, points):
        if (least := numbers.values.min()) < 0:
            raise ValueError(f"The chi-squared kernels are for counts or shares, but {numbers.title} holds {least}.")
    sums = pairing.distances(_CHI2)
    sums *= -1 if gamma is None else -gamma
    return sums if gamma is None else np.exp(sums, out=sums)


def _products(X: Any, Y: Any, kernel: Literal["linear", "cosine"], dense_output: bool) -> Any:
    check_value("dense_output", dense_output, bool)
    if dense_output or not (sparse.issparse(X) and (Y is None or sparse.issparse(Y))):
        return pairwise_kernels(X, Y, kernel)
    queries, points = read_two(X, Y)
    metric = Metric("cosine" if kernel == "cosine" else "euclidean")
    pairing = checked_pairing(queries, points, metric, None)
    left, right = (metric.coordinates(rows, None, compressed=True).matrix() for rows in (pairing.X, pairing.Y))
    return queries.like_input((left @ right.T).astype(pairing.dtype, copy=False))
