"""What `scoring` means: the merit of every threshold at once."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from fastml._base.parameters import Finite, InvalidParameterError, Positive, Share, check_value

Scoring = Literal["balanced_accuracy", "f1"] | Mapping


class Outcomes(NamedTuple):
    """The weight of the false and true positives at each threshold, from calling no row positive to calling all."""

    false: np.ndarray
    true: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        return self.true / self.true[-1]

    @property
    def precision(self) -> np.ndarray:
        called = self.true + self.false
        return self.true / np.where(called > 0, called, 1)


Merit = Callable[[Outcomes], np.ndarray]


def read_scoring(scoring: Any, positive: int) -> Merit:
    """`positive` is the positive class's place in classes_."""
    if isinstance(scoring, str):
        return partial(_f_beta, 1) if scoring == "f1" else _balanced_accuracy
    if len(scoring) != 1 or (name := next(iter(scoring))) not in (*_WITH_NUMBER, "cost"):
        raise InvalidParameterError(
            f"As a dict, 'scoring' must have just one of the keys {[*_WITH_NUMBER, 'cost']}. Got {scoring!r}."
        )
    if name == "cost":
        costs = _read_costs(scoring[name])
        return partial(_negated_cost, costs if positive else costs[::-1, ::-1])
    merit, hint = _WITH_NUMBER[name]
    check_value(f"scoring[{name}]", scoring[name], hint)
    return partial(merit, scoring[name])


def _read_costs(given: Any) -> np.ndarray:
    costs = np.array(given, object)
    if costs.shape != (2, 2):
        raise InvalidParameterError(f"The cost in 'scoring' must be a 2 x 2 matrix. Got {given!r}.")
    for cost in costs.flat:
        check_value("scoring[cost]", cost, Finite)
    return costs.astype(np.float64)


def _balanced_accuracy(outcomes: Outcomes) -> np.ndarray:
    return (outcomes.recall + 1 - outcomes.false / outcomes.false[-1]) / 2


def _f_beta(beta: float, outcomes: Outcomes) -> np.ndarray:
    false, true = outcomes
    return (1 + beta**2) * true / (beta**2 * true[-1] + true + false)


def _negated_cost(costs: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    false, true = outcomes
    return -(costs.ravel() @ [false[-1] - false, false, true[-1] - true, true]) / (false[-1] + true[-1])


def _recall_at_precision(least: float, outcomes: Outcomes) -> np.ndarray:
    precision = outcomes.precision
    if precision.max() < least:
        raise ValueError(
            f"No threshold reaches the min_precision of {least} in 'scoring': the most on held-out rows is "
            f"{precision.max():.4g}. Lower it, or use a better estimator."
        )
    return np.where(precision >= least, outcomes.recall, -np.inf)


def _precision_at_recall(least: float, outcomes: Outcomes) -> np.ndarray:
    return np.where(outcomes.recall >= least, outcomes.precision, -np.inf)


_WITH_NUMBER: dict[str, tuple[Callable[[float, Outcomes], np.ndarray], Any]] = {
    "f_beta": (_f_beta, Positive),
    "min_precision": (_recall_at_precision, Share),
    "min_recall": (_precision_at_recall, Share),
}
