"""Monotonic constraints, as users give them."""

from typing import Any

import numpy as np

from fastml._base.parameters import InvalidParameterError


def read_directions(title: str, constraints: Any, names: list[str] | None, n_categories: np.ndarray) -> np.ndarray:
    """1, 0 or -1 for each column, from the parameter with this title."""
    if constraints is None:
        return np.zeros(len(n_categories), np.int8)
    labels = names or [str(index) for index in range(len(n_categories))]
    if isinstance(constraints, str):  # XGBoost's "(1,0,-1)"
        constraints = [
            {"1": 1, "0": 0, "-1": -1}.get(part.strip(), part) for part in constraints.strip("()[], ").split(",")
        ]
    elif isinstance(constraints, dict):
        by_label = {str(key): direction for key, direction in constraints.items()}
        if strangers := sorted(set(by_label) - set(labels)):
            raise InvalidParameterError(f"{title} names {strangers}, which are not columns of X.")
        constraints = [by_label.get(label, 0) for label in labels]
    if len(constraints) != len(labels) or not all(direction in (-1, 0, 1) for direction in constraints):
        raise InvalidParameterError(
            f"{title} must be 1, 0 or -1 for each of the {len(labels)} columns. Got {constraints!r}."
        )
    directions = np.array(constraints, np.int8)
    if unordered := [labels[index] for index in np.flatnonzero(directions * n_categories)]:
        raise InvalidParameterError(f"{title} cannot apply to {unordered}, whose categories have no order.")
    return directions
