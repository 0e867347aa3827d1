"""The points of a k-means problem, however they are held: which centre each is nearest, and each cluster's sums."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._base.caching import cached_property
from fastml._base.mapped import MappedRows
from fastml._base.numbers import CompressedRows
from fastml._native.cluster.lloyd import DenseLloyd, drifts_of
from fastml._native.cluster.sparse_lloyd import measure_by_label, nearest_centres, sum_by_label
from fastml._native.common.team import Team
from fastml._native.distances.sieve import Sieve
from fastml._space.indexes import grid_for


class DenseMembers:
    """`sums` has a row for each cluster: the weighted sum of its points less the origin, and then its weight."""

    def __init__(self, points: Any, weights: np.ndarray | None, k: int, team: Team) -> None:
        self.origin, self._radius = grid_for(points, room=1.5)
        self.points, self.weights, self.k, self.team = points, weights, k, team
        self.restart()

    def restart(self) -> None:
        self._native = DenseLloyd(self._sieve, self.weights, self.k, self.team)
        self.labels, self.sums = self._native.labels, np.zeros((self.k, len(self.origin) + 1))

    def assign(self, centres: np.ndarray, shifts: np.ndarray, *, is_uneven: bool = False) -> bool:
        """Returns whether any point changed its cluster. `shifts` is how far each centre has moved."""
        has_moved, has_huge_term = False, is_uneven
        for changes, n_moved, moved_outlier in self._move(centres, drifts_of(shifts, self._radius)):
            self.sums += changes
            has_moved, has_huge_term = has_moved or n_moved > 0, has_huge_term or moved_outlier
        if has_moved and has_huge_term:  # which leaves its rounding behind
            self.add_up()
        return bool(has_moved)

    def add_up(self) -> None:
        self.sums = self._native.sums(self.team)

    def squared_distances(self, centres: np.ndarray) -> np.ndarray:
        return self._native.squared_distances(centres, self.team)

    def _move(self, centres: np.ndarray, drifts: np.ndarray) -> Iterator[tuple[np.ndarray, int, bool]]:
        yield self._native.assign(centres, drifts, self.team)

    @cached_property
    def _sieve(self) -> Sieve:
        return self._on_grid(self.points)

    def _on_grid(self, points: np.ndarray) -> Sieve:
        return Sieve(points, "sqeuclidean", self.origin, self._radius, self.team)


class MappedMembers(DenseMembers):
    """Keeps only a label and a slack for each point. Those that may have to move are read again, a block at a time."""

    points: MappedRows

    def restart(self) -> None:
        self.labels, self._slacks = np.full(len(self.points), -1, np.int32), np.zeros(len(self.points), np.float32)
        self.sums = np.zeros((self.k, len(self.origin) + 1))

    def add_up(self) -> None:
        self.sums, self._slacks[:] = np.zeros(self.sums.shape), 0
        for rows in self.points.slices():
            self.sums += self._load(rows).sums(self.team)

    def squared_distances(self, centres: np.ndarray) -> np.ndarray:
        return np.concatenate([self._load(rows).squared_distances(centres, self.team) for rows in self.points.slices()])

    def _move(self, centres: np.ndarray, drifts: np.ndarray) -> Iterator[tuple[np.ndarray, int, bool]]:
        self._slacks -= drifts[self.labels]
        unsure = np.flatnonzero(self._slacks <= 0)
        for part in self.points.slices(len(unsure)):
            block = self._load(rows := unsure[part])
            yield block.assign(centres, drifts, self.team)
            self.labels[rows], self._slacks[rows] = block.labels, block.slacks

    def _load(self, rows: slice | np.ndarray) -> DenseLloyd:
        weights = None if self.weights is None else self.weights[rows]
        block = DenseLloyd(self._on_grid(self.points[rows]), weights, self.k, self.team)
        block.labels[:] = self.labels[rows]
        return block


class SparseMembers:
    def __init__(self, points: Any, weights: np.ndarray | None, k: int, team: Team) -> None:
        self.weights, self.k, self.team = np.ones(points.shape[0]) if weights is None else weights, k, team
        self._rows, self.origin = CompressedRows.of(points).centred_where_full()
        self.restart()

    def restart(self) -> None:
        self.labels = np.full(len(self.weights), -1, np.int32)

    def assign(self, centres: np.ndarray, shifts: np.ndarray, *, is_uneven: bool = False) -> bool:
        before, self.labels = self.labels, nearest_centres(self._rows, centres - self.origin, self.team)
        return not np.array_equal(before, self.labels)

    @property
    def sums(self) -> np.ndarray:
        return sum_by_label(self._rows, self.weights, self.labels, self.k, self.team)

    def add_up(self) -> None:
        """The sums are never out of date."""

    def squared_distances(self, centres: np.ndarray) -> np.ndarray:
        return measure_by_label(self._rows, centres - self.origin, self.labels)


Members = DenseMembers | SparseMembers


def members_of(points: Any, weights: np.ndarray | None, k: int, team: Team) -> Members:
    if isinstance(points, MappedRows):
        return MappedMembers(points, weights, k, team)
    return (DenseMembers if isinstance(points, np.ndarray) else SparseMembers)(points, weights, k, team)
