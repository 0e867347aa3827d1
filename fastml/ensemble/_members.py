"""The members of an ensemble: our own CART trees, which share one table, or any other estimator."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags

from fastml._base.parameters import InvalidParameterError
from fastml.ensemble._draws import member_state
from fastml.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._grove import Grove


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


def seeded_trees(tree: Any, seeds: np.ndarray) -> Iterator[Any]:
    return (clone(tree).set_params(random_state=member_state(seed)) for seed in seeds)


def fitted_tree(
    ensemble: Any, tree: Any, grove: Grove, classes: list[np.ndarray], columns: np.ndarray | None = None
) -> Any:
    """Make an unfitted `tree` one of an ensemble's. With `columns`, it takes X[:, columns]."""
    schema, names, gappy = ensemble._schema, ensemble._column_names, ensemble._notes.columns_with_gaps
    if columns is not None:
        store = grove.store
        if not np.isin(store.split_feature, columns).all():
            raise ValueError("The model is damaged: a tree splits on a column that it did not draw.")
        feature = np.where(store.feature < 0, -1, np.searchsorted(columns, store.feature)).astype(np.int32)
        grove = grove._replace(store=replace(store, feature=feature, n_categories=store.n_categories[columns]))
        schema, names = schema.of_columns(columns.tolist()), names and [names[column] for column in columns]
        gappy = np.flatnonzero(np.isin(columns, gappy)).tolist()
    tree._schema, tree._column_names, tree.n_features_in_ = schema, names, len(grove.store.n_categories)
    tree.n_outputs_ = len(classes) or len(grove.store.base)
    if classes:
        tree._set_classes(classes)
    tree._adopt(grove, gappy)
    return tree
