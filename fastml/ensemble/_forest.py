"""Random forests (Breiman, 2001)."""

from dataclasses import fields
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.parameters import ClassWeight, InvalidParameterError
from fastml._base.peers import peers
from fastml._base.tables import read_table
from fastml._base.targets import class_factors
from fastml.ensemble._averaging import AVERAGING_DOC, _Averaging
from fastml.ensemble._peer_forest import check_mixed
from fastml.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._growth import CART_DOC, ClassCriterion, MaxFeatures, NumberCriterion, TwoOrMore, _CartLimits
from fastml.tree._outputs import CLASS_WEIGHT_DOC, PredictsClasses, PredictsNumbers
from fastml.tree._single import renumber_paths

FOREST_BINS = 96
_PARAMETERS_DOC = f"""Parameters
    ----------
    {AVERAGING_DOC}
    {CART_DOC}"""


@with_parameters
class _Forest(_Averaging, _CartLimits):
    max_bins: TwoOrMore | None = FOREST_BINS

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. y may have a column for each of several outputs."""
        if self.max_samples is not None and not self.bootstrap:
            raise InvalidParameterError("max_samples needs bootstrap=True.")
        if self.oob_score and peers().size > 1:
            raise InvalidParameterError("A distributed forest has no oob_score. Use `score` on held-out rows.")
        table = read_table(X)
        examples, kept = self._begin_fit(table, y, sample_weight)
        if peers().size > 1:
            check_mixed(examples, self._all_classes())
        self._plan_draws(examples, table.shape[1], columns_replaced=False)
        self.estimator_ = self.estimator
        self._grow_trees(examples, kept)
        if self.oob_score:
            self._score_out_of_bag(table, examples)
        return self

    @property
    def estimator(self) -> Any:
        """The unfitted tree that the members are copies of."""
        cls = DecisionTreeClassifier if is_classifier(self) else DecisionTreeRegressor
        names = {"criterion", *(field.name for field in fields(_CartLimits))} - {"random_state"}
        return cls(**{name: getattr(self, name) for name in names})

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The trees, as estimators of their own."""
        return self._tree_estimators()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity, averaged over the trees."""
        store = self._fitted_trees()
        tree_of_split = np.repeat(np.arange(store.n_trees), np.diff(store.roots) // 2)
        totals = np.bincount(tree_of_split, store.gain, store.n_trees)
        shares = store.sum_by_feature(store.gain / np.where(totals > 0, totals, 1)[tree_of_split])
        return shares / (shares.sum() or 1)

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree, numbered as in that tree's `tree_`."""
        return self._numbered_leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Ones at the nodes that each row passes through, and where each tree's nodes start."""
        store = self._fitted_trees()
        numbers = store.shape.preorder + np.repeat(store.roots[:-1], np.diff(store.roots))
        return renumber_paths(store.shape.paths(self._leaf_matrix(X)), numbers), store.roots.copy()

    def proximity(self, X: Any, Y: Any = None) -> sparse.csr_matrix:
        """The share of the trees in which a row of X reaches the same leaf as a row of Y, or else of X."""
        leaves = self._leaf_matrix(X)
        others = leaves if Y is None else self._leaf_matrix(Y)
        shared = sparse.csr_matrix(leaves @ others.T)
        shared.data /= self._trees.n_trees
        return shared

    def _leaf_matrix(self, X: Any, *, out_of_bag: bool = False) -> sparse.csr_array:
        self._fitted_trees()
        first, *others = self._leaves_reached(self._read(X), out_of_bag=out_of_bag)
        return sum(others, first)


@with_parameters
class RandomForestClassifier(PredictsClasses, _Forest):
    __doc__ = f"""The average of deep trees on bootstrap samples, on raw tables, arrays or sparse matrices.

    {_PARAMETERS_DOC}
    {CLASS_WEIGHT_DOC} "balanced_subsample" balances each
        tree's own sample.
    """

    criterion: ClassCriterion = "gini"
    max_features: MaxFeatures = "sqrt"
    class_weight: ClassWeight | Literal["balanced_subsample"] | list = None

    def _class_weights(self) -> list[Any]:
        return [None] * self.n_outputs_ if self.class_weight == "balanced_subsample" else super()._class_weights()

    def _member_weights(self, member: int, examples: Examples) -> np.ndarray:
        weights = drawn = super()._member_weights(member, examples)
        if self.class_weight == "balanced_subsample":
            for classes, labels in zip(self._all_classes(), examples.y.T, strict=True):
                weights = weights * class_factors("balanced", classes, labels, drawn)[labels]
        return weights


@with_parameters
class RandomForestRegressor(PredictsNumbers, _Forest):
    __doc__ = f"""The average of deep regression trees on bootstrap samples, on raw tables, arrays or sparse matrices.

    {_PARAMETERS_DOC}
    """

    criterion: NumberCriterion = "squared_error"
    max_features: MaxFeatures = 1.0
