"""A TreeStore as XGBoost's trees. Both number a right child after its left one, so nodes keep their numbers."""

from typing import Any

import numpy as np

from fastml._base.tables import label_column
from fastml.ensemble._exchange.categories import file_order
from fastml.ensemble._exchange.format import NO_PARENT, to_float32, to_thresholds
from fastml.tree._schema import Schema
from fastml.tree._store import TreeStore

_ABOVE_ALL = 1e39  # JSON has no infinity, but this is one as a float32


def write_trees(trees: TreeStore, schema: Schema, names: list[Any] | None) -> list[dict[str, Any]]:
    fields = _node_fields(trees, names)
    nodes, sizes, codes = _listed_categories(trees, schema, names)
    list_starts, code_starts = np.searchsorted(nodes, trees.roots), np.cumsum(np.concatenate([[0], sizes]))
    written = []
    for index in range(trees.n_trees):
        first, stop = trees.roots[index : index + 2].tolist()
        lists = slice(*list_starts[index : index + 2])
        arrays = {name: field[first:stop] for name, field in fields.items()} | {
            "categories": codes[code_starts[lists.start] : code_starts[lists.stop]],
            "categories_nodes": nodes[lists] - first,
            "categories_segments": code_starts[lists] - code_starts[lists.start],
            "categories_sizes": sizes[lists],
        }
        counts = {"num_deleted": 0, "num_feature": len(trees.n_categories), "num_nodes": stop - first}
        parameters = {name: str(number) for name, number in counts.items()} | {"size_leaf_vector": "1"}
        written.append(arrays | {"id": index, "tree_param": parameters})
    return written


def _node_fields(trees: TreeStore, names: list[Any] | None) -> dict[str, np.ndarray]:
    is_split, parent = trees.feature >= 0, trees.shape.parent
    root = np.repeat(trees.roots[:-1], np.diff(trees.roots))
    left, values = np.where(is_split, trees.shape.left - root, -1), trees.value[trees.value_row, 0]
    on_categories = trees.n_categories[trees.split_feature] > 0

    def by_node(of_splits: np.ndarray, of_leaves: Any = 0) -> np.ndarray:
        field = np.empty(len(is_split), np.result_type(of_splits, of_leaves))
        field[is_split], field[~is_split] = of_splits, of_leaves
        return field

    return {
        "base_weights": np.zeros(len(is_split)),  # only XGBoost's pruning reads these
        "default_left": by_node(trees.missing_left),
        "left_children": left,
        "loss_changes": by_node(trees.gain),
        "parents": np.where(parent < 0, NO_PARENT, parent - root),
        "right_children": left + is_split,
        "split_conditions": by_node(_conditions(trees, on_categories, names), values),
        "split_indices": by_node(trees.split_feature),
        "split_type": by_node(on_categories),
        "sum_hessian": trees.totals(trees.cover),
    }


def _conditions(trees: TreeStore, on_categories: np.ndarray, names: list[Any] | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        conditions = np.nextafter(to_float32(trees.threshold), np.float32(np.inf))
    if len(inexact := np.flatnonzero((to_thresholds(conditions) != trees.threshold) & ~on_categories)):
        column = label_column(names, trees.split_feature[inexact[0]])
        raise ValueError(
            f"Column {column} is split at {trees.threshold[inexact[0]]}, between values that XGBoost cannot tell "
            "apart in float32. Subtract an offset from the column or convert it to float32, and fit again; "
            "or save the model with pickle."
        )
    return np.where(on_categories, 0, conditions.astype(np.float64).clip(-_ABOVE_ALL, _ABOVE_ALL))


def _listed_categories(
    trees: TreeStore, schema: Schema, names: list[Any] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes that split by category, how many categories each sends right, and the codes of them all."""
    feature, set_starts = trees.split_feature, trees.set_starts
    splits, codes = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    for column in schema.categories:
        own, n_codes = np.flatnonzero(feature == column), trees.n_categories[column]
        sets = trees.category_sets[set_starts[own, None] + np.arange((n_codes + 7) // 8)]
        # Rare categories share our last code, and each has its own in the file.
        right = np.unpackbits(sets, axis=1, bitorder="little")[:, np.minimum(file_order(schema, column), n_codes - 1)]
        is_empty = ~right.any(axis=1)  # XGBoost refuses an empty list, so it gets a code that no category has
        if schema.kinds[column] == "codes" and (right[:, -1] | is_empty).any():
            raise ValueError(
                f"Column {label_column(names, column)} was trained further on category codes that the loaded model "
                "did not list, which XGBoost's format cannot express. Save the model with pickle."
            )
        rows, listed = np.nonzero(np.column_stack([right, is_empty]))
        splits.append(own[rows])
        codes.append(listed)
    split = np.concatenate(splits)
    sizes = np.bincount(split, minlength=len(feature))
    nodes = np.flatnonzero(trees.feature >= 0)[sizes > 0]
    return nodes, sizes[sizes > 0], np.concatenate(codes)[np.argsort(split, kind="stable")]
