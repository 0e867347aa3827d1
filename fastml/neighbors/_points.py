"""The points that a neighbours model holds, and the shapes of its answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config

from fastml._base.numbers import Numbers, is_integer_array, is_matrix, read_matrix
from fastml._base.parameters import PositiveCount, check_value
from fastml._base.state import Part
from fastml._space.indexes import Algorithm
from fastml._space.metric import Metric, resolve_metric
from fastml._space.search import Searcher

_NARROW = 15  # columns, up to which "auto" is likely to want a tree


@dataclass(frozen=True, eq=False)
class Points(Part, saved_name="points"):
    """Only the rows and the settings are saved: an index takes little time to build again.

    An array of integers may be held as it is, until a search needs it.
    """

    values: Any
    metric: Any
    p: float | None
    options: dict[str, Any] | None
    algorithm: Algorithm
    leaf_size: int
    k: int
    n_jobs: int | None

    @classmethod
    def indexed(cls, numbers: Numbers, **settings: Any) -> Self:
        points = cls(numbers.like_input(numbers.values), **settings)
        metric = points.measure
        if metric.name == "precomputed" and numbers.values.shape[0] != numbers.values.shape[1]:
            raise ValueError(f"Precomputed matrix must be square. Got the shape {numbers.values.shape}.")
        if not (metric.takes_any_integers and (numbers.was_converted or is_integer_array(numbers.values))):
            metric.check(numbers._replace(values=points._floats()), points.n_jobs)
        if points.algorithm.endswith("tree") or (points.algorithm == "auto" and numbers.values.shape[1] <= _NARROW):
            _ = points.searcher  # brute force waits for a query to lay its points out
        return points

    def _is_sound(self) -> bool:
        check_value("leaf_size", self.leaf_size, PositiveCount)
        check_value("k", self.k, PositiveCount)
        if not is_matrix(values := self._floats()):
            return False
        if values.shape[0]:
            self.measure.check_range(Numbers(values), 1, is_query=True)
        return True

    def _floats(self) -> Any:
        return read_matrix(self.values).values if is_integer_array(self.values) else self.values

    @cached_property
    def measure(self) -> Metric:
        return resolve_metric(self.metric, self.p, self.options)

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self._floats(), self.measure, self.algorithm, self.leaf_size, self.k, self.n_jobs)


def graph(distances: np.ndarray | None, rows: np.ndarray, starts: np.ndarray, n_points: int) -> sparse.csr_matrix:
    """Edges of one, if there are no distances. Distances of zero stay stored, since they are edges too."""
    weights = np.ones(rows.size) if distances is None else distances.ravel()
    holder = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    return holder((weights, rows.ravel(), starts), (len(starts) - 1, n_points))
