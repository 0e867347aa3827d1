"""The stages of t-SNE's descent, and when each ends."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml._base.progress import Advance
from fastml._base.threads import team_for
from fastml._native.tsne.descent import Descent
from fastml._native.tsne.repulsion import spatial_order

WIDEST_MAP = 1e12
_STEPS_PER_CHECK, _FEWEST_REORDERED = 50, 8000


class Stage(NamedTuple):
    exaggeration: float
    momentum: float
    last_step: int
    patience: int  # steps without a lower divergence


@dataclass
class Schedule:
    """`positions` are those of the `rows` of the affinities."""

    positions: np.ndarray
    affinities: Any
    rate: float
    angle: float
    least_slope: float
    n_jobs: int | None

    def __post_init__(self) -> None:
        self.rows, self.step = np.arange(len(self.positions)), 0

    def run(self, stage: Stage, advance: Advance) -> Descent:
        descent, best, best_step = self._new_descent(), math.inf, self.step
        while self.step < stage.last_step:
            steps = min(_STEPS_PER_CHECK, stage.last_step - self.step)
            divergence, slope = descent.run(steps, stage.exaggeration, stage.momentum, self.rate, self.angle)
            if not abs(self.positions).max() < WIDEST_MAP:
                raise ValueError("The map flew apart. Lower learning_rate or early_exaggeration.")
            self.step += steps
            advance(steps, f"divergence {divergence:.3f}")
            best, best_step = min((best, best_step), (divergence, self.step))
            if self.step - best_step > stage.patience or slope <= self.least_slope:
                break
        return descent

    def _new_descent(self) -> Descent:
        if len(self.rows) >= _FEWEST_REORDERED:  # neighbours are then near each other in memory too
            order = spatial_order(self.positions)
            self.positions, self.rows = self.positions[order], self.rows[order]
        return Descent(self.positions, self.affinities, self.rows, team_for(self.n_jobs, 60 * len(self.rows)))
