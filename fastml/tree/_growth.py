"""The parameters of CART trees, and growing trees by them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from fastml._base.estimator import with_parameters
from fastml._base.examples import Examples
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
from fastml._native.cart.planter import Planter
from fastml._native.cart.targets import Impurity, Targets
from fastml._native.common.team import Team
from fastml.tree._grove import Details, Grove
from fastml.tree._model import TreeModel
from fastml.tree._monotony import read_directions
from fastml.tree._packing import narrow
from fastml.tree._pruning import too_weak
from fastml.tree._store import TreeStore

TwoOrMore = Annotated[int, Range(2, 2**31)]
ClassCriterion = Literal["gini", "entropy", "log_loss"]
NumberCriterion = Literal["squared_error", "absolute_error", "poisson"]
MaxFeatures = Amount | Literal["sqrt", "log2"] | None

_IMPURITIES = {
    "gini": Impurity.SQUARES,
    "entropy": Impurity.ENTROPY,
    "log_loss": Impurity.ENTROPY,
    "squared_error": Impurity.SQUARES,
    "absolute_error": Impurity.ABSOLUTE,
    "poisson": Impurity.POISSON,
}
# Squared sums of weighted targets, times a weight, must stay finite.
_LARGEST_MAGNITUDE = 1e100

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


class Nursery:
    """A ranked table and its targets, on which any number of trees can be grown."""

    def __init__(
        self, model: Any, limits: _CartLimits, examples: Examples, team: Team, n_columns_each: int = 0
    ) -> None:
        """`model` has learned the columns and classes. `n_columns_each` is for trees that see only some columns."""
        self.table = table = model._schema.encode(examples.X)
        n_classes = model._class_counts()
        y, impurity = examples.y.reshape(table.n_rows, -1), _IMPURITIES[limits.criterion]
        _check_targets(y, examples.weights, impurity)
        self.ranked = model._rank(table, team)
        self.columns_with_gaps = self.ranked.columns_with_gaps()
        self.unit, self.ccp_alpha = impurity_unit(impurity, n_classes, y.shape[1]), limits.ccp_alpha
        self.rules = limits._rules(
            table.n_rows,
            self.unit,
            max_features=count_features(limits.max_features, n_columns_each or table.n_columns),
            max_bins=limits.max_bins or 0,
            directions=() if limits.monotonic_cst is None else self._directions(model, limits.monotonic_cst),
        )
        # A constant column uses up a draw, as in scikit-learn, but when all are drawn it only costs time.
        self.usable = self.ranked.varying_columns() | (self.rules.max_features < (n_columns_each or table.n_columns))
        self.planter = Planter(self.ranked, Targets(y, n_classes, impurity), self.rules, team)

    def _directions(self, model: Any, constraints: Any) -> list[int]:
        if model.n_outputs_ > 1 or sum(model._class_counts()) > 2:
            raise InvalidParameterError("monotonic_cst needs a single output: one number, or one of two classes.")
        directions = read_directions("monotonic_cst", constraints, model._column_names, self.ranked.n_categories)
        return directions.tolist() if directions.any() else []

    def grow(self, weights: np.ndarray, seed: int, columns: np.ndarray | None = None, *, together: bool) -> Grove:
        """One tree: `together` on the whole team, or else on the thread that the team's map() has called."""
        grow = self.planter.grow_together if together else self.planter.grow
        columns = np.flatnonzero(self.usable) if columns is None else columns[self.usable[columns]]
        arrays = grow(np.ascontiguousarray(weights), columns if len(columns) else np.zeros(1, np.intp), seed)
        details = Details(
            narrow(arrays.pop("n_rows")), narrow(arrays.pop("impurity") * self.unit), arrays.pop("medians")
        )
        arrays["gain"] *= self.unit
        store = TreeStore(**arrays, base=np.zeros(arrays["value"].shape[1]), n_categories=self.ranked.n_categories)
        grove = Grove(store, details)
        if not self.ccp_alpha:
            return grove
        nodes = grove.nodes()
        return grove.pruned_to(nodes.collapse(too_weak(nodes, self.ccp_alpha)))


def impurity_unit(impurity: Impurity, n_classes: Sequence[int], n_outputs: int) -> float:
    """What the engine's impurity is worth in scikit-learn's terms: bits, averaged over the outputs."""
    if impurity == Impurity.SQUARES and list(n_classes) == [2]:
        return 2  # the engine takes the variance of one class's indicator
    return (1 / math.log(2) if impurity == Impurity.ENTROPY else 1) / n_outputs


def _check_targets(y: np.ndarray, weights: np.ndarray | None, impurity: Impurity) -> None:
    if impurity == Impurity.POISSON and (y.min() < 0 or not y.any()):
        raise ValueError("The poisson criterion needs y >= 0, with some of it positive.")
    total = len(y) if weights is None else weights.sum()
    if not 1 / _LARGEST_MAGNITUDE < total < _LARGEST_MAGNITUDE / max(1, y.max(), -y.min()):
        raise ValueError("y or the weights are too extreme to square and sum. Scale them nearer to 1.")
