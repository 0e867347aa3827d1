"""Linkage along the edges of a graph."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastml._base.numbers import Numbers, read_matrix
from fastml._base.warnings import warn
from fastml._native.cluster.constrained import Graph
from fastml._native.common.team import Team
from fastml._native.distances.pairs import measure_pairs
from fastml._space.metric import Metric
from fastml._space.search import Searcher
from fastml.cluster._linkage import Merges, Method, check_points

_MOST_COMPONENTS = 2000


def link_along(
    numbers: Numbers, connectivity: Any, method: Method, metric: Metric, n_jobs: int | None
) -> tuple[np.ndarray, int]:
    """The linkage matrix, and the number of the graph's components."""
    check_points(numbers, method, metric, n_jobs)
    values = numbers.values.toarray() if sparse.issparse(numbers.values) else numbers.values
    count, graph = len(values), sparse.csr_array(read_matrix(connectivity, "connectivity").values != 0)
    if graph.shape != (count, count):
        raise ValueError(f"connectivity must have a row and a column for each of the {count} rows. Got {graph.shape}.")
    if metric.name == "precomputed" and values.shape != graph.shape:
        raise ValueError(f"Precomputed distances must be a square matrix. Got the shape {values.shape}.")
    edges = np.array(sparse.triu(graph + graph.T, 1).nonzero())
    bridges = _bridges(graph, values, metric, n_jobs)
    firsts, seconds = np.hstack([edges, *bridges]).astype(np.int32, order="C")
    lengths = _lengths(values, firsts, seconds, metric)
    if method == "single":
        return Merges(firsts, seconds, lengths).matrix(count, np.argsort(lengths, kind="stable")), len(bridges) + 1
    return Graph(count, method, values).link(firsts, seconds, lengths, Team(1)), len(bridges) + 1


def _lengths(values: np.ndarray, firsts: np.ndarray, seconds: np.ndarray, metric: Metric) -> np.ndarray:
    if metric.name == "precomputed":
        return values[firsts, seconds].astype(np.float64)
    if metric.is_native:
        return measure_pairs(metric.coordinates(values, 1, compressed=False), firsts, seconds, metric.name, metric.p)
    pairs = zip(values[firsts, None], values[seconds, None], strict=True)
    lengths = np.array([metric.foreign_distances(first, second)[0, 0] for first, second in pairs])
    if not np.isfinite(lengths).all():
        raise ValueError(f"The metric {metric.function!r} gave a distance that is not finite.")
    return lengths


def _bridges(graph: Any, values: np.ndarray, metric: Metric, n_jobs: int | None) -> list[np.ndarray]:
    """Edges between the nearest points of every two components."""
    count, components = connected_components(graph, directed=False)
    if count > _MOST_COMPONENTS:
        raise ValueError(
            f"connectivity has {count:,} separate components, and at most {_MOST_COMPONENTS:,} can be bridged. "
            "Give it more edges."
        )
    if count > 1:
        warn(f"connectivity has {count} connected components, so each two are joined at their nearest points.")
    bridges = []
    for component in range(count - 1):
        own, later = np.flatnonzero(components == component), np.flatnonzero(components > component)
        queries = values[later][:, own] if metric.name == "precomputed" else values[later]
        found = Searcher(values[own], metric, k=1, n_jobs=n_jobs).nearest(read_matrix(queries), 1, n_jobs)
        order = np.argsort(found[0][:, 0], kind="stable")
        nearest: np.ndarray = order[np.unique(components[later][order], return_index=True)[1]]
        ends: list[np.ndarray] = [own.take(found[1][nearest, 0]), later.take(nearest)]
        bridges.append(np.array(ends))
    return bridges
