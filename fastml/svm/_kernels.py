"""A kernel between sets of rows, whatever form they are in: dense, sparse, precomputed, or for a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.entries import dense
from fastml._base.numbers import CompressedRows
from fastml._native.common.team import Team
from fastml._native.distances.panels import Panels, finish_sums
from fastml._native.distances.scan import sum_wide
from fastml._space.indexes import WIDE, build_inverted
from fastml._space.matrices import Formula, even_blocks
from fastml._space.metric import Metric

_FEWEST_PACKED = 256

# The kernel between some rows and a fixed set of points.
Against = Callable[[Any, Team], np.ndarray]


@dataclass(frozen=True)
class Kernel:
    """With neither a formula nor a function it is precomputed, and a point is the number of its column."""

    formula: Formula | None = None
    function: Callable | None = None

    def against(self, points: Any, team: Team) -> Against:
        if self.function is not None:
            return lambda rows, team: self._call(rows, points)
        if self.formula is None:
            return lambda rows, team: rows.take(points, axis=1)
        if sparse.issparse(points):
            return _against_sparse(self.formula, points)
        if is_worth_packing(points):
            return _against_packed(self.formula, points, team)
        return _against_wide(self.formula, points)

    def _call(self, rows: Any, points: Any) -> np.ndarray:
        assert self.function is not None
        values = np.asarray(dense(self.function(rows, points), "from the kernel"), np.float64)
        if values.shape != (expected := (rows.shape[0], points.shape[0])):
            raise ValueError(f"The kernel function must return an array of shape {expected}. Got {values.shape}.")
        return values


def is_worth_packing(points: np.ndarray) -> bool:
    """To copy long rows into panels takes as long as to measure them against a few others."""
    return points.shape[1] < WIDE or len(points) >= _FEWEST_PACKED


def _against_packed(formula: Formula, points: np.ndarray, team: Team) -> Against:
    panels = Panels(points, formula, team)

    def evaluate(rows: np.ndarray, team: Team) -> np.ndarray:
        out = np.empty((len(rows), len(points)), points.dtype)
        team.map(lambda some: panels.fill(rows[some], out[some], 0, team), even_blocks(len(rows), 192, team))
        return out

    return evaluate


def _against_wide(formula: Formula, points: np.ndarray) -> Against:
    def evaluate(rows: np.ndarray, team: Team) -> np.ndarray:
        blocks = even_blocks(len(rows), 192, team)
        sums = team.map(lambda some: sum_wide(rows[some], points, formula, points.dtype == np.float32, team), blocks)
        finish_sums(formula, (out := np.concatenate(sums)).ravel())
        return out.astype(points.dtype, copy=False)

    return evaluate


def _against_sparse(formula: Formula, points: Any) -> Against:
    index = build_inverted(CompressedRows.of(points), Metric("sqeuclidean"))

    def evaluate(rows: Any, team: Team) -> np.ndarray:
        queries, out = CompressedRows.of(rows), np.empty((rows.shape[0], points.shape[0]))

        def fill(some: slice) -> None:
            index.measure(queries, some.start, out[some], formula.term == "product")
            finish_sums(formula, out[some].ravel())

        team.map(fill, even_blocks(len(out), 24, team))
        return out

    return evaluate
