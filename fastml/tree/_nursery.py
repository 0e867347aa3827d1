"""Growing CART trees."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._base.examples import Examples
from fastml._base.parameters import InvalidParameterError
from fastml._native.cart.planter import Planter
from fastml._native.cart.targets import Impurity, Targets
from fastml._native.common.team import Team
from fastml.tree._grove import Details, Grove
from fastml.tree._growth import _CartLimits, count_features
from fastml.tree._monotony import read_directions
from fastml.tree._packing import narrow
from fastml.tree._pruning import too_weak
from fastml.tree._store import TreeStore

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


class Order(NamedTuple):
    """What one tree is to be grown from."""

    weights: np.ndarray
    seed: int
    columns: np.ndarray | None = None  # by default, all


class Nursery:
    """A ranked table and its targets, on which any number of trees can be grown."""

    def __init__(
        self,
        model: Any,
        limits: _CartLimits,
        examples: Examples,
        team: Team,
        n_columns_each: int = 0,
        n_rows_in_all: float = math.inf,
    ) -> None:
        """`model` has learned the columns and classes. `n_columns_each` is for trees that see only some columns.

        `n_rows_in_all` is about how many rows the trees will be grown on, between them.
        """
        self.table = table = model._schema.encode(examples.X)
        n_classes, n_columns_each = model._class_counts(), n_columns_each or table.n_columns
        y, impurity = examples.y.reshape(table.n_rows, -1), _IMPURITIES[limits.criterion]
        _check_targets(y, examples.weights, impurity)
        n_drawn = count_features(limits.max_features, n_columns_each)
        depth = min(limits.max_depth or math.inf, math.log2(min(n_rows_in_all, table.n_rows)))
        n_visits = n_rows_in_all * n_drawn * max(depth, 2)
        self.ranked = model._rank(table, team, leaves_raw=n_visits < table.n_rows * table.n_columns)
        self.columns_with_gaps = self.ranked.columns_with_gaps()
        self.unit, self.ccp_alpha = impurity_unit(impurity, n_classes, y.shape[1]), limits.ccp_alpha
        is_random = getattr(limits, "splitter", "best") == "random"
        rules = limits._rules(
            table.n_rows,
            self.unit,
            max_features=n_drawn,
            max_bins=0 if is_random else limits.max_bins or 0,
            is_random=is_random,
            directions=() if limits.monotonic_cst is None else self._directions(model, limits.monotonic_cst),
        )
        # A constant column uses up a draw, as in scikit-learn, but when all are drawn it only costs time.
        self.usable = self.ranked.varying_columns() | (n_drawn < n_columns_each)
        self.planter = Planter(self.ranked, Targets(y, n_classes, impurity), rules, team)

    def _directions(self, model: Any, constraints: Any) -> list[int]:
        if model.n_outputs_ > 1 or sum(model._class_counts()) > 2:
            raise InvalidParameterError("monotonic_cst needs a single output: one number, or one of two classes.")
        directions = read_directions("monotonic_cst", constraints, model._column_names, self.ranked.n_categories)
        return directions.tolist() if directions.any() else []

    def grow(self, order: Order) -> Grove:
        """One tree, on the whole team."""
        return self._as_grove(self.planter.grow_together(*self._prepare(order)))

    def grow_batch(self, orders: list[Order]) -> Grove:
        """On the thread that the team's map() has called."""
        return self._as_grove(self.planter.grow(list(map(self._prepare, orders))))

    def _prepare(self, order: Order) -> tuple[np.ndarray, np.ndarray, int]:
        columns = np.flatnonzero(self.usable) if order.columns is None else order.columns[self.usable[order.columns]]
        return np.ascontiguousarray(order.weights), columns if len(columns) else np.zeros(1, np.intp), order.seed

    def _as_grove(self, arrays: dict[str, np.ndarray]) -> Grove:
        details = Details(
            narrow(arrays.pop("n_rows")), narrow(arrays.pop("impurity") * self.unit), arrays.pop("medians")
        )
        arrays["gain"] *= self.unit
        store = TreeStore(**arrays, base=np.zeros(arrays["value"].shape[1]), n_categories=self.ranked.n_categories)
        grove = Grove(store, details)
        return Grove.join([self._prune(grove.tree(at)) for at in range(store.n_trees)]) if self.ccp_alpha else grove

    def _prune(self, tree: Grove) -> Grove:
        nodes = tree.nodes()
        return tree.pruned_to(nodes.collapse(too_weak(nodes, self.ccp_alpha)))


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
