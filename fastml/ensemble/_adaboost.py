"""AdaBoost: SAMME for classes (Zhu et al., 2009) and AdaBoost.R2 for numbers (Drucker, 1997)."""

from collections.abc import Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import Tags

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import Jobs, Positive, PositiveCount, RandomState, Verbose, draw_seed
from fastml._base.progress import progress
from fastml._base.tables import read_table
from fastml._base.targets import read_weights
from fastml.ensemble._adaboost_members import ForeignMembers, Members, TreeMembers
from fastml.ensemble._draws import member_seeds
from fastml.ensemble._foreign import ForeignTable
from fastml.ensemble._members import OfMembers, check_base, is_our_tree, with_input_tags_of
from fastml.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._model import TreeModel
from fastml.tree._outputs import Outputs, PredictsClasses, PredictsNumbers

_LEAST_WEIGHT = np.finfo(np.float64).eps
_MEDIAN_CELLS = 2_000_000
_PARAMETERS_DOC = """n_estimators, learning_rate
        The most rounds, and the factor on each member's weight. Boosting stops early at a member that is perfect, or
        no better than chance.
    n_jobs, random_state
        Threads for fastml's CART trees (by default, all usable cores), and the seed.
    verbose
        Whether to show a progress bar."""


class Verdict(NamedTuple):
    """On one member. A weight of None rejects it; with no factors, it is the last."""

    error: float
    weight: float | None
    factors: np.ndarray | None = None  # on the rows' weights, at most 1


@with_parameters
class _AdaBoost(OfMembers, Outputs, TreeModel):
    estimator: Any = field(default=None, kw_only=False)
    n_estimators: PositiveCount = 50
    learning_rate: Positive = 1.0
    n_jobs: Jobs = None
    random_state: RandomState = None
    verbose: Verbose = False

    _learned = ("_seed",)
    _takes_several_outputs = False
    _always_resamples = False

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.estimator_weights_: np.ndarray
            self.estimator_: Any

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags_of(self.estimator, super().__sklearn_tags__())

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members in turn. `sample_weight` gives the rows their weights in the first round."""
        base = self._default_tree() if self.estimator is None else self.estimator
        check_base(self, base)
        self.estimator_, self._seed = clone(base), draw_seed(self.random_state)
        table: Any = read_table(X) if is_our_tree(base) else ForeignTable(X)
        examples = self._read_examples(table, y, sample_weight)
        weights = np.ones(len(examples.y)) if examples.weights is None else examples.weights / examples.weights.max()
        members = self._members()
        members.prepare(examples if examples.weights is None else replace(examples, weights=weights))
        self.estimator_weights_, self.estimator_errors_ = np.zeros(self.n_estimators), np.ones(self.n_estimators)
        with progress(type(self).__name__, self.n_estimators, "round", shown=bool(self.verbose)) as advance:
            for index, seed in enumerate(member_seeds(self._seed, self.n_estimators).tolist()):
                weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
                predictions = members.fit_next(weights, seed, resample=self._always_resamples)
                verdict = self._judge(predictions, examples.y[:, 0], weights, is_first=index == 0)
                if verdict.weight is None:
                    members.drop_last()
                    break
                self.estimator_weights_[index], self.estimator_errors_[index] = verdict.weight, verdict.error
                advance()
                if verdict.factors is None:
                    break
                weights *= verdict.factors
        members.finish()
        return self

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The members, in order. They are fewer than `n_estimators` if boosting stopped early."""
        return self._members().estimators()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their weights."""
        members = self.estimators_
        return self._shares()[: len(members)] @ np.array([member.feature_importances_ for member in members])

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The score after each round."""
        for predictions in self.staged_predict(X):
            truth, weights = np.asarray(y).reshape(predictions.shape), read_weights(sample_weight, len(predictions))
            yield self._default_score(truth, predictions, weights)

    def _members(self) -> Members:
        if not hasattr(self, "estimator_"):
            self._raise_not_fitted()
        return (TreeMembers if is_our_tree(self.estimator_) else ForeignMembers)(self)

    def _shares(self) -> np.ndarray:
        """The members' weights, scaled to sum to 1."""
        relative = self.estimator_weights_ / self.estimator_weights_.max()
        return relative / relative.sum()

    def _times_rate(self, amount: float) -> float:
        """Kept above zero and finite, whatever the learning rate."""
        return min(max(float(self.learning_rate) * float(amount), 1e-300), 1e300)

    def _default_tree(self) -> Any:
        raise NotImplementedError

    def _judge(self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray, *, is_first: bool) -> Verdict:
        raise NotImplementedError

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        raise NotImplementedError


@with_parameters
class AdaBoostClassifier(PredictsClasses, _AdaBoost):
    __doc__ = f"""A weighted vote of classifiers, each fitted with more weight on the rows that those before it missed.

    A member with error e gets the weight learning_rate * (ln((1 - e) / e) + ln(classes - 1)).

    Parameters
    ----------
    estimator
        By default, a stump. One whose `fit` takes no `sample_weight` gets a weighted resample of the rows.
    {_PARAMETERS_DOC}
    """

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's vote, where a member adds its weight to one class and takes it evenly from the others.

        With two classes, the second's less the first's.
        """
        return self._decide(self._members().votes(X, self._shares()))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most weight behind it."""
        return self._to_predictions(self._members().votes(X, self._shares()))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return map(self._decide, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The classes after each round."""
        return map(self._to_predictions, self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """The probabilities after each round."""
        return map(self._probabilities, self._staged_votes(X))

    def _values(self, X: Any) -> np.ndarray:
        return self._probabilities(self._members().votes(X, self._shares()))

    def _is_sound(self) -> bool:
        return super()._is_sound() and (not hasattr(self, "_trees") or len(self._trees.base) == self.n_classes_)

    def _staged_votes(self, X: Any) -> Iterator[np.ndarray]:
        votes, total = 0.0, 0.0
        for labels, share in zip(self._members().predictions(X), self._shares(), strict=False):
            votes, total = votes + share * (labels[:, None] == np.arange(self.n_classes_)), total + share
            yield votes / (total or 1)

    def _margins(self, votes: np.ndarray) -> np.ndarray:
        return votes - (1 - votes) / (self.n_classes_ - 1) if self.n_classes_ > 1 else 0 * votes

    def _decide(self, votes: np.ndarray) -> np.ndarray:
        margins = self._margins(votes)
        return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins

    def _probabilities(self, votes: np.ndarray) -> np.ndarray:
        return softmax(self._margins(votes) / max(1, self.n_classes_ - 1), axis=1)

    def _default_tree(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _judge(self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray, *, is_first: bool) -> Verdict:
        missed = predictions != y
        error = float((weights * missed).sum() / weights.sum())
        if error == 0:
            return Verdict(0, 1)
        if error >= 1 - 1 / self.n_classes_:
            if is_first:
                raise ValueError("estimator is no better than chance on this data, so it cannot be boosted.")
            return Verdict(error, None)
        weight = self._times_rate(np.log((1 - error) / error) + np.log(self.n_classes_ - 1))
        return Verdict(error, weight, np.array([np.exp(-weight), 1]).take(missed))


@with_parameters
class AdaBoostRegressor(PredictsNumbers, _AdaBoost):
    __doc__ = f"""The weighted median of regressors, each fitted on a resample that favours the rows missed so far.

    Parameters
    ----------
    estimator
        By default, a tree of depth 3.
    loss
        How a row's error, as a share of the largest, counts.
    {_PARAMETERS_DOC}
    """

    loss: Literal["linear", "square", "exponential"] = "linear"

    _always_resamples = True

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The predictions after each round."""
        each = np.column_stack(list(self._members().predictions(X)))
        return (self._median(each[:, :count]) for count in range(1, each.shape[1] + 1))

    def _values(self, X: Any) -> np.ndarray:
        return self._median(np.column_stack(list(self._members().predictions(X))))[:, None]

    def _median(self, each: np.ndarray) -> np.ndarray:
        medians = []
        for block in np.array_split(each, each.size // _MEDIAN_CELLS + 1):
            order, rows = block.argsort(axis=1), np.arange(len(block))
            passed = self._shares()[order].cumsum(axis=1)
            medians.append(block[rows, order[rows, (passed >= passed[:, -1:] / 2).argmax(axis=1)]])
        return np.concatenate(medians)

    def _default_tree(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _judge(self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray, *, is_first: bool) -> Verdict:
        losses = np.abs(predictions - y)
        losses /= losses.max() or 1
        if self.loss != "linear":
            losses = losses**2 if self.loss == "square" else -np.expm1(-losses)
        error = float((weights * losses).sum())
        if error <= 0 or error >= 0.5:
            return Verdict(error, 1 if error <= 0 or is_first else None)
        weight = self._times_rate(np.log((1 - error) / error))
        return Verdict(error, weight, np.exp(weight * (losses - losses.max())))
