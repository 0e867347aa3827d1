"""The whole tree of merges, as SciPy's linkage matrix."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from fastml._base.memory import check_room
from fastml._base.numbers import Numbers, read_matrix
from fastml._base.parameters import InvalidParameterError, Jobs, check_value
from fastml._base.sampling import middle_row
from fastml._base.threads import team_for
from fastml._native.cluster.chain import Matrix
from fastml._native.cluster.dendrogram import lift_to_children, linkage_matrix
from fastml._native.cluster.spanning import by_boruvka, by_prim
from fastml._native.cluster.ward import Centroids, partners_in_tree
from fastml._native.common.team import Team
from fastml._native.distances.pairs import measure_pairs
from fastml._native.distances.panels import Panels
from fastml._native.distances.tree import Tree
from fastml._space.indexes import share_measured
from fastml._space.matrices import FORMULAS, distance_blocks
from fastml._space.metric import Metric, MetricChoice, resolve_metric

Method = Literal["ward", "complete", "average", "single"]

_LEAF_SIZE, _FEWEST_IN_TREE = 32, 400
_MOST_MEASURED = 0.06  # the share of the points that a search may meet, for a tree to beat brute force
_FEWEST_MERGED = 0.02  # of the clusters, for a round to be worth its tree


class Merges(NamedTuple):
    """Each joins the clusters of two rows."""

    firsts: np.ndarray
    seconds: np.ndarray
    heights: np.ndarray

    def matrix(self, n_points: int, order: np.ndarray) -> np.ndarray:
        return linkage_matrix(n_points, self.firsts[order], self.seconds[order], self.heights[order])


def linkage(
    X: Any, method: Method = "single", metric: MetricChoice = "euclidean", *, n_jobs: Jobs = None
) -> np.ndarray:
    """A row for each merge, lowest first: the two clusters, their distance, and their joint size.

    This is the format of scipy.cluster.hierarchy, whose dendrogram and fcluster take it. X holds the points, or is a
    condensed (1-D) matrix of their distances. See AgglomerativeClustering for the methods.
    """
    check_value("method", method, Method)
    check_value("n_jobs", n_jobs, Jobs)
    if not sparse.issparse(X) and len(np.shape(X)) == 1:
        return _from_condensed(np.ascontiguousarray(X, np.float64), method, n_jobs)
    return link_points(read_matrix(X), method, resolve_metric(metric), n_jobs)


def link_points(numbers: Numbers, method: Method, metric: Metric, n_jobs: int | None) -> np.ndarray:
    largest, count = check_points(numbers, method, metric, n_jobs), numbers.values.shape[0]
    team = team_for(n_jobs, 20 * count)
    if method == "ward" and count > 4 * numbers.values.shape[1]:  # otherwise a matrix is quicker, and hardly larger
        return _in_order(_ward(metric.coordinates(numbers.values, n_jobs, compressed=False), team), count)
    if method == "single" and metric.is_native and (metric.name != "minkowski" or metric.p <= 2):
        points = metric.coordinates(numbers.values, n_jobs, compressed=False)
        if metric.name != "cosine" or points.any(axis=1).all():  # a zero row has no place among the others
            tree = _tree_if_quicker(points, metric, team)
            firsts, seconds = by_boruvka(tree, team) if tree else by_prim(points, metric.name, metric.p, team)
            heights = measure_pairs(points, firsts, seconds, metric.name, metric.p)
            return Merges(firsts, seconds, heights).matrix(count, np.argsort(heights))
    return _in_order(Merges(*_distances(numbers, method, metric, largest, team).link()), count)


def check_points(numbers: Numbers, method: Method, metric: Metric, n_jobs: int | None) -> float:
    """Returns their largest magnitude."""
    if method == "ward" and metric.name != "euclidean":
        raise InvalidParameterError("Ward can only work with the euclidean metric. Try average or complete linkage.")
    if numbers.values.shape[0] < 2:
        raise ValueError("X has 1 sample, and linkage needs at least 2.")
    if sparse.issparse(numbers.values) and method in ("ward", "single"):
        check_room(16 * math.prod(numbers.values.shape), "Making X dense", "Reduce its columns first, with PCA.")
    return metric.check(numbers, n_jobs)


def _in_order(merges: Merges, count: int) -> np.ndarray:
    lift_to_children(merges.firsts, merges.seconds, merges.heights)
    return merges.matrix(count, np.argsort(merges.heights, kind="stable"))


def _tree_if_quicker(points: np.ndarray, metric: Metric, team: Team) -> Tree | None:
    if len(points) < _FEWEST_IN_TREE:
        return None
    tree = Tree(points, metric.name, metric.p, _LEAF_SIZE, team)
    return tree if points.shape[1] <= 3 or share_measured(tree, points, 1) < _MOST_MEASURED else None


def _ward(points: np.ndarray, team: Team) -> Merges:
    """Two clusters that are each other's nearest will merge whatever else does, so a round merges all such pairs."""
    centroids, sizes = points - middle_row(points), np.ones(len(points))
    names, rounds = np.arange(len(points), dtype=np.int32), []
    while tree := _tree_if_quicker(centroids, Metric("sqeuclidean"), team):
        partners, costs = partners_in_tree(tree, sizes, team)
        rows = np.arange(len(sizes))
        kept = np.flatnonzero((partners[partners] == rows) & (rows < partners))
        gone = partners[kept]
        rounds.append((names[kept], names[gone], costs[kept]))
        sizes[kept] += sizes[gone]
        firsts = centroids.take(kept, axis=0)
        centroids[kept] = firsts + (sizes[gone] / sizes[kept])[:, None] * (centroids.take(gone, axis=0) - firsts)
        left = np.delete(rows, gone)
        centroids, sizes, names = centroids.take(left, axis=0), sizes[left], names[left]
        if len(gone) < _FEWEST_MERGED * len(rows):
            break
    rounds.append(
        Centroids(Panels(centroids, FORMULAS["sqeuclidean"], team), centroids, sizes, names, team).merge_all()
    )
    firsts, seconds, costs = (np.concatenate([merges[part] for merges in rounds]) for part in range(3))
    return Merges(firsts, seconds, np.sqrt(2 * costs))


def _distances(numbers: Numbers, method: Method, metric: Metric, largest: float, team: Team) -> Matrix:
    count = numbers.values.shape[0]
    check_room(
        4 * count * (count - 1),
        f"The matrix of distances among {count:,} rows",
        "Ward and single linkage need none; or give a connectivity graph, or cluster a sample.",
    )
    if metric.name != "precomputed":
        numbers = numbers._replace(values=numbers.values.astype(np.float64, copy=False))
    matrix = Matrix(count, method, team)
    for rows, block in distance_blocks(numbers, metric, largest, team.size, upper=True):
        matrix.store(rows.start, block.astype(np.float64, copy=False))
    return matrix


def _from_condensed(distances: np.ndarray, method: Method, n_jobs: int | None) -> np.ndarray:
    count = (1 + math.isqrt(1 + 8 * len(distances))) // 2
    if count < 2 or count * (count - 1) != 2 * len(distances):
        raise ValueError(
            f"A 1-D X must be a condensed matrix of n (n - 1) / 2 distances, which {len(distances)} is not. "
            "For points with one feature, use X.reshape(-1, 1)."
        )
    Metric("euclidean").check(Numbers(distances[:, None]), None, is_query=True)
    if distances.min() < 0:
        raise ValueError("A condensed matrix of distances cannot hold negative values.")
    matrix = Matrix(count, method, team_for(n_jobs, 20 * count))
    for first, row in enumerate(np.split(distances, np.cumsum(np.arange(count - 1, 1, -1)))):
        matrix.store(first, np.append(0, row)[None])
    return _in_order(Merges(*matrix.link()), count)
