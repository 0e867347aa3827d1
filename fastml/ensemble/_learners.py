"""What a round of boosting fits: a tree for each output, or a step of a linear model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastml._base.peers import peers
from fastml._native.common.team import Team
from fastml._native.trees.bag import Bag
from fastml._native.trees.binned import BinnedTable
from fastml._native.trees.grower import Grower
from fastml._native.trees.linear_rounds import LinearSweeper
from fastml._native.trees.recorder import Recorder
from fastml.ensemble._objectives import TreeGoal
from fastml.ensemble._row_sampling import RowSampler
from fastml.ensemble._stages import Stage
from fastml.tree._store import TreeStore

_SIDE_BY_SIDE_CELLS = 4_000_000


@dataclass(frozen=True)
class GrowthRules:
    """How a Grower grows each tree. The first names are XGBoost's, and zero means no limit."""

    learning_rate: float
    monotone_directions: np.ndarray
    max_depth: int = 0
    max_leaves: int = 0
    grow_policy: str = "lossguide"
    gamma: float = 0
    reg_lambda: float = 0
    reg_alpha: float = 0
    min_child_weight: float = 0
    max_delta_step: float | None = None
    colsample_bytree: float = 1
    colsample_bylevel: float = 1
    colsample_bynode: float = 1
    cat_smooth: float = 10
    max_cat_to_onehot: int = 4
    max_cat_threshold: int = 64

    pruning_gamma: float = 0  # gamma, but applied from the leaves up once the tree is grown
    min_child_rows: int = 0  # needs a table that counts rows
    min_split_rows: int = 0
    draws_until_split: bool = False  # a node draws more than colsample_bynode if those columns cannot split it
    min_gain_rate: float = 0  # these two are for each unit of the root's hessian
    leaf_price_rate: float = 0


class TreeLearner:
    """`table` may be a function of the rows' hessians, which gives each round a table of its own."""

    def __init__(
        self,
        table: BinnedTable | Callable[[np.ndarray], BinnedTable],
        rules: GrowthRules,
        sampler: RowSampler | None,
        n_outputs: int,
        team: Team,
        *,
        keeps_leaf_sizes: bool = False,
    ) -> None:
        self.rules, self.sampler, self.n_outputs, self.team = rules, sampler, n_outputs, team
        self.recorder, self.keeps_leaf_sizes = Recorder(1), keeps_leaf_sizes
        self.leaf_sizes: list[int] = []
        self.bag: Bag | None = None
        self.idle_growers: list[Grower] = []
        self.rebin = table if callable(table) else None
        if not callable(table):
            self._grow_on(table)

    def add_round(self, goals: list[TreeGoal], scores: np.ndarray, round_: int, seed: int) -> None:
        if self.rebin is not None:
            self.idle_growers.clear()  # frees the old table first
            hessians = np.sum([goal.gradients[:, 1] for goal in goals], axis=0)
            self._grow_on(self.rebin(hessians.clip(0)))
        self.bag = None if self.sampler is None else self.sampler.draw(goals, round_, seed ^ peers().rank << 40)

        def grow(output: int) -> tuple[Recorder, list[int]]:
            grower, tree = self.idle_growers.pop(), Recorder(1)
            sizes = grower.add_tree(goals[output], self.bag, seed + output, scores[output], tree)
            self.idle_growers.append(grower)
            return tree, sizes

        for tree, sizes in (self.team.map if self.side_by_side else map)(grow, range(len(goals))):
            self.recorder.absorb(tree)
            if self.keeps_leaf_sizes:
                self.leaf_sizes += sizes

    def take(self) -> Stage:
        return Stage(TreeStore.take_from(self.recorder, np.zeros(self.n_outputs), self.n_categories))

    def _grow_on(self, table: BinnedTable) -> None:
        self.n_categories = table.n_categories
        # On a small table threads spend more time meeting than summing, so they each grow a tree of their own.
        size, add_up = self.team.size, peers().sum_in_place if peers().size > 1 else None
        self.side_by_side = (
            not add_up and self.n_outputs >= size > 1 and table.n_rows * table.cost <= _SIDE_BY_SIDE_CELLS
        )
        teams = [Team(1, self.team) for _ in range(size)] if self.side_by_side else [self.team]
        self.idle_growers = [Grower(table, self.rules, own_team, add_up) for own_team in teams]


class LinearLearner:
    def __init__(self, sweeper: LinearSweeper, before: Stage) -> None:
        """The penalties see the coefficients that there were before."""
        assert before.coefficients is not None
        self.sweeper, self.no_trees = sweeper, before.trees
        self.coefficients, self.taken = before.coefficients.copy(), before.coefficients

    def add_round(self, goals: list[TreeGoal], scores: np.ndarray, round_: int, seed: int) -> None:
        for output, goal in enumerate(goals):
            self.sweeper.sweep(goal.gradients, self.coefficients[:, output], scores[output])

    def take(self) -> Stage:
        taken, self.taken = self.taken, self.coefficients.copy()
        return Stage(self.no_trees, self.taken - taken)
