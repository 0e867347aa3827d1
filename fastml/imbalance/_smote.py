"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer)."""

from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn.base import clone

from fastml._base.estimator import with_parameters
from fastml._base.parameters import Jobs, PositiveCount, RandomState
from fastml._base.tables import RawTable
from fastml.imbalance._likeness import is_few_and_thin, nearest_by_matrix, nearest_mixed, plain_numbers
from fastml.imbalance._rows import take_rows
from fastml.imbalance._sampler import Members, Sampler
from fastml.imbalance._strategy import OverStrategy
from fastml.imbalance._synthesis import Brood, synthesise
from fastml.neighbors import NearestNeighbors


@runtime_checkable
class NeighboursEstimator(Protocol):
    def kneighbors(self, X: Any) -> Any: ...


@with_parameters
class SMOTE(Sampler):
    """Appends new rows, each between a seed row of a rare class and one of its nearest neighbours in that class.

    Floats lie on the line between the two, and integers are rounded. Booleans, dates, durations and decimals come from
    the nearer end. Text and categories take the commonest value among the seed's neighbours. Distances leave gaps
    out, and a new row has gaps just where its seed does. `sample_indices_` has the seed of each row of the result.

    Numbers are measured as they are, so scale columns whose units differ.

    Parameters
    ----------
    sampling_strategy
        As in RandomOverSampler.
    random_state
        The seed.
    k_neighbors
        How many neighbours to choose among. Or, for numbers without gaps, an estimator such as NearestNeighbors, whose
        n_neighbors counts the row itself.
    n_jobs
        Threads; by default, all usable cores.
    """

    sampling_strategy: OverStrategy = "auto"
    random_state: RandomState = None
    k_neighbors: PositiveCount | NeighboursEstimator = 5
    n_jobs: Jobs = None

    def _resample(self, X: Any, table: RawTable, members: Members) -> tuple[Any, np.ndarray]:
        k: Any = self.k_neighbors
        is_count = isinstance(k, Integral)
        self.nn_k_ = NearestNeighbors(n_neighbors=k + 1, n_jobs=self.n_jobs) if is_count else clone(k, safe=False)
        wanted = {label: count for label, count in self.sampling_strategy_.items() if count}
        if not wanted:
            return take_rows(X, rows := np.arange(table.shape[0])), rows
        broods = [self._breed(table, label, members[label], count) for label, count in wanted.items()]
        return synthesise(X, table, broods, self.n_jobs)

    def _breed(self, table: RawTable, label: Any, rows: np.ndarray, count: int) -> Brood:
        if len(rows) < (needed := max(2, getattr(self.nn_k_, "n_neighbors", 2))):
            raise ValueError(
                f"Class {label!r} has {len(rows)} row(s), and SMOTE needs {needed}: a seed and its neighbours. "
                "Lower k_neighbors, or use RandomOverSampler."
            )
        table = table.take(rows)
        neighbours, random = self._neighbours(table), self._random()
        return Brood(rows, table, neighbours, random.randint(neighbours.size, size=count), random.random(count))

    def _neighbours(self, table: RawTable) -> np.ndarray:
        points = plain_numbers(table)
        if isinstance(self.k_neighbors, Integral):
            k = int(self.k_neighbors)
            if points is None:
                return nearest_mixed(table, k, self.n_jobs)
            if is_few_and_thin(points):
                return nearest_by_matrix(points, k, self.n_jobs)
            return self.nn_k_.fit(points).kneighbors(n_neighbors=k, return_distance=False)
        if points is None:
            raise ValueError("X has gaps, categories or dates, so k_neighbors must be a number, not an estimator.")
        self.nn_k_.fit(points)
        neighbours = self.nn_k_.kneighbors(points, return_distance=False)[:, 1:]
        if not neighbours.size:
            raise ValueError("The estimator given as k_neighbors counts the row itself, so it must find at least 2.")
        return neighbours
