"""Classification and regression trees (Breiman et al., 1984)."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from scipy import sparse

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import ClassWeight, draw_seed
from fastml._base.tables import read_table
from fastml._base.threads import team_for
from fastml._native.trees.predictor import Link
from fastml.tree._grove import Details, Grove
from fastml.tree._growth import CART_DOC, ClassCriterion, NumberCriterion, _CartLimits, count_features
from fastml.tree._nodes import Nodes
from fastml.tree._nursery import Nursery, Order
from fastml.tree._outputs import CLASS_WEIGHT_DOC, PredictsClasses, PredictsNumbers
from fastml.tree._shape import one_hot_rows
from fastml.tree._single import Notes, _SingleTree

_PARAMETERS_DOC = f"""Parameters
    ----------
    {CART_DOC}
    splitter
        "best" searches each column for its threshold. "random" draws one from the node's range of it, as in extremely
        randomised trees; categories are still split at their best."""


@with_parameters
class _DecisionTree(_SingleTree, _CartLimits):
    splitter: Literal["best", "random"] = "best"

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._details: Details

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. y may have a column for each of several outputs."""
        examples = self._read_examples(read_table(X), y, sample_weight)
        self._learn_columns(examples, self.max_categories)
        n_rows, n_columns = examples.X.shape
        nursery = Nursery(self, self, examples, team_for(self.n_jobs, n_rows * n_columns), n_rows_in_all=n_rows)
        weights = np.ones(n_rows) if examples.weights is None else examples.weights
        self._adopt(nursery.grow(Order(weights, draw_seed(self.random_state))), nursery.columns_with_gaps)
        return self

    def predict_contributions(self, X: Any) -> Any:
        """Each column's Shapley value, and then the bias. They sum to `predict_proba`, or to a regressor's `predict`.

        The shape is (rows, columns + 1), or (rows, classes or targets, columns + 1).
        """
        self._fitted_trees()
        return self._arrange_contributions(self._contributions(self._read(X), 0, 1))

    def _adopt(self, grove: Grove, columns_with_gaps: list[int]) -> None:
        self._trees, self._details = grove
        self._notes = Notes(columns_with_gaps)
        self.max_features_ = count_features(self.max_features, self.n_features_in_)

    def _values(self, X: Any) -> np.ndarray:
        self._fitted_trees()
        return self._sum_leaves(self._read(X), 0, 1, Link.IDENTITY)

    def _ends(self, X: Any) -> sparse.csr_array:
        return one_hot_rows(self._find_leaves(self._read(X), 0, 1), len(self._trees.feature))

    def _fitted_nodes(self) -> Nodes:
        grove = Grove(self._fitted_trees(), self._details)
        if "nodes" not in self._notes.cache:
            self._notes.cache["nodes"] = grove.nodes()
        return self._notes.cache["nodes"]

    def _missing_left(self) -> np.ndarray:
        missing_left = np.zeros(len(self._trees.feature), bool)
        missing_left[self._trees.feature >= 0] = self._trees.missing_left
        return missing_left

    def _keep(self, nodes: Nodes) -> None:
        self._trees, self._details = Grove(self._trees, self._details).pruned_to(nodes)


@with_parameters
class DecisionTreeClassifier(PredictsClasses, _DecisionTree):
    __doc__ = f"""A binary tree with exact splits, on raw tables, arrays or sparse matrices.

    {_PARAMETERS_DOC}
    {CLASS_WEIGHT_DOC}
    """

    criterion: ClassCriterion = "gini"
    class_weight: ClassWeight | list = None


@with_parameters
class DecisionTreeRegressor(PredictsNumbers, _DecisionTree):
    __doc__ = f"""A binary regression tree with exact splits, on raw tables, arrays or sparse matrices.

    {_PARAMETERS_DOC}
    """

    criterion: NumberCriterion = "squared_error"
