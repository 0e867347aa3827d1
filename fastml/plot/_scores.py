"""How well a classifier did. fastml computes the values, and scikit-learn's displays draw them."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import ConfusionMatrixDisplay, PrecisionRecallDisplay, RocCurveDisplay
from sklearn.utils.multiclass import unique_labels

from fastml import metrics
from fastml._base.targets import place_labels, read_labels
from fastml.plot._canvas import GUIDE, add_legend, axes, palette, plain, plain_names

_MOST_NUMBERED, _MOST_NAMED = 30, 60


def plot_roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve and its area. Call it again with the same `ax` and another `name` to compare models.

    `y_score` is the score of `pos_label`, by default the greater of two labels, or has a column for each label in
    sorted order. Three or more columns give a curve for each class against the rest, unless `pos_label` picks one.
    """
    curves = list(_one_against_rest(y_true, y_score, pos_label, name))
    ax = _curve_axes(ax, len(curves))
    for title, positive, is_positive, scores in curves:
        fpr, tpr, _ = metrics.roc_curve(is_positive, scores, sample_weight=sample_weight)
        RocCurveDisplay(fpr=fpr, tpr=tpr, roc_auc=metrics.auc(fpr, tpr), pos_label=positive).plot(ax, name=title)
    ax.axline((0, 0), (1, 1), **GUIDE)
    add_legend(ax, "lower right")
    return ax


def plot_precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Precision against recall, and the average precision. The arguments are those of plot_roc_curve.

    With one curve, a dashed line marks the precision of guessing.
    """
    curves = list(_one_against_rest(y_true, y_score, pos_label, name))
    ax = _curve_axes(ax, len(curves))
    for title, positive, is_positive, scores in curves:
        precision, recall, _ = metrics.precision_recall_curve(is_positive, scores, sample_weight=sample_weight)
        average = metrics.average_precision_score(is_positive, scores, sample_weight=sample_weight)
        PrecisionRecallDisplay(precision, recall, average_precision=average, pos_label=positive).plot(ax, name=title)
    if len(curves) == 1:
        ax.axhline(precision[0], **GUIDE)
    add_legend(ax, "lower left")
    return ax


def plot_confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    display_labels: Sequence[Any] | None = None,
    sample_weight: Any = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A row for each true label and a column for each predicted one. Past 30 classes, colour replaces the numbers."""
    labels = unique_labels(np.asarray(y_true), np.asarray(y_pred)) if labels is None else labels
    matrix = metrics.confusion_matrix(y_true, y_pred, labels=labels, sample_weight=sample_weight, normalize=normalize)
    count = len(matrix)
    names = plain_names(labels if display_labels is None else display_labels, count, "display_labels")
    longest = max(map(len, names))
    side = min(3.5 + 0.25 * count, 11) + 0.07 * longest
    ax = (
        ConfusionMatrixDisplay(matrix, display_labels=names)
        .plot(
            ax=axes(ax, (side, side)),
            cmap="Blues",
            include_values=count <= _MOST_NUMBERED,
            colorbar=count > _MOST_NUMBERED,
            values_format=",.0f" if not normalize and (matrix % 1 == 0).all() else ".2f",
            xticks_rotation="vertical" if longest * count > 40 and longest > 2 else "horizontal",
            im_kw={"vmin": 0},
            text_kw={"fontsize": "medium" if count <= 6 else "x-small"},
        )
        .ax_
    )
    step = -(-count // _MOST_NAMED)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(range(0, count, step), names[::step])
    return ax


def _curve_axes(ax: Axes | None, n_curves: int) -> Axes:
    ax = axes(ax, (5, 5) if n_curves <= 6 else (10, 5))
    if n_curves > 10:
        ax.set_prop_cycle(color=palette(n_curves))
    return ax


def _one_against_rest(
    y_true: Any, y_score: Any, pos_label: Any, name: str | None
) -> Iterator[tuple[str | None, str | None, np.ndarray, np.ndarray]]:
    """For each curve: its title, a lone curve's positive label, which rows are positive, and their scores."""
    scores = np.atleast_1d(y_score)
    classes, codes = read_labels(y_true, len(scores))
    if len(classes) < 2:
        raise ValueError(f"y_true has only the label {classes.tolist()[0]!r}. A curve needs two or more.")
    is_whole = scores.shape[1:] == (len(classes),)
    if not is_whole and (scores.size != len(scores) or (len(classes) > 2 and pos_label is None)):
        raise ValueError(f"y_score needs a column for each of y_true's {len(classes)} labels. Got {scores.shape}.")
    chosen = [1] if len(classes) == 2 else list(range(len(classes)))
    if pos_label is not None:
        chosen = place_labels(np.array([pos_label], object), classes).tolist()
        if chosen[0] < 0:
            raise ValueError(f"pos_label must be one of {classes.tolist()}. Got {pos_label!r}.")
    for code in chosen:
        words = [name] * (name is not None) + [classes[code]] * (len(chosen) > 1)
        title, positive = ": ".join(map(plain, words)) or None, plain(classes[code]) if len(chosen) == 1 else None
        yield title, positive, codes == code, scores[:, code] if is_whole else scores.ravel()
