"""What every metric is given: the truth, a prediction of it, and weights."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.entries import checked_sparse
from fastml._base.memory import check_count
from fastml._base.targets import as_array, is_text_series, list_labels, place_labels, read_numbers, read_weights
from fastml._native.common.table import is_readable


def read_pair(y_true: Any, other: Any, name: str, sample_weight: Any) -> tuple[Any, Any, np.ndarray | None]:
    """Both as arrays, with a single column made 1-D. A sparse matrix or a series of text is left as it is."""
    y_true, other = _as_rows(y_true, "y_true"), _as_rows(other, name)
    n_rows = count_rows(y_true)
    if n_rows != count_rows(other):
        raise ValueError(
            f"Found inconsistent numbers of samples: y_true has {n_rows} rows and {name} has {count_rows(other)}."
        )
    if not n_rows:
        raise ValueError("y_true is empty, and a score needs at least 1 sample.")
    check_count(n_rows, "y_true", "samples")
    weights = read_weights(sample_weight, n_rows)
    return y_true, other, weights if weights is None else np.ascontiguousarray(weights)


def count_rows(y: Any) -> int:
    return y.shape[0] if hasattr(y, "shape") else len(y)


def total_weight(y: Any, weights: np.ndarray | None) -> float:
    return count_rows(y) if weights is None else float(weights.sum())


def has_columns(y: Any) -> bool:
    return getattr(y, "ndim", 1) > 1


def as_reals(values: Any, name: str) -> np.ndarray:
    """Numbers that native code can read. Where it meets one that is not finite, call `check_reals`."""
    return values if is_readable(values) else check_reals(values, name)


def check_reals(values: Any, name: str) -> np.ndarray:
    return read_numbers(values, name, count_rows(values), most_dimensions=2)


def read_indicators(y: Any, name: str) -> Any:
    """A boolean matrix, dense or sparse, with a column for each label."""
    if sparse.issparse(y):
        y = sparse.csr_array(checked_sparse(y, name), copy=True)
        y.sum_duplicates()
    else:
        y = as_reals(y, name)
    flags = y != 0
    if y.dtype != bool and (flags != (y == 1)).sum():
        raise ValueError(f"{name} has several columns, so it must hold only 0 and 1. Score other outputs one by one.")
    return flags


def codes_of_columns(classes: np.ndarray, codes: np.ndarray, labels: Any, scores: Any, name: str) -> np.ndarray:
    """Each row's class as a column of the scores, which are by sorted label. One column stands for two classes."""
    if labels is not None:
        labels = np.sort(list_labels(labels))
        places = place_labels(classes, labels)
        if places.min() < 0:
            raise ValueError(f"y_true contains {classes[places < 0].tolist()}, which are not in `labels`.")
        classes, codes = labels, codes if len(labels) == len(classes) else places[codes.astype(np.intp)]
    if len(classes) != (scores.shape[1] if has_columns(scores) else 2):
        raise ValueError(
            f"{name} has shape {np.shape(scores)}, but needs a column for each of the classes {classes.tolist()}. "
            "If y_true lacks some, list them all in `labels`."
        )
    return codes


def is_sorted(labels: Any) -> bool:
    listed = list_labels(labels).tolist()
    return listed == sorted(listed)


def _as_rows(y: Any, name: str) -> Any:
    if type(y) is not np.ndarray:
        if is_text_series(y) or (sparse.issparse(y) and y.ndim == 2 and y.shape[1] > 1):
            return y
        y = as_array(y, name)
    if y.ndim == 1:
        return y
    if y.ndim != 2 or not y.shape[1]:
        raise ValueError(f"{name} must have a value or a row of values for each sample. Got shape {y.shape}.")
    return y[:, 0] if y.shape[1] == 1 else y
