"""Where k-means starts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.mapped import MappedRows
from fastml._base.numbers import CompressedRows
from fastml._base.peers import peers
from fastml._base.sampling import Share
from fastml._native.cluster.seeding import MOST_AT_ONCE, Trials
from fastml._native.common.team import Team
from fastml._native.distances.panels import Panels
from fastml._space.indexes import build_inverted
from fastml._space.matrices import FORMULAS, Pairing
from fastml._space.metric import Metric

_WIDEST_PANEL, _CELLS_IN_BLOCK = 64, 1 << 17

# Some rows, and the squared distance to them from each candidate.
_Blocks = Iterator[tuple[slice, np.ndarray]]


def greedy_seeds(
    points: Any,
    largest: float,
    weights: np.ndarray | None,
    k: int,
    n_trials: int | None,
    random: np.random.Generator,
    team: Team,
) -> tuple[np.ndarray, np.ndarray]:
    """Centres for k-means++, and their rows among every peer's.

    Each is the best of a few, drawn in proportion to their squared distance from the others.
    """
    n_trials = min(n_trials or 2 + int(math.log(k)), MOST_AT_ONCE)
    trials, share = _trials_on(points, largest, weights, n_trials, team), _share_of(points.shape[0])
    blocks_here = _share_of(-(-points.shape[0] // _block_size(points)))
    own, best, centres = _random_rows(share, weights, 1, random), 0, []
    seeds: list[int] = []
    while True:
        candidates, rows = _pool(points, own, share)
        by_block = np.hstack(peers().gather(trials.try_out(candidates, best, team)))
        best = int(by_block.sum(axis=1).argmin())
        centres.append(candidates[best])
        seeds.append(rows[best])
        if len(seeds) == k or not by_block[best].any():
            break
        blocks = blocks_here.own(_draw(by_block[best], random.random(n_trials)))
        draws = zip(blocks, _own_fractions(random, n_trials), strict=False)
        own = np.array([_draw_in(points, *draw, trials.nearest[best], weights) for draw in draws], np.intp)
    # If more are needed, every point is on a centre already.
    spare, rows = _pool(
        points, share.own(np.setdiff1d(np.arange(min(share.total, 2 * k)), seeds)[: k - len(seeds)]), share
    )
    return np.vstack([centres, spare]), np.append(seeds, rows)


def random_seeds(points: Any, weights: np.ndarray | None, k: int, random: np.random.Generator) -> np.ndarray:
    share = _share_of(points.shape[0])
    return _pool(points, _random_rows(share, weights, k, random), share)[0]


def _share_of(count: int) -> Share:
    return Share.of(peers().gather(count), peers().rank)


def _pool(points: Any, own: np.ndarray, share: Share) -> tuple[np.ndarray, np.ndarray]:
    """The rows that each peer has chosen, dense, and their numbers."""
    values = points[own].toarray() if sparse.issparse(points) else points[own]
    values, rows = zip(*peers().gather((values, own + share.first)), strict=True)
    return np.concatenate(values), np.concatenate(rows)


def _own_fractions(random: np.random.Generator, count: int) -> np.ndarray:
    """Unlike any other peer's, but leaving the generators in step."""
    return random.random((peers().size, count))[peers().rank]


def _random_rows(share: Share, weights: np.ndarray | None, count: int, random: np.random.Generator) -> np.ndarray:
    """This peer's part of a weighted draw without replacement."""
    if peers().size == 1:
        is_even = weights is None or weights.min() == weights.max()
        chances = None if weights is None or is_even else weights / weights.sum()
        return random.choice(share.total, count, replace=False, p=chances)
    # The rows whose exponential clocks ring first, each running at the speed of its weight.
    times = random.spawn(peers().size)[peers().rank].exponential(
        1 if weights is None else 1 / weights, share.end - share.first
    )
    first = np.argpartition(times, min(count, len(times)) - 1)[:count]
    times, rows = np.hstack(peers().gather([times[first], first + share.first]))
    return share.own(rows[np.argsort(times)[:count]].astype(np.intp))


def _block_size(points: Any) -> int:
    """Rows in one thread's task, which is also the first stage of a draw."""
    return _WIDEST_PANEL * max(1, min(32, _CELLS_IN_BLOCK // (_WIDEST_PANEL * int(points.shape[1]))))


def _trials_on(points: Any, largest: float, weights: np.ndarray | None, n_trials: int, team: Team) -> Any:
    shape, size = (n_trials, points.shape[0]), _block_size(points)
    if sparse.issparse(points):
        return _BlockTrials(_sparse_measure(points), np.full(shape, np.inf), weights, size)
    dtype = Pairing(points, points, largest, 1).working_dtype
    if isinstance(points, MappedRows):
        measure = partial(_measure_mapped, points, dtype)
        return _BlockTrials(measure, np.full(shape, np.inf, dtype), weights, size)
    return Trials(Panels(points.astype(dtype, copy=False), FORMULAS["sqeuclidean"], team), weights, n_trials, size)


def _draw(chances: np.ndarray, fractions: Any) -> Any:
    totals = np.cumsum(chances, dtype=np.float64)
    return np.searchsorted(totals, (1 - fractions) * totals[-1])


def _draw_in(points: Any, block: int, fraction: float, distances: np.ndarray, weights: np.ndarray | None) -> int:
    rows = slice(block * _block_size(points), (block + 1) * _block_size(points))
    chances = distances[rows] if weights is None else distances[rows][: len(weights[rows])] * weights[rows]
    return rows.start + _draw(chances, fraction)


@dataclass
class _BlockTrials:
    """The native Trials, for points that are not packed in memory."""

    measure: Callable[[np.ndarray, Team], _Blocks]
    nearest: np.ndarray
    weights: np.ndarray | None
    block_size: int

    def try_out(self, candidates: np.ndarray, chosen: int, team: Team) -> np.ndarray:
        for rows, distances in self.measure(candidates, team):
            self.nearest[: len(candidates), rows] = np.minimum(distances, self.nearest[chosen, rows])
        starts = np.arange(0, self.nearest.shape[1], self.block_size)
        weights = 1 if self.weights is None else self.weights
        return np.array(
            [np.add.reduceat(row * weights, starts, dtype=float) for row in self.nearest[: len(candidates)]]
        )


def _sparse_measure(points: Any) -> Callable[[np.ndarray, Team], _Blocks]:
    index = build_inverted(CompressedRows.of(points), Metric("sqeuclidean"))

    def measure(candidates: np.ndarray, team: Team) -> _Blocks:
        distances = np.empty((len(candidates), index.count))
        index.measure(CompressedRows.of(candidates), 0, distances, False)
        yield slice(None), distances

    return measure


def _measure_mapped(points: MappedRows, dtype: np.dtype, candidates: np.ndarray, team: Team) -> _Blocks:
    for rows in points.slices():
        panels = Panels(points[rows].astype(dtype, copy=False), FORMULAS["sqeuclidean"], team)
        distances = np.empty((len(candidates), rows.stop - rows.start), dtype)
        panels.fill(candidates.astype(dtype), distances, 0, team)
        yield rows, distances
