"""Where k-means starts."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.numbers import CompressedRows
from fastml._native.cluster.seeding import BLOCK_SIZE, MOST_AT_ONCE, Trials
from fastml._native.common.team import Team
from fastml._native.distances.panels import Panels
from fastml._space.indexes import build_inverted
from fastml._space.matrices import FORMULAS, Pairing
from fastml._space.metric import Metric


def greedy_seeds(
    points: Any,
    largest: float,
    weights: np.ndarray | None,
    k: int,
    n_trials: int | None,
    random: np.random.Generator,
    team: Team,
) -> np.ndarray:
    """Rows for k-means++: each is the best of a few, drawn in proportion to their squared distance from the others."""
    n_trials = min(n_trials or 2 + int(math.log(k)), MOST_AT_ONCE)
    if sparse.issparse(points):
        trials: Any = _SparseTrials(points, weights)
    else:
        points = points.astype(Pairing(points, points, largest, 1).working_dtype, copy=False)
        trials = Trials(Panels(points, FORMULAS["sqeuclidean"], team), weights, n_trials)
    candidates, best, seeds = random_rows(points.shape[0], weights, 1, random), 0, []
    while True:
        by_block = trials.try_out(points[candidates], best, team)
        best = int(by_block.sum(axis=1).argmin())
        seeds.append(candidates[best])
        if len(seeds) == k:
            return np.array(seeds)
        if not by_block[best].any():  # every point is on a centre already
            return np.append(seeds, np.setdiff1d(np.arange(min(points.shape[0], 2 * k)), seeds)[: k - len(seeds)])
        blocks = _draw(by_block[best], random.random(n_trials))
        candidates = np.array([_draw_in(block, trials.nearest[best], weights, random) for block in blocks])


def random_rows(n_rows: int, weights: np.ndarray | None, count: int, random: np.random.Generator) -> np.ndarray:
    is_even = weights is None or weights.min() == weights.max()
    return random.choice(
        n_rows, count, replace=False, p=None if weights is None or is_even else weights / weights.sum()
    )


def _draw(chances: np.ndarray, fractions: Any) -> Any:
    totals = np.cumsum(chances, dtype=np.float64)
    return np.searchsorted(totals, (1 - fractions) * totals[-1])


def _draw_in(block: int, distances: np.ndarray, weights: np.ndarray | None, random: np.random.Generator) -> int:
    rows = slice(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE)
    chances = distances[rows] if weights is None else distances[rows][: len(weights[rows])] * weights[rows]
    return rows.start + _draw(chances, random.random())


class _SparseTrials:
    def __init__(self, points: Any, weights: np.ndarray | None) -> None:
        self.index = build_inverted(CompressedRows.of(points), Metric("sqeuclidean"))
        self.weights, self.nearest = 1 if weights is None else weights, np.full((1, points.shape[0]), np.inf)

    def try_out(self, candidates: Any, chosen: int, team: Team) -> np.ndarray:
        distances = np.empty((candidates.shape[0], self.index.count))
        self.index.measure(CompressedRows.of(candidates), 0, distances, False)
        self.nearest = np.minimum(distances, self.nearest[chosen])
        return np.add.reduceat(self.nearest * self.weights, np.arange(0, self.index.count, BLOCK_SIZE), axis=1)
