"""Minimises a quadratic plus an L1 penalty, perhaps over coefficients that cannot be negative.

Coordinate descent finds which coefficients are not zero, but crawls when columns are correlated. So it alternates with
Newton steps on those coefficients alone.
"""

from dataclasses import dataclass

import numpy as np

from fastml._convex.curvature import Curvature
from fastml._native.common.team import Team
from fastml._native.linear.vectors import inner

_MOST_PIVOTS = 12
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
        point, slopes, sweeps, team = self.start.copy(), self.slopes, 0, Team(1)
        at_once = 10 if self.curvature.is_exact else 30  # sweeps, which should cost about as much as a Newton step
        was_close = False
        while sweeps < most_sweeps:
            descent = self.curvature.descent(point, slopes, self.l1, self.floors)
            largest, taken = descent.sweep(min(at_once, most_sweeps - sweeps), enough, team)
            enough = enough if sweeps else max(enough, share * largest)
            sweeps += taken
            # Small moves can hide a long crawl, so where exact steps are at hand the final answer takes them.
            is_crawling = self.curvature.is_exact and not share and largest > _SETTLED * enough and not was_close
            was_close = largest <= enough
            if was_close and not is_crawling and (sweeps > taken or not largest):
                return point, sweeps, True
            if self.is_softmax:
                middles = np.sort(point, axis=0)[[(len(point) - 1) // 2, len(point) // 2]]
                point -= np.clip(0, middles[0], middles[1])
            slopes = self.slopes + self.curvature.times(point - self.start)
            if sweeps < most_sweeps and (self.curvature.is_exact or taken == at_once):
                point, slopes = self._settle_support(point, slopes)
        return point, sweeps, False

    def _settle_support(self, point: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """While no sign changes the penalty is linear, so one solve finds the minimum."""
        has_kink = (self.l1 > 0) | (self.floors == 0)
        for _ in range(_MOST_PIVOTS if self.curvature.is_exact else 1):
            signs = np.sign(point)
            if not signs.any():
                break
            step = self.curvature.solve(-(slopes + self.l1 * signs), 0.1, signs != 0)
            crossing = has_kink & (step * signs < 0)
            reaches_zero = np.divide(-point, step, np.full(point.shape, np.inf), where=crossing)
            first = min(1, reaches_zero.min())
            for length in [*(length for length in (1, 0.3, 0.1) if length > first), first]:
                moved = np.where(reaches_zero <= length, 0, point + length * step)
                bent = self.curvature.times(moved - point)
                if inner(slopes + bent / 2, moved - point) + inner(self.l1, abs(moved) - abs(point)) < 0:
                    point, slopes = moved, slopes + bent
                    break
            else:
                break
            if first == 1:
                break
        return point, slopes
