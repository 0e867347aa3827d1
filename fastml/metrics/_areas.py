"""Areas under the ROC and precision-recall curves, and their averages over classes or labels."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.parameters import ArrayLike, Share, checks_options
from fastml._base.targets import read_codes
from fastml._base.warnings import warn
from fastml.metrics._curves import auc, find_positives, one_score_each
from fastml.metrics._inputs import as_reals, codes_of_columns, has_columns, is_sorted, read_indicators, read_pair
from fastml.metrics._ranking import ranked_areas, ranked_points

Average = Literal["micro", "macro", "weighted", "samples"] | None
Weights = np.ndarray | None
Area = Callable[[np.ndarray, np.ndarray, Weights], float]


@checks_options
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average = "macro",
    sample_weight: Any = None,
    max_fpr: Share | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: ArrayLike | range | None = None,
) -> Any:
    """The chance that a positive scores above a negative, with a tie counting half.

    Of two labels, the greater is the positive one.

    average : over several classes or labels. None gives a score for each; "micro" pools them; "macro" is their mean,
        and "weighted" weighs it by their sizes; "samples" ranks the labels within each multilabel row.
    max_fpr : the area up to this false positive rate only, scaled so that chance is still 0.5 (McClish, 1989).
    multi_class : each class against the rest ("ovr"), or against each other ("ovo"; Hand and Till, 2001).
    labels : the sorted classes that the columns of y_score stand for, where y_true lacks some.
    """
    y_true, y_score, weights = read_pair(y_true, y_score, "y_score", sample_weight)
    area = partial(_roc_area, max_fpr or 1)
    if has_columns(y_true):
        return _over_labels(area, read_indicators(y_true, "y_true"), y_score, weights, average)
    classes, codes = read_codes(y_true, None, "y_true")
    if len(classes) <= 2 and not (has_columns(y_score) and y_score.shape[1] > 2):
        return area(codes == 1, one_score_each(y_score), weights)

    _check_multiclass(multi_class, average, max_fpr, labels)
    codes, y_score = codes_of_columns(classes, codes, labels, y_score, "y_score"), as_reals(y_score, "y_score")
    if not abs(y_score.sum(axis=1) - 1).max() <= 1e-5:
        raise ValueError("For multiclass ROC AUC, y_score must hold probabilities that sum up to 1 in each row.")
    if multi_class == "ovo":
        return _over_pairs(area, codes, y_score, weights, average)
    return _over_labels(area, codes[:, None] == np.arange(y_score.shape[1]), y_score, weights, average)


@checks_options
def average_precision_score(
    y_true: Any, y_score: Any, *, average: Average = "macro", pos_label: Any = 1, sample_weight: Any = None
) -> Any:
    """The mean over the positives of the precision at their scores, with no interpolation.

    Several classes are each taken against the rest. `average` is as in `roc_auc_score`.
    """
    y_true, y_score, weights = read_pair(y_true, y_score, "y_score", sample_weight)
    if has_columns(y_true):
        indicators = read_indicators(y_true, "y_true")
    else:
        classes, codes = read_codes(y_true, None, "y_true")
        if len(classes) <= 2:
            return _average_precision(find_positives(classes, codes, pos_label), one_score_each(y_score), weights)
        indicators = codes[:, None] == np.arange(len(classes))
    if pos_label != 1:
        raise ValueError("pos_label is fixed to 1 for multiclass and multilabel y_true. Leave it out.")
    return _over_labels(_average_precision, indicators, y_score, weights, average)


def _roc_area(max_fpr: float, positive: np.ndarray, scores: np.ndarray, weights: Weights) -> float:
    area = ranked_areas(positive, scores, weights).roc
    if area != area:
        warn("Only one class is present in y_true, so ROC AUC is not defined.", UndefinedMetricWarning)
    if area != area or max_fpr == 1:
        return area
    false, true, _ = ranked_points(positive, scores, weights)
    fpr, tpr = false / false[-1], true / true[-1]
    stop = np.searchsorted(fpr, max_fpr, "right")
    last = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    area, chance = auc(np.append(fpr[:stop], max_fpr), np.append(tpr[:stop], last)), max_fpr**2 / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2


def _average_precision(positive: np.ndarray, scores: np.ndarray, weights: Weights) -> float:
    areas = ranked_areas(positive, scores, weights)
    if not areas.positives:
        warn("No positive class found in y_true, so average precision is set to 0.")
    return areas.average_precision


def _check_multiclass(multi_class: str, average: Average, max_fpr: float | None, labels: Any) -> None:
    if multi_class == "raise":
        raise ValueError("With more than two classes, multi_class must be 'ovo' or 'ovr'.")
    if max_fpr not in (None, 1):
        raise ValueError("Partial AUC is not available with more than two classes. Leave out max_fpr.")
    averages = ("macro", "weighted") if multi_class == "ovo" else ("micro", "macro", "weighted", None)
    if average not in averages:
        raise ValueError(f"average must be one of {averages} with multi_class={multi_class!r}. Got {average!r}.")
    if labels is not None and not is_sorted(labels):
        raise ValueError("Parameter 'labels' must be ordered, as a classifier's classes_ and columns are.")


def _over_labels(area: Area, indicators: Any, y_score: Any, weights: Weights, average: Average) -> Any:
    if indicators.shape != getattr(y_score, "shape", None):
        raise ValueError(f"y_score needs a column for each class or label, so a shape of {indicators.shape}.")
    positive, scores = indicators.toarray() if sparse.issparse(indicators) else indicators, as_reals(y_score, "y_score")
    if average == "micro":
        return area(positive.ravel(), scores.ravel(), None if weights is None else weights.repeat(scores.shape[1]))
    sizes = None
    if average == "samples":
        positive, scores, sizes, weights = positive.T, scores.T, weights, None
    elif average == "weighted":
        sizes = positive.sum(axis=0) if weights is None else weights @ positive
    counted = range(scores.shape[1]) if sizes is None else np.flatnonzero(sizes)
    areas = np.array([area(positive[:, k], scores[:, k], weights) for k in counted])
    if average is None:
        return areas
    return float(np.average(areas, weights=None if sizes is None else sizes[counted])) if len(areas) else 0.0


def _over_pairs(area: Area, codes: np.ndarray, scores: np.ndarray, weights: Weights, average: Average) -> float:
    sizes = np.bincount(codes.astype(np.intp), weights)
    members = {k: np.flatnonzero(codes == k) for k in np.flatnonzero(sizes)}
    areas, pair_sizes = [], []
    for a, b in combinations(members, 2):
        rows = np.concatenate([members[a], members[b]])
        is_first, some = np.arange(len(rows)) < len(members[a]), None if weights is None else weights[rows]
        areas.append((area(is_first, scores[rows, a], some) + area(~is_first, scores[rows, b], some)) / 2)
        pair_sizes.append(sizes[a] + sizes[b] if average == "weighted" else 1)
    return (
        float(np.average(np.array(areas), weights=np.array(pair_sizes)))
        if areas
        else area(codes < 0, scores[:, 0], weights)
    )
