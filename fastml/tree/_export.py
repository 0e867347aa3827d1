"""A tree's rules as text, in the table's own names, categories and units."""

import datetime as dt
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastml._base.parameters import Count, PositiveCount, check_value
from fastml.tree._cart import _DecisionTree
from fastml.tree._nodes import Nodes
from fastml.tree._single import _SingleTree
from fastml.tree._store import TreeStore

_SMALLEST_FLOAT32 = 1.5e-45  # a cut at zero lies half of this above it


def export_text(
    decision_tree: _SingleTree,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of any of fastml's single trees, a line for each branch and leaf.

    Branches below `max_depth` are cut short. Numbers are rounded to `decimals`, except those that would round to
    zero. `show_weights` adds each class's weight to a classifier's leaves.
    """
    if not isinstance(decision_tree, _SingleTree):
        raise TypeError(f"export_text takes one of fastml's single trees. Got a {type(decision_tree).__name__}.")
    check_value("max_depth", max_depth, Count | None)
    check_value("spacing", spacing, PositiveCount)
    check_value("decimals", decimals, Count)
    wording = Wording(decision_tree, feature_names, class_names, decimals)
    nodes, lines = wording.nodes, []
    depth, heights = nodes.shape.depth, _heights(nodes.shape.depth, nodes.shape.parent)
    limit = np.inf if max_depth is None else max_depth

    def add(level: int, text: str) -> None:
        lines.append(("|" + " " * spacing) * level + "|" + "-" * spacing + " " + text + "\n")

    for node in np.argsort(nodes.shape.preorder).tolist():
        if 0 < depth[node] <= limit + 1:
            add(depth[node] - 1, wording.condition(node))
        if nodes.feature[node] < 0 and depth[node] <= limit + 1:
            add(depth[node], wording.outcome(node, show_weights=show_weights))
        elif depth[node] == limit + 1:
            add(depth[node], f"truncated branch of depth {heights[node] + 1}")
    return "".join(lines)


def _heights(depth: np.ndarray, parent: np.ndarray) -> list[int]:
    heights = [0] * len(depth)
    for node, above in reversed(list(enumerate(parent.tolist()))[1:]):
        heights[above] = max(heights[above], heights[node] + 1)
    return heights


class Wording:
    """Puts one tree's branches and leaves into words."""

    def __init__(
        self, model: Any, feature_names: Sequence[str] | None, class_names: Sequence[str] | None, decimals: int
    ) -> None:
        self.model, self.nodes, self.schema, self.decimals = model, self._nodes_of(model), model._schema, decimals
        self.names = model._column_names if feature_names is None else list(feature_names)
        if self.names is not None and len(self.names) != model.n_features_in_:
            raise ValueError(f"feature_names must have {model.n_features_in_} names. Got {len(self.names)}.")
        self.class_names = None if class_names is None else list(class_names)
        if self.class_names is not None and [len(self.class_names)] != model._class_counts():
            raise ValueError(f"class_names must name each class of a single output. Got {len(self.class_names)} names.")
        self.is_binary = isinstance(model, _DecisionTree)

    def condition(self, node: int) -> str:
        """What takes a row from the node's parent to the node."""
        parent = self.nodes.shape.parent[node]
        column = int(self.nodes.feature[parent])
        name = f"feature_{column}" if self.names is None else printable(self.names[column])
        if self.is_binary:
            return self._binary_condition(name, column, parent, is_right=node > self.nodes.left[parent])
        code = int(self.nodes.branch[node])
        if code < 0:
            return f"{name} is missing"
        if column in self.schema.categories:
            return self._among(name, column, [code])
        if not np.isnan(threshold := self.nodes.threshold[parent]):
            return self._between(name, column, *((threshold, np.inf) if code else (-np.inf, threshold)))
        first, stop = self.model._branching.starts[column : column + 2]
        return self._between(
            name, column, *np.r_[-np.inf, self.model._branching.cuts[first:stop], np.inf][code : code + 2]
        )

    def outcome(self, node: int, *, show_weights: bool) -> str:
        value = self.nodes.value[node : node + 1]
        if not self.model._class_counts():
            return f"value: [{', '.join(map(self.number_text, value[0]))}]"
        labels = [self.class_names[value.argmax()]] if self.class_names else np.ravel(self.model._to_predictions(value))
        weights = f"weights: [{', '.join(map(self.number_text, value[0] * self.nodes.cover[node]))}] " * show_weights
        return f"{weights}class: {', '.join(map(printable, labels))}"

    @cached_property
    def store(self) -> TreeStore:
        """Of a binary tree."""
        return self.model._trees

    @cached_property
    def set_starts(self) -> np.ndarray:
        return self.store.set_starts

    def _nodes_of(self, model: Any) -> Nodes:
        return model._fitted_nodes()

    def _has_gaps(self, column: int) -> bool:
        return column in self.model._notes.columns_with_gaps

    def _binary_condition(self, name: str, column: int, parent: int, *, is_right: bool) -> str:
        store, split, threshold = self.store, self.nodes.branch[parent], self.nodes.threshold[parent]
        if threshold == sys.float_info.max:
            return f"{name} is missing" if is_right else f"{name} is not missing"
        if column in self.schema.categories:
            members = store.category_sets[self.set_starts[split] : self.set_starts[split + 1]]
            sides = np.unpackbits(members, count=store.n_categories[column], bitorder="little")
            codes = np.flatnonzero(sides == is_right).tolist()
            if not codes:
                return f"{name} is missing"
            text = self._among(name, column, codes)
        else:
            text = self._between(name, column, *((threshold, np.inf) if is_right else (-np.inf, threshold)))
        takes_gaps = self._has_gaps(column) and store.missing_left[split] != is_right
        return text + " or missing" * bool(takes_gaps)

    def _among(self, name: str, column: int, codes: list[int]) -> str:
        levels, last = self.schema.categories[column], self.schema.most_codes - 1
        is_pooled = len(levels) > last + 1
        words = [
            f"<{len(levels) - last} rare values>" if is_pooled and code == last else printable(levels[code])
            for code in codes
        ]
        return f"{name} = {words[0]}" if len(words) == 1 else f"{name} in {{{', '.join(words)}}}"

    def _between(self, name: str, column: int, low: float, high: float) -> str:
        if column in self.schema.booleans and (low > 0 or high < 1):
            return f"{name} = {bool(low > 0)}"
        if high == np.inf:
            return f"{name} is not missing" if low == -np.inf else f"{name} >  {self._quantity(column, low)}"
        upper = f"{name} <= {self._quantity(column, high)}"
        return upper if low == -np.inf else f"{self._quantity(column, low)} < {upper}"

    def _quantity(self, column: int, number: float) -> str:
        kind = self.schema.kinds.get(column)
        if kind == "date":
            text = str(np.datetime64(int(np.floor(number * 1e6)), "us")).replace("T", " ")
            return text.removesuffix(".000000").removesuffix(" 00:00:00")
        if kind == "duration":
            return "-" * bool(number < 0) + str(dt.timedelta(seconds=abs(number)))
        return self.number_text(number)

    def number_text(self, number: float) -> str:
        if self.decimals and _SMALLEST_FLOAT32 < abs(number) < 0.5 * 10.0**-self.decimals:
            return f"{number:.{self.decimals}e}"
        return f"{number:.{self.decimals}f}"


def printable(value: Any) -> str:
    """Users' text stays on its line, and cannot send commands to a terminal."""
    text = str(value)
    return text if text.isprintable() and text else repr(text)
