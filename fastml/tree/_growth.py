"""The parameters of CART trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastml._base.estimator import with_parameters
from fastml._base.parameters import (
    Amount,
    ArrayLike,
    InvalidParameterError,
    Jobs,
    NonNegative,
    PositiveCount,
    ProperShare,
    RandomState,
    Range,
    Share,
    resolve_amount,
)
from fastml.tree._model import TreeModel

TwoOrMore = Annotated[int, Range(2, 2**31)]
ClassCriterion = Literal["gini", "entropy", "log_loss"]
NumberCriterion = Literal["squared_error", "absolute_error", "poisson"]
MaxFeatures = Amount | Literal["sqrt", "log2"] | None

LIMITS_DOC = """max_depth, max_leaf_nodes
        Limits on a tree. Under `max_leaf_nodes`, the splits that gain most are made first.
    min_samples_split, min_samples_leaf
        The fewest rows in a node that is split, and in a leaf: a count, or a share of the rows.
    min_weight_fraction_leaf
        The least share of the total weight in a leaf.
    min_impurity_decrease
        The least that a split must lower the whole tree's impurity.
    ccp_alpha
        The price of a leaf in cost-complexity pruning.
    max_categories
        The most categories told apart in a column; the rarest are pooled to fit."""

CART_DOC = f"""{LIMITS_DOC}
    criterion
        The impurity to lower.
    max_features
        How many columns each node draws: a count, a share, "sqrt", "log2", or None for all.
    max_bins
        A node compares its columns by at most this many thresholds each, and then cuts the winner exactly. None
        compares them exactly.
    n_jobs, random_state
        Threads (by default, all usable cores) and the seed. Threads never change the result.
    monotonic_cst
        For each column, 1 if the prediction may only rise with it, -1 if it may only fall, and otherwise 0; or a dict
        of these by name. For one output; of two classes, it is the second's probability that is held."""


@dataclass(frozen=True)
class Rules:
    """The limits as plain counts; for leaves and bins, zero is no limit."""

    max_depth: int
    max_leaf_nodes: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_gain: float  # for each unit of weight, in the engine's units
    max_features: int = 0
    max_bins: int = 0
    is_random: bool = False
    directions: Sequence[int] = ()  # for each column, unless none is constrained


@with_parameters
class _Limits(TreeModel):
    max_depth: PositiveCount | None = None
    min_samples_split: TwoOrMore | Share = 2
    min_samples_leaf: PositiveCount | ProperShare = 1
    min_weight_fraction_leaf: Annotated[float, Range(0, 0.5, "[]")] = 0.0
    max_leaf_nodes: TwoOrMore | None = None
    min_impurity_decrease: NonNegative = 0.0
    ccp_alpha: NonNegative = 0.0
    max_categories: Annotated[int, Range(2, 2**24, "[]")] = 4096

    def _rules(self, n_rows: int, unit: float, **others: Any) -> Rules:
        if self.min_samples_split == 1 and isinstance(self.min_samples_split, Integral):
            raise InvalidParameterError(
                "The 'min_samples_split' parameter must be at least 2, or a float share. Got 1."
            )
        return Rules(
            self.max_depth or 2**31,
            self.max_leaf_nodes or 0,
            resolve_amount(self.min_samples_split, n_rows, math.ceil),
            resolve_amount(self.min_samples_leaf, n_rows, math.ceil),
            self.min_weight_fraction_leaf,
            self.min_impurity_decrease / unit,
            **others,
        )


@with_parameters
class _CartLimits(_Limits):
    if TYPE_CHECKING:
        criterion: str = ""
    max_features: MaxFeatures = None
    max_bins: TwoOrMore | None = None
    n_jobs: Jobs = None
    random_state: RandomState = None
    monotonic_cst: ArrayLike | dict | None = None


def count_features(max_features: MaxFeatures, n_columns: int) -> int:
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_columns)))
    return resolve_amount(max_features or 1.0, n_columns)
