"""Mean errors of predicted numbers, and the log loss of predicted probabilities."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.parameters import ArrayLike, checks_options
from fastml._base.targets import read_codes, read_weights
from fastml._base.threads import team_for
from fastml._base.warnings import warn
from fastml._native.common.table import Table
from fastml._native.metrics.means import sum_errors, sum_log_losses
from fastml.metrics._inputs import (
    as_reals,
    check_reals,
    codes_of_columns,
    has_columns,
    is_sorted,
    read_indicators,
    read_pair,
    total_weight,
)

Multioutput = Literal["raw_values", "uniform_average"] | ArrayLike


class MeanErrors(NamedTuple):
    """For each output."""

    absolute: np.ndarray
    squared: np.ndarray
    variance: np.ndarray  # of the truth


@checks_options
def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Multioutput = "uniform_average"
) -> Any:
    """`multioutput` is "raw_values" for a score per output, "uniform_average" for their mean, or their weights."""
    return _over_outputs(mean_errors(*_read(y_true, y_pred, sample_weight)).squared, multioutput)


@checks_options
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Multioutput = "uniform_average"
) -> Any:
    """The root of each output's `mean_squared_error`, which has the same options."""
    return _over_outputs(np.sqrt(mean_errors(*_read(y_true, y_pred, sample_weight)).squared), multioutput)


@checks_options
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Multioutput = "uniform_average"
) -> Any:
    """The options are those of `mean_squared_error`."""
    return _over_outputs(mean_errors(*_read(y_true, y_pred, sample_weight)).absolute, multioutput)


@checks_options
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Multioutput | Literal["variance_weighted"] | None = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 - mean squared error / variance of y_true.

    With `force_finite`, a constant y_true scores 1 if it is predicted exactly and 0 otherwise. `multioutput` is as in
    `mean_squared_error`, or "variance_weighted".
    """
    truth, predictions, weights = _read(y_true, y_pred, sample_weight)
    _, errors, variances = mean_errors(truth, predictions, weights)
    if len(truth) < 2:
        warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning)
        return np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = 1 - errors / variances
    if force_finite:
        scores = np.where(variances > 0, scores, errors == 0)
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        return _over_outputs(scores, variances if variances.any() else None)
    return _over_outputs(scores, multioutput)


@checks_options
def log_loss(
    y_true: Any,
    y_proba: Any,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: ArrayLike | range | None = None,
) -> float:
    """The mean of -log(the probability given to the true class); without `normalize`, the sum.

    y_proba has a column for each class in sorted order, or is the probability of the greater of two. It is kept
    one rounding error away from 0 and 1. `labels` lists the classes where y_true lacks some. y_true may also be a
    matrix of 0 and 1, and a row's loss is then the sum over the classes that it marks.
    """
    y_true, y_proba, weights = read_pair(y_true, y_proba, "y_proba", sample_weight)
    if labels is not None and not is_sorted(labels):
        warn("The columns of y_proba are taken to be in the sorted order of `labels`, not the order given.")
    y_proba, whole = as_reals(y_proba, "y_proba"), total_weight(y_true, weights)
    if has_columns(y_true):
        classes, (codes, y_proba, weights) = np.arange(y_true.shape[1]), _spread_marks(y_true, y_proba, weights)
    else:
        classes, codes = read_codes(y_true, None, "y_true")
    codes = codes_of_columns(classes, codes, labels, y_proba, "y_proba")
    total, outside, uneven = sum_of_log_losses(codes, y_proba, weights)
    if outside:
        check_reals(y_proba, "y_proba")
        raise ValueError(
            f"y_proba must hold probabilities, but its values run from {y_proba.min()} to {y_proba.max()}."
        )
    if uneven:
        warn("The y_proba values do not sum to one in each row. Make sure to pass probabilities.")
    return total / whole if normalize else total


def sum_of_log_losses(codes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None) -> list[float]:
    least = float(np.finfo(probabilities.dtype if probabilities.dtype.kind == "f" else float).eps)
    team = team_for(None, probabilities.size)
    return sum_log_losses(_table(codes), _table(probabilities), weights, least, team).tolist()


def mean_errors(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> MeanErrors:
    # Measuring from the heaviest row gives a constant column a variance of exactly zero, and any offset none.
    origin = 0 if weights is None else int(weights.argmax())
    sums = sum_errors(_table(truth), _table(predictions), weights, origin, team_for(None, truth.size / 4))
    absolute, squared, shift, squared_shift = sums / total_weight(truth, weights)
    if not math.isfinite(sum(absolute.tolist())):
        check_reals(truth, "y_true")
        check_reals(predictions, "y_pred")
    return MeanErrors(absolute, squared, squared_shift - shift * shift)


def _table(values: np.ndarray) -> Table:
    return Table(values if values.ndim == 2 else [values], np.nan)


def _read(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    y_true, y_pred, weights = read_pair(y_true, y_pred, "y_pred", sample_weight)
    truth, predictions = as_reals(y_true, "y_true"), as_reals(y_pred, "y_pred")
    if truth.shape != predictions.shape:
        raise ValueError(f"y_true and y_pred have different numbers of outputs: {truth.shape} and {predictions.shape}.")
    return truth, predictions, weights


def _spread_marks(y_true: Any, y_proba: np.ndarray, weights: np.ndarray | None) -> tuple[Any, ...]:
    """A row of y_true with several marks counts once for each. One with none is still checked, but has no weight."""
    marks = sparse.coo_array(read_indicators(y_true, "y_true"))
    if marks.nnz == len(y_proba) and (marks.row == np.arange(marks.nnz)).all():
        return marks.col, y_proba, weights
    unmarked = np.setdiff1d(np.arange(len(y_proba)), marks.row)
    weights = np.ones(marks.nnz) if weights is None else weights[marks.row]
    codes, weights = (np.pad(values, (0, len(unmarked))) for values in (marks.col, weights))
    return codes, y_proba[np.append(marks.row, unmarked)], weights


def _over_outputs(scores: np.ndarray, multioutput: Any) -> Any:
    if multioutput is None or isinstance(multioutput, str):
        return scores if multioutput == "raw_values" else float(scores.sum()) / len(scores)
    if len(multioutput) != len(scores):
        raise ValueError(f"multioutput has {len(multioutput)} weights for {len(scores)} outputs.")
    return float(np.average(scores, weights=read_weights(multioutput, len(scores), "multioutput")))
