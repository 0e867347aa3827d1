"""Choosing and checking clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import dendrogram
from sklearn.base import BaseEstimator

from fastml._base.numbers import read_matrix
from fastml._base.parameters import Positive, PositiveCount, RandomState, check_value, draw_seed
from fastml._base.targets import read_labels
from fastml.cluster import ChoiceOfK, k_distances
from fastml.metrics import silhouette_samples
from fastml.plot._canvas import GUIDE, add_legend, axes, fitted, plain, plain_names
from fastml.plot._points import class_colours


def plot_elbow(choice: ChoiceOfK, *, ax: Axes | None = None) -> Axes:
    """The inertia and, on a second scale, the mean silhouette for each k of fastml.cluster.choose_k's result."""
    fitted(choice, "elbow", "the result of fastml.cluster.choose_k")
    ax = axes(ax)
    for side, values, title, colour, k, note in (
        (ax, choice.inertia, "Inertia", "C0", choice.elbow, "elbow"),
        (ax.twinx(), choice.silhouette, "Mean silhouette", "C1", choice.best_k, "best"),
    ):
        side.plot(choice.ks, values, ".-", color=colour)
        side.plot(k, values[choice.ks == k], "o", color=colour, markersize=12, fillstyle="none")
        side.set_ylabel(f"{title} ({note} at {k})", color=colour)
    ax.set_xlabel("Number of clusters")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax


def plot_silhouette(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = 10_000,
    random_state: RandomState = 0,
    ax: Axes | None = None,
) -> Axes:
    """The rows' silhouettes, sorted within each cluster, in a sample of at most `sample_size` rows."""
    check_value("sample_size", sample_size, PositiveCount | None)
    check_value("random_state", random_state, RandomState)
    numbers = read_matrix(X)
    classes, codes = read_labels(labels, numbers.values.shape[0])
    values = numbers.values
    if sample_size is not None and sample_size < len(codes):
        rows = np.random.default_rng(draw_seed(random_state)).choice(len(codes), sample_size, replace=False)
        values, codes = numbers.take(rows).values, codes[rows]
        values = values[:, rows] if metric == "precomputed" else values
    scores = silhouette_samples(values, codes, metric=metric)

    ax, colours, top, ticks = axes(ax), class_colours(classes), 0.0, {}
    for code in np.unique(codes):
        band = np.sort(scores[codes == code])[::-1]
        edges = top + np.arange(len(band) + 1)
        ax.fill_betweenx(edges, np.r_[band, band[-1]], step="post", color=colours[code], linewidth=0)
        if len(band) >= len(scores) / 60:  # a thinner band has no room for its name
            ticks[edges.mean()] = plain(classes[code])
        top = edges[-1] + 0.1 * len(scores) / len(classes)
    ax.axvline(scores.mean(), **GUIDE)
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.set(xlabel=f"Silhouette (mean {scores.mean():.2f})", ylabel="Cluster", ylim=(top, -0.01 * top))
    return ax


def plot_k_distances(X: Any, k: int = 5, *, eps: float | None = None, ax: Axes | None = None, **search: Any) -> Axes:
    """The curve of fastml.cluster.k_distances, which takes the other keywords. A line marks `eps`, if given."""
    check_value("eps", eps, Positive | None)
    distances = k_distances(X, k, **search)
    ax = axes(ax)
    ax.plot(distances)
    if eps is not None:
        ax.axhline(eps, label=f"eps = {eps:.3g}: {np.mean(distances <= eps):.1%} are core points", **GUIDE)
        add_legend(ax, "upper left")
    ax.set(xlabel="Rows, sorted", ylabel=f"Least eps for a core point, min_samples={k}")
    return ax


def plot_dendrogram(
    source: Any, *, labels: Sequence[Any] | None = None, max_leaves: int = 40, ax: Axes | None = None, **style: Any
) -> Axes:
    """The last merges of an AgglomerativeClustering, coloured by its clusters, or those of a linkage matrix.

    `labels` names the rows. A leaf that stands for several shows their number in brackets. Other keywords go to
    SciPy's dendrogram.
    """
    check_value("max_leaves", max_leaves, PositiveCount)
    if isinstance(source, BaseEstimator):
        merges = fitted(source, "linkage_matrix_", "a fitted fastml AgglomerativeClustering, or a linkage matrix")
        heights = np.r_[0, merges[:, 2], np.inf]
        style = {"color_threshold": heights[len(heights) - source.n_clusters_]} | style  # the first merge not made
    else:
        merges = np.asarray(source, np.float64)
    names = None if labels is None else plain_names(labels, len(merges) + 1, "labels")
    defaults = {"truncate_mode": "lastp", "p": max_leaves, "orientation": "right", "above_threshold_color": "0.2"}
    style = defaults | {"leaf_font_size": 8} | style

    ax = axes(ax, (7, min(1.5 + 0.15 * min(max_leaves, len(merges)), 40)))
    dendrogram(merges, labels=names, ax=ax, **style)
    (ax.xaxis if style["orientation"] in ("left", "right") else ax.yaxis).set_label_text("Distance")
    return ax
