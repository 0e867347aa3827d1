"""Fitted trees, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastml._base.entries import are_below
from fastml._base.memory import MOST_INDEXED, check_count
from fastml._base.state import Part
from fastml._native.common.team import Team
from fastml._native.trees.predictor import Predictor
from fastml._native.trees.recorder import Recorder
from fastml._native.trees.shapley import Explainer
from fastml.tree._packing import is_one_hot, narrow, pack_leaves, unpack_leaves
from fastml.tree._shape import Shape

_DTYPES = {
    "roots": np.int64,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "category_sets": np.uint8,
    "gain": np.float64,
    "value_row": np.int32,
    "cover": np.float64,
    "value": np.float64,
    "base": np.float64,
    "n_categories": np.int64,
}


@dataclass(frozen=True, eq=False)
class TreeStore(Part, saved_name="trees"):
    """Binary trees. A prediction is `base` plus the values of the leaves that a row reaches.

    Each tree's nodes are in breadth-first order, so its k-th split has the children 2k + 1 and 2k + 2.
    """

    roots: np.ndarray  # tree t has the nodes roots[t]:roots[t + 1]
    feature: np.ndarray  # for each node; -1 in a leaf

    threshold: np.ndarray  # for each split; numbers up to it go left
    missing_left: np.ndarray
    category_sets: np.ndarray  # for each split on categories, whole bytes with a bit for each code that goes right
    gain: np.ndarray

    value_row: np.ndarray  # for each leaf, its row of `value`
    cover: np.ndarray  # the weight, or hessian, of its training rows
    value: np.ndarray

    base: np.ndarray
    n_categories: np.ndarray  # the number of codes in each column; zero where it holds numbers

    @classmethod
    def take_from(cls, recorder: Recorder, base: np.ndarray, n_categories: np.ndarray) -> Self:
        return cls(**recorder.take(), base=base, n_categories=n_categories)

    @classmethod
    def join(cls, stores: list[Self], team: Team | None = None) -> Self:
        """The trees of all the stores, in order, on the first one's base."""
        first = stores[0]
        if len(stores) == 1:
            return first
        check_count(sum(len(store.feature) for store in stores), "The model", "nodes")
        joined = join_fields(stores, [name for name in _DTYPES if name not in ("roots", "base", "n_categories")], team)
        value_starts = np.cumsum([0] + [len(store.value) for store in stores[:-1]], dtype=np.int32)
        joined["value_row"] += np.repeat(value_starts, [len(store.value_row) for store in stores])
        roots = np.cumsum(np.concatenate([[0], *(np.diff(store.roots) for store in stores)]))
        return cls(**joined, roots=roots, base=first.base, n_categories=first.n_categories)

    @classmethod
    def of(cls, **arrays: np.ndarray) -> Self:
        """From arrays of any suitable type."""
        return cls(**{name: np.ascontiguousarray(array, _DTYPES[name]) for name, array in arrays.items()})

    def saved_fields(self) -> dict[str, Any]:
        categorical = np.flatnonzero(self.n_categories)
        return {
            "roots": self.roots,
            "is_split": np.packbits(self.feature >= 0),
            "split_feature": narrow(self.split_feature),
            "threshold": self.threshold,
            "missing_left": np.packbits(self.missing_left),
            "category_sets": self.category_sets,
            "gain": self.gain,
            "cover": narrow(self.cover),
            "base": self.base,
            "n_columns": len(self.n_categories),
            "categorical": np.array([categorical, self.n_categories[categorical]]),
        } | pack_leaves(self.value[self.value_row], self.cover)

    @classmethod
    def from_saved_fields(cls, saved: dict[str, Any]) -> Self:
        is_split = np.unpackbits(saved["is_split"])[: saved["roots"][-1]] > 0
        feature, n_categories = np.full(len(is_split), -1), np.zeros(saved["n_columns"], int)
        feature[is_split] = saved["split_feature"]
        n_categories[saved["categorical"][0]] = saved["categorical"][1]
        value, value_row = unpack_leaves(saved, saved["cover"].astype(np.float64))
        return cls.of(
            **{name: saved[name] for name in ("roots", "threshold", "category_sets", "gain", "cover", "base")},
            missing_left=np.unpackbits(saved["missing_left"], count=len(saved["threshold"])),
            feature=feature,
            value=value,
            value_row=value_row,
            n_categories=n_categories,
        )

    def tree(self, index: int) -> Self:
        """One tree, alone."""
        nodes, splits, leaves = self.extent(index)
        rows, value_row = np.unique(self.value_row[leaves], return_inverse=True)
        return self.of(
            roots=np.array([0, nodes.stop - nodes.start]),
            feature=self.feature[nodes],
            threshold=self.threshold[splits],
            missing_left=self.missing_left[splits],
            category_sets=self.category_sets[self._tree_set_starts[index] : self._tree_set_starts[index + 1]],
            gain=self.gain[splits],
            value_row=value_row,
            cover=self.cover[leaves],
            value=self.value[rows],
            base=self.base,
            n_categories=self.n_categories,
        )

    def extent(self, index: int) -> tuple[slice, slice, slice]:
        """Where a tree's nodes, splits and leaves are."""
        first, stop = self.roots[index : index + 2].tolist()
        splits = slice((first - index) // 2, (stop - index - 1) // 2)
        return slice(first, stop), splits, slice(splits.start + index, splits.stop + index + 1)

    @cached_property
    def _tree_set_starts(self) -> np.ndarray:
        return self.set_starts[(self.roots - np.arange(len(self.roots))) // 2]

    @cached_property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self, self.predictor.positions)

    @property
    def split_feature(self) -> np.ndarray:
        return self.feature[self.feature >= 0]

    @property
    def set_starts(self) -> np.ndarray:
        """Split k's categories are category_sets[set_starts[k]:set_starts[k + 1]]."""
        return np.cumsum(np.concatenate([[0], ((self.n_categories + 7) // 8)[self.split_feature]]))

    @property
    def left(self) -> np.ndarray:
        """For each node that is a split, its left child, numbered over the whole store."""
        tree = np.repeat(np.arange(self.n_trees), np.diff(self.roots))
        return np.where(self.feature >= 0, 2 * np.cumsum(self.feature >= 0) - 1 + tree, -1)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.left, np.where(self.feature >= 0, 2, 0))

    def at_leaves(self, of_leaves: np.ndarray) -> np.ndarray:
        """An entry for each node: these in the leaves, and zero in the splits."""
        of_nodes = np.zeros((len(self.feature), *of_leaves.shape[1:]), of_leaves.dtype)
        of_nodes[np.flatnonzero(self.feature < 0)] = of_leaves  # a mask this irregular would be slower
        return of_nodes

    def value_rows_by_node(self) -> np.ndarray:
        """For the predictor: each leaf's row of `value`, or ~k if that is one for class k and zero for the rest."""
        if self.value.shape[1] == 1:
            return self.at_leaves(self.value_row)
        rows = np.where(is_one_hot(self.value), ~self.value.argmax(axis=1), np.arange(len(self.value)))
        return self.at_leaves(rows.astype(np.int32)[self.value_row])

    def totals(self, of_leaves: np.ndarray) -> np.ndarray:
        """For each node, the sum of an amount over the leaves below it."""
        return self.shape.sum_up(self.at_leaves(of_leaves))

    def sum_by_feature(self, of_splits: np.ndarray | None = None) -> np.ndarray:
        """The total of an amount over each feature's splits; by default, their number."""
        return np.bincount(self.split_feature, of_splits, len(self.n_categories)).astype(np.float64)

    def _is_sound(self) -> bool:
        nodes, splits = len(self.feature), np.cumsum(np.concatenate([[0], self.feature >= 0]))
        return bool(
            self.roots[0] == 0
            and self.roots[-1] == nodes
            and (np.diff(self.roots) > 0).all()
            and (np.diff(self.roots) == 2 * np.diff(splits[self.roots]) + 1).all()
            and (self.left > np.arange(nodes))[self.feature >= 0].all()
            and ((self.feature >= -1) & (self.feature < len(self.n_categories))).all()
            and len(self.threshold) == len(self.missing_left) == len(self.gain) == splits[-1]
            and len(self.value_row) == len(self.cover) == nodes - splits[-1]
            and are_below(self.n_categories, MOST_INDEXED)
            and self.set_starts[-1] == len(self.category_sets)
            and are_below(self.value_row, len(self.value))
            and 0 < self.value.shape[1] <= len(self.base)
            and len(self.base) % self.value.shape[1] == 0
        )


def join_fields(parts: list[Any], names: list[str], team: Team | None) -> dict[str, np.ndarray]:
    joined = (team or Team(1)).map(lambda name: np.concatenate([getattr(part, name) for part in parts]), names)
    return dict(zip(names, joined, strict=True))
