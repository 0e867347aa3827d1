"""Lloyd's algorithm."""

from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastml._base.peers import peers
from fastml._base.progress import Advance
from fastml._native.linear.vectors import inner
from fastml.cluster._members import Members

_UNEVEN_WEIGHTS = 1e4


class Clustering(NamedTuple):
    inertia: float
    centres: np.ndarray
    labels: np.ndarray
    iterations: int


class _Tally(NamedTuple):
    """The `sums` of Members, about one origin or about one for each cluster."""

    sums: np.ndarray
    origins: np.ndarray
    has_moved: bool

    def merge(self, other: "_Tally") -> "_Tally":
        """A cluster keeps the origin of the side that holds more of it, so a few far rows cost no precision."""
        origins = np.where(self.sums[:, -1:] >= other.sums[:, -1:], self.origins, other.origins)
        sums = self.sums + other.sums
        for part in (self, other):
            sums[:, :-1] += part.sums[:, -1:] * (part.origins - origins)
        return _Tally(sums, origins, self.has_moved or other.has_moved)

    def means(self, of_empty: np.ndarray) -> np.ndarray:
        is_empty = self.sums[:, -1] <= 0
        means = self.sums[:, :-1] / np.where(is_empty, 1, self.sums[:, -1])[:, None]
        means += self.origins
        means[is_empty] = of_empty[is_empty]
        return means


def run_lloyd(
    members: Members, centres: np.ndarray, most_iterations: int, tolerance: float, advance: Advance
) -> Clustering:
    """Ends when no point moves, or when the centres' squared shifts sum to at most the tolerance."""
    members.restart()
    is_uneven, iteration = _is_uneven(members.weights), 0
    tally = _tally(members, members.assign(centres, np.zeros(len(centres)), is_uneven=is_uneven))
    while iteration < most_iterations:
        was_refilled, iteration = False, iteration + 1
        if tally.sums[:, -1].min() <= 1e-9 * tally.sums[:, -1].max():
            was_refilled, tally = _refill_empty(members, centres), _tally(members, False)
        means = tally.means(centres)
        squared_shifts, centres = np.einsum("kj,kj->k", gaps := means - centres, gaps), means
        tally = _tally(members, members.assign(centres, np.sqrt(squared_shifts), is_uneven=is_uneven))
        advance()
        if squared_shifts.sum() <= tolerance:
            break
        if not (tally.has_moved or was_refilled):
            iteration = min(iteration + 1, most_iterations)  # the step that would find nothing to do
            break
    inertia = weighted_total(members.squared_distances(centres), members.weights)
    return Clustering(peers().sum(inertia), centres, members.labels, iteration)


def weighted_total(values: np.ndarray, weights: np.ndarray | None) -> float:
    return float(values.sum() if weights is None else inner(values, weights))


def cluster_sizes(labels: np.ndarray, k: int) -> np.ndarray:
    return np.array(peers().sum(np.bincount(labels, minlength=k)))


def _tally(members: Members, has_moved: bool) -> _Tally:
    return peers().combine(_Tally(members.sums, members.origin, has_moved), partial(reduce, _Tally.merge))


def _is_uneven(weights: np.ndarray | None) -> bool:
    lightest, heaviest = zip(
        *peers().gather((1, 1) if weights is None else (weights.min(), weights.max())), strict=True
    )
    return max(heaviest) > _UNEVEN_WEIGHTS * min(lightest)


def _refill_empty(members: Members, centres: np.ndarray) -> bool:
    """Give each empty cluster one of the points that are farthest from their centres. Returns whether it could."""
    sizes = cluster_sizes(members.labels, len(centres))
    empty, was_refilled = np.flatnonzero(sizes == 0).tolist(), False
    if not empty:
        return False
    for _, rank, row, label in sorted(chain.from_iterable(peers().gather(_worst_served(members, centres)))):
        if empty and sizes[label] > 1:
            sizes[label] -= 1
            new_label, was_refilled = empty.pop(0), True
            if rank == peers().rank:
                members.labels[row] = new_label
    members.add_up()
    return was_refilled


def _worst_served(members: Members, centres: np.ndarray) -> list[tuple[float, int, int, int]]:
    """(minus the squared distance, this peer's rank, row, label), for enough points that are off their centres."""
    distances = members.squared_distances(centres)
    rounding = 1e-28 * (np.einsum("kj,kj->k", centres, centres) + members.origin @ members.origin)
    count = min(len(distances), 2 * len(centres))
    rows = np.argpartition(-distances, count - 1)[:count]
    rows = rows[distances[rows] > rounding[members.labels[rows]]]
    return [(-float(distances[row]), peers().rank, row, int(members.labels[row])) for row in rows.tolist()]
