"""What reading and writing agree on: the contents of a file, and XGBoost's float32 arithmetic."""

from dataclasses import dataclass

import numpy as np

from fastml._native.trees.predictor import Link
from fastml.tree._schema import Schema
from fastml.tree._store import TreeStore

NOTES = "fastml"  # the attribute that holds what XGBoost has no place for
NO_PARENT = 2**31 - 1
LINKS = {
    "reg:squarederror": Link.IDENTITY,
    "reg:absoluteerror": Link.IDENTITY,
    "reg:pseudohubererror": Link.IDENTITY,
    "reg:quantileerror": Link.IDENTITY,
    "count:poisson": Link.EXP,
    "binary:logistic": Link.SIGMOID,
    "reg:logistic": Link.SIGMOID,
    "multi:softprob": Link.SOFTMAX,
    "multi:softmax": Link.SOFTMAX,
}
_LEAST_PROBABILITY = np.float32(1e-6)


@dataclass(frozen=True)
class Contents:
    trees: TreeStore
    coefficients: np.ndarray | None  # of a linear model, with the bias in the last row
    schema: Schema
    names: list[str] | None
    classes: np.ndarray | None  # None in a regressor
    objective: str
    quantiles: list[float] | None
    sorts_quantiles: bool
    huber_slope: float | None
    best: tuple[int, float] | None  # early stopping's round and score


def to_float32(numbers: np.ndarray | np.floating) -> np.ndarray:
    """Numbers that are too large become infinite."""
    with np.errstate(over="ignore"):
        return np.array(numbers, np.float32)


def to_thresholds(conditions: np.ndarray) -> np.ndarray:
    """The thresholds at which `x <= threshold` says just what `float32(x) < condition` does."""
    with np.errstate(over="ignore"):
        below = np.nextafter(conditions, np.float32(-np.inf))
    middle = (below.astype(np.float64) + conditions) / 2
    return np.where(to_float32(middle) == below, middle, np.nextafter(middle, -np.inf))


def to_base_score(base: np.ndarray, link: int) -> np.ndarray:
    """The file holds the starting prediction, except that for softmax it holds raw scores."""
    with np.errstate(over="ignore"):
        if link == Link.SIGMOID:
            return _clip(to_float32(1 / (1 + np.exp(-base))))
        return to_float32(np.exp(base) if link == Link.EXP else base)


def to_base(base_score: np.ndarray, link: int, *, clips: bool = True) -> np.ndarray:
    """The raw scores that XGBoost starts from. They are not finite if `base_score` is out of range."""
    with np.errstate(all="ignore"):
        if link == Link.SIGMOID:
            probability = np.where(abs(base_score - 0.5) > 0.5, np.nan, _clip(base_score) if clips else base_score)
            return -np.log(1 / probability - 1, dtype=np.float64)
        return np.log(base_score, dtype=np.float64) if link == Link.EXP else base_score.astype(np.float64)


def _clip(probability: np.ndarray) -> np.ndarray:
    return probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
