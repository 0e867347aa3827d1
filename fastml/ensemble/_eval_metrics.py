"""The measures that eval_metric names. Each maps (y, predictions, weights) to a number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from fastml.ensemble._objectives import Logistic, Objective, PseudoHuber, Quantile

Weights = np.ndarray | None
Measure = Callable[[np.ndarray, np.ndarray, Weights], float]
_TINY = 1e-16


@dataclass(frozen=True)
class Metric:
    """y has a column of class numbers, or one for each target. Predictions have one for each class or output."""

    name: str
    measure: Measure
    higher_is_better: bool = False


def _mean(losses: np.ndarray, weights: Weights) -> float:
    return float(np.average(losses.reshape(len(losses), -1).mean(axis=1), weights=weights))


def _log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _mean(-np.log(np.maximum(np.take_along_axis(probabilities, y, axis=1), _TINY)), weights)


def _cross_entropy(y: np.ndarray, p: np.ndarray, weights: Weights) -> float:
    return _mean(-xlogy(y, np.maximum(p, _TINY)) - xlogy(1 - y, np.maximum(1 - p, _TINY)), weights)


def _error(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _mean(probabilities.argmax(axis=1) != y[:, 0], weights)


def _error_above(threshold: float, y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _mean((probabilities[:, 1:] > threshold) != y, weights)


def _ranked_counts(positive: np.ndarray, scores: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """The weight of true and of false positives at each distinct threshold, from the highest down."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    weight = 1.0 if weights is None else weights[order]
    true, false = np.cumsum(positive[order] * weight)[ends], np.cumsum(~positive[order] * weight)[ends]
    if not (true[-1] and false[-1]):
        raise ValueError("The eval metrics auc and aucpr need every class in every eval_set.")
    return true, false


def _roc_area(true: np.ndarray, false: np.ndarray) -> float:
    return float(np.trapezoid(np.r_[0, true], np.r_[0, false]) / (true[-1] * false[-1]))


def _average_precision(true: np.ndarray, false: np.ndarray) -> float:
    return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])


def _ranking_area(
    area: Callable[[np.ndarray, np.ndarray], float], y: np.ndarray, probabilities: np.ndarray, weights: Weights
) -> float:
    """With several classes: each against the rest, weighted by its size."""
    classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    counts = [_ranked_counts(y[:, 0] == k, probabilities[:, k], weights) for k in classes]
    return float(np.average([area(*pair) for pair in counts], weights=[true[-1] for true, _ in counts]))


def _class_metrics() -> dict[str, Measure]:
    return {
        "logloss": _log_loss,
        "mlogloss": _log_loss,
        "error": _error,
        "merror": _error,
        "auc": partial(_ranking_area, _roc_area),
        "aucpr": partial(_ranking_area, _average_precision),
    }


def _value_metrics(objective: Objective) -> dict[str, Measure]:
    slope = objective.parameters if isinstance(objective, PseudoHuber) else 1.0
    quantile = objective.parameters if isinstance(objective, Quantile) else 0.5
    return {
        "rmse": lambda y, p, w: _mean((p - y) ** 2, w) ** 0.5,
        "rmsle": lambda y, p, w: _mean((np.log1p(np.maximum(p, 1e-6 - 1)) - np.log1p(y)) ** 2, w) ** 0.5,
        "mae": lambda y, p, w: _mean(np.abs(p - y), w),
        "mape": lambda y, p, w: _mean(np.abs(p - y) / np.maximum(np.abs(y), _TINY), w),
        "mphe": lambda y, p, w: _mean(slope * (np.hypot(p - y, slope) - slope), w),
        "quantile": lambda y, p, w: _mean(np.maximum(quantile * (y - p), (quantile - 1) * (y - p)), w),
        "poisson-nloglik": lambda y, p, w: _mean(p - xlogy(y, np.maximum(p, _TINY)) + gammaln(y + 1), w),
        "logloss": _cross_entropy,
    }


def choose_metrics(eval_metric: Any, objective: Objective, n_classes: int) -> list[Metric]:
    """`n_classes` is zero for a regressor."""
    choices = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
    metrics: dict[str, Metric] = {}
    for position, choice in enumerate(choices or [None]):
        metric = _choose(choice or objective.default_metric, objective, n_classes)
        name = f"{metric.name}-{position}" if metric.name in metrics else metric.name
        metrics[name] = replace(metric, name=name)
    return list(metrics.values())


def _choose(choice: Any, objective: Objective, n_classes: int) -> Metric:
    if callable(choice):
        return Metric(getattr(choice, "__name__", "custom"), partial(_call_custom, choice, n_classes))
    measures = _class_metrics() if n_classes else _value_metrics(objective)
    if not n_classes and isinstance(objective, Logistic):
        measures |= {name: partial(_of_both_classes, _class_metrics()[name]) for name in ("error", "auc", "aucpr")}
    if n_classes == 2:  # errors of the probability itself, such as the root of the Brier score
        values = _value_metrics(objective)
        measures |= {name: partial(_of_positive_class, values[name]) for name in ("rmse", "mae")}
        if str(choice).startswith("error@") and choice[6:].replace(".", "", 1).isdecimal():
            measures[choice] = partial(_error_above, float(choice[6:]))
    if not isinstance(choice, str) or choice not in measures:
        raise ValueError(f"eval_metric must be a function or one of {sorted(measures)} here. Got {choice!r}.")
    return Metric(choice, measures[choice], higher_is_better=choice.startswith("auc"))


def _of_positive_class(measure: Measure, y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return measure(y, probabilities[:, 1:], weights)


def _of_both_classes(measure: Measure, y: np.ndarray, probability: np.ndarray, weights: Weights) -> float:
    return measure(y > 0.5, np.hstack([1 - probability, probability]), weights)


def _call_custom(function: Callable, n_classes: int, y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    """As in XGBoost, it gets the positive class's probability when there are two, and lower is better."""
    if n_classes == 2 or predictions.shape[1] == 1:
        predictions = predictions[:, -1]
    extra = {} if weights is None else {"sample_weight": weights}
    return float(function(y[:, 0] if y.shape[1] == 1 else y, predictions, **extra))
