"""A tree as boxes, growing from left to right so that long names and many branches have room."""

import textwrap
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from fastml._base.parameters import Advice, Count, Positive, PositiveCount, check_value
from fastml.plot._canvas import axes, escape, palette
from fastml.plot._tree_layout import Box, arrange, choose_boxes, shrink_to_fit, size_figure
from fastml.plot._tree_words import BoostedWording, wording_of
from fastml.tree._export import Wording

_LINE_LENGTH, _MOST_LINES = 32, 3
_FONT_SIZE = 9


def plot_tree(
    model: Any,
    index: int | None = None,
    *,
    max_depth: int | Literal["auto"] | None = "auto",
    max_branches: int | None = 12,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: Literal["all"] = "all",
    filled: bool = True,
    rounded: bool = True,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    precision: int = 3,
    fontsize: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Any single tree, or tree number `index` of a forest, a bagged or AdaBoost model, or a boosted one.

    A box says what leads to it, what it predicts and how many rows reach it, or with `proportion` what share.
    `max_depth="auto"` draws as many levels as stay readable, and None draws all. A split shows its `max_branches`
    heaviest branches. A new figure is sized to the tree; in a given `ax` the text shrinks to fit.
    """
    check_value("index", index, Count | None)
    check_value("max_depth", max_depth, Count | Literal["auto"] | None)
    check_value("max_branches", max_branches, PositiveCount | None)
    check_value("label", label, Annotated[Literal["all"], Advice("Lower max_depth or precision for less text.")])
    check_value("precision", precision, Count)
    check_value("fontsize", fontsize, Positive | None)
    class_names = None if isinstance(class_names, bool) else class_names  # classes are always named
    wording = wording_of(model, index, feature_names, class_names, precision)
    if impurity and isinstance(wording, BoostedWording):
        raise ValueError("A boosted tree has no impurity; its splits show their gain. Leave out impurity.")
    boxes = choose_boxes(wording.nodes, max_depth, max_branches)

    is_new, ax = ax is None, axes(ax)
    captions, colours = _Captions(wording, impurity, node_ids, proportion), _colours(wording)
    fills = [colours[box.node] if filled and box.node is not None else "white" for box in boxes]
    texts = _write_boxes(ax, list(map(captions.of, boxes)), fills, rounded, fontsize or _FONT_SIZE)
    size = arrange(ax, boxes, texts)
    if is_new:
        size_figure(ax, size)
    if fontsize is None:
        shrink_to_fit(ax, texts, size)
    return ax


def _write_boxes(ax: Axes, captions: list[str], fills: list[Any], rounded: bool, size: float) -> list[Any]:
    """All in one place, to be measured."""
    frame = {"boxstyle": "round,pad=0.3" if rounded else "square,pad=0.3", "edgecolor": "0.4", "linewidth": 0.6}
    style: dict[str, Any] = {"va": "center", "color": "black", "size": size, "in_layout": False}
    return [
        ax.text(0, 0, escape(caption), bbox=frame | {"facecolor": fill}, **style)
        for caption, fill in zip(captions, fills, strict=True)
    ]


class _Captions:
    def __init__(self, wording: Wording, impurity: bool, node_ids: bool, proportion: bool) -> None:
        self.wording, self.nodes = wording, wording.nodes
        self.impurity, self.node_ids, self.proportion = impurity, node_ids, proportion
        self.n_leaves = self.nodes.shape.sum_up(self.nodes.feature < 0)

    def of(self, box: Box) -> str:
        node, nodes = box.node, self.nodes
        if node is None:
            return f"… {box.n_left_out:,} more"
        lines = _wrap(self.wording.condition(node)) if node else []
        lines += _wrap(self._outcome(node))
        facts = [f"#{nodes.shape.preorder[node]}"] * self.node_ids + [self._size(node)]
        if self.impurity:
            facts.append(f"impurity {self.wording.number_text(nodes.impurity[node] / nodes.cover[node])}")
        if nodes.feature[node] >= 0 and not box.children:
            facts.append(f"{self.n_leaves[node]:,.0f} leaves …")
        return "\n".join([*lines, ", ".join(facts)])

    def _outcome(self, node: int) -> str:
        share = f" ({self.nodes.value[node].max():.0%})" * _has_classes(self.wording)
        return self.wording.outcome(node, show_weights=False) + share

    def _size(self, node: int) -> str:
        if isinstance(self.wording, BoostedWording):
            cover = self.nodes.cover
            return f"cover {cover[node] / (cover[0] or 1):.1%}" if self.proportion else f"cover {cover[node]:,.1f}"
        rows = self.nodes.n_rows
        return (
            f"{rows[node] / rows[0]:.1%} of rows"
            if self.proportion
            else f"{rows[node]:,} row{'s' * int(rows[node] != 1)}"
        )


def _wrap(text: str) -> list[str]:
    """Too long a text loses its middle, so that a threshold outlasts a long name."""
    lines = textwrap.wrap(text.replace(" >  ", " > "), _LINE_LENGTH, break_on_hyphens=False)
    return lines if len(lines) <= _MOST_LINES + 1 else [lines[0], lines[1] + " …", *lines[-2:]]


def _has_classes(wording: Wording) -> bool:
    """Whether the tree's values are the shares of one output's classes."""
    return not isinstance(wording, BoostedWording) and len(wording.model._class_counts()) == 1


def _colours(wording: Wording) -> np.ndarray:
    """A class's colour, paler where it is less sure, or a scale from the lowest value to the highest."""
    value = wording.nodes.value
    if _has_classes(wording):
        chance = 1 / max(value.shape[1], 2)
        colours, strength = palette(value.shape[1])[value.argmax(axis=1)], (value.max(axis=1) - chance) / (1 - chance)
    else:
        first = np.nan_to_num(value[:, 0])
        offsets = first - (0 if isinstance(wording, BoostedWording) else first[0])
        colours = mpl.colors.to_rgba_array(["tab:blue", "tab:red"])[(offsets > 0).astype(int)]
        strength = np.sqrt(np.abs(offsets) / (np.abs(offsets).max() or 1))
    return 1 - 0.55 * strength.clip(0, 1)[:, None] * (1 - colours)
