"""The points of a k-means problem, dense or sparse: which centre each is nearest, and the sums of each cluster."""

from typing import Any

import numpy as np

from fastml._base.numbers import CompressedRows
from fastml._native.cluster.lloyd import DenseLloyd
from fastml._native.cluster.sparse_lloyd import measure_by_label, nearest_centres, sum_by_label
from fastml._native.common.team import Team
from fastml._native.distances.sieve import Sieve
from fastml._space.indexes import grid_for

_UNEVEN_WEIGHTS = 1e4


class DenseMembers:
    """`sums` has a row for each cluster: the weighted sum of its points less the origin, and then its weight."""

    def __init__(self, points: np.ndarray, weights: np.ndarray | None, k: int, team: Team) -> None:
        self.origin, radius = grid_for(points, room=1.5)
        self.points, self.weights, self.k, self.team = points, weights, k, team
        self._sieve = Sieve(points, "sqeuclidean", self.origin, radius, team)
        self._is_uneven = weights is not None and weights.max() > _UNEVEN_WEIGHTS * weights.min()
        self.restart()

    def restart(self) -> None:
        self._native = DenseLloyd(self._sieve, self.weights, self.k, self.team)
        self.labels, self.sums = self._native.labels, np.zeros((self.k, len(self.origin) + 1))

    def assign(self, centres: np.ndarray, shifts: np.ndarray) -> bool:
        """Returns whether any point changed its cluster. `shifts` is how far each centre has moved."""
        changes, n_moved, moved_outlier = self._native.assign(centres, shifts, self.team)
        self.sums += changes
        if n_moved and (moved_outlier or self._is_uneven):  # a huge term leaves its rounding behind
            self.add_up()
        return n_moved > 0

    def add_up(self) -> None:
        self.sums = self._native.sums(self.team)

    def squared_distances(self, centres: np.ndarray) -> np.ndarray:
        return self._native.squared_distances(centres, self.team)


class SparseMembers:
    def __init__(self, points: Any, weights: np.ndarray | None, k: int, team: Team) -> None:
        self.weights, self.k, self.team = np.ones(points.shape[0]) if weights is None else weights, k, team
        self._rows, self.origin = CompressedRows.of(points).centred_where_full()
        self.restart()

    def restart(self) -> None:
        self.labels = np.full(len(self.weights), -1, np.int32)

    def assign(self, centres: np.ndarray, shifts: np.ndarray) -> bool:
        before, self.labels = self.labels, nearest_centres(self._rows, centres - self.origin, self.team)
        self.add_up()
        return not np.array_equal(before, self.labels)

    def add_up(self) -> None:
        self.sums = sum_by_label(self._rows, self.weights, self.labels, self.k)

    def squared_distances(self, centres: np.ndarray) -> np.ndarray:
        return measure_by_label(self._rows, centres - self.origin, self.labels)


Members = DenseMembers | SparseMembers
