"""Lloyd's algorithm."""

from typing import NamedTuple

import numpy as np

from fastml._base.progress import Advance
from fastml._native.linear.vectors import inner
from fastml.cluster._members import Members


class Clustering(NamedTuple):
    inertia: float
    centres: np.ndarray
    labels: np.ndarray
    iterations: int


def run_lloyd(
    members: Members, centres: np.ndarray, most_iterations: int, tolerance: float, advance: Advance
) -> Clustering:
    """Ends when no point moves, or when the centres' squared shifts sum to at most the tolerance."""
    members.restart()
    members.assign(centres, np.zeros(len(centres)))
    iteration = 0
    while iteration < most_iterations:
        was_refilled, iteration = _refill_empty(members, centres), iteration + 1
        weights = members.sums[:, -1:]
        offsets = np.divide(members.sums[:, :-1], weights, np.zeros(centres.shape), where=weights > 0)
        means: np.ndarray = np.where(weights > 0, offsets + members.origin, centres)
        squared_shifts, centres = np.einsum("kj,kj->k", gaps := means - centres, gaps), means
        has_moved = members.assign(centres, np.sqrt(squared_shifts))
        advance()
        if squared_shifts.sum() <= tolerance:
            break
        if not (has_moved or was_refilled):
            iteration = min(iteration + 1, most_iterations)  # the step that would find nothing to do
            break
    return Clustering(inertia(members, centres), centres, members.labels, iteration)


def inertia(members: Members, centres: np.ndarray) -> float:
    distances = members.squared_distances(centres)
    return float(distances.sum() if members.weights is None else inner(distances, members.weights))


def _refill_empty(members: Members, centres: np.ndarray) -> bool:
    """Give each empty cluster one of the points that are farthest from their centres. Returns whether it could."""
    if members.sums[:, -1].min() > (0 if members.weights is None else 1e-9 * members.sums[:, -1].max()):
        return False
    sizes = np.bincount(members.labels, minlength=len(centres))
    empty, was_refilled = np.flatnonzero(sizes == 0).tolist(), False
    if not empty:
        return False
    distances = members.squared_distances(centres)
    rounding = 1e-28 * (np.einsum("kj,kj->k", centres, centres) + members.origin @ members.origin)
    count = min(len(distances), 2 * len(centres))
    farthest = np.argpartition(-distances, count - 1)[:count]
    for row in farthest[np.lexsort((farthest, -distances[farthest]))]:
        label = members.labels[row]
        if empty and sizes[label] > 1 and distances[row] > rounding[label]:
            sizes[label] -= 1
            members.labels[row], was_refilled = empty.pop(0), True
    members.add_up()
    return was_refilled
