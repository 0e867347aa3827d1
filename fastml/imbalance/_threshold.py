"""Moving a classifier's decision threshold."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import Advice, Finite, InvalidParameterError, Range
from fastml._base.targets import read_labels
from fastml.imbalance._merits import Merit, Outcomes, Scoring, read_scoring
from fastml.imbalance._wrapper import Rows, _Wrapper
from fastml.metrics._ranking import ranked_counts


@runtime_checkable
class Splitter(Protocol):
    def get_n_splits(self) -> int: ...


Folds = Annotated[
    Annotated[int, Range(2)] | Splitter | list | tuple | Iterator,
    Advice("For a model that is already fitted, wrap it in sklearn.frozen.FrozenEstimator."),
]


@with_parameters
class ThresholdClassifier(_Wrapper):
    """Predicts the positive class, of two, for rows whose score is at least `threshold_`.

    Probabilities and decision values are those of `estimator_`, unchanged. After a search, `best_score_` is the
    merit of the threshold on the held-out rows.

    Parameters
    ----------
    estimator
        Any classifier with predict_proba or decision_function; by default, LogisticRegression().
    threshold
        A number; "prior", the positive class's share of the rows; or "best", the best of all thresholds by `scoring`.
    scoring
        For "best": "balanced_accuracy", "f1", {"f_beta": 2}, {"min_precision": 0.9} for the most recall at that
        precision, {"min_recall": 0.9} for the most precision at that recall, or {"cost": [[0, 1], [5, 0]]} for the
        least mean cost, with a row for each true class and a column for each predicted one, in the order of classes_.
    cv
        For "best": a number of stratified folds, a splitter, or a list of (train, test) rows.
    pos_label
        The positive class, which becomes `pos_label_`. By default, the one with less weight.
    response_method
        What a score is. "auto" is the probability if the estimator has one. A decision value is negated if the
        positive class is the first.
    """

    threshold: Finite | Literal["best", "prior"] = "best"
    scoring: Scoring = "balanced_accuracy"
    cv: Folds = 5
    pos_label: Any = None
    response_method: Literal["auto", "predict_proba", "decision_function"] = "auto"

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """`groups` go to the splitter, and `fit_params` to each fit of the estimator as they are."""
        given = Rows.read(X, y, sample_weight, groups)
        rows = given.without_weightless()
        prior = self._choose_positive(rows)
        merit = read_scoring(self.scoring, self._positive)
        self._adopt(self._fit_copy(rows, fit_params))
        self._choose_response()
        if self.threshold == "best":
            self._search(merit, self._folds(given, rows), fit_params)
        else:
            self.threshold_ = prior if self.threshold == "prior" else float(self.threshold)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """`pos_label_` where the score is at least `threshold_`, and elsewhere the other class."""
        is_positive = self._scores(self._fitted(), X) >= self.threshold_
        return self.classes_[np.where(is_positive, self._positive, 1 - self._positive)]

    def _choose_positive(self, rows: Rows) -> float:
        """Returns its share of the weight."""
        classes, labels = read_labels(rows.y, len(rows.y))
        known, totals = classes.tolist(), np.bincount(labels, rows.weights)
        if len(known) != 2:
            found = "only one class" if len(known) == 1 else f"{len(known)} classes"
            raise ValueError(f"Only binary classification is supported. The rows with any weight have {found}.")
        if self.pos_label is not None and self.pos_label not in known:
            raise InvalidParameterError(f"pos_label={self.pos_label!r} is not among the classes {known}.")
        self._positive = int(totals[1] <= totals[0]) if self.pos_label is None else known.index(self.pos_label)
        self.pos_label_ = known[self._positive]
        return float(totals[self._positive] / totals.sum())

    def _choose_response(self) -> None:
        allowed = ["predict_proba", "decision_function"] if self.response_method == "auto" else [self.response_method]
        if not (present := [name for name in allowed if hasattr(self.estimator_, name)]):
            raise InvalidParameterError(f"The estimator has no {' or '.join(allowed)} to serve as response_method.")
        self._response = present[0]
        if self._response == "decision_function":
            if self.threshold == "prior":
                raise InvalidParameterError("threshold='prior' needs predict_proba. Use 'best' or a number.")
        elif not isinstance(self.threshold, str) and not 0 <= self.threshold <= 1:
            raise InvalidParameterError(f"A threshold on probabilities must be in [0, 1]. Got {self.threshold}.")

    def _scores(self, model: Any, X: Any) -> np.ndarray:
        scores = np.asarray(getattr(model, self._response)(X), np.float64)
        if self._response == "predict_proba":
            return scores[:, self._positive]
        return scores if self._positive else -scores

    def _folds(self, given: Rows, weighty: Rows) -> Iterable[tuple[Rows, Rows]]:
        """Listed row numbers refer to the rows as they were given."""
        rows = given if isinstance(self.cv, Iterable) else weighty
        is_positive = rows.y == self.pos_label_
        for train, test in check_cv(self.cv, is_positive, classifier=True).split(rows.X, is_positive, rows.groups):
            yield rows.take(np.asarray(train)).without_weightless(), rows.take(np.asarray(test))

    def _search(self, merit: Merit, folds: Iterable[tuple[Rows, Rows]], fit_params: dict[str, Any]) -> None:
        held_out = []
        for train, test in folds:
            _require_both(train.y == self.pos_label_, "A training fold")
            scores = self._scores(self._fit_copy(train, fit_params), test.X)
            weights = np.ones(len(scores)) if test.weights is None else test.weights
            held_out.append((test.y == self.pos_label_, scores, weights))
        if not held_out:
            raise ValueError("cv gave no folds. An iterator can be used only once; pass a list.")
        is_positive, scores, weights = map(np.concatenate, zip(*held_out, strict=True))
        _require_both(is_positive[weights > 0], "The set of held-out rows")
        self.threshold_, self.best_score_ = _best_threshold(merit, is_positive, scores, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _require_both(is_positive: np.ndarray, what: str) -> None:
    if is_positive.all() or not is_positive.any():
        raise ValueError(f"{what} has only one class. Use another cv, or give the threshold as a number.")


def _best_threshold(merit: Merit, positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """(threshold, merit). It lies midway between two scores, or is infinite if one answer for all rows is best."""
    counts = ranked_counts(positive, scores, weights)
    outcomes = Outcomes(np.append(0.0, counts.false), np.append(0.0, counts.true))
    merits = merit(outcomes)
    tied = np.flatnonzero(merits == merits.max())
    best = tied[outcomes.true[tied].argmax()]  # the first of those that find the most positives
    above, below = np.concatenate([[np.inf], counts.thresholds, [-np.inf]])[best : best + 2]
    middle = above / 2 + below / 2
    return float(above if middle == below > -np.inf else middle), float(merits[best])
