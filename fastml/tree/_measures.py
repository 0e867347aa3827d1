"""The measures by which trees choose their splits. Logarithms are to base 2."""

from typing import Any

import numpy as np
from scipy.special import entr

from fastml._base.columns import factorize_objects
from fastml._base.targets import read_labels


def entropy(y: Any) -> float:
    """The entropy of the labels, in bits."""
    return _entropy_of(_labels(y, len(y)))


def gini(y: Any) -> float:
    """The chance that two labels drawn with replacement differ."""
    return float(1 - (_shares(_labels(y, len(y))) ** 2).sum())


def information_gain(column: Any, y: Any) -> float:
    """The entropy that a branch for each of the column's distinct values removes from y. Gaps are one more value."""
    return _gain(_branches(column), _labels(y, len(column)))


def gain_ratio(column: Any, y: Any) -> float:
    """The information gain over the column's own entropy, or 0 for a constant column."""
    branches = _branches(column)
    return _gain(branches, _labels(y, len(branches))) / (_entropy_of(branches) or 1)


def _labels(y: Any, n_rows: int) -> np.ndarray:
    if not n_rows:
        raise ValueError("There are no rows to measure.")
    return read_labels(y, n_rows)[1]


def _branches(column: Any) -> np.ndarray:
    values = np.asarray(column, object)
    if values.ndim != 1:
        raise ValueError(f"Expected a single column, got shape {values.shape}.")
    return factorize_objects(values, "given")[0] + 1


def _gain(branches: np.ndarray, labels: np.ndarray) -> float:
    both = branches * (labels.max() + 1) + labels
    return max(0.0, _entropy_of(labels) + _entropy_of(branches) - _entropy_of(both))


def _shares(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_counts=True)[1] / len(codes)


def _entropy_of(codes: np.ndarray) -> float:
    return float(entr(_shares(codes)).sum() / np.log(2)) + 0.0
