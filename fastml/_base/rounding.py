"""Fitted attributes in float32 for float32 input, while the model goes on computing with all their digits."""

from typing import Any

import numpy as np

_LARGEST = float(np.finfo(np.float32).max)


def set_rounded(model: Any, dtype: Any, **attributes: Any) -> None:
    """Set float64 attributes in this type, unless one of them is too large for it."""
    rounds = dtype == np.float32 and all(np.abs(value).max(initial=0) <= _LARGEST for value in attributes.values())
    for name, value in attributes.items():
        vars(model).pop(f"_unrounded_{name}", None)
        vars(model).update({name: np.float32(value), f"_unrounded_{name}": value} if rounds else {name: value})


def unrounded(model: Any, name: str) -> Any:
    """The attribute with all the digits that were learned, unless the user has changed it since."""
    shown, exact = getattr(model, name), vars(model).get(f"_unrounded_{name}")
    return exact if exact is not None and np.array_equal(shown, np.float32(exact)) else shown
