"""XGBoost's parameters, and their translation into rules for growing trees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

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
from fastml.ensemble._boosting import GrowthRules
from fastml.tree._model import TreeModel

PARAMETERS_DOC = """
    Parameters
    ----------
    As in XGBoost, None stands for a parameter's default.

    n_estimators, learning_rate
        The number of rounds, and the factor on each tree's leaves.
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
        L2 and L1 penalties on a leaf's weight, -G/(H+λ), and a bound on its size.
    min_child_weight
        The least sum of hessians in a child.
    subsample, colsample_bytree, colsample_bylevel, colsample_bynode
        The share of rows drawn for each tree, and of columns for each tree, level and node.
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
    booster, tree_method, sampling_method, device, multi_strategy, num_parallel_tree, interaction_constraints,
    feature_types, feature_weights, callbacks
        Only XGBoost's defaults are supported.
"""


@with_parameters
class _XGBParameters(TreeModel):
    n_estimators: Count = 100
    learning_rate: NonNegative = 0.3
    max_depth: Count = 6
    max_leaves: Count = 0
    grow_policy: Literal["depthwise", "lossguide"] = "depthwise"
    max_bin: Annotated[int, Range(2, 65535, "[]")] = 256
    gamma: NonNegative = 0.0
    reg_lambda: NonNegative = 1.0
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
    booster: Annotated[Literal["gbtree"], Advice("To regularise, lower learning_rate or subsample.")] = "gbtree"
    tree_method: Annotated[Literal["auto", "hist"], Advice("For finer splits, raise max_bin.")] = "auto"
    sampling_method: Annotated[Literal["uniform"], Advice("Use subsample alone.")] = "uniform"
    device: Annotated[Literal["cpu"], Advice("fastml runs on the CPU; n_jobs sets its threads.")] = "cpu"
    multi_strategy: Annotated[Literal["one_output_per_tree"], Advice("Leave it out.")] = "one_output_per_tree"
    num_parallel_tree: Annotated[Literal[1], Advice("Use more rounds at a lower learning_rate.")] = 1
    interaction_constraints: Annotated[None, Advice("Limit interactions with max_depth.")] = None
    feature_types: Annotated[None, Advice("Pass a table whose categorical columns have a categorical type.")] = None
    feature_weights: Annotated[None, Advice("Columns are drawn evenly; drop the unwanted ones.")] = None
    callbacks: Annotated[None, Advice("Use early_stopping_rounds, verbose and evals_result().")] = None

    def _settings(self) -> Self:
        """A copy in which defaults stand in for None."""
        settings = object.__new__(type(self))
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            setattr(settings, parameter.name, parameter.default if value is None else value)
        return settings

    def _check_parameters(self) -> None:
        check_parameters(self._settings())

    def _growth_rules(self, names: list[str] | None, n_categories: np.ndarray) -> GrowthRules:
        rules = {rule.name: getattr(self, rule.name, None) for rule in fields(GrowthRules)}
        rules["max_delta_step"] = self._max_delta_step()
        rules["monotone_directions"] = _read_directions(self.monotone_constraints, names, n_categories)
        return GrowthRules(**rules)  # type: ignore[arg-type]

    def _max_delta_step(self) -> float:
        return self.max_delta_step or 0.0


def _read_directions(constraints: Any, names: list[str] | None, n_categories: np.ndarray) -> np.ndarray:
    if constraints is None:
        return np.zeros(len(n_categories), np.int8)
    labels = names or [str(index) for index in range(len(n_categories))]
    if isinstance(constraints, str):  # XGBoost's "(1,0,-1)"
        constraints = [
            {"1": 1, "0": 0, "-1": -1}.get(part.strip(), part) for part in constraints.strip("()[], ").split(",")
        ]
    elif isinstance(constraints, dict):
        by_label = {str(key): direction for key, direction in constraints.items()}
        if strangers := sorted(set(by_label) - set(labels)):
            raise InvalidParameterError(f"monotone_constraints names {strangers}, which are not columns of X.")
        constraints = [by_label.get(label, 0) for label in labels]
    if len(constraints) != len(labels) or not all(direction in (-1, 0, 1) for direction in constraints):
        raise InvalidParameterError(
            f"monotone_constraints must be 1, 0 or -1 for each of the {len(labels)} columns. Got {constraints!r}."
        )
    directions = np.array(constraints, np.int8)
    if unordered := [labels[index] for index in np.flatnonzero(directions * n_categories)]:
        raise InvalidParameterError(
            f"monotone_constraints cannot apply to {unordered}, whose categories have no order."
        )
    return directions
