"""Exact searches among a set of points, under any metric."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.memory import check_room, memory_limit
from fastml._base.numbers import CompressedRows, Numbers
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.distances.given import Given
from fastml._native.distances.index import Index, Lists
from fastml._native.distances.tree import Tree
from fastml._native.distances.visitor import Visitor
from fastml._space.indexes import Algorithm, build_index, index_for_radii, usual_count_within
from fastml._space.metric import Metric

_DENSE_ENOUGH = 0.1  # a sparse matrix with this share of its cells stored is quicker as an array
_CELLS_AT_ONCE = 1 << 22
_ROUNDING = 1e-6
_BYTES_PER_NEIGHBOUR = 48  # while they are gathered and sorted


def stays_sparse(values: Any, metric: Metric) -> bool:
    is_thin = sparse.issparse(values) and values.nnz < _DENSE_ENOUGH * values.shape[0] * values.shape[1]
    return is_thin and metric.name != "haversine"


def stays_dense(queries: Any, metric: Metric) -> bool:
    """Whether an inverted index is quicker given these queries as they are."""
    if not (metric.has_squares and isinstance(queries, np.ndarray)):
        return False
    sample = queries[:: 1 + len(queries) // 4]
    return int(np.count_nonzero(sample)) >= _DENSE_ENOUGH * sample.size


class Searcher:
    """Results are ordered by (distance, row). Queries of None are the points themselves, each without itself.

    The points must have passed the metric's check.
    """

    def __init__(
        self,
        values: Any,
        metric: Metric,
        algorithm: Algorithm = "auto",
        leaf_size: int = 32,
        k: int = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.metric, self.count = metric, values.shape[0]
        self.compressed = stays_sparse(values, metric)
        self.is_indexed = metric.is_native or (metric.rule is not None and not self.compressed)
        if self.is_indexed:
            self.points = metric.coordinates(values, n_jobs, compressed=self.compressed)
            self.index = build_index(self.points, metric, algorithm, leaf_size, k, n_jobs)
        else:
            self.points = values.tocsr() if sparse.issparse(values) else values
            self.index = Given(self.count)

    def nearest(
        self, queries: Numbers | None, k: int, n_jobs: int | None, *, with_distances: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """(distances, rows), each with k columns. Without `with_distances`, only the rows mean anything."""
        found, count = [], self._count(queries)
        check_room(16 * count * k, "The result", "Ask for fewer neighbours, or fewer queries at a time.")
        for block, own_rows, _ in self._blocks(queries, n_jobs):
            if isinstance(block, CompressedRows) and not self.metric.is_native:
                _check_enough_stored(block, k, own_rows)
            found.append(self.index.nearest(block, k, self._team(block, n_jobs), own_rows, with_distances))
        if len(found) == 1:
            return found[0]
        distances, rows = zip(*found, strict=True)
        return np.concatenate(distances), np.concatenate(rows)

    def within(self, queries: Numbers | None, radius: Any, n_jobs: int | None, *, with_distances: bool) -> Lists:
        """`radius` may have a value for each query."""
        lists = Lists(self._count(queries), memory_limit() // _BYTES_PER_NEIGHBOUR, with_distances)
        self._by_radius(partial(Index.within, lists=lists), queries, radius, n_jobs)
        return lists

    def count_within(self, queries: Numbers | None, radius: Any, n_jobs: int | None) -> np.ndarray:
        return np.concatenate(self._by_radius(Index.count_within, queries, radius, n_jobs))

    def visit_within(self, rows: np.ndarray, radius: float, visitor: Visitor, n_jobs: int | None) -> None:
        """Show the visitor the neighbours of these points, which ascend and are not their own."""
        step = max(1, _CELLS_AT_ONCE // (self.points.shape[1] if self.is_indexed else self.count))
        step = self.count if isinstance(self.points, CompressedRows) else step
        for first in range(0, len(rows), step):
            own_rows = rows[first : first + step].astype(np.int32)
            block, radii = self._as_queries(own_rows, n_jobs), _read_radii(radius, len(own_rows))
            self.index.visit_within(block, radii, self._team(block, n_jobs), own_rows, visitor)

    def _count(self, queries: Numbers | None) -> int:
        return self.count if queries is None else queries.values.shape[0]

    def _as_queries(self, rows: np.ndarray, n_jobs: int | None) -> Any:
        if self.is_indexed and len(rows) == self.count:
            return self.points
        if isinstance(self.points, CompressedRows):
            return CompressedRows.of(self.points.matrix()[rows])
        return self.points.take(rows, axis=0) if self.is_indexed else self._prepare(self.points[rows], n_jobs)

    def _by_radius(self, search: Callable, queries: Numbers | None, radius: Any, n_jobs: int | None) -> list[Any]:
        radii, results = _read_radii(radius, self._count(queries)), []
        for block, own_rows, first in self._blocks(queries, n_jobs):
            team = self._team(block, n_jobs)
            if team.size == 1 and n_jobs != 1 and isinstance(self.index, Tree):  # its work grows with what it finds
                found_each = usual_count_within(self.index, block, radii[first:], team)
                team = self._team(block, n_jobs, found_each) if found_each else team
            index = index_for_radii(self.index, self.points, self.metric, block, radii[first:], team)
            results.append(search(index, block, radii[first:], team, own_rows))
        return results

    def _team(self, block: Any, n_jobs: int | None, found_each: float = 0) -> Team:
        return team_for(n_jobs, block.shape[0] * (self.index.steps_per_query / 4 + 8 * found_each))

    def _blocks(self, queries: Numbers | None, n_jobs: int | None) -> Iterator[tuple[Any, np.ndarray | None, int]]:
        """The queries as the index takes them, their own rows, and the number of the first."""
        own_rows = np.arange(self.count, dtype=np.int32) if queries is None else None
        if queries is not None:
            self.metric.check(queries, n_jobs, is_query=True)
        elif self.is_indexed:
            yield self.points, own_rows, 0
            return
        values = self.points if queries is None else queries.values
        step = self._rows_at_once(values)
        if step >= values.shape[0]:
            yield self._prepare(values, n_jobs), own_rows, 0
            return
        values = values.tocsr() if sparse.issparse(values) else values
        for first in range(0, values.shape[0], step):
            rows = slice(first, first + step)
            yield self._prepare(values[rows], n_jobs), None if own_rows is None else own_rows[rows], first

    def _rows_at_once(self, values: Any) -> int:
        """Limits a foreign metric's matrix of distances, and sparse queries that must become dense."""
        if self.metric.name == "foreign" and not self.is_indexed:
            return max(1, _CELLS_AT_ONCE // self.count)
        if isinstance(values, np.ndarray) or self.compressed or self.metric.name == "precomputed":
            return values.shape[0]
        return max(1, _CELLS_AT_ONCE // values.shape[1])

    def _prepare(self, values: Any, n_jobs: int | None) -> Any:
        if self.metric.name == "foreign" and not self.is_indexed:
            if sparse.issparse(values) != sparse.issparse(self.points):
                values = values.toarray() if sparse.issparse(values) else type(self.points)(values)
            distances = self.metric.foreign_distances(values, self.points)
            if not (is_valid := np.isfinite(distances) & (distances > -_ROUNDING)).all():
                query, row = np.argwhere(~is_valid)[0]
                raise ValueError(
                    f"The metric {self.metric.function!r} gave {distances[query, row]} as a distance to training row "
                    f"{row}. Drop the rows that it is not defined for, such as constant or all-zero ones."
                )
            return np.maximum(distances, 0, out=distances)
        if self.metric.name == "precomputed" and values.shape[1] != self.count:
            raise ValueError(
                f"Precomputed distances need {self.count} columns, one for each point. Got {values.shape}."
            )
        compressed = sparse.issparse(values) if self.metric.name == "precomputed" else self.compressed
        return self.metric.coordinates(values, n_jobs, compressed=compressed and not stays_dense(values, self.metric))


def _read_radii(radius: Any, count: int) -> np.ndarray:
    radii = np.asarray(radius, np.float64).ravel()
    if len(radii) not in (1, count):
        raise ValueError(f"The radius must be one number, or one for each of the {count} queries. Got {len(radii)}.")
    if not (radii >= 0).all():
        raise ValueError(f"The radius cannot be negative or NaN. Got {radii.min()}.")
    return radii if len(radii) == count else radii.repeat(count)


def _check_enough_stored(graph: CompressedRows, k: int, own_rows: np.ndarray | None) -> None:
    stored = np.diff(graph.starts)
    if own_rows is not None:
        rows = np.repeat(own_rows, stored)
        stored -= np.bincount(rows[rows == graph.columns], minlength=len(stored))
    if stored.min() < k:
        raise ValueError(
            f"{k} neighbors per sample are required, but row {stored.argmin()} of the sparse precomputed distances "
            f"has only {stored.min()}. Lower n_neighbors, or store more distances."
        )
