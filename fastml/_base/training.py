"""Rows of numbers with their targets and weights. A row of weight zero is dropped, so that it leaves no trace."""

from typing import Any, NamedTuple

import numpy as np

from fastml._base.names import record_columns
from fastml._base.numbers import Numbers, read_matrix
from fastml._base.targets import (
    agree_on_classes,
    class_factors,
    drop_absent_classes,
    read_labels,
    read_targets,
    read_weights,
)


class Training(NamedTuple):
    numbers: Numbers
    y: np.ndarray
    weights: np.ndarray | None
    rows: np.ndarray | None  # the numbers of those kept, unless all were
    n_given: int
    class_factors: Any = None


def read_regression(
    model: Any, X: Any, y: Any, sample_weight: Any, *, one_output: bool = False, mapped: bool = False
) -> Training:
    """y gets a column for each output."""
    numbers = read_matrix(X, any_order=True, mapped=mapped)
    n_rows = numbers.values.shape[0]
    targets = read_targets(y, n_rows, warn_of_column=one_output)
    if one_output and targets.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has shape {targets.shape}. Use sklearn.multioutput.MultiOutputRegressor."
        )
    return _with_weight(model, numbers, targets, read_weights(sample_weight, n_rows))


def read_classification(model: Any, X: Any, y: Any, sample_weight: Any, *, mapped: bool = False) -> Training:
    """y becomes positions in the model's `classes_`, and the weights take in its `class_weight`."""
    numbers = read_matrix(X, any_order=True, mapped=mapped)
    classes, labels = agree_on_classes(*read_labels(y, numbers.values.shape[0]))
    weights, factors = read_weights(sample_weight, len(labels)), np.ones(len(classes))
    if model.class_weight is not None:
        factors = class_factors(model.class_weight, classes, labels, weights)
        weights = read_weights(factors[labels] * (1 if weights is None else weights), len(labels), "class_weight")
    training = _with_weight(model, numbers, labels, weights)
    present, labels = drop_absent_classes(np.arange(len(classes)), training.y)
    model.classes_ = classes[present]
    if len(model.classes_) < 2:
        raise ValueError(
            f"{type(model).__name__} needs at least 2 classes, but the rows with any weight have only one class: "
            f"{model.classes_.tolist()[0]!r}."
        )
    return training._replace(y=labels, class_factors=factors[present])


def read_unlabelled(model: Any, X: Any, sample_weight: Any, *, mapped: bool = False) -> tuple[Numbers, Training]:
    """All the rows, and those that have weight."""
    numbers = read_matrix(X, mapped=mapped)
    n_rows = numbers.values.shape[0]
    return numbers, _with_weight(model, numbers, np.empty((n_rows, 0)), read_weights(sample_weight, n_rows))


def _with_weight(model: Any, numbers: Numbers, y: np.ndarray, weights: np.ndarray | None) -> Training:
    record_columns(model, numbers.values.shape[1], numbers.names)
    if weights is None or weights.all():
        return Training(numbers, y, None if weights is None else np.ascontiguousarray(weights), None, len(y))
    rows = np.flatnonzero(weights)
    return Training(numbers.take(rows), y[rows], weights[rows], rows, len(y))
