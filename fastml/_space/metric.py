"""A metric as a user names it, and the coordinates that it is measured in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml._base.memory import allocate
from fastml._base.numbers import CompressedRows, Numbers
from fastml._base.parameters import InvalidParameterError, Range, check_value
from fastml._base.threads import team_for
from fastml._native.distances.unit import normalise_sparse, unit_rows

NativeName = Literal["euclidean", "sqeuclidean", "cosine", "haversine", "manhattan", "chebyshev", "minkowski"]
OtherName = Literal["l2", "l1", "cityblock", "infinity", "p"]
# SciPy computes these.
ScipyName = Literal[
    "braycurtis", "canberra", "correlation", "dice", "hamming", "jaccard", "jensenshannon", "mahalanobis",
    "rogerstanimoto", "russellrao", "seuclidean", "sokalsneath", "yule",
]  # fmt: skip
MetricChoice = NativeName | OtherName | ScipyName | Literal["precomputed"] | Callable
Power = Annotated[float, Range(0, math.inf, "(]")]

LARGEST_VALUE, SMALLEST_SCALE = 1e150, 1e-140  # squares must stay within float64
_ALIASES = dict(
    zip(get_args(OtherName), ["euclidean", "manhattan", "manhattan", "chebyshev", "minkowski"], strict=True)
)
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_NEEDED_OPTION = {"seuclidean": "V", "mahalanobis": "VI"}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_CELLS_AT_ONCE, _STEPS_AT_ONCE = 1 << 20, 1 << 25
_ROUNDING = 1 + 1e-6


@dataclass(frozen=True)
class Metric:
    """`name` is a NativeName, "precomputed", or "foreign" for a `function` that SciPy applies with `options`."""

    name: str
    p: float = 2
    function: str | Callable = ""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_native(self) -> bool:
        return self.name not in ("precomputed", "foreign")

    @property
    def has_squares(self) -> bool:
        return self.name in ("euclidean", "sqeuclidean", "cosine", "haversine")

    def check(self, numbers: Numbers, n_jobs: int | None, *, is_query: bool = False) -> float:
        """Refuse rows that this metric cannot measure. Returns their largest magnitude."""
        largest = numbers.check_finite(n_jobs)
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
        points = np.ascontiguousarray(values if isinstance(values, np.ndarray) else values.toarray())
        if self.name == "cosine":
            return unit_rows(points, team_for(n_jobs, points.size))
        return _on_sphere(points) if self.name == "haversine" else points

    def foreign_distances(self, queries: Any, points: Any) -> np.ndarray:
        """A part at a time, so that Ctrl-C is heard and sparse rows are never all dense."""
        out = allocate((queries.shape[0], points.shape[0]), np.float64, "Work on blocks of rows.")
        if sparse.issparse(points) and callable(self.function):
            rows = [points[[index]] for index in range(points.shape[0])]
            for index in range(len(out)):
                query = queries[[index]]
                out[index] = [self.function(query, row, **self.options) for row in rows]
            return out
        cost = points.shape[1] ** (2 if self.function == "mahalanobis" else 1)
        step = max(1, min(1024, _CELLS_AT_ONCE // points.shape[1], math.isqrt(_STEPS_AT_ONCE // cost)))
        for first in range(0, points.shape[0], step):
            some = self._for_scipy(points[first : first + step])
            for row in range(0, len(out), step):
                asked = self._for_scipy(queries[row : row + step])
                out[row : row + step, first : first + step] = cdist(asked, some, self.function, **self.options)
        return out

    def _for_scipy(self, rows: Any) -> np.ndarray:
        rows = rows.toarray() if sparse.issparse(rows) else rows
        return rows != 0 if self.function in _BOOLEAN else rows


def resolve_metric(metric: Any, p: float | None = None, options: dict[str, Any] | None = None) -> Metric:
    """`p` is the estimator's parameter, which only Minkowski uses. One among the options takes its place."""
    check_value("metric", metric, MetricChoice)
    options = {name: value for name, value in (options or {}).items() if not (name == "w" and value is None)}
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else metric
    if name == "minkowski":
        power = options.pop("p", 2 if p is None else p)
        check_value("p", power, Power)
        if "w" in options:
            return Metric("foreign", power, name, options | {"p": power})
        name, p = _BY_POWER.get(power, name), power
    if name == "mahalanobis" and "V" in options:
        options["VI"] = np.linalg.inv(options.pop("V"))
    if callable(name) or name in get_args(ScipyName):
        if isinstance(name, str) and name in _NEEDED_OPTION and _NEEDED_OPTION[name] not in options:
            raise InvalidParameterError(f"The metric {name!r} needs the metric parameter {_NEEDED_OPTION[name]!r}.")
        return Metric("foreign", function=name, options=options)
    if name == "euclidean" and options.pop("squared", False):
        name = "sqeuclidean"
    if options:
        raise InvalidParameterError(f"The metric {metric!r} has no use for the metric_params {sorted(options)}.")
    return Metric(name, float(p or 2) if name == "minkowski" else 2)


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
