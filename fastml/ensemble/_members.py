"""The members of an ensemble: our own CART trees, which share one table, or any other estimator."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags

from fastml._base.entries import checked_sparse
from fastml._base.parameters import InvalidParameterError
from fastml._base.tables import check_shape, rows_of
from fastml.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._grove import Grove
from fastml.tree._growth import _CartLimits


class OfMembers:
    """Makes an ensemble a sequence of its `estimators_`."""

    def __len__(self: Any) -> int:
        return len(self.estimators_)

    def __getitem__(self: Any, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        """Otherwise `model or default` would need a fitted model."""
        return True


def tree_like(ensemble: Any, limits: _CartLimits) -> Any:
    """An unfitted tree with these limits."""
    cls = DecisionTreeClassifier if is_classifier(ensemble) else DecisionTreeRegressor
    names = {"criterion", *(field.name for field in fields(_CartLimits))} - {"random_state"}
    return cls(**{name: getattr(limits, name) for name in names})


def is_our_tree(estimator: Any) -> bool:
    """A subclass may fit differently, and class weights would have to be worked out for each member."""
    is_cart = type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)
    return is_cart and getattr(estimator, "class_weight", None) is None


def check_base(ensemble: Any, estimator: Any) -> None:
    kind = "classifier" if is_classifier(ensemble) else "regressor"
    is_estimator = all(hasattr(estimator, name) for name in ("fit", "predict", "get_params", "__sklearn_tags__"))
    if isinstance(estimator, type) or not is_estimator or get_tags(estimator).estimator_type not in (kind, None):
        raise InvalidParameterError(f"The 'estimator' parameter must be a {kind} instance or None. Got {estimator!r}.")
    if is_our_tree(estimator):
        estimator._check_parameters()


def with_input_tags_of(estimator: Any, tags: Tags) -> Tags:
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        inputs = get_tags(estimator).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inputs.allow_nan, inputs.sparse
    return tags


def fitted_tree(ensemble: Any, grove: Grove, classes: list[np.ndarray], columns: np.ndarray | None = None) -> Any:
    """One of an ensemble's trees as an estimator. With `columns`, it takes X[:, columns]."""
    tree, schema, names = clone(ensemble.estimator_), ensemble._schema, ensemble._column_names
    gappy = ensemble._notes.columns_with_gaps
    if columns is not None:
        store = grove.store
        if not np.isin(store.split_feature, columns).all():
            raise ValueError("The model is damaged: a tree splits on a column that it did not draw.")
        feature = np.where(store.feature < 0, -1, np.searchsorted(columns, store.feature)).astype(np.int32)
        grove = grove._replace(store=replace(store, feature=feature, n_categories=store.n_categories[columns]))
        schema, names = schema.of_columns(columns.tolist()), names and [names[column] for column in columns]
        gappy = np.flatnonzero(np.isin(columns, gappy)).tolist()
    tree._schema, tree._column_names, tree.n_features_in_ = schema, names, len(grove.store.n_categories)
    tree.n_outputs_ = ensemble.n_outputs_
    if classes:
        tree._set_classes(classes)
    tree._adopt(grove, gappy)
    return tree


def seeded_clone(estimator: Any, seed: int) -> Any:
    member, random = clone(estimator), np.random.default_rng(seed)
    names = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
    return member.set_params(**{name: int(random.integers(2**31)) for name in names})


class ForeignTable:
    """X as the user gave it, for estimators that read it themselves."""

    def __init__(self, X: Any) -> None:
        self.names = None
        if nw.dependencies.is_into_dataframe(X):
            self.data, self.names = X, nw.from_native(X, eager_only=True).columns
        else:
            self.data = X if sparse.issparse(X) else np.asarray(X)
        self.shape = self.data.shape
        check_shape(self.shape)
        if sparse.issparse(X):
            self.data = checked_sparse(X).asformat("csc" if X.format == "csc" else "csr")

    def take(self, rows: np.ndarray) -> "ForeignTable":
        return ForeignTable(self.part(rows))

    def part(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Any:
        data = self.data
        if columns is not None and not np.array_equal(columns, np.arange(self.shape[1])):
            if self.names is None:
                data = data[:, columns]
            else:  # a column drawn twice needs a second name
                frame, repeats = nw.from_native(data), np.arange(len(columns)) - np.searchsorted(columns, columns)
                chosen = [
                    frame[:, int(column)].alias(f"{self.names[column]}{'+' * repeat}")
                    for column, repeat in zip(columns, repeats, strict=True)
                ]
                data = frame.select(chosen).to_native()
        return rows_of(data, rows)
