"""The ranking pass, from which every curve and every area under one is worked out."""

from typing import NamedTuple

import numpy as np

from fastml._base.threads import team_for
from fastml._native.common.table import Table
from fastml._native.metrics.ranking import Ranking
from fastml.metrics._inputs import check_reals

_LARGEST_EXACT = 2**53


class RankedCounts(NamedTuple):
    """The weight of the negatives and of the positives that score at least each threshold, from the highest down."""

    false: np.ndarray
    true: np.ndarray
    thresholds: np.ndarray


class Areas(NamedTuple):
    negatives: float
    positives: float
    roc: float  # NaN unless there are both
    average_precision: float  # 0 without positives


def ranked_counts(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> RankedCounts:
    return RankedCounts(*ranked_points(positive, scores, weights)[:, 1:])


def ranked_points(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The same as rows of one array, after a first point at an infinite threshold."""
    ranking, distinct = _rank(positive, scores, weights)
    points = ranking.curve()
    if distinct is not None:
        points[2, 1:] = distinct[points[2, 1:].astype(np.intp)]
    return points


def ranked_areas(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Areas:
    negatives, positives, roc, precision = _rank(positive, scores, weights)[0].areas()
    roc = min(roc / negatives / positives, 1.0) if negatives and positives else np.nan
    return Areas(negatives, positives, roc, min(precision / positives, 1.0) if positives else 0.0)


def _rank(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> tuple[Ranking, np.ndarray | None]:
    """Integers that float64 would round are replaced by their places among the distinct ones, which come back too."""
    distinct = None
    if weights is not None and not weights.all():
        check_reals(scores, "y_score")
        positive, scores, weights = (values[weights > 0] for values in (positive, scores, weights))
    if scores.dtype.kind in "iu" and max(int(scores.max()), -int(scores.min())) > _LARGEST_EXACT:
        distinct, scores = np.unique(scores, return_inverse=True)
    weights = weights if weights is None else np.ascontiguousarray(weights)
    flags = np.ascontiguousarray(positive).view(np.uint8)
    ranking = Ranking(flags, Table([scores], np.nan), weights, team_for(None, 4 * len(scores)))
    if not ranking.is_finite:
        check_reals(scores, "y_score")
    return ranking, distinct
