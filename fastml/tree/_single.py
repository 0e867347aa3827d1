"""What the four single trees share: inspection and pruning."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch

from fastml._base.estimator import with_parameters
from fastml._base.state import Part
from fastml._base.targets import read_weights
from fastml.tree._growth import _Limits
from fastml.tree._nodes import Nodes
from fastml.tree._outputs import Outputs
from fastml.tree._pruning import cost_complexity_path, no_help_on
from fastml.tree._view import Tree


@dataclass(frozen=True, eq=False)
class Notes(Part, saved_name="notes"):
    """What describing a model needs beyond its trees."""

    columns_with_gaps: list[int]
    cache: dict[str, Any] = field(default_factory=dict)

    def saved_fields(self) -> dict[str, Any]:
        return {"columns_with_gaps": self.columns_with_gaps}


@with_parameters
class _SingleTree(Outputs, _Limits):
    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._notes: Notes

    @property
    def tree_(self) -> Tree:
        """The fitted tree, in scikit-learn's arrays."""
        nodes = self._fitted_nodes()
        if "tree" not in self._notes.cache:
            model = self._copy(cache={"nodes": nodes})
            model.__dict__.pop("feature_names_in_", None)  # a view takes bare arrays without a warning
            self._notes.cache["tree"] = Tree.of(model, nodes, self._missing_left())
        return self._notes.cache["tree"]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity."""
        nodes = self._fitted_nodes()
        gains = np.bincount(nodes.feature + 1, nodes.gain, self.n_features_in_ + 1)[1:]
        return gains / (gains.sum() or 1)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(self._fitted_nodes().shape.depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(self._fitted_nodes().feature < 0))

    def apply(self, X: Any) -> np.ndarray:
        """The node of `tree_` in which each row ends, or in which most of it does."""
        number, ends = self._fitted_nodes().shape.preorder, self._ends(X)
        return number[ends.indices if ends.nnz == ends.shape[0] else ends.argmax(axis=1)]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A row of ones for each row of X, at the nodes of `tree_` that it passes through."""
        shape = self._fitted_nodes().shape
        return renumber_paths(shape.paths(self._ends(X)), shape.preorder)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which a tree grown on this data loses splits, and its leaves' `impurities` after each."""
        return cost_complexity_path(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._fitted_nodes())

    def prune(self, X_val: Any, y_val: Any, sample_weight: Any = None) -> Self:
        """Reduced-error pruning: a copy without the splits that do not help on these held-out rows.

        The error is misclassification, or squared error. This model stays as it is.
        """
        nodes, ends = self._fitted_nodes(), self._ends(X_val)
        weights = read_weights(sample_weight, ends.shape[0])
        marked = no_help_on(nodes, ends, self._read_held_out(y_val, ends.shape[0]), self._class_counts(), weights)
        pruned = self._copy(cache={})
        pruned._keep(nodes.collapse(marked))
        return pruned

    def _copy(self, cache: dict[str, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _notes=Notes(self._notes.columns_with_gaps, cache))
        return twin

    def _fitted_nodes(self) -> Nodes:
        raise NotImplementedError

    def _missing_left(self) -> np.ndarray:
        """For each node."""
        raise NotImplementedError

    def _ends(self, X: Any) -> sparse.csr_array:
        """The share of each row that ends in each node."""
        raise NotImplementedError

    def _keep(self, nodes: Nodes) -> None:
        """Become this pruned tree."""
        raise NotImplementedError


def renumber_paths(paths: sparse.csr_array, numbers: np.ndarray) -> sparse.csr_matrix:
    renumbered = sparse.csr_matrix((np.ones(paths.nnz, np.int64), numbers[paths.indices], paths.indptr), paths.shape)
    renumbered.sort_indices()
    return renumbered
