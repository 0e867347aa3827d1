"""Fitted trees, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fastml._base.state import Part
from fastml._native.trees.predictor import Predictor
from fastml._native.trees.recorder import Recorder

_NODE_FIELDS = ("feature", "threshold", "left", "missing_left", "categories", "value", "gain", "cover")


@dataclass(frozen=True, eq=False)
class TreeStore(Part, saved_name="trees"):
    """Tree t has the nodes roots[t]:roots[t + 1]. A prediction is `base` plus the values of the leaves reached."""

    roots: np.ndarray
    feature: np.ndarray  # -1 in a leaf
    threshold: np.ndarray  # values up to it go left
    left: np.ndarray  # numbered within the tree, and after its parent; the right child is left + 1
    missing_left: np.ndarray
    categories: np.ndarray  # where the node's set of right-going codes starts in category_sets, or -1
    category_sets: np.ndarray  # a bit for each code
    value: np.ndarray  # a row for each node
    gain: np.ndarray
    cover: np.ndarray  # the weight, or hessian, of the node's training rows
    base: np.ndarray
    n_categories: np.ndarray  # the number of codes in each column; zero where it holds numbers

    @classmethod
    def take_from(cls, recorder: Recorder, base: np.ndarray, n_categories: np.ndarray) -> Self:
        return cls(**recorder.take(), base=base, n_categories=n_categories)

    @classmethod
    def join(cls, stores: list[Self]) -> Self:
        """The trees of all the stores, in order, on the first one's base."""
        if len(stores) == 1:
            return stores[0]
        joined = {name: np.concatenate([getattr(store, name) for store in stores]) for name in _NODE_FIELDS}
        set_starts = np.cumsum([0] + [len(store.category_sets) for store in stores[:-1]])
        shifts = np.repeat(set_starts, [len(store.feature) for store in stores])
        joined["categories"] += np.where(joined["categories"] < 0, 0, shifts)
        return cls(
            **joined,
            roots=np.cumsum(np.concatenate([[0], *(np.diff(store.roots) for store in stores)])),
            category_sets=np.concatenate([store.category_sets for store in stores]),
            base=stores[0].base,
            n_categories=stores[0].n_categories,
        )

    @cached_property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self)

    def sum_by_feature(self, amounts: np.ndarray | None = None) -> np.ndarray:
        """The total of a per-node amount over each feature's splits; by default, their number."""
        return np.bincount(self.feature + 1, amounts, len(self.n_categories) + 1)[1:].astype(np.float64)
