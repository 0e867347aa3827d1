"""The boosting loop."""

from dataclasses import dataclass

import numpy as np

from fastml._base.progress import Advance
from fastml._native.common.team import Team
from fastml._native.trees.binned import BinnedTable
from fastml._native.trees.grower import Grower
from fastml._native.trees.losses import padded
from fastml._native.trees.recorder import Recorder
from fastml.ensemble._monitor import Monitor
from fastml.ensemble._objectives import Goals
from fastml.tree._store import TreeStore

_SIDE_BY_SIDE_CELLS = 4_000_000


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


class Booster:
    def __init__(self, table: BinnedTable, rules: GrowthRules, goals: Goals, base: np.ndarray, team: Team) -> None:
        self.table, self.goals, self.base, self.team = table, goals, base, team
        # On a small table threads spend more time meeting than summing, so they each grow a tree of their own.
        self.side_by_side = len(base) >= team.size > 1 and table.n_rows * table.cost <= _SIDE_BY_SIDE_CELLS
        teams = [Team(1, team) for _ in range(team.size)] if self.side_by_side else [team]
        self.idle_growers = [Grower(table, rules, own_team) for own_team in teams]
        self.recorder = Recorder(1)

    def run(self, start: np.ndarray, n_rounds: int, seed: int, monitor: Monitor | None, advance: Advance) -> TreeStore:
        """`start` holds the training rows' scores, a column for each output."""
        scores = padded(start.T)
        random = np.random.default_rng(seed)
        watched_rounds = []
        for _ in range(n_rounds):
            self._add_round(scores, int(random.integers(2**63)))
            if monitor is None:
                advance()
                continue
            watched_rounds.append(self._new_trees())
            monitor.add_round(watched_rounds[-1])
            advance(note=monitor.latest())
            if monitor.should_stop():
                break
        return TreeStore.join(watched_rounds or [self._new_trees()])

    def _add_round(self, scores: np.ndarray, seed: int) -> None:
        """One tree for each output."""
        goals = self.goals(scores)

        def grow(output: int) -> Recorder:
            grower, tree = self.idle_growers.pop(), Recorder(1)
            grower.add_tree(goals[output], seed + output, scores[output], tree)
            self.idle_growers.append(grower)
            return tree

        for tree in (self.team.map if self.side_by_side else map)(grow, range(len(goals))):
            self.recorder.absorb(tree)

    def _new_trees(self) -> TreeStore:
        return TreeStore.take_from(self.recorder, self.base, self.table.n_categories)
