"""Prediction and inspection for GradientBoostingClassifier and GradientBoostingRegressor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from fastml._base.estimator import with_parameters
from fastml._base.parameters import InvalidParameterError
from fastml._base.tables import rows_of
from fastml._base.targets import read_numbers
from fastml._native.common.table import Table
from fastml._native.trees.predictor import Link
from fastml.ensemble._classic_losses import ClassicLoss
from fastml.ensemble._gbdt_parameters import _GradientBoostingParameters
from fastml.ensemble._members import OfMembers, fitted_tree
from fastml.tree._cart import DecisionTreeRegressor
from fastml.tree._grove import Details, Grove
from fastml.tree._single import Notes


@with_parameters
class _GradientBoostingModel(OfMembers, _GradientBoostingParameters):
    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._seed: int
            self._leaf_sizes: np.ndarray  # the training rows in each leaf
            self._fits: list[dict[str, Any]]  # for each, its n_rounds, learning_rate, and the limits on its trees
            self._notes: Notes
            self.init_: Any
            self.n_trees_per_iteration_: int
            self.n_estimators_: int

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each of `estimators_`, numbered as in that tree's `tree_`."""
        leaves = self._numbered_leaves(X)
        return leaves.reshape(len(leaves), self.n_estimators_, -1) if is_classifier(self) else leaves

    def predict_contributions(self, X: Any) -> np.ndarray:
        """Each column's share of the raw prediction (TreeSHAP), and last the bias, which takes an `init` model's."""
        contributions = self._contributions(self._read_fitted(X), 0, self._trees.n_trees)
        if (scores := self._init_scores(X)) is not None:
            contributions[..., -1] += scores.reshape(contributions.shape[:-1])
        return contributions

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in the gradients' squared error."""
        store = self._fitted_trees()
        tree_weights = store.totals(store.cover)[store.roots[:-1]]
        gains = store.sum_by_feature(store.gain / np.repeat(tree_weights, np.diff(store.roots) // 2))
        return gains / (gains.sum() or 1)

    @property
    def estimators_(self) -> np.ndarray:
        """A regression tree for each round and output, before the learning rate. Their impurities are not kept."""
        self._fitted_trees()
        if "estimators" not in self._notes.cache:
            self._notes.cache["estimators"] = self._tree_estimators()
        return self._notes.cache["estimators"]

    def _tree_estimators(self) -> np.ndarray:
        store, width = self._trees, self.n_trees_per_iteration_
        fits = [fit for fit in self._fits for _ in range(fit["n_rounds"] * width)]
        rates = np.repeat([fit["learning_rate"] for fit in fits], (np.diff(store.roots) + 1) // 2)
        values = store.value[store.value_row] / np.where(rates > 0, rates, 1)[:, None]
        store = replace(store, value=values, value_row=np.arange(len(values), dtype=np.int32), base=np.zeros(1))
        grove = Grove(store, Details(self._leaf_sizes, np.full(len(values), np.nan), np.empty(0)))
        trees = np.empty(store.n_trees, object)
        for index, fit in enumerate(fits):
            trees[index] = fitted_tree(self, DecisionTreeRegressor(**fit["limits"]), grove.tree(index), [])
        return trees.reshape(-1, width)

    def _loss_class(self) -> type[ClassicLoss]:
        raise NotImplementedError

    def _init_predictions(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _init_scores(self, X: Any, rows: np.ndarray | None = None) -> np.ndarray | None:
        """An `init` model's, in place of the trees' base."""
        if isinstance(self.init_, str | None):
            return None
        predictions = self._init_predictions(rows_of(X, rows))
        predictions = read_numbers(predictions, "the init model's predictions", len(predictions), most_dimensions=2)
        scores = np.ascontiguousarray(self._loss_class().to_scores(predictions.reshape(len(predictions), -1)))
        if scores.shape[1] != self.n_trees_per_iteration_:
            raise InvalidParameterError(f"The init model gives {scores.shape[1]} outputs, which do not match y.")
        return scores

    def _is_sound(self) -> bool:
        n_classes = len(getattr(self, "classes_", ()))
        return super()._is_sound() and (
            not hasattr(self, "_trees") or len(self._trees.base) == (n_classes if n_classes > 2 else 1)
        )

    def _read_fitted(self, X: Any) -> Table:
        self._fitted_trees()
        return self._read(X)

    def _raw(self, X: Any, link: int = Link.IDENTITY) -> np.ndarray:
        return self._sum_leaves(self._read_fitted(X), 0, self._trees.n_trees, link, self._init_scores(X))

    def _staged_raw(self, X: Any) -> Iterator[np.ndarray]:
        table, width, scores = self._read_fitted(X), self.n_trees_per_iteration_, self._init_scores(X)
        for first in range(0, self._trees.n_trees, width):
            scores = self._sum_leaves(table, first, first + width, Link.IDENTITY, scores)
            yield scores.copy()
