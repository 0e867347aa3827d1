"""What the plots share: axes, colours, legends and users' text."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from fastml.tree._export import printable

GUIDE: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 1}
_LONGEST_NAME = 40
_MOST_INSIDE, _MOST_IN_COLUMN, _MOST_IN_LEGEND = 6, 16, 32


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def escape(text: str) -> str:
    """matplotlib would read what lies between dollar signs as a formula."""
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def plain(value: Any) -> str:
    """A name to show as it is. A long one loses its middle, since names often differ only at one end."""
    text, half = printable(value), _LONGEST_NAME // 2
    if len(text) > _LONGEST_NAME:
        text = f"{text[:half]}…{text[1 - half :]}"
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + escape(text)  # a legend would skip "_name"


def counted(names: Iterable[Any], count: int, parameter: str) -> list[Any]:
    listed = list(names)
    if len(listed) != count:
        raise ValueError(f"{parameter} must have {count} names. Got {len(listed)}.")
    return listed


def plain_names(names: Iterable[Any], count: int, parameter: str) -> list[str]:
    return [plain(name) for name in counted(names, count, parameter)]


def column_names(names: Iterable[Any] | None, count: int) -> list[Any]:
    return [f"feature_{column}" for column in range(count)] if names is None else counted(names, count, "feature_names")


def palette(count: int) -> np.ndarray:
    """That many different colours, as rows of RGBA."""
    if count > 40:  # golden steps keep neighbours apart
        return mpl.colormaps["turbo"](0.04 + 0.92 * (np.arange(count) * 0.618034 % 1))
    strong_then_pale, muted = np.r_[0:20:2, 1:20:2], np.r_[0:20:4, 2:20:4, 1:20:4, 3:20:4]
    return np.vstack([mpl.colormaps["tab20"](strong_then_pale), mpl.colormaps["tab20b"](muted)])[:count]


def add_legend(ax: Axes, location: str | None = "best") -> None:
    """It goes beside the axes if it is long or has no location, and is left out if too long to read."""
    count = len(ax.get_legend_handles_labels()[0])
    if legend := ax.get_legend():
        legend.remove()
    if location and 0 < count <= _MOST_INSIDE:
        ax.legend(loc=location, fontsize="small")
    elif 0 < count <= _MOST_IN_LEGEND:
        columns = 1 + (count > _MOST_IN_COLUMN)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, fontsize="small", frameon=False)


def fitted(model: Any, attribute: str, needs: str) -> Any:
    """The attribute, or an error that says what the plot needs."""
    if not hasattr(model, attribute):
        raise TypeError(f"This plot needs {needs}. The {type(model).__name__} given has no {attribute}.")
    return getattr(model, attribute)
