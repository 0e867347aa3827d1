"""How each round of boosting draws its rows."""

from typing import Protocol

import numpy as np

from fastml._native.common.team import Team
from fastml._native.trees.bag import Bag
from fastml.ensemble._objectives import TreeGoal

_POLLED_ROWS = 8192


class RowSampler(Protocol):
    def draw(self, goals: list[TreeGoal], round_: int, seed: int) -> Bag | None:
        """None stands for all the rows."""


class EvenSampler:
    def __init__(self, n_rows: int, share: float, team: Team) -> None:
        self.bag, self.size = Bag(n_rows, team), max(1, int(share * n_rows))

    def draw(self, goals: list[TreeGoal], round_: int, seed: int) -> Bag:
        self.bag.draw(seed, self.size)
        return self.bag


class OneSideSampler:
    """Gradient-based one-side sampling (Ke et al., 2017). Early on every row is far off, so all are used."""

    def __init__(self, n_rows: int, top_rate: float, other_rate: float, learning_rate: float, team: Team) -> None:
        self.bag, self.top_rate, self.chance = Bag(n_rows, team), top_rate, min(other_rate / (1 - top_rate), 1)
        self.full_rounds = int(1 / learning_rate) if learning_rate else 0
        self.polled = np.arange(n_rows)
        if n_rows > _POLLED_ROWS:
            self.polled = np.sort(np.random.default_rng(0).integers(n_rows, size=_POLLED_ROWS))

    def draw(self, goals: list[TreeGoal], round_: int, seed: int) -> Bag | None:
        if round_ < self.full_rounds:
            return None
        steepness = np.zeros(len(self.polled))
        for goal in goals:
            steepness += abs(goal.gradients[self.polled, 0])
        place = len(steepness) - max(1, int(self.top_rate * len(steepness)))
        steepness.partition(place)
        self.bag.draw_by_gradient(seed, [goal.gradients for goal in goals], steepness[place], self.chance)
        return self.bag


def even_sampler(n_rows: int, share: float, team: Team) -> EvenSampler | None:
    return None if share == 1 else EvenSampler(n_rows, share, team)
