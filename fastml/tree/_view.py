"""`tree_`: a fitted tree in scikit-learn's arrays."""

import sys
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fastml.tree._nodes import Nodes

_NO_CHILD, _UNDEFINED = -1, -2


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered depth first, and the arrays are read-only.

    In a multiway tree, `children_left` and `children_right` are a node's first and last child, and `parent` gives
    the rest. A split on categories has a NaN threshold; export_text shows its sets.
    """

    children_left: np.ndarray
    children_right: np.ndarray
    parent: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    value: np.ndarray  # (nodes, outputs, classes): the classes' shares, or one number
    impurity: np.ndarray
    n_node_samples: np.ndarray
    weighted_n_node_samples: np.ndarray
    n_classes: np.ndarray
    node_count: int
    n_leaves: int
    max_depth: int
    n_features: int
    n_outputs: int
    max_n_classes: int
    _model: Any = field(repr=False)

    @classmethod
    def of(cls, model: Any, nodes: Nodes, missing_left: np.ndarray) -> Self:
        """`model` is the view's own, so that no later fit changes it."""
        number, is_leaf = nodes.shape.preorder, nodes.feature < 0
        widths = model._class_counts() or [1] * nodes.value.shape[1]
        value = np.zeros((len(number), len(widths), max(widths)))
        value[:, np.arange(max(widths)) < np.array(widths)[:, None]] = nodes.value
        arrays = {
            "children_left": np.where(is_leaf, _NO_CHILD, number.take(nodes.left, mode="clip")),
            "children_right": np.where(is_leaf, _NO_CHILD, number[nodes.left + nodes.n_children - 1]),
            "parent": np.where(nodes.shape.parent < 0, -1, number[nodes.shape.parent]),
            "feature": np.where(is_leaf, _UNDEFINED, nodes.feature),
            "threshold": np.select(
                [is_leaf, nodes.threshold == sys.float_info.max], [_UNDEFINED, np.inf], nodes.threshold
            ),
            "missing_go_to_left": missing_left.astype(np.uint8),
            "value": value,
            "impurity": nodes.impurity / nodes.cover,
            "n_node_samples": nodes.n_rows,
            "weighted_n_node_samples": nodes.cover,
        }
        order = np.argsort(number)
        for name, array in arrays.items():
            arrays[name] = array[order]
            arrays[name].flags.writeable = False  # a change here would not reach the model
        return cls(
            **arrays,
            n_classes=np.array(widths),
            node_count=len(number),
            n_leaves=int(is_leaf.sum()),
            max_depth=int(nodes.shape.depth.max()),
            n_features=model.n_features_in_,
            n_outputs=len(widths),
            max_n_classes=max(widths),
            _model=model,
        )

    def apply(self, X: Any) -> np.ndarray:
        """The node in which each row ends."""
        return self._model.apply(X)

    def decision_path(self, X: Any) -> Any:
        """A row of ones for each row of X, at the nodes that it passes through."""
        return self._model.decision_path(X)

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of each row's leaf, without the axis of outputs if there is only one."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> np.ndarray:
        """The root's is 1."""
        shape = self._model._fitted_nodes().shape
        return shape.depth[np.argsort(shape.preorder)] + 1
