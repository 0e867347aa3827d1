"""The boosting loop."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from fastml._native.trees.losses import padded
from fastml.ensemble._monitor import Monitor
from fastml.ensemble._objectives import Goals, TreeGoal
from fastml.ensemble._stages import Stage


class Learner(Protocol):
    def add_round(self, goals: list[TreeGoal], scores: np.ndarray, round_: int, seed: int) -> None:
        """Take a step towards each output's goal, and add it to that output's scores."""

    def take(self) -> Stage:
        """What it has learned since the last call."""


class Booster:
    def __init__(self, learner: Learner, goals: Goals, start: np.ndarray) -> None:
        """`start` holds the training rows' scores, a column for each output."""
        self.learner, self.goals, self.scores = learner, goals, padded(start.T)
        self.stages: list[Stage] = []

    def rounds(self, first: int, stop: int, seed: int, monitor: Monitor | None) -> Iterator[int]:
        """Yields each round's number once it is done. A round's draws depend on that number and the seed alone."""
        seeds = np.random.default_rng(seed)
        seeds.bit_generator.advance(first)  # type: ignore[attr-defined]
        for round_ in range(first, stop):
            self.learner.add_round(self.goals(self.scores), self.scores, round_, seeds.bit_generator.random_raw() >> 1)
            if monitor is not None:
                self.stages.append(self.learner.take())
                monitor.add_round(self.stages[-1])
            yield round_

    def result(self, before: Stage, n_rounds: int | None = None) -> Stage:
        """On top of what there was before. Only watched rounds can be limited to the first `n_rounds`."""
        return Stage.join([before, *self.stages[:n_rounds], self.learner.take()])
