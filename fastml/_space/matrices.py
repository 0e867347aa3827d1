"""Whole matrices of distances and kernels."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from fastml._base.memory import allocate
from fastml._base.numbers import Numbers
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.distances.few_centres import MOST_CENTRES, FewCentres
from fastml._native.distances.inverted import Inverted
from fastml._native.distances.panels import Panels, finish_sums, mirror
from fastml._native.distances.scan import Scan, sum_wide
from fastml._space.indexes import WIDE, build_inverted
from fastml._space.metric import Metric
from fastml._space.search import stays_dense, stays_sparse

_ROWS_AT_ONCE, _CELLS_AT_ONCE = 192, 1 << 19  # a task has so many of one or the other, whichever is more
_MIRRORED_FROM_WIDTH = 48
_SAFE_IN_FLOAT32 = (1e-9, 1e15)
_MOST_SUMMED_IN_FLOAT32 = 1 << 14  # longer sums drift


class Formula(NamedTuple):
    """The sum of a term for each column, and an ending for that sum. See formula.pxd."""

    term: Literal["product", "squared gap", "absolute gap", "largest gap"]
    ending: Literal["scaled", "root", "decay", "power", "tanh"] = "scaled"
    gamma: float = 1
    offset: float = 0
    degree: float = 1


FORMULAS = {
    "euclidean": Formula("squared gap", "root"),
    "sqeuclidean": Formula("squared gap"),
    "cosine": Formula("squared gap", gamma=0.5),
    "manhattan": Formula("absolute gap"),
    "chebyshev": Formula("largest gap"),
}
_TYPED = ("nan_euclidean", "chi2")  # the other foreign metrics give float64, as SciPy does
_METRIC_OF_TERM = {"product": "sqeuclidean", "squared gap": "sqeuclidean", "absolute gap": "manhattan"}


class Pairing:
    """Two sets of rows, which have passed their checks and have this largest magnitude."""

    def __init__(self, X: Any, Y: Any, largest: float, n_jobs: int | None) -> None:
        self.X, self.Y, self.n_jobs = X, Y, n_jobs
        self.dtype = np.result_type(X.dtype, Y.dtype)
        is_safe = _SAFE_IN_FLOAT32[0] < largest < _SAFE_IN_FLOAT32[1] and X.shape[1] <= _MOST_SUMMED_IN_FLOAT32
        self.working_dtype = self.dtype if is_safe else np.dtype(np.float64)
        self.team = team_for(n_jobs, X.shape[0] * Y.shape[0] * (1 + X.shape[1] / 16) / 8)

    def distances(self, metric: Metric) -> np.ndarray:
        if not metric.is_native:
            return self._foreign(metric)
        if self._is_sparse(metric):
            return self._from_inverted(metric, None)
        queries, points = self._coordinates(metric, compressed=False)
        if metric.name not in FORMULAS:
            scan = Scan(points, metric.name, metric.p, self.team)
            return self._in_float64(
                lambda rows, out: scan.measure(queries[rows].astype(np.float64), out), self._allocate(self.dtype)
            )
        if metric.name in ("euclidean", "sqeuclidean") and len(points) <= MOST_CENTRES // 8 < len(queries):
            out = self._allocate(np.dtype(np.float64))
            FewCentres(queries, points, self.team).fill(out, metric.name == "euclidean")
            return out.astype(self.dtype, copy=False)
        distances = self._from_tiles(queries, points, FORMULAS[metric.name])
        if metric.name == "cosine":  # a zero row is orthogonal to everything
            distances[~queries.any(axis=1)] = distances[:, ~points.any(axis=1)] = 1
        return distances

    def kernel(self, formula: Formula, *, of_unit_rows: bool = False) -> np.ndarray:
        metric = Metric("cosine" if of_unit_rows else _METRIC_OF_TERM[formula.term])
        if self._is_sparse(metric):
            return self._from_inverted(metric, formula)
        return self._from_tiles(*self._coordinates(metric, compressed=False), formula)

    def _correlation(self) -> np.ndarray:
        """The cosine distance between centred rows. A constant row has none."""
        X, Y = (rows - rows.mean(axis=1, dtype=np.float64, keepdims=True) for rows in (self.X, self.Y))
        distances = Pairing(X, X if self.Y is self.X else Y, 1, self.n_jobs).distances(Metric("cosine"))
        distances[~X.any(axis=1)] = distances[:, ~Y.any(axis=1)] = np.nan
        return distances

    def _foreign(self, metric: Metric) -> np.ndarray:
        if metric.function == "correlation" and not (metric.options or any(map(sparse.issparse, (self.X, self.Y)))):
            return self._correlation()
        if not metric.rule or self._is_sparse(metric):
            out = metric.foreign_distances(self.X, self.Y)
            return out.astype(self.dtype, copy=False) if metric.function in _TYPED else out
        queries, points = self._coordinates(metric, compressed=False)
        index = metric.rule.tally(points, self.team)
        dtype = self.dtype if metric.function in _TYPED else np.dtype(np.float64)
        return self._in_float64(lambda rows, out: index.measure(queries[rows], out), self._allocate(dtype))

    def _is_sparse(self, metric: Metric) -> bool:
        return stays_sparse(self.X, metric) or stays_sparse(self.Y, metric)

    def _coordinates(self, metric: Metric, *, compressed: bool) -> tuple[Any, Any]:
        queries = metric.coordinates(self.X, self.n_jobs, compressed=compressed)
        return queries, queries if self.Y is self.X else metric.coordinates(self.Y, self.n_jobs, compressed=compressed)

    def _from_tiles(self, queries: np.ndarray, points: np.ndarray, formula: Formula) -> np.ndarray:
        is_mirrored = queries is points and points.shape[1] >= _MIRRORED_FROM_WIDTH
        queries, points = (rows.astype(self.working_dtype, copy=False) for rows in (queries, points))
        out = self._allocate(self.working_dtype)
        panels = Panels(points, formula, self.team) if points.shape[1] < WIDE else None

        def fill(rows: slice) -> None:
            first = rows.start if is_mirrored else 0
            if panels:
                panels.fill(queries[rows], out[rows], first, self.team)
            else:
                sums = sum_wide(queries[rows], points[first:], formula, out.dtype == np.float32, self.team)
                finish_sums(formula, sums.ravel())
                out[rows, first:] = sums

        most = _ROWS_AT_ONCE if is_mirrored else max(_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(points))
        blocks = even_blocks(len(out), most, self.team)
        self.team.map(fill, blocks)
        if is_mirrored:
            self.team.map(lambda rows: mirror(out, rows.start, rows.stop), blocks)
        return out.astype(self.dtype, copy=False)

    def _from_inverted(self, metric: Metric, formula: Formula | None) -> np.ndarray:
        matrix, (X, Y) = self._allocate(self.dtype), (self.X, self.Y)
        if is_turned := stays_dense(Y, metric):  # only the queries can be dense
            X, Y = Y, X
        if stays_dense(X, metric):
            queries = metric.coordinates(X, self.n_jobs, compressed=False)
            index = Inverted(metric.coordinates(Y, self.n_jobs, compressed=True), None, metric.name, metric.p)
        else:
            queries, points = self._coordinates(metric, compressed=True)
            index = build_inverted(points, metric)

        def measure(rows: slice, out: np.ndarray) -> None:
            index.measure(queries, rows.start, out, formula is not None and formula.term == "product")
            if formula:
                finish_sums(formula, out.ravel())

        self._in_float64(measure, matrix.T if is_turned else matrix)
        return matrix

    def _in_float64(self, measure: Callable[[slice, np.ndarray], None], out: np.ndarray) -> np.ndarray:
        is_direct = out.dtype == np.float64 and out.flags.c_contiguous

        def fill(rows: slice) -> None:
            block = out[rows] if is_direct else np.empty(out[rows].shape)
            measure(rows, block)
            if not is_direct:
                out[rows] = block

        most = 8 * max(1, (1 << 16) // out.shape[1])  # dense queries go eight at a time
        self.team.map(fill, even_blocks(len(out), most, self.team))
        return out

    def _allocate(self, dtype: np.dtype) -> np.ndarray:
        shape = (self.X.shape[0], self.Y.shape[0])
        return allocate(shape, dtype, "Work on blocks of rows, or use fastml.neighbors to find only the near pairs.")


def even_blocks(count: int, most: int, team: Team) -> list[slice]:
    n_blocks = team.size * -(-count // (most * team.size))
    step = min(most, 6 * -(-count // (6 * n_blocks)))  # whole tiles
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def check_precomputed(values: Any, largest: float) -> None:
    if values.shape[0] != values.shape[1]:
        raise ValueError(f"Precomputed distances must be a square matrix. Got the shape {values.shape}.")
    if values.diagonal().max() > 1e-5 * largest:
        raise ValueError("The precomputed distance matrix contains non-zero elements on the diagonal.")


def distance_blocks(
    numbers: Numbers, metric: Metric, largest: float, n_jobs: int | None, *, upper: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows of the matrix among one set of checked points. With `upper`, from the diagonal's column on."""
    values, count = (
        numbers.values.tocsr() if sparse.issparse(numbers.values) else numbers.values,
        numbers.values.shape[0],
    )
    if metric.name == "precomputed":
        if sparse.issparse(values):
            raise ValueError("Precomputed distances must be a dense square matrix. Convert them with .toarray().")
        check_precomputed(values, largest)
    step = max(48, (1 << 20) // count // 24 * 24)
    for first in range(0, count, step):
        rows, start = slice(first, min(first + step, count)), first * upper
        if metric.name == "precomputed":
            block = values[rows, start:].copy()
        elif metric.is_native:
            block = Pairing(values[rows], values[start:], largest, n_jobs).distances(metric)
        elif not np.isfinite(block := metric.foreign_distances(values[rows], values[start:])).all():
            raise ValueError(f"The metric {metric.function!r} gave a distance that is not finite.")
        np.fill_diagonal(block[:, first - start :], 0)
        yield rows, block
