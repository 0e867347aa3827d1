"""Scores for predicted labels."""

from typing import Any, Literal

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.parameters import ArrayLike, checks_options
from fastml._base.targets import list_labels
from fastml._base.warnings import warn
from fastml.metrics._counts import Outcomes

_NORMALIZED_AXES = {"true": 1, "pred": 0, "all": None}


@checks_options
def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: ArrayLike | range | None = None,
    sample_weight: Any = None,
    normalize: Literal["true", "pred", "all"] | None = None,
) -> np.ndarray:
    """How many rows have each true label (row) and predicted label (column), in sorted order or that of `labels`.

    `normalize` gives shares of each row, of each column or of the whole.
    """
    matrix = Outcomes(y_true, y_pred, sample_weight).matrix(None if labels is None else list_labels(labels))
    if labels is None and len(matrix) == 1:
        warn("A single label was found in y_true and y_pred. Pass all the known `labels` for a matrix of full size.")
    if normalize is not None:
        totals = matrix.sum(axis=_NORMALIZED_AXES[normalize], keepdims=True)
        return matrix / np.where(totals > 0, totals, 1)
    has_whole_weights = sample_weight is not None and np.asarray(sample_weight).dtype.kind in "iub"
    return matrix.astype(np.int64) if has_whole_weights and matrix.max() < 2**63 else matrix


@checks_options
def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> float:
    """The share of rows whose labels are all right; without `normalize`, their number."""
    right, wrong = Outcomes(y_true, y_pred, sample_weight).right_and_wrong()
    return right / (right + wrong) if normalize else float(right)


@checks_options
def balanced_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False) -> float:
    """The mean recall of the classes in y_true. `adjusted` scales it so that chance is 0."""
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    outcomes.require_single_labels()
    counts = outcomes.by_label()
    is_true = counts.true > 0
    recalls = counts.hits[is_true] / counts.true[is_true]
    if len(recalls) < len(is_true):
        warn("y_pred contains classes not in y_true")
    score, chance = float(recalls.sum()) / len(recalls), 1 / len(recalls)
    if not adjusted:
        return score
    if chance == 1:
        warn("With one class in y_true chance is a perfect score, so the adjusted one is NaN.", UndefinedMetricWarning)
        return np.nan
    return (score - chance) / (1 - chance)
