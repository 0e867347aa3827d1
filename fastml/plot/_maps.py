"""PCA and t-SNE."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import BaseEstimator

from fastml._base.targets import read_labels, read_numbers
from fastml.plot._canvas import add_legend, axes, fitted
from fastml.plot._points import class_colours, name_colours, read_plane, scatter

_MOST_FLOAT_CLASSES = 20


def plot_explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each principal component's share of the variance, and the running total."""
    shares = fitted(model, "explained_variance_ratio_", "a fitted PCA")
    numbers, is_few = np.arange(1, len(shares) + 1), len(shares) <= 50
    ax = axes(ax)
    ax.bar(numbers, shares, width=0.8 if is_few else 1, label="each")
    ax.plot(numbers, shares.cumsum(), color="C1", marker="." if is_few else None, label=f"total: {shares.sum():.1%}")
    ax.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.03))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, "center right")
    return ax


def plot_embedding(source: Any, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """The first two columns of a map, or of a fitted TSNE's, coloured by `labels`.

    Labels are classes, except that floats get a colour bar unless they are at most 20 whole numbers.
    """
    if isinstance(source, BaseEstimator):
        source = fitted(source, "embedding_", "a fitted TSNE, or points such as the result of PCA's transform")
    points, _ = read_plane(source)
    if labels is None:
        scatter(ax := axes(ax), points)
    elif _is_quantity(np.asarray(labels)):
        values = read_numbers(labels, "labels", len(points))
        ax = axes(ax)
        ax.figure.colorbar(scatter(ax, points, values), ax=ax)
    else:
        classes, codes = read_labels(labels, len(points))
        ax, colours = axes(ax, (8, 6)), class_colours(classes)
        scatter(ax, points, colours[codes])
        name_colours(ax, classes, colours)
        add_legend(ax, None)
    ax.set_aspect("equal", "datalim")
    return ax


def _is_quantity(labels: np.ndarray) -> bool:
    if labels.dtype.kind != "f":
        return False
    distinct = np.unique(labels)
    return len(distinct) > _MOST_FLOAT_CLASSES or bool((distinct != distinct.round()).any())
