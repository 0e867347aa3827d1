"""Cheap stand-ins for the inverse of a Hessian whose dense columns are too correlated for its diagonal to serve."""

from typing import NamedTuple

import numpy as np

from fastml._base.sampling import Share
from fastml._convex.design import Design
from fastml._convex.factor import Factor
from fastml._convex.krylov import Product

_MOST_FACTORED, _LEADERS = 1500, 31
_MOST_CELLS_IN_KERNEL, _LARGEST_IN_KERNEL = 1 << 24, 1e11


def inverse_by_rows(design: Design, roots: np.ndarray, l2: np.ndarray) -> Product | None:
    """Few rows bear on a hinge's curvature, and rough steps throw them in and out. Woodbury's identity is exact."""
    penalties = l2.mean(axis=0)
    if design.peers.size > 1 or not penalties.all():
        return None
    bearing = np.count_nonzero(roots, axis=0)
    rank = (bearing if len(roots) == 1 else np.maximum(bearing - 1, 0)).sum()
    if not 0 < rank <= min(l2.size, _MOST_FACTORED, _MOST_CELLS_IN_KERNEL / design.width):
        return None
    chosen = np.flatnonzero(bearing)
    return _woodbury_inverse(design.rows(chosen), roots[:, chosen], penalties)


def _woodbury_inverse(rows: np.ndarray, roots: np.ndarray, penalties: np.ndarray) -> Product:
    owners, mixes = _rank_one_terms(roots)
    # The rounding of a very long column would outweigh the others, so it takes a stiffer penalty here.
    longest = np.einsum("ij,ij->j", rows, rows) * (roots * roots.sum(axis=0)).max()
    scales = np.maximum(penalties, longest / _LARGEST_IN_KERNEL) ** -0.5
    rows *= scales
    kernel, rows = (rows @ rows.T)[owners].take(owners, axis=1) * (mixes @ mixes.T), rows[owners]
    factor = Factor(kernel + np.eye(len(kernel)))

    def solve(target: np.ndarray) -> np.ndarray:
        scaled = target * scales
        amounts = factor.solve(np.einsum("ik,ik->i", rows @ scaled.T, mixes))
        return (scaled - (mixes.T * amounts) @ rows) * scales

    return solve


def _rank_one_terms(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows, a vector over the outputs for each): a row's curvature is the sum of its vectors' outer products."""
    if len(roots) == 1:
        return np.arange(roots.shape[1]), roots.T
    tails = np.cumsum(roots[::-1], axis=0)[::-1]
    outputs, rows = np.nonzero(roots[:-1] * tails[1:])  # each sets one output against all the later ones
    later, every = tails[outputs + 1, rows], np.arange(len(roots))
    mixes = (every == outputs[:, None]) - (every > outputs[:, None]) * roots.T[rows] / later[:, None]
    return rows, mixes * np.sqrt(tails[0, rows] * roots[outputs, rows] * later / tails[outputs, rows])[:, None]


class MeanHessian(NamedTuple):
    """A.T @ diag(weights) @ A + diag(l2): the mean of the outputs' own blocks."""

    design: Design
    weights: np.ndarray
    l2: np.ndarray
    diagonal: np.ndarray

    def inverse(self, outputs: int) -> Product:
        width, n_rows = self.design.width, self.design.share.total
        is_tall = width <= min(_MOST_FACTORED, n_rows / 2) and width**2 <= _LEADERS * n_rows * outputs
        return self._inverse_of_sample() if is_tall else self._inverse_by_leaders()

    def _inverse_by_leaders(self) -> Product:
        """Takes it to be diagonal once the heaviest columns and the bias are eliminated."""
        design, weights, l2, diagonal = self
        leaders = np.append(np.argsort(-diagonal[:-1])[:_LEADERS], design.width - 1)
        units = (leaders[:, None] == np.arange(design.width)).astype(float)
        strip = design.bend(units, weights[None]) + units * l2
        factor = Factor(strip[:, leaders], 1e-9)
        slopes = factor.solve(strip.T)
        left = np.maximum(diagonal - np.einsum("jk,kj->j", slopes, strip), 1e-9 * diagonal)
        scales = np.divide(~units.any(axis=0), left, np.zeros(design.width), where=left > 0)

        def solve(target: np.ndarray) -> np.ndarray:
            step = (target - target[:, leaders] @ slopes.T) * scales
            step[:, leaders] = factor.solve(target[:, leaders]) - step @ slopes
            return step

        return solve

    def _inverse_of_sample(self) -> Product:
        """On rows drawn by their weights."""
        design, weights, l2, diagonal = self
        ends, count = np.cumsum(weights), 4 * design.width
        share = Share.of(design.peers.gather(ends[-1]), design.peers.rank)
        marks = share.own((np.arange(count) + 0.5) / count * share.total)
        drawn, times = np.unique(np.searchsorted(ends[:-1], marks), return_counts=True)
        sample = design.rows(drawn) * np.sqrt(times)[:, None]
        gram = design.peers.sum(sample.T @ sample) * (share.total / count)
        sampled = gram.diagonal() + l2
        np.fill_diagonal(gram, np.where(sampled < 0.5 * diagonal, diagonal, sampled))  # rare values go unsampled
        return Factor(gram, 1e-9).solve
