"""Precision, recall and their kin: a ratio of counts for each label, and an average of those."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._base.parameters import ArrayLike, InvalidParameterError, Range, checks_options
from fastml._base.targets import list_labels
from fastml._base.warnings import warn
from fastml.metrics._counts import Counts, Outcomes

Average = Literal["binary", "micro", "macro", "weighted", "samples"] | None
Beta = Annotated[float, Range(0, ends="[]")]
Labels = ArrayLike | range | None
ZeroDivision = Literal["warn"] | float


class Rate(NamedTuple):
    name: str
    ratio: Callable[[Counts], tuple[np.ndarray, np.ndarray]]
    lacking: str  # what there is none of when it is 0 / 0


PRECISION = Rate("precision", lambda counts: (counts.hits, counts.predicted), "predicted")
RECALL = Rate("recall", lambda counts: (counts.hits, counts.true), "true")
FALL_OUT = Rate("false positive rate", lambda c: (c.predicted - c.hits, c.total - c.true), "negative")


def f_rate(beta: float) -> Rate:
    if beta in (0, np.inf):
        return RECALL if beta else PRECISION
    return Rate("f-score", lambda c: ((1 + beta**2) * c.hits, beta**2 * c.true + c.predicted), "true nor predicted")


class Scorer:
    """Picks the counts that an average is over, and then works out any rate from them."""

    def __init__(
        self, outcomes: Outcomes, counts: Counts, labels: Labels, pos_label: Any, average: Average, zero: ZeroDivision
    ) -> None:
        if not (zero in ("warn", 0, 1) or zero != zero):
            raise InvalidParameterError(f"The 'zero_division' parameter must be 'warn', 0, 1 or NaN. Got {zero!r}.")
        self.average, self.zero_division = average, zero
        chosen = _choose_labels(outcomes, counts, labels, pos_label, average)
        counts = counts if chosen is None else counts.among(chosen)
        self.weights = counts.true if average == "weighted" else None
        if average == "samples":
            counts, self.weights = outcomes.by_row(chosen), outcomes.weights
        self.counts = counts.pooled() if average == "micro" else counts

    def score(self, rate: Rate, may_warn: bool = True) -> Any:
        part, whole = rate.ratio(self.counts)
        if whole.all():
            rates = part / whole
        else:
            fill = 0.0 if self.zero_division == "warn" else self.zero_division
            rates = np.divide(part, whole, np.full(len(part), fill, float), where=whole != 0)
            if may_warn and self.zero_division == "warn":
                self._warn(rate)
        return rates if self.average is None else self._mean(rates)

    def _mean(self, rates: np.ndarray) -> float:
        """Leaves out NaN. Weights that are all zero count as equal."""
        if len(rates) == 1:
            return float(rates[0])
        is_known = rates == rates
        rates, weights = rates[is_known], None if self.weights is None else self.weights[is_known]
        if weights is not None and weights.any():
            return float((rates * weights).sum() / weights.sum())
        return float(rates.sum() / len(rates)) if len(rates) else np.nan

    def _warn(self, rate: Rate) -> None:
        each, of = ("samples", "labels") if self.average == "samples" else ("labels", "samples")
        warn(
            f"{rate.name.capitalize()} is ill-defined and set to 0.0 in {each} with no {rate.lacking} {of}. "
            "Use `zero_division` to choose the value.",
            UndefinedMetricWarning,
        )


def _choose_labels(outcomes: Outcomes, counts: Counts, labels: Labels, pos_label: Any, average: Average) -> Any:
    if average == "binary":
        found = counts.labels.tolist()
        if outcomes.is_multilabel or len(found) > 2:
            kind = "multilabel-indicator" if outcomes.is_multilabel else "multiclass"
            raise ValueError(f"Target is {kind} but average='binary'. Choose 'micro', 'macro', 'weighted' or None.")
        if pos_label not in found and (len(found) == 2 or isinstance(pos_label, str) != isinstance(found[0], str)):
            raise ValueError(f"pos_label={pos_label!r} is not a valid label. It should be one of {found}.")
        return np.array([pos_label])
    if pos_label not in (None, 1):
        warn(f"pos_label={pos_label!r} is ignored when average={average!r}. For one class, pass labels=[pos_label].")
    if average == "samples" and not outcomes.is_multilabel:
        raise ValueError("Samplewise metrics (average='samples') are for multilabel targets only.")
    if labels is None:
        return None
    chosen = list_labels(labels)
    if outcomes.is_multilabel and not np.isin(chosen, counts.labels).all():
        raise ValueError(f"With multilabel targets, labels are column numbers below {len(counts.labels)}.")
    if isinstance(chosen[0], str) != isinstance(counts.labels[0], str):
        raise ValueError(f"labels holds {chosen.tolist()}, but the targets hold {counts.labels[:3].tolist()}.")
    return chosen


def _scorer(y_true: Any, y_pred: Any, sample_weight: Any, *choices: Any) -> Scorer:
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    return Scorer(outcomes, outcomes.by_label(), *choices)


def _score_of(rate: Rate, name: str, meaning: str) -> Callable[..., Any]:
    def score(
        y_true: Any,
        y_pred: Any,
        *,
        labels: Labels = None,
        pos_label: Any = 1,
        average: Average = "binary",
        sample_weight: Any = None,
        zero_division: ZeroDivision = "warn",
    ) -> Any:
        return _scorer(y_true, y_pred, sample_weight, labels, pos_label, average, zero_division).score(rate)

    score.__name__ = score.__qualname__ = name
    score.__doc__ = f"{meaning}\n\nThe options are those of `precision_recall_fscore_support`."
    return checks_options(score)


precision_score = _score_of(PRECISION, "precision_score", "The share of predicted positives that are positive.")
recall_score = _score_of(RECALL, "recall_score", "The share of positives that are predicted positive.")
f1_score = _score_of(f_rate(1), "f1_score", "The harmonic mean of precision and recall.")
true_positive_rate = _score_of(RECALL, "true_positive_rate", "Recall, under its name on a ROC curve.")
false_positive_rate = _score_of(FALL_OUT, "false_positive_rate", "The share of negatives that are predicted positive.")


@checks_options
def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: Beta,
    labels: Labels = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: Any = None,
    zero_division: ZeroDivision = "warn",
) -> Any:
    """The harmonic mean of precision and recall, in which recall weighs beta² times as much.

    The options are those of `precision_recall_fscore_support`.
    """
    return _scorer(y_true, y_pred, sample_weight, labels, pos_label, average, zero_division).score(f_rate(beta))


@checks_options
def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: Beta = 1.0,
    labels: Labels = None,
    pos_label: Any = 1,
    average: Average = None,
    warn_for: list | tuple | set = ("precision", "recall", "f-score"),
    sample_weight: Any = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[Any, Any, Any, np.ndarray | None]:
    """Precision, recall, F-beta and the number of true rows, for each label or on average (with no support).

    labels : which labels to score, in order. By default all that occur, sorted.
    average : None for a score per label; "binary" for that of `pos_label`; "micro" pools the labels' counts; "macro"
        is the mean of their scores, and "weighted" weighs it by support; "samples" is the mean over multilabel rows.
    zero_division : the value of 0 / 0, which is 0, 1 or NaN (left out of averages). "warn" is 0 with a warning, for
        the scores in `warn_for`.
    """
    scorer = _scorer(y_true, y_pred, sample_weight, labels, pos_label, average, zero_division)
    precision, recall, f = (scorer.score(rate, rate.name in warn_for) for rate in (PRECISION, RECALL, f_rate(beta)))
    return precision, recall, f, scorer.counts.true if average is None else None
