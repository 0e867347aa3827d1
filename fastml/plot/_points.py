"""Rows as points in a plane, coloured by a class or by a quantity."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from fastml._base.numbers import read_matrix
from fastml.plot._canvas import palette, plain

_MOST_AS_VECTORS = 5000


def read_plane(X: Any) -> tuple[np.ndarray, list[Any] | None]:
    """The first two columns, and the names of all."""
    numbers = read_matrix(X)
    if numbers.values.shape[1] < 2:
        raise ValueError("This plot needs two columns. Got one.")
    numbers.check_finite()
    points = numbers.values[:, :2]
    return np.asarray(points.toarray() if sparse.issparse(points) else points, np.float64), numbers.names


def class_colours(classes: np.ndarray) -> np.ndarray:
    """DBSCAN's noise, -1 before the clusters 0, 1, ..., is grey, and then nothing else is."""
    if classes[:2].tolist() in ([-1], [-1, 0]):
        colours = palette(len(classes) + 1)
        return np.vstack([[0.75, 0.75, 0.75, 1], colours[np.ptp(colours[:, :3], axis=1) > 0]])[: len(classes)]
    return palette(len(classes))


def point_size(n_points: int) -> float:
    return min(max(12_000 / n_points, 0.5), 24)


def scatter(ax: Axes, points: np.ndarray, colours: np.ndarray | None = None, **style: Any) -> Any:
    """Points shrink as they multiply, and are drawn in random order so that no class hides another."""
    order = np.random.default_rng(0).permutation(len(points))
    defaults: dict[str, Any] = {
        "s": point_size(len(points)),
        "linewidths": 0,
        "rasterized": len(points) > _MOST_AS_VECTORS,
    }
    return ax.scatter(
        points[order, 0], points[order, 1], c=None if colours is None else colours[order], **(defaults | style)
    )


def name_colours(ax: Axes, classes: np.ndarray, colours: np.ndarray) -> None:
    """Gives the legend an entry for each class."""
    for label, colour in zip(classes[:100], colours, strict=False):  # more would not be shown anyway
        ax.plot([], [], "o", color=colour, label=plain(label))
