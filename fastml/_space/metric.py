"""A metric as a user names it, and the coordinates that it is measured in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol, get_args, runtime_checkable

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import DataConversionWarning

from fastml._base.memory import allocate
from fastml._base.numbers import CompressedRows, Numbers, in_c_order
from fastml._base.parameters import InvalidParameterError, Range, check_value
from fastml._base.threads import team_for
from fastml._base.warnings import warn
from fastml._native.distances.unit import normalise_sparse, unit_rows
from fastml._space.rules import Rule, rule_for

NativeName = Literal["euclidean", "sqeuclidean", "cosine", "haversine", "manhattan", "chebyshev", "minkowski"]
OtherName = Literal["l2", "l1", "cityblock", "infinity", "p", "sokalmichener"]
ScipyName = Literal[
    "braycurtis", "canberra", "correlation", "dice", "hamming", "jaccard", "jensenshannon", "mahalanobis",
    "rogerstanimoto", "russellrao", "seuclidean", "sokalsneath", "yule",
]  # fmt: skip


@runtime_checkable
class DistanceMetric(Protocol):
    """fastml's or scikit-learn's."""

    def rdist_to_dist(self, rdist: Any) -> Any: ...


MetricChoice = (
    NativeName | OtherName | ScipyName | Literal["nan_euclidean", "pyfunc", "precomputed"] | Callable | DistanceMetric
)
Power = Annotated[float, Range(0, math.inf, "(]")]

LARGEST_VALUE, SMALLEST_SCALE = 1e150, 1e-140  # squares must stay within float64
_ALIASES = dict(
    zip(
        get_args(OtherName),
        ["euclidean", "manhattan", "manhattan", "chebyshev", "minkowski", "rogerstanimoto"],
        strict=True,
    )
)
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_NEEDED_OPTION = {"seuclidean": "V", "mahalanobis": "VI", "pyfunc": "func"}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_CELLS_AT_ONCE, _STEPS_AT_ONCE = 1 << 20, 1 << 25
_ROUNDING = 1 + 1e-6


@dataclass(frozen=True)
class Metric:
    """`name` is a NativeName, "precomputed", or "foreign" for a `function` with `options`.

    A foreign metric is measured by its `rule` if it has one, and otherwise by SciPy.
    """

    name: str
    p: float = 2
    function: str | Callable = ""
    options: dict[str, Any] = field(default_factory=dict)
    rule: Rule | None = None

    @property
    def is_native(self) -> bool:
        return self.name not in ("precomputed", "foreign")

    @property
    def has_squares(self) -> bool:
        return self.name in ("euclidean", "sqeuclidean", "cosine", "haversine")

    @property
    def takes_gaps(self) -> bool:
        return self.function == "nan_euclidean"

    @property
    def takes_any_integers(self) -> bool:
        return self.is_native and self.name != "haversine"

    @property
    def power(self) -> float:
        """The distance is this root of a sum."""
        return self.rule.p if self.rule else self.p if self.name in ("euclidean", "minkowski") else 1

    def is_same(self, other: "Metric") -> bool:
        mine, theirs = ((metric.name, metric.p, metric.function, set(metric.options)) for metric in (self, other))
        pairs = ((value, other.options[key]) for key, value in self.options.items())
        return mine == theirs and all(a is b or np.array_equal(a, b) for a, b in pairs)

    def left_to_scipy(self) -> "Metric":
        options = {"p": self.p} if self.name == "minkowski" else self.options
        return Metric("foreign", self.p, self.function or self.name, options)

    def check(self, numbers: Numbers, n_jobs: int | None, *, is_query: bool = False) -> float:
        """Refuse rows that this metric cannot measure. Returns their largest magnitude."""
        largest = self.check_range(numbers, n_jobs, is_query=is_query)
        self.warn_of_conversion(numbers)
        return largest

    def warn_of_conversion(self, numbers: Numbers) -> None:
        if self.function not in _BOOLEAN:
            return
        cells = numbers.values.data if sparse.issparse(numbers.values) else numbers.values
        if np.count_nonzero(cells) > np.count_nonzero(cells == 1):
            warn(
                f"The metric {self.function!r} is for booleans, but {numbers.title} has values other than 0 and 1. "
                "They were read as true or false: 0 is false, and all the rest are true. To silence this, pass "
                f"{numbers.title} != 0.",
                DataConversionWarning,
            )

    def check_range(self, numbers: Numbers, n_jobs: int | None, *, is_query: bool = False) -> float:
        largest = (without_gaps(numbers) if self.takes_gaps else numbers).check_finite(n_jobs)
        if self.name == "haversine":
            _check_radians(numbers)
        elif self.name == "precomputed":
            if numbers.values.min() < 0:
                raise ValueError(f"Negative values in data passed as precomputed distances ({numbers.title}).")
        elif self.name != "cosine" and (largest > LARGEST_VALUE or (0 < largest < SMALLEST_SCALE and not is_query)):
            raise ValueError(
                f"The largest magnitude in {numbers.title} is {largest:.3g}, and distances need it to be between "
                f"{SMALLEST_SCALE} and {LARGEST_VALUE}. Rescale the columns."
            )
        return largest

    def coordinates(self, values: Any, n_jobs: int | None, *, compressed: bool) -> Any:
        """C-ordered rows, or CompressedRows. Cosine and haversine are measured between unit vectors."""
        if compressed:
            rows = CompressedRows.of(values)
            if self.name == "cosine":
                rows = rows._replace(values=rows.values.copy())
                normalise_sparse(rows.values, rows.starts)
            return rows
        if self.name == "foreign":
            return self._as_cells(values)
        points = in_c_order(values if isinstance(values, np.ndarray) else values.toarray(), n_jobs)
        if self.name == "cosine":
            return unit_rows(points, team_for(n_jobs, points.size))
        return _on_sphere(points) if self.name == "haversine" else points

    def foreign_distances(self, queries: Any, points: Any) -> np.ndarray:
        """A part at a time, so that Ctrl-C is heard and sparse rows are never all dense."""
        if sparse.issparse(points) and callable(self.function):
            return apply_to_pairs(self.function, queries, points, self.options)
        out = allocate((queries.shape[0], points.shape[0]), np.float64, "Work on blocks of rows.")
        queries, points = (rows.tocsr() if sparse.issparse(rows) else rows for rows in (queries, points))
        cost = points.shape[1] ** (2 if self.function == "mahalanobis" else 1)
        step = max(1, min(1024, _CELLS_AT_ONCE // points.shape[1], math.isqrt(_STEPS_AT_ONCE // cost)))
        for first in range(0, points.shape[0], step):
            some = self._as_cells(points[first : first + step])
            index = self.rule and self.rule.tally(some, team_for(1, 0))
            for row in range(0, len(out), step):
                asked, block = self._as_cells(queries[row : row + step]), out[row : row + step, first : first + step]
                if index:
                    index.measure(asked, block)
                else:
                    block[:] = cdist(asked, some, self.function, **self.options)
        return out

    def _as_cells(self, rows: Any) -> np.ndarray:
        rows = rows.toarray() if sparse.issparse(rows) else rows
        if self.takes_gaps and "missing_values" in self.options:
            rows = np.where(rows == self.options["missing_values"], np.nan, rows)
        rows = rows != 0 if self.function in _BOOLEAN else rows
        return np.ascontiguousarray(rows, np.float64) if self.rule else rows


def apply_to_pairs(function: Callable, firsts: Any, seconds: Any, options: dict[str, Any]) -> np.ndarray:
    """A sparse row is given as a matrix with one row."""
    out = allocate((firsts.shape[0], seconds.shape[0]), np.float64, "Work on blocks of rows.")
    others = list(_each_row(seconds))
    for index, row in enumerate(_each_row(firsts)):
        out[index] = [function(row, other, **options) for other in others]
    return out


def _each_row(rows: Any) -> Any:
    return (rows[[index]] for index in range(rows.shape[0])) if sparse.issparse(rows) else rows


def without_gaps(numbers: Numbers) -> Numbers:
    """A copy with zeros in their place."""
    values = numbers.values.copy()
    cells = values.data if sparse.issparse(values) else values
    cells[np.isnan(cells)] = 0
    return numbers._replace(values=values)


def resolve_metric(metric: Any, p: float | None = None, options: dict[str, Any] | None = None) -> Metric:
    """`p` is the estimator's parameter, which only Minkowski uses. One among the options takes its place."""
    check_value("metric", metric, MetricChoice)
    if not isinstance(metric, str) and isinstance(metric, DistanceMetric):
        name, own = _unpack(metric)
        return resolve_metric(name, None, own | (options or {}))
    options = {name: value for name, value in (options or {}).items() if not (name == "w" and value is None)}
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else metric
    if name == "minkowski":
        p = options.pop("p", 2 if p is None else p)
        check_value("p", p, Power)
        if "w" in options:
            return _foreign(name, options | {"p": p})
        name = _BY_POWER.get(p, name)
    elif callable(name) or name in (*get_args(ScipyName), "nan_euclidean", "pyfunc"):
        return _foreign(name, options)
    if name == "euclidean" and options.pop("squared", False):
        name = "sqeuclidean"
    if options:
        raise InvalidParameterError(f"The metric {metric!r} has no use for the metric_params {sorted(options)}.")
    return Metric(name, float(p or 2) if name == "minkowski" else 2)


def _foreign(name: Any, options: dict[str, Any]) -> Metric:
    if name == "mahalanobis" and "V" in options:
        options["VI"] = np.linalg.inv(options.pop("V"))
    if isinstance(name, str) and name in _NEEDED_OPTION and _NEEDED_OPTION[name] not in options:
        raise InvalidParameterError(f"The metric {name!r} needs the metric parameter {_NEEDED_OPTION[name]!r}.")
    if name == "nan_euclidean" and (spare := sorted(options.keys() - {"squared", "missing_values", "copy"})):
        raise InvalidParameterError(f"The metric {name!r} has no use for the metric_params {spare}.")
    function = options.pop("func") if name == "pyfunc" else name
    return Metric("foreign", function=function, options=options, rule=rule_for(function, options))


def _unpack(metric: Any) -> tuple[Any, dict[str, Any]]:
    """The name and the options. scikit-learn's objects show theirs only in their class's name and pickled state."""
    if hasattr(metric, "options"):
        return metric.metric, metric.options
    name, (p, vector, matrix, *function) = type(metric).__name__.lower().partition("distance")[0], metric.__getstate__()
    if name == "pyfunc":
        return function[0], function[1]
    by_name = {"minkowski": {"p": p, "w": vector if len(vector) else None}, "seuclidean": {"V": vector}}
    return name, {"VI": matrix} if name == "mahalanobis" else by_name.get(name, {})


def _check_radians(numbers: Numbers) -> None:
    if numbers.values.shape[1] != 2:
        raise ValueError(f"Haversine distance needs 2 columns, latitude and longitude. Got {numbers.values.shape[1]}.")
    for index, (name, limit) in enumerate([("latitude", math.pi / 2), ("longitude", 2 * math.pi)]):
        if (largest := abs(numbers.values[:, [index]]).max()) > limit * _ROUNDING:
            raise ValueError(
                f"Haversine distance needs latitude and longitude in radians, in that order, but {numbers.title} has "
                f"a {name} of size {largest:.6g}. Convert degrees with numpy.radians."
            )


def _on_sphere(points: np.ndarray) -> np.ndarray:
    latitude, longitude = points.T.astype(np.float64, order="C")
    across = np.cos(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
