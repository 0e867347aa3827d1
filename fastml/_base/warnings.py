"""Warnings that point at the user's own line."""

import inspect
import warnings

from sklearn.exceptions import ConvergenceWarning


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastml."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(model: object, remedy: str = "Raise max_iter or tol.") -> None:
    warn(f"{type(model).__name__} stopped before it could converge. {remedy}", ConvergenceWarning)
