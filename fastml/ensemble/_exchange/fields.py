"""Parts of a JSON document that nothing has vouched for. Each is checked as it is taken."""

import json
from array import array
from typing import Any, TypeVar

import numpy as np

from fastml.ensemble._exchange.format import to_float32

Kind = TypeVar("Kind")
_KIND_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"The model file is damaged: {fault}.")


def parse(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is cut short or is not JSON ({error}).") from None


def member(parent: Any, name: str, kind: type[Kind], default: Kind | None = None) -> Kind:
    value = parent.get(name, default) if isinstance(parent, dict) else None
    if not isinstance(value, kind):
        require(False, f"{name} is absent or is not {_KIND_NAMES[kind]}")
    return value  # type: ignore[return-value]


def count(parent: Any, name: str, most: int, default: str | None = None) -> int:
    """XGBoost writes its parameters as strings."""
    text = member(parent, name, str, default)
    if not (text.isdecimal() and len(text) < 20 and int(text) <= most):
        require(False, f"{name} is {text[:20]!r}, not a count from 0 to {most:,}")
    return int(text)


def quoted_numbers(parent: Any, name: str) -> np.ndarray:
    """From a string that holds one number, or several in brackets."""
    try:
        return np.array([float(part) for part in member(parent, name, str).strip("[]()").split(",")])
    except ValueError:
        raise ValueError(f"The model file is damaged: {name} is not a string of numbers.") from None


def strings(parent: Any, name: str, length: int) -> list[str]:
    """There may also be none."""
    items = member(parent, name, list, [])
    require(len(items) in (0, length), f"{name} has {len(items)} entries for {length} columns")
    require(all(isinstance(item, str) for item in items), f"{name} holds something other than strings")
    return items


def integers(parents: list[Any], name: str, lengths: list[int] | None = None) -> np.ndarray:
    """The lists of this name in all the parents, end to end."""
    return _join(parents, name, lengths, array("q"))


def reals(parents: list[Any], name: str, lengths: list[int] | None = None) -> np.ndarray:
    return _join(parents, name, lengths, array("d"))


def finite(numbers: np.ndarray, name: str) -> np.ndarray:
    require(np.isfinite(to_float32(numbers)).all(), f"{name} holds a number that is not a finite float32")
    return numbers


def _join(parents: list[Any], name: str, lengths: list[int] | None, joined: array) -> np.ndarray:
    lists = [member(parent, name, list) for parent in parents]
    require(lengths is None or list(map(len, lists)) == lengths, f"{name} has the wrong length")
    try:
        for items in lists:
            joined.fromlist(items)
    except (TypeError, OverflowError) as error:
        require(False, f"{name} holds an entry of the wrong type or size ({error})")
    return np.asarray(joined)
