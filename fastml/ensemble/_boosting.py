"""The boosting loop."""

from dataclasses import dataclass

import numpy as np

from fastml._base.progress import Advance
from fastml._native.trees.grower import Grower
from fastml._native.trees.losses import padded
from fastml.ensemble._monitor import Monitor
from fastml.ensemble._objectives import Goals
from fastml.tree._store import TreeStore


@dataclass(frozen=True)
class GrowthRules:
    """How a Grower grows each tree. The names are XGBoost's, and zero means no limit."""

    learning_rate: float
    max_depth: int
    max_leaves: int
    grow_policy: str
    gamma: float
    reg_lambda: float
    reg_alpha: float
    min_child_weight: float
    max_delta_step: float
    subsample: float
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    cat_smooth: float
    max_cat_to_onehot: int
    max_cat_threshold: int
    monotone_directions: np.ndarray


@dataclass(frozen=True)
class Booster:
    grower: Grower
    goals: Goals
    base: np.ndarray
    n_categories: np.ndarray

    def run(self, start: np.ndarray, n_rounds: int, seed: int, monitor: Monitor | None, advance: Advance) -> TreeStore:
        """Each round adds a tree for each output. `start` holds the training rows' scores, a column for each output."""
        scores = padded(start.T)
        random = np.random.default_rng(seed)
        watched_rounds = []
        for _ in range(n_rounds):
            first_seed = int(random.integers(2**63))
            for output, goal in enumerate(self.goals(scores)):
                self.grower.add_tree(goal.gradients, goal.magnitude, first_seed + output, scores[output], goal.quantiles)
            if monitor is None:
                advance()
                continue
            watched_rounds.append(self._new_trees())
            monitor.add_round(watched_rounds[-1])
            advance(note=monitor.latest())
            if monitor.should_stop():
                break
        return TreeStore.join(watched_rounds or [self._new_trees()])

    def _new_trees(self) -> TreeStore:
        return TreeStore.take_from(self.grower.recorder, self.base, self.n_categories)
