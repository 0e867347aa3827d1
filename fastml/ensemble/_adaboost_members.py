"""Fits and consults AdaBoost's members. The fitted state is kept on the model, so that it is saved with it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from fastml._base.examples import Examples
from fastml._base.names import check_columns, record_columns
from fastml._base.threads import team_for
from fastml._native.common.draws import bootstrap_counts
from fastml._native.trees.predictor import Link
from fastml.ensemble._draws import member_seeds, tree_seed
from fastml.ensemble._foreign import ForeignTable, seeded_clone
from fastml.ensemble._members import fitted_tree, seeded_trees
from fastml.tree._grove import Grove
from fastml.tree._nursery import Nursery, Order
from fastml.tree._single import Notes
from fastml.tree._store import TreeStore


class Members:
    """A member's predictions are numbers, or positions in the model's `classes_`."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.fitted: list[Any] = []

    def prepare(self, examples: Examples) -> None:
        raise NotImplementedError

    def fit_next(self, weights: np.ndarray, seed: int, *, resample: bool) -> np.ndarray:
        """Fit one more member, and return its predictions for the training rows."""
        raise NotImplementedError

    def drop_last(self) -> None:
        self.fitted.pop()

    def finish(self) -> None:
        raise NotImplementedError

    def estimators(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def predictions(self, X: Any) -> Iterator[np.ndarray]:
        """Member by member."""
        raise NotImplementedError

    def votes(self, X: Any, shares: np.ndarray) -> np.ndarray:
        """The total share of the members that predict each class."""
        classes = np.arange(self.model.n_classes_)
        ballots = zip(self.predictions(X), shares, strict=False)
        return np.asarray(sum(share * (labels[:, None] == classes) for labels, share in ballots))


def _resample(weights: np.ndarray, seed: int) -> np.ndarray:
    return bootstrap_counts(seed, len(weights), len(weights), np.cumsum(weights))


class TreeMembers(Members):
    """Our CART trees, all grown on one ranked table and kept in one store."""

    def prepare(self, examples: Examples) -> None:
        self.model._learn_columns(examples, self.model.estimator_.max_categories)
        self.team = team_for(self.model.n_jobs, examples.X.shape[0] * examples.X.shape[1])
        self.nursery = Nursery(self.model, self.model.estimator_, examples, self.team)
        self.nursery.table.read_all()

    def fit_next(self, weights: np.ndarray, seed: int, *, resample: bool) -> np.ndarray:
        grove = self.nursery.grow(Order(_resample(weights, seed) if resample else weights, tree_seed(seed)))
        self.fitted.append(grove)
        leaves = grove.store.predictor.apply(self.nursery.table, 0, 1, self.team)
        return self._node_predictions(grove.store)[leaves[:, 0]]

    def finish(self) -> None:
        self.model._trees, self.model._details = Grove.join(self.fitted, self.team)
        self.model._notes = Notes(self.nursery.columns_with_gaps)

    def estimators(self) -> tuple[Any, ...]:
        model = self.model
        if "estimators" not in model._notes.cache:
            grove = Grove(model._trees, model._details)
            model._notes.cache["estimators"] = tuple(
                fitted_tree(model, unfitted, grove.tree(index), model._all_classes())
                for index, unfitted in enumerate(
                    seeded_trees(model.estimator_, member_seeds(model._seed, grove.store.n_trees))
                )
            )
        return model._notes.cache["estimators"]

    def predictions(self, X: Any) -> Iterator[np.ndarray]:
        outcomes = self._node_predictions(self.model._trees)
        for _, leaves in self.model._leaves_in_batches(self.model._read(X)):
            yield from outcomes[leaves.T]

    def votes(self, X: Any, shares: np.ndarray) -> np.ndarray:
        """From a copy of the trees whose leaves hold their votes."""
        store, cache, table = self.model._trees, self.model._notes.cache, self.model._read(X)
        if "voters" not in cache:
            leaf_shares = np.repeat(shares[: store.n_trees], np.diff(store.roots) // 2 + 1)[:, None]
            ballots = self._node_predictions(store)[store.feature < 0, None] == np.arange(self.model.n_classes_)
            cache["voters"] = replace(
                store, value=ballots * leaf_shares, value_row=np.arange(len(ballots), dtype=np.int32)
            )
        team = self.model._prediction_team(table, store.n_trees)
        votes = cache["voters"].predictor.predict(table, 0, store.n_trees, Link.IDENTITY, None, team)
        self.model._check_finite(table)
        return votes

    def _node_predictions(self, store: TreeStore) -> np.ndarray:
        outcomes = store.value.argmax(axis=1) if self.model._class_counts() else store.value[:, 0]
        return store.at_leaves(outcomes[store.value_row])


class ForeignMembers(Members):
    """Copies of any other estimator."""

    def prepare(self, examples: Examples) -> None:
        self.X: Any = examples.X
        self.y = self.model._from_numbers(examples.y)
        record_columns(self.model, self.X.shape[1], self.X.names)

    def fit_next(self, weights: np.ndarray, seed: int, *, resample: bool) -> np.ndarray:
        member = seeded_clone(self.model.estimator_, seed)
        if resample or not has_fit_parameter(member, "sample_weight"):
            rows = np.repeat(np.arange(len(weights)), _resample(weights, seed).astype(int))
            member.fit(self.X.part(rows), self.y[rows])
        else:
            member.fit(self.X.data, self.y, sample_weight=weights.copy())
        self.fitted.append(member)
        return self._predict(member, self.X.data)

    def finish(self) -> None:
        self.model._foreign_members_ = self.fitted

    def estimators(self) -> tuple[Any, ...]:
        return tuple(self.model._foreign_members_)

    def predictions(self, X: Any) -> Iterator[np.ndarray]:
        table = ForeignTable(X)
        check_columns(self.model, table.shape[1], table.names)
        return (self._predict(member, table.data) for member in self.model._foreign_members_)

    def _predict(self, member: Any, X: Any) -> np.ndarray:
        predictions = np.ravel(member.predict(X))
        return np.searchsorted(self.model.classes_, predictions) if self.model._class_counts() else predictions
