"""The columns that a model was fitted on, and the check that later input has the same ones."""

from typing import Any

import numpy as np

from fastml._base.warnings import warn

_MOST_LISTED = 5


def record_columns(model: Any, n_columns: int, names: list[Any] | None) -> None:
    model.n_features_in_ = n_columns
    # scikit-learn's attribute is only for string names, but all kinds are checked.
    model._column_names = None if names is None else [str(name) for name in names]
    if names is not None and all(isinstance(name, str) for name in names):
        model.feature_names_in_ = np.array(model._column_names, object)


def check_columns(model: Any, n_columns: int, names: list[Any] | None, *, needs_names: bool = True) -> None:
    title, fitted = type(model).__name__, model._column_names
    check_same_names(fitted, names, "The feature names should match those that were passed during fit.")
    if n_columns != model.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {title} is expecting {model.n_features_in_} features as input."
        )
    if names is None and needs_names and hasattr(model, "feature_names_in_"):
        warn(f"X does not have valid feature names, but {title} was fitted with feature names")
    elif fitted is None and names is not None and isinstance(names[0], str):
        warn(f"X has feature names, but {title} was fitted without feature names")


def check_same_names(expected: list[Any] | None, names: list[Any] | None, complaint: str) -> None:
    if expected is not None and names is not None:
        fitted, given = list(map(str, expected)), list(map(str, names))
        if fitted != given:
            raise ValueError(f"{complaint}\n{_difference(fitted, given)}")


def _difference(fitted: list[str], given: list[str]) -> str:
    unseen, absent = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    if unseen or absent:
        return _listing("Feature names unseen at fit time:", unseen) + _listing(
            "Feature names seen at fit time, yet now missing:", absent
        )
    moved = [f"{now} is where {then} was" for now, then in zip(given, fitted, strict=False) if now != then]
    return _listing("Feature names must be in the same order as they were in fit.", moved)


def _listing(heading: str, items: list[str]) -> str:
    shown = items[:_MOST_LISTED] + ["..."] * (len(items) > _MOST_LISTED)
    return heading + "\n" + "".join(f"- {item}\n" for item in shown) if items else ""
