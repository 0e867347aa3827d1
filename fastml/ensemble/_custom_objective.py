"""A user's own loss, as a function that gives its derivatives."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastml._base.peers import peers
from fastml.ensemble._objectives import Goals, TreeGoal, as_goals


def custom_goals(function: Callable, y: np.ndarray, weights: np.ndarray | None) -> Goals:
    """Weights go to a function that has a `sample_weight` parameter, and otherwise multiply what it returns."""
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if weights is not None and "sample_weight" in inspect.signature(function).parameters:
        function, weights = partial(function, sample_weight=weights.copy()), None

    def at(scores: np.ndarray) -> list[TreeGoal]:
        raw = scores[0, : len(y)] if len(scores) == 1 else scores[:, : len(y)].T
        # The function gets copies, since many work in place.
        returned = function(y.astype(float), raw.copy())
        pairs = np.empty((len(scores), len(y), 2))
        pairs[..., 0], pairs[..., 1] = _read_derivatives(returned, len(y), len(scores))
        if weights is not None:
            pairs *= weights[:, None]
        g, h = pairs[..., 0], pairs[..., 1]
        magnitudes = np.column_stack([abs(g).sum(axis=1), abs(h).sum(axis=1), (g * g).sum(axis=1)])
        goals = as_goals(pairs, magnitudes.tolist())
        if not peers().sum(int((h > 0).any())):
            raise ValueError("The objective's hessian is positive in no row, so no step can be taken. Try ones.")
        return goals

    return at


def _read_derivatives(returned: Any, n_rows: int, n_outputs: int) -> list[np.ndarray]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise ValueError(f"The objective must return (gradient, hessian), but returned a {type(returned).__name__}.")
    shapes, arrays = [(n_rows, n_outputs), (n_rows * n_outputs,)], []
    for name, values in zip(("gradient", "hessian"), returned, strict=True):
        array = np.asarray(values)
        if array.shape not in shapes or array.dtype.kind not in "biuf":
            raise ValueError(
                f"The objective's {name} must be numbers in the raw prediction's shape, {shapes[n_outputs == 1]}. "
                f"Got {array.dtype} in the shape {array.shape}."
            )
        array = array.reshape(n_rows, n_outputs)
        if not np.isfinite(array).all():
            row = np.isfinite(array).all(axis=1).argmin()
            raise ValueError(f"The objective's {name} is not finite: row {row} has {array[row].tolist()}.")
        arrays.append(array.T)
    return arrays
