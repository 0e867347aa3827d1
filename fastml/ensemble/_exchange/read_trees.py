"""XGBoost's trees, checked and renumbered as a TreeStore. Each step works on all the trees at once."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from fastml.ensemble._exchange.fields import count, finite, integers, member, reals, require
from fastml.ensemble._exchange.format import to_float32, to_thresholds
from fastml.tree._store import TreeStore

_MOST_NODES = 2**31 - 1
_MOST_CODES = 2**22
_MOST_SET_BYTES = 2**30


class FileTrees:
    """Nodes are numbered through the whole file. `order` lists those in use, as a TreeStore has them."""

    def __init__(self, trees: list[Any], n_columns: int) -> None:
        parameters = [member(tree, "tree_param", dict) for tree in trees]
        self.trees, self.sizes = trees, [count(each, "num_nodes", _MOST_NODES) for each in parameters]
        require(all(self.sizes), "a tree has no nodes")
        require([tree.get("id") for tree in trees] == list(range(len(trees))), "the trees' ids are out of order")
        left = self._integers("left_children")
        self.starts = np.cumsum([0, *self.sizes])
        self.tree = np.repeat(np.arange(len(trees)), self.sizes)
        self.order = self._walk(left)
        self.roots = np.searchsorted(self.tree[self.order], np.arange(len(trees) + 1))
        n_deleted = [count(each, "num_deleted", _MOST_NODES, "0") for each in parameters]
        require((np.diff(self.starts - self.roots) == n_deleted).all(), "a tree has nodes that no path reaches")

        self.is_split = left[self.order] != -1
        self.splits, self.leaves = self.order[self.is_split], self.order[~self.is_split]
        self.feature = self._integers("split_indices")[self.splits]
        require(((self.feature >= 0) & (self.feature < n_columns)).all(), "split_indices is out of range")
        self.on_categories = self._flags("split_type")
        self.listing_split, self.listed_code = self._listed_categories()

    def count_codes(self) -> dict[int, int]:
        """For each column that is split by category, one more than the highest code listed."""
        columns, positions = np.unique(self.feature[self.on_categories], return_inverse=True)
        counts = np.zeros(len(columns), np.int64)
        np.maximum.at(counts, positions[np.cumsum(self.on_categories)[self.listing_split] - 1], self.listed_code + 1)
        return dict(zip(columns.tolist(), counts.tolist(), strict=True))

    def store(self, base: np.ndarray, n_categories: np.ndarray, weights: np.ndarray, *, exact: bool) -> TreeStore:
        """`weights` has a factor for each tree. Unless `exact`, leaves are rounded as XGBoost rounds them."""
        require(
            ((n_categories[self.feature] > 0) == self.on_categories).all(),
            "a column of categories is split as if it held numbers",
        )
        conditions = reals(self.trees, "split_conditions", self.sizes)
        cuts = np.where(self.on_categories, 0, conditions[self.splits])
        require(not np.isnan(cuts).any(), "split_conditions holds NaN")
        values = finite(conditions[self.leaves], "split_conditions")
        cover = finite(reals(self.trees, "sum_hessian", self.sizes)[self.leaves], "sum_hessian")
        feature = np.full(len(self.order), -1)
        feature[self.is_split] = self.feature
        return TreeStore.of(
            roots=self.roots,
            feature=feature,
            threshold=to_thresholds(to_float32(cuts)),
            missing_left=self._flags("default_left"),
            category_sets=self._category_sets(n_categories[self.feature]),
            gain=finite(reals(self.trees, "loss_changes", self.sizes)[self.splits], "loss_changes"),
            value_row=np.arange(len(values)),
            cover=cover.clip(0),
            value=((values if exact else to_float32(values)) * weights[self.tree[self.leaves]])[:, None],
            base=base,
            n_categories=n_categories,
        )

    def _integers(self, name: str) -> np.ndarray:
        return integers(self.trees, name, self.sizes)

    def _flags(self, name: str) -> np.ndarray:
        flags = self._integers(name)[self.splits]
        require(((flags == 0) | (flags == 1)).all(), f"{name} holds something other than 0 and 1")
        return flags == 1

    def _walk(self, left: np.ndarray) -> np.ndarray:
        """Breadth first. No root is a child and each child names its one parent, so no walk can meet a cycle."""
        right, parents, is_split = self._integers("right_children"), self._integers("parents"), left != -1
        tree, first = self.tree[is_split], left[is_split]
        require(((first > 0) & (first < np.diff(self.starts)[tree] - 1)).all(), "left_children is out of range")
        require((right == left + is_split).all(), "a right child is not numbered one after its left child")
        children = (first + self.starts[tree])[:, None] + [0, 1]
        own_numbers = np.flatnonzero(is_split) - self.starts[tree]
        require((parents[children] == own_numbers[:, None]).all(), "parents and children do not agree")

        top = len(left)  # an extra node, above all the roots
        ends = np.concatenate([children.ravel(), self.starts[:-1]])
        firsts = np.cumsum(np.concatenate([[0], 2 * is_split, [len(self.trees)]]))
        graph = sparse.csr_array((np.ones(len(ends)), ends, firsts), (top + 1, top + 1))
        order = breadth_first_order(graph, top, return_predecessors=False)[1:]
        return order[np.argsort(self.tree[order], kind="stable")]

    def _listed_categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a split and a code that it sends right."""
        n_lists = [len(member(tree, "categories_nodes", list)) for tree in self.trees]
        nodes, firsts, sizes = (
            integers(self.trees, f"categories_{name}", n_lists) for name in ("nodes", "segments", "sizes")
        )
        codes, tree = integers(self.trees, "categories"), np.repeat(np.arange(len(self.trees)), n_lists)
        code_starts = np.cumsum([0, *(len(each["categories"]) for each in self.trees)])
        require(((nodes >= 0) & (nodes < np.diff(self.starts)[tree])).all(), "categories_nodes is out of range")
        require(((sizes > 0) & (sizes <= len(codes))).all(), "categories_sizes is out of range")
        require(
            sizes.sum() == len(codes) and (firsts + code_starts[tree] == np.cumsum(sizes) - sizes).all(),
            "categories_segments and categories_sizes do not add up",
        )
        require(((codes >= 0) & (codes < _MOST_CODES)).all(), f"a category's code is not below {_MOST_CODES:,}")
        nodes = nodes + self.starts[tree]
        split_number = np.full(len(self.tree), -1)
        split_number[self.splits] = np.arange(len(self.splits))
        splits = split_number[nodes]  # pruning can leave a list on what is now a leaf
        require(
            (np.diff(nodes) > 0).all()
            and np.array_equal(np.sort(splits[splits >= 0]), np.flatnonzero(self.on_categories)),
            "categories_nodes does not agree with split_type",
        )
        splits = np.repeat(splits, sizes)
        return splits[splits >= 0], codes[splits >= 0]

    def _category_sets(self, n_codes: np.ndarray) -> np.ndarray:
        starts = np.cumsum(np.concatenate([[0], (n_codes + 7) // 8]))
        if starts[-1] > _MOST_SET_BYTES:
            raise ValueError(f"This model has so many categories that its splits would take {starts[-1]:,} bytes.")
        occurs = self.listed_code < n_codes[self.listing_split]
        splits, codes = self.listing_split[occurs], self.listed_code[occurs]
        sets = np.zeros(starts[-1], np.uint8)
        np.bitwise_or.at(sets, starts[splits] + (codes >> 3), (1 << (codes & 7)).astype(np.uint8))
        return sets
