"""Chooses and builds the native index for a set of points."""

from typing import Any, Literal

import numpy as np
from scipy.spatial.distance import pdist

from fastml._base.numbers import CompressedRows
from fastml._base.sampling import middle_row, spread_rows
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.distances.ball_tree import BallTree
from fastml._native.distances.index import Index
from fastml._native.distances.inverted import Inverted
from fastml._native.distances.scan import Scan, WideScan
from fastml._native.distances.sieve import Sieve
from fastml._native.distances.tree import Tree
from fastml._space.metric import Metric

Algorithm = Literal["auto", "brute", "kd_tree", "ball_tree"]

WIDE = 1024  # columns, from which rows are better left untransposed
_ALWAYS_TREE_COLUMNS, _MOST_BOXED_COLUMNS, _MOST_TRIED_COLUMNS = 3, 12, 64
_PROBES, _TRIAL_POINTS, _TRIAL_CELLS = 24, 2048, 1 << 17
_RADIUS_PROBES, _FEWEST_PROBED, _MOST_PASSING = 6, 128, 0.15
_BLOCK = 32
_MOST_SCANNED = 128  # among so few points, the sieve would save less than it costs
_GRID_SAMPLE_CELLS = 1 << 18


def build_index(points: Any, metric: Metric, algorithm: Algorithm, leaf_size: int, k: int, n_jobs: int | None) -> Index:
    """`k` is the number of neighbours that searches are expected to want."""
    if isinstance(points, CompressedRows):
        return build_inverted(points, metric)
    team = team_for(n_jobs, points.size)
    if metric.rule:
        with_boxes = algorithm != "brute" and len(points) > _MOST_SCANNED and points.shape[1] <= _MOST_BOXED_COLUMNS
        return metric.rule.tally(points, team, with_boxes=with_boxes)
    if algorithm == "ball_tree" and metric.p >= 1:
        return BallTree(points, metric.name, metric.p, leaf_size, team)
    if algorithm in ("kd_tree", "ball_tree") or (algorithm == "auto" and points.shape[1] <= _ALWAYS_TREE_COLUMNS):
        return Tree(points, metric.name, metric.p, leaf_size, team)
    if (
        algorithm == "auto"
        and len(points) > _MOST_SCANNED
        and (tree := _tree_if_quicker(points, metric, leaf_size, k, team))
    ):
        return tree
    if metric.has_squares and len(points) > _MOST_SCANNED:
        centre, radius = grid_for(points, room=2.5)
        if _resolves(points, radius):
            return Sieve(points, metric.name, centre, radius, team)
    if points.shape[1] >= WIDE and metric.name != "minkowski":
        return WideScan(points, metric.name)
    return Scan(points, metric.name, metric.p, team)


def index_for_radii(index: Index, points: Any, metric: Metric, queries: Any, radii: np.ndarray, team: Team) -> Index:
    """The same index, unless it is a sieve that so many points would pass that measuring them all is quicker."""
    if not isinstance(index, Sieve) or points.shape[1] >= WIDE:
        return index
    is_crowded = usual_count_within(index, queries, radii, team) > _MOST_PASSING * len(points)
    return Scan(points, metric.name, metric.p, team) if is_crowded else index


def usual_count_within(index: Index, queries: np.ndarray, radii: np.ndarray, team: Team) -> float:
    """The mean number of neighbours of a few queries. Zero if there are too few others to repay the trial."""
    if len(queries) < _FEWEST_PROBED:
        return 0
    probes = spread_rows(len(queries), _RADIUS_PROBES)
    return index.count_within(queries[probes], radii[probes], team).mean()


def build_inverted(points: CompressedRows, metric: Metric) -> Inverted:
    return Inverted(points, CompressedRows.of(points.matrix().T), metric.name, metric.p)


def _tree_if_quicker(points: np.ndarray, metric: Metric, leaf_size: int, k: int, team: Team) -> Tree | None:
    """Count the work of a few real searches: first in a small tree, so that hopeless data costs little."""
    n_points, width = points.shape
    # The cost of one point to brute force, against its cost in a leaf that a tree visits.
    break_even = (width + 4) / (24 * (width + 8)) if metric.has_squares else 0.13
    trial_size = max(_TRIAL_POINTS // 4, min(_TRIAL_POINTS, _TRIAL_CELLS // width))
    if metric.has_squares and width > _MOST_TRIED_COLUMNS and n_points <= 4 * trial_size:
        return None  # a few leaves would cost as much as sifting every point
    if width > 12 and n_points > 4 * trial_size:
        sample = _spread(points, trial_size)
        share = share_measured(Tree(sample, metric.name, metric.p, leaf_size, team), sample, 1)
        if share > 0.8 or share * (trial_size / n_points) ** 0.5 > break_even:
            return None
    tree = Tree(points, metric.name, metric.p, leaf_size, team)
    return (
        tree
        if share_measured(tree, points, k) < break_even + (100 if metric.has_squares else 10) * k / n_points
        else None
    )


def share_measured(tree: Tree, points: np.ndarray, k: int) -> float:
    probes = _spread(points, _PROBES).astype(np.float64)
    return tree.blocks_measured(probes, min(k + 1, len(points))) * _BLOCK / (len(probes) * len(points))


def grid_for(points: np.ndarray, room: float) -> tuple[np.ndarray, float]:
    """A centre and a radius that take in the usual points with room to spare, whatever the outliers do."""
    gaps = _spread(points, max(64, min(1024, _GRID_SAMPLE_CELLS // points.shape[1]))).astype(np.float64, copy=False)
    centre = middle_row(points)
    gaps -= centre
    lengths = np.sqrt(np.sort(np.einsum("ij,ij->i", gaps, gaps)))
    usual = lengths[int(0.97 * len(lengths))]
    radius = room * (min(lengths[-1], 8 * usual) if usual else lengths[-1])
    return centre, max(radius, 1e-150) if radius else 1.0


def _resolves(points: np.ndarray, radius: float) -> bool:
    """Clusters that are tiny beside their distance apart fall into one cell of the grid, which then filters nothing."""
    gaps = pdist(_spread(points, 32))
    return ((gaps > 0) & (gaps < radius * points.shape[1] ** 0.5 / 13_000)).mean() < 0.05


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    return points[spread_rows(len(points), count)]
