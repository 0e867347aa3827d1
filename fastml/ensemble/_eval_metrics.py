"""The measures that eval_metric names. Each maps (y, predictions, weights) to a number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, logit, xlogy

from fastml._base.choices import likeliest
from fastml._base.peers import peers
from fastml._native.common.team import Team
from fastml._native.trees.losses import Gradients, Loss, padded
from fastml.ensemble._objectives import Logistic, Objective, PseudoHuber, Quantile
from fastml.metrics._counts import Outcomes
from fastml.metrics._inputs import total_weight
from fastml.metrics._losses import MeanErrors, mean_errors, sum_of_log_losses
from fastml.metrics._ranking import Areas, ranked_areas

Weights = np.ndarray | None
Measure = Callable[[np.ndarray, np.ndarray, Weights], float]
_TINY = 1e-16
_WIDEST_ODDS, _BINS_PER_UNIT = 20, 1024


@dataclass(frozen=True)
class Metric:
    """y has a column of class numbers, or one for each target. Predictions have one for each class or output."""

    name: str
    measure: Measure
    higher_is_better: bool = False
    takes_raw_scores: bool = False

    def of_all_peers(self, y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
        """A measure is a mean over the rows, or the root of one. The areas see to the peers themselves."""
        value = self.measure(y, predictions, weights)
        if peers().size == 1:
            return value
        power, weight = 2 if self.name.partition("-")[0] in ("rmse", "rmsle") else 1, total_weight(y, weights)
        total, weight = peers().sum((weight * value**power, weight))
        return (total / weight) ** (1 / power)


def _mean(losses: np.ndarray, weights: Weights) -> float:
    return float(np.average(losses.reshape(len(losses), -1).mean(axis=1), weights=weights))


def _log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return sum_of_log_losses(y, probabilities, weights)[0] / total_weight(y, weights)


def _cross_entropy(y: np.ndarray, p: np.ndarray, weights: Weights) -> float:
    return _mean(-xlogy(y, np.maximum(p, _TINY)) - xlogy(1 - y, np.maximum(1 - p, _TINY)), weights)


def _error(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _share_wrong(y, likeliest(np.arange(probabilities.shape[1]), probabilities), weights)


def _error_above(threshold: float, y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _share_wrong(y, probabilities[:, 1] > threshold, weights)


def _share_wrong(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    right, wrong = Outcomes(y, predicted, weights).right_and_wrong()
    return wrong / (right + wrong)


def _areas(positive: np.ndarray, probability: np.ndarray, weights: Weights) -> Areas:
    """Peers pool a fine histogram of the log-odds, in place of their rows."""
    if peers().size == 1:
        return ranked_areas(positive, probability, weights)
    odds: np.ndarray = logit(probability).clip(-_WIDEST_ODDS, _WIDEST_ODDS)
    bins = ((odds + _WIDEST_ODDS) * _BINS_PER_UNIT).astype(np.intp)
    cells = np.arange(2 * (2 * _WIDEST_ODDS * _BINS_PER_UNIT + 1))
    return ranked_areas(
        cells % 2 > 0, cells // 2, peers().sum(np.bincount(2 * bins + positive, weights, len(cells))) * 1.0
    )


def _ranking_area(area: Callable[[Areas], float], y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    """With several classes: each against the rest, weighted by its size."""
    classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    by_class = [_areas(y[:, 0] == k, probabilities[:, k], weights) for k in classes]
    if not all(areas.positives and areas.negatives for areas in by_class):
        raise ValueError("The eval metrics auc and aucpr need every class in every eval_set.")
    return float(np.average([area(areas) for areas in by_class], weights=[areas.positives for areas in by_class]))


def _errors(y: np.ndarray, predictions: np.ndarray, weights: Weights) -> MeanErrors:
    return mean_errors(np.broadcast_to(y, predictions.shape), predictions, weights)


def _rmse(y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    return float(_errors(y, predictions, weights).squared.mean()) ** 0.5


def _rmsle(y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    if y.min() <= -1:
        raise ValueError(f"eval_metric 'rmsle' needs y > -1, but y holds {y.min()}.")
    floored: np.ndarray = np.maximum(predictions, 1e-6 - 1)
    return _rmse(np.log1p(y), np.log1p(floored), weights)


def _mae(y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    return float(_errors(y, predictions, weights).absolute.mean())


def _relative_error(y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    return _mean(abs(predictions - y) / abs(y).clip(_TINY), weights)


def _pseudo_huber(slope: Any, y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    lengths: np.ndarray = np.hypot(predictions - y, slope)
    return _mean(slope * (lengths - slope), weights)


def _pinball(quantile: Any, y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    quantiles = np.full(predictions.shape[1], quantile, float)
    total, _ = Gradients(Loss.PINBALL, quantiles, y.T, weights, Team(1)).mean_losses(padded(predictions.T), None)
    return total / len(quantiles)


def _poisson(y: np.ndarray, predictions: np.ndarray, weights: Weights) -> float:
    return _mean(predictions - xlogy(y, predictions.clip(_TINY)) + gammaln(y + 1), weights)


def _class_metrics() -> dict[str, Measure]:
    return {
        "logloss": _log_loss,
        "mlogloss": _log_loss,
        "error": _error,
        "merror": _error,
        "auc": partial(_ranking_area, lambda areas: areas.roc),
        "aucpr": partial(_ranking_area, lambda areas: areas.average_precision),
    }


def _value_metrics(objective: Objective) -> dict[str, Measure]:
    slope = objective.parameters if isinstance(objective, PseudoHuber) else 1.0
    quantile = objective.parameters if isinstance(objective, Quantile) else 0.5
    return {
        "rmse": _rmse,
        "rmsle": _rmsle,
        "mae": _mae,
        "mape": _relative_error,
        "mphe": partial(_pseudo_huber, slope),
        "quantile": partial(_pinball, quantile),
        "poisson-nloglik": _poisson,
        "logloss": _cross_entropy,
    }


def choose_metrics(eval_metric: Any, objective: Objective, n_classes: int, is_custom: bool) -> list[Metric]:
    """`n_classes` is zero for a regressor. Beside a custom objective, a custom metric gets raw scores."""
    choices = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
    metrics: dict[str, Metric] = {}
    for position, choice in enumerate(choices or [None]):
        metric = _choose(choice or objective.default_metric, objective, n_classes)
        name = f"{metric.name}-{position}" if metric.name in metrics else metric.name
        metrics[name] = replace(metric, name=name, takes_raw_scores=is_custom and callable(choice))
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
    value = function(y[:, 0] if y.shape[1] == 1 else y, predictions, **extra)
    if not (np.isscalar(value) or getattr(value, "shape", None) == ()) or isinstance(value, str):
        raise ValueError(f"A function for eval_metric must return one number, but it returned {value!r:.80}.")
    return float(value)
