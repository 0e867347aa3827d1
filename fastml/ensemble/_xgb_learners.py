"""The learner that XGBoost's `booster`, `tree_method` and `sampling_method` ask for."""

from functools import partial
from typing import Any

import numpy as np

from fastml._base.examples import Examples
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml._native.trees.binned import BinnedTable
from fastml._native.trees.linear_rounds import LinearSweeper
from fastml.ensemble._boosting import Learner
from fastml.ensemble._learners import LinearLearner, TreeLearner
from fastml.ensemble._objectives import Objective
from fastml.ensemble._row_sampling import OneSideSampler, RowSampler, even_sampler
from fastml.ensemble._stages import Stage
from fastml.tree._bins import Binner
from fastml.tree._model import TreeModel


def tree_learner(
    model: TreeModel, settings: Any, table: Table, examples: Examples, objective: Objective, team: Team
) -> Learner:
    weights, lay_out = examples.weights, partial(BinnedTable, table, team=team, is_lean=examples.X.is_mapped)
    n_categories = model._schema.count_categories(table.n_columns)
    rules = settings._growth_rules(model._column_names, n_categories)
    binner = Binner(table, n_categories, settings.max_bin, team)
    model._check_finite(table)
    if not callable(settings.objective) and settings.sampling_method != "goss":
        heaviest = (
            objective.largest_hessian * (1 if weights is None else weights.max()) * max(settings.scale_pos_weight, 1)
        )
        binner.ignore_thin(settings.min_child_weight / heaviest * (1 - 1e-9))

    def rebin(hessians: np.ndarray) -> BinnedTable:
        return lay_out(binner.bins(hessians, again=True))

    # Where the hessians are just the weights, or every value has a bin, each round's bins would be the same.
    has_flat_hessians = objective.has_flat_hessians and not callable(settings.objective)
    sampler, n_outputs = _sampler(settings, table.n_rows, team), len(objective.parameters)
    if settings.tree_method == "approx" and binner.crowded and not has_flat_hessians:
        return TreeLearner(rebin, rules, sampler, n_outputs, team)
    bins = binner.exact(middle_goes_right=True) if settings.tree_method == "exact" else binner.bins(weights)
    return TreeLearner(lay_out(bins), rules, sampler, n_outputs, team)


def linear_learner(
    model: TreeModel, settings: Any, table: Table, weights: np.ndarray | None, before: Stage, team: Team
) -> Learner:
    table.read_all()
    model._check_finite(table)
    total = table.n_rows if weights is None else weights.sum()
    penalties = settings.reg_lambda * total, settings.reg_alpha * total
    return LinearLearner(LinearSweeper(table.by_columns(), *penalties, settings.learning_rate, team), before)


def _sampler(settings: Any, n_rows: int, team: Team) -> RowSampler | None:
    if settings.sampling_method == "goss":
        return OneSideSampler(n_rows, settings.top_rate, settings.other_rate, settings.learning_rate, team)
    return even_sampler(n_rows, settings.subsample, team)
