"""Minimises a quadratic plus an L1 penalty, perhaps over coefficients that cannot be negative.

Coordinate descent finds which coefficients are not zero, but crawls when columns are correlated. So it alternates with
Newton steps on those coefficients alone.
"""

from dataclasses import dataclass

import numpy as np

from fastml._convex.curvature import Curvature, MatrixCurvature, RowCurvature
from fastml._convex.factor import Factor
from fastml._native.common.team import Team
from fastml._native.linear.descent import slide
from fastml._native.linear.vectors import inner

_SETTLED = 1e-3


@dataclass(frozen=True)
class SparseQuadratic:
    """slopes.(x - start) + (x - start).H.(x - start) / 2 + l1.|x|, over x >= floors. All have the same shape."""

    curvature: Curvature
    start: np.ndarray
    slopes: np.ndarray
    l1: np.ndarray
    floors: np.ndarray
    is_softmax: bool = False  # with no L2 penalty: adding the same to a whole column then changes only |x|

    def minimise(self, enough: float, most_sweeps: int, share: float = 0) -> tuple[np.ndarray, int, bool]:
        """(the point, sweeps, whether it converged). It has when no move of a full sweep exceeds `enough`.

        Moves are in units of curvature one. `share` makes that part of the first sweep's largest move enough too.
        """
        point, slopes, sweeps, was_close = self.start.copy(), self.slopes, 0, False
        is_exact = isinstance(self.curvature, MatrixCurvature)
        at_once = 10 if is_exact else 30  # sweeps, which should cost about as much as a Newton step
        while sweeps < most_sweeps:
            descent = self.curvature.descent(point, slopes, self.l1, self.floors)
            largest, taken = descent.sweep(min(at_once, most_sweeps - sweeps), enough, Team(1))
            enough, sweeps = enough if sweeps else max(enough, share * largest), sweeps + taken
            # Small moves can hide a long crawl, so where exact steps are at hand the final answer takes them.
            is_crawling = is_exact and not share and largest > _SETTLED * enough and not was_close
            was_close = largest <= enough
            if was_close and not is_crawling and (sweeps > taken or not largest):
                return point, sweeps, True
            if self.is_softmax:
                _centre_columns(point)
            slopes = self.slopes + self.curvature.times(point - self.start)
            if sweeps < most_sweeps and (is_exact or taken == at_once) and point.any():
                point, slopes = self._settle_support(point, slopes)
        return point, sweeps, False

    def _settle_support(self, point: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """While no sign changes the penalty is linear, so one solve finds the minimum."""
        curvature, signs = self.curvature, np.sign(point)
        pulls, kept_signs = -(slopes + self.l1 * signs), signs * ((self.l1 > 0) | (self.floors == 0))
        if isinstance(curvature, MatrixCurvature):
            candidates = [_slid(curvature.matrix, point, pulls, kept_signs)]
        else:
            candidates = _clipped_steps(curvature, point, pulls, kept_signs)
        for moved in candidates:
            bent = curvature.times(moved - point)
            if inner(slopes + bent / 2, moved - point) + inner(self.l1, abs(moved) - abs(point)) < 0:
                return moved, slopes + bent
        return point, slopes


def _slid(hessian: np.ndarray, point: np.ndarray, pulls: np.ndarray, signs: np.ndarray) -> np.ndarray:
    support, moved = np.flatnonzero(point), np.zeros(point.shape)
    factor = Factor(hessian.take(support, axis=0).take(support, axis=1))
    on_support = (array.take(support) for array in (point, pulls, signs))
    moved.flat[support] = slide(factor.lower.T, factor.scales, *on_support, team=Team(1))
    return moved


def _clipped_steps(
    curvature: RowCurvature, point: np.ndarray, pulls: np.ndarray, signs: np.ndarray
) -> list[np.ndarray]:
    """Ever less of one rough step, with the coefficients that would change sign stopped at zero."""
    step = curvature.solve_within(point != 0, pulls, 0.1)
    reaches_zero = np.divide(-point, step, np.full(point.shape, np.inf), where=step * signs < 0)
    first = min(1, reaches_zero.min())
    lengths = [*(length for length in (1, 0.3, 0.1) if length > first), first]
    return [np.where(reaches_zero <= length, 0, point + length * step) for length in lengths]


def _centre_columns(point: np.ndarray) -> None:
    """Shift each by the least that makes zero a median of it, which makes |x| least."""
    middles = np.sort(point, axis=0)[[(len(point) - 1) // 2, len(point) // 2]]
    point -= np.clip(0, middles[0], middles[1])
