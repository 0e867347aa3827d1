"""What a fitted model leans on, and how its training went."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator

from fastml._base.parameters import PositiveCount, check_value
from fastml._base.targets import read_numbers
from fastml.plot._canvas import GUIDE, add_legend, axes, column_names, fitted, plain, plain_names


def plot_importances(
    source: Any, *, feature_names: Sequence[str] | None = None, top: int | None = 20, ax: Axes | None = None
) -> Axes:
    """Bars for the `top` columns by magnitude.

    `source` is a model with `feature_importances_`, the result of scikit-learn's permutation_importance, or a number
    for each column, such as a row of `coef_`.
    """
    check_value("top", top, PositiveCount | None)
    values, names = _importances(source)
    names = column_names(names if feature_names is None else feature_names, len(values))
    order = np.argsort(-np.abs(values), kind="stable")[:top]
    spread = source.importances_std[order] if hasattr(source, "importances_std") else None

    ax = axes(ax, (7, min(1.2 + 0.25 * len(order), 40)))
    ax.barh(range(len(order)), values[order], xerr=spread, color=np.where(values[order] < 0, "C3", "C0").tolist())
    ax.set_yticks(range(len(order)), [plain(names[column]) for column in order])
    cut = f" (top {len(order)} of {len(values):,})" * (len(order) < len(values))
    ax.set(ylim=(len(order) - 0.4, -0.6), xlabel=f"Importance{cut}")
    return ax


def plot_training_curves(
    model: Any, *, metric: str | None = None, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """A boosted model's `metric`, by default its last, on each evaluation set. A line marks `best_iteration`."""
    history = _history(model)
    recorded = list(next(iter(history.values())))
    metric = recorded[-1] if metric is None else metric
    if metric not in recorded:
        raise ValueError(f"metric must be one that the fit recorded, {recorded}. Got {metric!r}.")
    texts = plain_names(history if names is None else names, len(history), "names")

    ax = axes(ax)
    for text, curves in zip(texts, history.values(), strict=True):
        ax.plot(curves[metric], label=text, marker="." if len(curves[metric]) < 20 else None)
    if hasattr(model, "best_iteration"):
        ax.axvline(model.best_iteration, label=f"best round: {model.best_iteration}", **GUIDE)
    ax.set(xlabel="Round", ylabel=plain(metric))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    add_legend(ax)
    return ax


def _history(model: Any) -> dict[str, dict[str, Any]]:
    """Classic gradient boosting records its loss on the rows in the bag, and on any others."""
    if not hasattr(model, "train_score_"):
        return fitted(model, "evals_result", "a fitted XGB or gradient boosting model")()
    curves = {"training": "train_score_", "out of bag": "oob_scores_"}
    return {name: {model.loss: getattr(model, kept)} for name, kept in curves.items() if hasattr(model, kept)}


def _importances(source: Any) -> tuple[np.ndarray, Any]:
    """The values, and any names that come with them."""
    if isinstance(source, BaseEstimator):
        values = fitted(source, "feature_importances_", "a fitted tree model, or numbers such as a row of coef_")
        names = getattr(source, "_column_names", getattr(source, "feature_names_in_", None))
    else:
        values = np.atleast_1d(np.squeeze(np.asarray(getattr(source, "importances_mean", source))))
        names = source.index if hasattr(source, "iloc") and source.ndim == 1 else None
    return read_numbers(values, "importances", len(values)), names
