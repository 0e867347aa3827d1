"""XGBoost's three parallel lists of held-out rows."""

from typing import Any, NamedTuple


class EvalSet(NamedTuple):
    """As the user gave it."""

    X: Any
    y: Any
    sample_weight: Any
    base_margin: Any


def list_eval_sets(eval_set: Any, weights: Any, margins: Any) -> list[EvalSet]:
    pairs = [] if eval_set is None else eval_set
    if not isinstance(pairs, list | tuple) or not all(isinstance(at, list | tuple) and len(at) == 2 for at in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs, such as [(X_valid, y_valid)].")
    weights = _for_each(len(pairs), weights, "sample_weight_eval_set")
    margins = _for_each(len(pairs), margins, "base_margin_eval_set")
    return [EvalSet(X, y, weight, margin) for (X, y), weight, margin in zip(pairs, weights, margins, strict=True)]


def _for_each(n_sets: int, extras: Any, name: str) -> Any:
    if extras is not None and len(extras) != n_sets:
        raise ValueError(f"{name} has {len(extras)} entries, but eval_set has {n_sets}.")
    return [None] * n_sets if extras is None else extras
