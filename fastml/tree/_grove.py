"""CART trees as they are kept: a TreeStore to predict from, and the few facts that give back every node."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastml._base.state import Part
from fastml._native.common.team import Team
from fastml.tree._nodes import Nodes
from fastml.tree._packing import narrow
from fastml.tree._store import TreeStore, join_fields


@dataclass(frozen=True, eq=False)
class Details(Part, saved_name="cart details"):
    n_rows: np.ndarray  # for each leaf
    impurity: np.ndarray  # for each leaf, times its cover
    medians: np.ndarray  # for each split, under absolute error or constraints; other values follow from the leaves'

    def saved_fields(self) -> dict[str, Any]:
        return {name: narrow(array) for name, array in super().saved_fields().items()}

    def describe(self, store: TreeStore) -> bool:
        return self.n_rows.shape == self.impurity.shape == store.cover.shape and len(self.medians) in (
            0,
            len(store.gain),
        )


class Grove(NamedTuple):
    store: TreeStore
    details: Details

    @classmethod
    def join(cls, groves: list[Self], team: Team | None = None) -> Self:
        details = join_fields([grove.details for grove in groves], ["impurity", "n_rows", "medians"], team)
        store = TreeStore.join([grove.store for grove in groves], team)
        if len(details["medians"]) < len(store.threshold):  # only some trees have them, after a warm start
            details["medians"] = details["medians"][:0]
        return cls(store, Details(**details))

    def tree(self, index: int) -> Self:
        _, splits, leaves = self.store.extent(index)
        details = Details(self.details.n_rows[leaves], self.details.impurity[leaves], self.details.medians[splits])
        return type(self)(self.store.tree(index), details)

    def nodes(self) -> Nodes:
        """Of a single tree."""
        store, is_split = self.store, self.store.feature >= 0
        cover, leaf_values = store.totals(store.cover), store.value[store.value_row]
        value = store.totals(leaf_values * store.cover[:, None]) / cover[:, None]
        value[~is_split] = leaf_values
        if len(self.details.medians):
            value[is_split] = self.details.medians
        threshold, gain = np.full(len(cover), np.nan), np.zeros(len(cover))
        threshold[is_split] = np.where(store.n_categories[store.split_feature] > 0, np.nan, store.threshold)
        gain[is_split] = store.gain
        return Nodes(
            feature=store.feature.astype(np.intp),
            n_children=store.shape.n_children,
            threshold=threshold,
            branch=np.cumsum(is_split) - 1,
            value=value,
            cover=cover,
            n_rows=store.totals(self.details.n_rows).astype(np.intp),
            impurity=store.totals(self.details.impurity) + store.shape.sum_up(gain),
            gain=gain,
        )

    def pruned_to(self, nodes: Nodes) -> Self:
        """`nodes` is this single tree's, with some collapsed."""
        store, is_leaf = self.store, nodes.feature < 0
        kept = np.zeros(len(store.threshold), bool)
        kept[nodes.branch[~is_leaf]] = True
        smaller = replace(
            store,
            roots=np.array([0, len(is_leaf)]),
            feature=nodes.feature.astype(np.int32),
            threshold=store.threshold[kept],
            missing_left=store.missing_left[kept],
            category_sets=store.category_sets[np.repeat(kept, np.diff(store.set_starts))],
            gain=store.gain[kept],
            value_row=np.arange(is_leaf.sum(), dtype=np.int32),
            cover=nodes.cover[is_leaf],
            value=nodes.value[is_leaf],
        )
        medians = self.details.medians[kept] if len(self.details.medians) else self.details.medians
        return type(self)(smaller, Details(nodes.n_rows[is_leaf], nodes.impurity[is_leaf], medians))
