"""What a model of two columns predicts across the plane."""

from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from fastml._base.parameters import PositiveCount, check_value
from fastml._base.targets import place_labels, read_labels, read_numbers
from fastml.plot._canvas import add_legend, axes, fitted, plain
from fastml.plot._points import class_colours, name_colours, point_size, read_plane, scatter
from fastml.svm import SVC, LinearSVC

_PADDING = 0.08


def plot_decision_boundary(model: Any, X: Any, y: Any = None, *, resolution: int = 300, ax: Axes | None = None) -> Axes:
    """A fitted model's predictions on a grid around the two columns of X, under the rows coloured by `y`.

    A two-class SVM also shows its margin, and a kernel SVM its support vectors. Behind a Pipeline's other steps,
    those are shown only if X is the training data.
    """
    check_value("resolution", resolution, PositiveCount)
    model = getattr(model, "best_estimator_", model)
    points, names = read_plane(X)
    if np.shape(X)[1] != 2:
        raise ValueError(f"X must have two columns. Got {np.shape(X)[1]}. Fit a model on two, or on PCA(2)'s output.")
    grid, extent = _grid(points, resolution)
    cells = _like(X, grid.reshape(-1, 2), names)
    predicted = fitted(model, "predict", "a model that predicts")(cells)
    if np.size(predicted) != resolution**2:
        raise ValueError("This plot needs a model with a single output.")

    ax = axes(ax, (7.5, 5))
    image = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    draw = _draw_quantities if is_regressor(model) else _draw_classes
    draw(ax, np.reshape(predicted, grid.shape[:2]), points, y, image)
    last = model[-1] if isinstance(model, Pipeline) else model
    if isinstance(last, SVC | LinearSVC) and len(last.classes_) == 2:
        _draw_margin(ax, grid, model.decision_function(cells).reshape(grid.shape[:2]))
    if len(support := _support_vectors(model, last, X, points)):
        _draw_rings(ax, support, 3 * point_size(len(points)) + 6)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    if names is not None:
        ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    add_legend(ax, None)
    return ax


def _grid(points: np.ndarray, resolution: int) -> tuple[np.ndarray, tuple[float, ...]]:
    """The cells' centres as (row, column, coordinate), and the outer edges."""
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, _PADDING * (high - low), 0.5)
    edges = np.linspace(low - padding, high + padding, resolution + 1)
    centres = (edges[:-1] + edges[1:]) / 2
    return np.stack(np.meshgrid(*centres.T), axis=-1), tuple(edges[[0, -1]].T.ravel())


def _like(X: Any, rows: np.ndarray, names: list[Any] | None) -> Any:
    """A model that was fitted on a table expects a table."""
    if not nw.dependencies.is_into_dataframe(X):
        return rows
    return nw.from_dict(dict(zip(names or (), rows.T, strict=True)), backend=nw.get_native_namespace(X)).to_native()


def _draw_classes(ax: Axes, predicted: np.ndarray, points: np.ndarray, y: Any, image: dict[str, Any]) -> None:
    found, regions = read_labels(predicted.ravel(), predicted.size)
    given, codes = (found, None) if y is None else read_labels(y, len(points))
    classes = np.array(sorted({*found.tolist(), *given.tolist()}), object)
    colours = class_colours(classes)
    ax.imshow(colours[place_labels(found, classes)][regions.reshape(predicted.shape)], alpha=0.25, **image)
    if codes is None:
        scatter(ax, points, color="0.3")
    else:
        scatter(ax, points, colours[place_labels(given, classes)][codes], **_outline(points))
    name_colours(ax, classes, colours)


def _draw_quantities(ax: Axes, predicted: np.ndarray, points: np.ndarray, y: Any, image: dict[str, Any]) -> None:
    scale = Normalize()
    if y is None:
        scatter(ax, points, color="0.3")
    else:
        values = read_numbers(y, "y", len(points))
        scale.autoscale(np.r_[values, predicted.ravel()])
        scatter(ax, points, values, norm=scale, **_outline(points))
    ax.figure.colorbar(ax.imshow(predicted, norm=scale, **image), ax=ax)


def _outline(points: np.ndarray) -> dict[str, Any]:
    """A rim sets points off from their background, but would swallow small ones."""
    return {"edgecolors": "white", "linewidths": point_size(len(points)) / 50}


def _draw_margin(ax: Axes, grid: np.ndarray, decisions: np.ndarray) -> None:
    styles = ["--", "-", "--"]
    ax.contour(grid[..., 0], grid[..., 1], decisions, [-1, 0, 1], colors="k", linestyles=styles, linewidths=1)
    ax.plot([], [], "k--", linewidth=1, label="margin")


def _draw_rings(ax: Axes, support: np.ndarray, size: float) -> None:
    x, y = support.T
    ax.scatter(x, y, size, facecolors="none", edgecolors="k", linewidths=0.6, label="support vector")


def _support_vectors(model: Any, last: Any, X: Any, points: np.ndarray) -> np.ndarray:
    """In the units of X."""
    vectors = _dense(getattr(last, "support_vectors_", points[:0]))
    if model is last or len(model) == 1 or not len(vectors):
        return vectors
    if last.support_.max() < len(points) and np.allclose(_dense(model[:-1].transform(X))[last.support_], vectors):
        return points[last.support_]
    return points[:0]


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
