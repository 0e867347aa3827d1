"""XGBoost's parameters, and their translation into rules for growing trees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from fastml._base.estimator import with_parameters
from fastml._base.parameters import (
    Advice,
    Count,
    Finite,
    InvalidParameterError,
    Jobs,
    NonNegative,
    Positive,
    PositiveCount,
    ProperShare,
    RandomState,
    Range,
    Share,
    Verbose,
    check_parameters,
)
from fastml._base.peers import peers
from fastml.ensemble._learners import GrowthRules
from fastml.tree._model import TreeModel
from fastml.tree._monotony import read_directions

PARAMETERS_DOC = """
    Parameters
    ----------
    As in XGBoost, None stands for a parameter's default.

    n_estimators, learning_rate
        The number of rounds, and the factor on each tree's leaves: by default 0.3, or 0.5 for "gblinear".
    booster, updater, feature_selector
        "gblinear" fits a linear model by cyclic coordinate descent, under either `updater`. Its `reg_lambda` (by
        default 0) and `reg_alpha` are for each unit of weight. It refuses the parameters that shape trees.
    tree_method
        "hist" (or "auto") bins each column once. "approx" bins again for each round, at quantiles weighted by the
        hessians. "exact" tries every threshold.
    max_depth, max_leaves, grow_policy
        Limits on a tree; 0 is no limit. Under `max_leaves`, "depthwise" splits level by level and "lossguide" splits
        the leaf that gains most.
    max_bin
        The most bins in a column. Above 256, a cell takes two bytes. A column keeps its max(255, max_bin - 1) most
        frequent categories apart, counting one for all the rest.
    gamma
        The least gain of a split, where gain = GL²/(HL+λ) + GR²/(HR+λ) - G²/(H+λ). That is the XGBoost library's
        scale: twice the gamma of its paper.
    reg_lambda, reg_alpha, max_delta_step
        L2 and L1 penalties on a leaf's weight, -G/(H+λ) with λ = 1 by default, and a bound on its size.
    min_child_weight
        The least sum of hessians in a child.
    subsample, colsample_bytree, colsample_bylevel, colsample_bynode
        The share of rows drawn for each round, and of columns for each tree, level and node.
    sampling_method, top_rate, other_rate
        "goss" keeps the `top_rate` share of rows with the steepest gradients, and draws an `other_rate` share from
        the rest to stand for them all.
    scale_pos_weight
        A factor on the weight of the positive class, with a logistic objective.
    base_score
        The starting prediction, before the link. By default, the best constant.
    monotone_constraints
        1, 0 or -1 for each column, or a dict by column name.
    cat_smooth, max_cat_to_onehot, max_cat_threshold
        Categories are ranked by G/(H + cat_smooth), and a split among more than eight must also beat the gain that
        noise would give it; 0 turns off both. Columns with fewer than `max_cat_to_onehot` categories split off one
        at a time, and the others at most `max_cat_threshold`.
    missing
        A value that means missing, as NaN always does.
    eval_metric, early_stopping_rounds, validation_fraction
        What to measure on each `eval_set`, and how many rounds to wait for the last measure to improve. With no
        `eval_set`, early stopping holds out `validation_fraction` of the rows.
    importance_type
        What `feature_importances_` measures.
    n_jobs, random_state
        Threads (by default, all usable cores) and the seed (by default, 0). Threads never change the result.
    verbose, verbosity
        `verbose`, or a `verbosity` of 2 or more, shows a progress bar.
    enable_categorical
        False refuses columns of text or categories.
    validate_parameters
        Accepted for XGBoost's sake: parameters are always checked.
    device, multi_strategy, num_parallel_tree, interaction_constraints, feature_types, feature_weights, callbacks
        Only XGBoost's defaults are supported.
"""

_BOOSTER_DEFAULTS = {
    "gbtree": {"learning_rate": 0.3, "reg_lambda": 1.0},
    "gblinear": {"learning_rate": 0.5, "reg_lambda": 0.0},
}
_LINEAR_PARAMETERS = ["updater", "feature_selector"]
_TREE_PARAMETERS = """max_depth max_leaves grow_policy max_bin gamma min_child_weight subsample colsample_bytree
    colsample_bylevel colsample_bynode monotone_constraints cat_smooth max_cat_to_onehot max_cat_threshold tree_method
    sampling_method""".split()  # noqa: SIM905


_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
}


@with_parameters
class _XGBParameters(TreeModel):
    _replacements: ClassVar = {alias: f"Write {name} instead." for alias, name in _ALIASES.items()}

    n_estimators: Count = 100
    learning_rate: NonNegative | None = None
    max_depth: Count = 6
    max_leaves: Count = 0
    grow_policy: Literal["depthwise", "lossguide"] = "depthwise"
    max_bin: Annotated[int, Range(2, 65535, "[]")] = 256
    gamma: NonNegative = 0.0
    reg_lambda: NonNegative | None = None
    reg_alpha: NonNegative = 0.0
    min_child_weight: NonNegative = 1.0
    max_delta_step: NonNegative | None = None
    subsample: Share = 1.0
    colsample_bytree: Share = 1.0
    colsample_bylevel: Share = 1.0
    colsample_bynode: Share = 1.0
    scale_pos_weight: Positive = 1.0
    base_score: Finite | Sequence | np.ndarray | None = None
    monotone_constraints: dict | Sequence | np.ndarray | None = None
    cat_smooth: NonNegative = 10.0
    max_cat_to_onehot: PositiveCount = 4
    max_cat_threshold: PositiveCount = 64
    missing: float = math.nan
    eval_metric: str | Callable | list | tuple | None = None
    early_stopping_rounds: Count | None = None
    validation_fraction: ProperShare = 0.1
    importance_type: Literal["gain", "weight", "cover", "total_gain", "total_cover"] = "gain"
    n_jobs: Jobs | Literal[0] = None
    random_state: RandomState = None
    verbose: Verbose = False
    verbosity: Literal[0, 1, 2, 3] = 1
    enable_categorical: bool = True
    validate_parameters: bool = True
    booster: Annotated[Literal["gbtree", "gblinear"], Advice("To regularise, lower learning_rate or subsample.")] = (
        "gbtree"
    )
    updater: Annotated[Literal["shotgun", "coord_descent"] | None, Advice("For trees, use tree_method.")] = None
    feature_selector: Literal["cyclic"] | None = None
    tree_method: Literal["auto", "hist", "approx", "exact"] = "auto"
    sampling_method: Literal["uniform", "goss"] = "uniform"
    top_rate: ProperShare = 0.2
    other_rate: ProperShare = 0.1
    device: Annotated[Literal["cpu"], Advice("fastml runs on the CPU; n_jobs sets its threads.")] = "cpu"
    multi_strategy: Annotated[Literal["one_output_per_tree"], Advice("Leave it out.")] = "one_output_per_tree"
    num_parallel_tree: Annotated[Literal[1], Advice("Use more rounds at a lower learning_rate.")] = 1
    interaction_constraints: Annotated[None, Advice("Limit interactions with max_depth.")] = None
    feature_types: Annotated[None, Advice("Pass a table whose categorical columns have a categorical type.")] = None
    feature_weights: Annotated[None, Advice("Columns are drawn evenly; drop the unwanted ones.")] = None
    callbacks: Annotated[None, Advice("Use early_stopping_rounds, verbose and evals_result().")] = None

    def _settings(self) -> Any:
        """A copy in which defaults stand in for None."""
        settings = object.__new__(type(self))
        defaults = _BOOSTER_DEFAULTS["gblinear" if str(self.booster) == "gblinear" else "gbtree"]
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            setattr(
                settings, parameter.name, defaults.get(parameter.name, parameter.default) if value is None else value
            )
        return settings

    def _check_parameters(self) -> None:
        settings = self._settings()
        check_parameters(settings)
        is_goss = settings.sampling_method == "goss"
        settings._refuse_unused(_TREE_PARAMETERS if settings.booster == "gblinear" else _LINEAR_PARAMETERS, "booster")
        settings._refuse_unused(["subsample"] if is_goss else ["top_rate", "other_rate"], "sampling_method")
        if peers().size > 1 and (settings.booster == "gblinear" or settings.tree_method == "exact"):
            raise InvalidParameterError(
                "A distributed fit needs booster='gbtree', with tree_method 'hist' or 'approx'."
            )
        if settings.top_rate + settings.other_rate > 1 + 1e-12:
            raise InvalidParameterError("top_rate and other_rate are shares of the rows, so their sum cannot pass 1.")

    def _refuse_unused(self, names: list[str], cause: str) -> None:
        for name in names:
            value, default = getattr(self, name), self.__dataclass_fields__[name].default
            if value is not default and (default is None or value != default):
                raise InvalidParameterError(
                    f"{name} has no effect with {cause}={getattr(self, cause)!r}. Leave it out."
                )

    def _growth_rules(self, names: list[str] | None, n_categories: np.ndarray) -> GrowthRules:
        rules = {rule.name: getattr(self, rule.name) for rule in fields(GrowthRules) if hasattr(self, rule.name)}
        if self.tree_method == "exact":  # XGBoost's exact method grows a tree in full before it applies gamma
            rules["pruning_gamma"] = rules.pop("gamma")
        return GrowthRules(
            **rules,
            monotone_directions=read_directions("monotone_constraints", self.monotone_constraints, names, n_categories),
        )
