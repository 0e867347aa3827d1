"""Which of a tree's nodes get a box, and where the boxes go."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fastml.tree._nodes import Nodes

_AUTO_DEPTH, _AUTO_ENDS = 6, 24
_GAP_ACROSS, _GAP_DOWN = 3.0, 1.1  # in font sizes
_LARGEST_INCHES = 60


@dataclass
class Box:
    node: int | None  # None stands for the branches left out
    depth: int
    n_left_out: int = 0
    children: list[int] = field(default_factory=list)


def choose_boxes(nodes: Nodes, max_depth: int | str | None, max_branches: int | None) -> list[Box]:
    """In breadth-first order."""
    boxes, start, n_ends = [Box(0, 0)], 0, 1
    while start < len(boxes) and (depth := boxes[start].depth) != (_AUTO_DEPTH if max_depth == "auto" else max_depth):
        families = [(box, _branches(nodes, box, max_branches)) for box in boxes[start:]]
        n_ends += sum(len(children) - 1 for _, children in families if children)
        if max_depth == "auto" and depth > 0 and n_ends > _AUTO_ENDS:
            break
        start = len(boxes)
        for box, children in families:
            box.children = list(range(len(boxes), len(boxes) + len(children)))
            boxes += children
    return boxes


def _branches(nodes: Nodes, box: Box, most: int | None) -> list[Box]:
    if box.node is None:
        return []
    children = nodes.left[box.node] + np.arange(nodes.n_children[box.node])
    kept = np.sort(children[np.argsort(-nodes.cover[children], kind="stable")[:most]])
    rest = [Box(None, box.depth + 1, len(children) - len(kept))] * (len(kept) < len(children))
    return [Box(child, box.depth + 1) for child in kept.tolist()] + rest


def arrange(ax: Axes, boxes: list[Box], texts: list[Any]) -> np.ndarray:
    """Places the boxes and joins them, in units of points. Returns the width and height of the whole."""
    sizes = np.array([text.get_window_extent().size for text in texts]) * 72 / ax.figure.dpi
    across, down = np.array([_GAP_ACROSS, _GAP_DOWN]) * texts[0].get_size()
    depths = np.array([box.depth for box in boxes])
    widths = np.zeros(depths.max() + 1)
    np.maximum.at(widths, depths, sizes[:, 0] + across)
    x = (np.cumsum(widths) - widths)[depths]
    y, height = _stack(boxes, sizes[:, 1] + down)
    for text, *position in zip(texts, x, y, strict=True):
        text.set_position(position)
    elbows = [
        [
            (x[parent], y[parent]),
            (x[child] - across / 2, y[parent]),
            (x[child] - across / 2, y[child]),
            (x[child], y[child]),
        ]
        for parent, box in enumerate(boxes)
        for child in box.children
    ]
    ax.add_collection(LineCollection(elbows, colors="0.5", linewidths=0.8))
    ax.set(xlim=(-across / 2, widths.sum() - across / 2), ylim=(height, 0))
    ax.set_axis_off()
    return np.array([widths.sum(), height])


def _stack(boxes: list[Box], heights: np.ndarray) -> tuple[np.ndarray, float]:
    """Each subtree gets a band of its own, with its root in the middle. Returns the middles, and the total height."""
    bands, middles = heights.copy(), np.empty(len(boxes))
    for number, box in reversed(list(enumerate(boxes))):
        bands[number] = max(heights[number], bands[box.children].sum())
    middles[0] = bands[0] / 2
    for number, box in enumerate(boxes):
        inner = bands[box.children]
        middles[box.children] = middles[number] - inner.sum() / 2 + np.cumsum(inner) - inner / 2
    return middles, bands[0]


def size_figure(ax: Any, size: np.ndarray) -> None:
    ax.figure.set_layout_engine("none")
    ax.figure.set_size_inches(size / max(72, size.max() / _LARGEST_INCHES))
    ax.set_position((0, 0, 1, 1))


def shrink_to_fit(ax: Any, texts: list[Any], size: np.ndarray) -> None:
    scale = min(1, *ax.bbox.size * 72 / ax.figure.dpi / size)
    for text in texts:
        text.set_size(max(1, text.get_size() * scale))
