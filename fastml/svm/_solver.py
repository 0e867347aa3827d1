"""The dual problem of smo.pyx, solved a working set at a time.

SMO runs on a few hundred variables, whose kernel fits in the cache. All their changes then reach the other residuals in
one matrix product. Variables that have settled on a bound are set aside (shrinking) and brought up to date at the end.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml._base.progress import Advance
from fastml._convex.factor import Factor
from fastml._native.common.magnitude import largest_magnitude
from fastml._native.common.team import Team
from fastml._native.linear.vectors import inner
from fastml._native.svm.smo import Variables
from fastml.svm._sources import Source

_STEPS_PER_VARIABLE = 20
_GAP_SHARE = 0.1  # a working set is solved until its gap is this share of the whole problem's
_SHRINK_EVERY, _WORTH_SHRINKING = 4, 0.85
_NARROWEST_MARGIN = 1e-11  # squared, as a share of the kernel's values: below it rounding outweighs the margin
_WORTH_STRETCHING = 1.05
_NO_ROWS = np.zeros(0, np.int32)


class Settings(NamedTuple):
    tolerance: float
    most_steps: int  # or -1, for as many as a solvable problem could need
    shrinking: bool


class Solution(NamedTuple):
    coefs: np.ndarray
    intercept: float
    steps: int
    converged: bool
    squared_norm: float  # of w


@dataclass
class Dual:
    source: Source
    targets: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    epsilon: float
    team: Team

    def __post_init__(self) -> None:
        self.coefs, self.residuals = np.zeros(len(self.targets)), self.targets.copy()
        self.variables = Variables(self.coefs, self.residuals, self.lows, self.highs, self.epsilon)
        self.everything = self.active = np.arange(len(self.targets), dtype=np.int32)
        self.set_aside: list[tuple[np.ndarray, np.ndarray]] = []  # rows, and the coefficients that they last saw
        self.is_hard = math.isnan(largest_magnitude(self.highs))

    def solve(self, settings: Settings, advance: Advance) -> Solution:
        limit = settings.most_steps if settings.most_steps >= 0 else max(10_000_000, 1000 * len(self.coefs))
        steps, rounds, kept, is_stuck = 0, 0, _NO_ROWS, False
        while True:
            self.team.raise_if_stopped()
            highest, lowest, rows = self.variables.select(self.active, kept, self.source.working_size)
            if highest - lowest <= settings.tolerance or steps >= limit or is_stuck:
                if not self.set_aside:
                    break
                self._bring_back()
                is_stuck = False
                continue
            advance(0, f"gap {highest - lowest:.2g}")
            before, is_whole = self.coefs[rows], len(rows) == len(self.coefs)
            share = 0 if is_whole else _GAP_SHARE
            kernel = self.source.square(rows)
            steps += self._improve(
                rows, kernel, max(share * (highest - lowest), 0.5 * settings.tolerance), limit - steps
            )
            is_stuck = not self._propagate(rows, kernel, self.coefs[rows] - before)
            kept, rounds = _NO_ROWS if is_whole else self._worth_keeping(rows, kept), rounds + 1
            if settings.shrinking and rounds % _SHRINK_EVERY == 0:
                self._shrink()
        advance()
        return self._solution(highest, lowest, steps, settings.tolerance)

    def _solution(self, highest: float, lowest: float, steps: int, tolerance: float) -> Solution:
        _check_finite(self.residuals)
        if self.is_hard and not self.lows.all() and highest - lowest >= 2:  # some row is on its class's wrong side
            _refuse_hard_margin()
        converged = highest - lowest <= tolerance
        return Solution(self.coefs, self.variables.intercept(highest, lowest), steps, converged, self._squared_norm())

    def _improve(self, rows: np.ndarray, kernel: np.ndarray, gap: float, steps_left: int) -> int:
        self.kernel_scale, before = _check_finite(kernel), self.coefs[rows]
        _check_finite(self.residuals[rows])
        most = _STEPS_PER_VARIABLE * max(len(rows), 50)
        steps = self.variables.solve(kernel, rows, gap, min(most, steps_left))
        if steps == most < steps_left:
            self._settle_free(rows, kernel, self.residuals[rows] - (self.coefs[rows] - before) @ kernel)
        return steps

    def _settle_free(self, rows: np.ndarray, kernel: np.ndarray, residuals: np.ndarray) -> None:
        """SMO crawls on an ill-conditioned kernel. Newton steps on the free variables do not, so take some."""
        free: np.ndarray = np.flatnonzero(self._is_free(rows))
        for _ in range(min(len(free) - 1, 1 + int(3e7 / max(len(free), 1) ** 3))):
            chosen: np.ndarray = rows[free]
            coefs, square = self.coefs[chosen], kernel[free][:, free].astype(np.float64)
            rates = residuals[free] - self.epsilon * np.sign(coefs)
            step = _balanced_step(square, rates)
            stops: np.ndarray = np.where(step > 0, self.highs.take(chosen), self.lows.take(chosen))
            stops[step * coefs < 0] = 0
            room = np.divide(stops - coefs, step, np.full(len(free), np.inf), where=step != 0)
            gain, bend = float(rates @ step), float(step @ square @ step)
            length = min(float(room.min()), gain / bend if bend > 0 else 1)
            if not gain > 0:
                break
            self.coefs[chosen] = np.where(room <= length, stops, coefs + length * step)
            residuals = residuals - length * step @ kernel[free]
            free = free[room > length]
            if len(free) in (len(coefs), 0, 1):
                break

    def _propagate(self, rows: np.ndarray, kernel: np.ndarray, changes: np.ndarray) -> bool:
        """Returns whether anything changed."""
        (moved,) = changes.nonzero()
        if not len(moved):
            return False
        if len(rows) == len(self.coefs):
            self.residuals -= changes @ kernel
        else:
            self.source.subtract(rows[moved], changes[moved], self.residuals, self.active)
        if self.is_hard:
            self._stretch()
        return True

    def _stretch(self) -> None:
        """Under a hard margin, the coefficients mark a point in each class's convex hull.

        No margin is wider than the distance between those two. If the hulls overlap, the coefficients grow without end,
        and taking the best multiple of them each round makes that show within a few. So it is with a tube that cannot
        hold every target.
        """
        total, squared_norm = abs(self.coefs).sum(), self._squared_norm()
        if 4 * squared_norm <= _NARROWEST_MARGIN * self.kernel_scale * total**2:
            _refuse_hard_margin()
        if (multiple := (inner(self.coefs, self.targets) - self.epsilon * total) / squared_norm) > _WORTH_STRETCHING:
            self.coefs *= multiple
            self.residuals[:] = self.targets - (self.targets - self.residuals) * multiple

    def _worth_keeping(self, rows: np.ndarray, kept_before: np.ndarray) -> np.ndarray:
        """Free variables stay for the next round, the newer ones first, so that the working sets do not zigzag."""
        free, most = rows[self._is_free(rows)], self.source.working_size // 2
        return free if len(free) <= most else free[np.argsort(np.isin(free, kept_before), kind="stable")[:most]]

    def _is_free(self, rows: np.ndarray) -> np.ndarray:
        coefs = self.coefs[rows]
        return (coefs != 0) & (coefs > self.lows[rows]) & (coefs < self.highs[rows])

    def _shrink(self) -> None:
        if self.is_hard or not self.source.can_shrink or len(self.active) <= 4 * self.source.working_size:
            return
        ups, downs = self.variables.rates(self.active)
        stays = (ups >= downs.min()) | (downs <= ups.max())
        if stays.mean() < _WORTH_SHRINKING:
            self.set_aside.append((self.active[~stays], self.coefs.copy()))
            self.active = self.active[stays]

    def _bring_back(self) -> None:
        for rows, seen in self.set_aside:
            if len(moved := np.flatnonzero(self.coefs != seen)):
                self.source.subtract(moved, (self.coefs - seen)[moved], self.residuals, rows)
        self.active, self.set_aside = self.everything, []

    def _squared_norm(self) -> float:
        return inner(self.coefs, self.targets - self.residuals)


def _balanced_step(kernel: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Newton's. The last variable takes up whatever the others move, which keeps the sum at zero."""
    reduced = kernel[:-1, :-1] - kernel[-1, :-1] - kernel[:-1, -1:] + kernel[-1, -1]
    others = Factor(reduced, 1e-13).solve(rates[:-1] - rates[-1])
    return np.append(others, -others.sum())


def _check_finite(values: np.ndarray) -> float:
    """Returns the largest magnitude."""
    if math.isnan(largest := largest_magnitude(values)):
        raise ValueError("The kernel's values are not finite. Scale the columns, or lower gamma or degree.")
    return largest


def _refuse_hard_margin() -> None:
    raise ValueError(
        "With C=inf no error is allowed, but with this kernel the classes are not separable, or the targets do not fit "
        "within epsilon, at least not by a margin that rounding leaves visible. Use a finite C."
    )
