"""ROC and precision-recall curves."""

from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.parameters import checks_options
from fastml._base.targets import read_codes
from fastml._base.warnings import warn
from fastml._native.metrics.ranking import drop_straight
from fastml.metrics._inputs import as_reals, has_columns, read_pair
from fastml.metrics._ranking import ranked_points

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]


@checks_options
def roc_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = True
) -> Curve:
    """(false positive rates, true positive rates, thresholds), for calling a row positive from each threshold up.

    The thresholds fall from infinity through the distinct scores. `drop_intermediate` leaves out points that lie
    evenly between their neighbours. `pos_label` is needed unless the labels are 0 and 1, or -1 and 1.
    """
    points = _points(y_true, y_score, pos_label, sample_weight)[0]
    false, true, thresholds = drop_straight(points, is_roc=True) if drop_intermediate else points
    return _rate(false, "negative"), _rate(true, "positive"), thresholds.copy()


@checks_options
def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = False
) -> Curve:
    """(precisions, recalls, thresholds), for calling a row positive from each distinct score up.

    The thresholds rise, and a last precision of 1 and recall of 0 have none. `drop_intermediate` leaves out points
    with the same recall as both neighbours. `pos_label` is needed unless the labels are 0 and 1, or -1 and 1.
    """
    points, dtype = _points(y_true, y_score, pos_label, sample_weight)
    false, true, thresholds = (drop_straight(points, is_roc=False) if drop_intermediate else points)[:, ::-1]
    precision = true + false
    np.divide(true[:-1], precision[:-1], out=precision[:-1])
    precision[-1] = 1
    if not true[0]:
        warn("No positive class found in y_true, so recall is set to one for all thresholds.")
    recall = true / true[0] if true[0] else np.append(np.ones(len(true) - 1), 0)
    return precision, recall, thresholds[:-1].astype(dtype)


def auc(x: Any, y: Any) -> float:
    """The area under a curve, by trapezoids. x may rise or fall."""
    x, y = (np.asarray(values) for values in (x, y))
    if len(x) != len(y) or len(x) < 2 or x.size != len(x) or y.size != len(y):
        raise ValueError(f"x and y must each list the same 2 or more points. Got shapes {x.shape} and {y.shape}.")
    x, y = (as_reals(v.ravel(), name).astype(float, copy=False) for v, name in [(x, "x"), (y, "y")])
    steps = x[1:] - x[:-1]
    is_falling = steps.min() < 0
    if is_falling and steps.max() > 0:
        raise ValueError("x is neither increasing nor decreasing. Sort the points by x.")
    return float((steps * (y[1:] + y[:-1])).sum()) / (-2 if is_falling else 2)


def find_positives(classes: np.ndarray, codes: np.ndarray, pos_label: Any) -> np.ndarray:
    found = classes.tolist()
    if pos_label is None and not (set(found) <= {0, 1} or set(found) <= {-1, 1}):
        raise ValueError(f"y_true takes values in {found} and pos_label is not specified. Say which is positive.")
    pos_label = 1 if pos_label is None else pos_label
    if pos_label not in found and len(found) > 1:
        raise ValueError(f"pos_label={pos_label!r} is not a valid label. It should be one of {found}.")
    return codes == (found.index(pos_label) if pos_label in found else -1)


def one_score_each(y_score: Any) -> np.ndarray:
    if has_columns(y_score):
        raise ValueError(
            f"y_score should be a 1d array, but has shape {y_score.shape}. "
            "Pass the positive class's column, such as predict_proba(X)[:, 1]."
        )
    return as_reals(y_score, "y_score")


def _points(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> tuple[np.ndarray, np.dtype]:
    y_true, y_score, weights = read_pair(y_true, y_score, "y_score", sample_weight)
    if has_columns(y_true):
        raise ValueError("A curve is for one label: multilabel format is not supported. Pass one column of y_true.")
    scores = one_score_each(y_score)
    return ranked_points(find_positives(*read_codes(y_true, None, "y_true"), pos_label), scores, weights), scores.dtype


def _rate(counts: np.ndarray, kind: str) -> np.ndarray:
    if counts[-1]:
        return counts / counts[-1]
    warn(f"No {kind} samples in y_true, so their rate is NaN.", UndefinedMetricWarning)
    return np.full(len(counts), np.nan)
