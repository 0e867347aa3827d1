"""Bagging (Breiman, 1996), and its variants that draw columns or draw without replacement."""

from dataclasses import field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.names import check_columns, record_columns
from fastml._base.parameters import Amount, InvalidParameterError, PositiveCount, resolve_amount
from fastml._base.progress import progress
from fastml._base.tables import read_table
from fastml._base.targets import class_factors
from fastml._base.threads import count_threads
from fastml.ensemble._averaging import AVERAGING_DOC, _Averaging
from fastml.ensemble._foreign import ForeignTable, seeded_clone
from fastml.ensemble._forest import FOREST_BINS
from fastml.ensemble._members import check_base, is_our_tree, with_input_tags_of
from fastml.ensemble._routing import for_rows, route, router_to
from fastml.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._outputs import PredictsClasses, PredictsNumbers

_PARAMETERS_DOC = f"""Parameters
    ----------
    estimator
        What to fit copies of. By default, a forest's kind of tree; any of fastml's CART trees runs at a forest's speed.
    {AVERAGING_DOC}
    max_features, bootstrap_features
        How many columns each member draws, as a count or a share, and whether with replacement.
    n_jobs, random_state
        Threads and the seed. Estimators other than CART trees are fitted one at a time unless `n_jobs` is given; then
        joblib runs them in processes."""


@with_parameters
class _BaseEstimatorFirst:
    estimator: Any = field(default=None, kw_only=False)


@with_parameters
class _Bagging(_Averaging, _BaseEstimatorFirst):
    n_estimators: PositiveCount = field(default=10, kw_only=False)
    max_features: Amount = 1.0
    bootstrap_features: bool = False

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._foreign_members_: list[Any]

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags_of(self.estimator, super().__sklearn_tags__())

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """With scikit-learn's metadata routing enabled, `params` go to the members, here and in predicting."""
        base = self._base()
        check_base(self, base)
        extra = route(self, "fit", params)
        if hasattr(self, "estimator_") and is_our_tree(base) != is_our_tree(self.estimator_):
            raise InvalidParameterError("With warm_start, estimator must stay the same kind of model.")
        self.estimator_ = clone(base)
        table = read_table(X) if is_our_tree(base) else ForeignTable(X)
        examples, kept = self._begin_fit(table, y, sample_weight)
        n_columns_each = resolve_amount(self.max_features, table.shape[1])
        self._plan_draws(examples, n_columns_each, columns_replaced=bool(self.bootstrap_features))
        if is_our_tree(base):
            self._grow_trees(examples, kept)
        else:
            self._fit_foreign(examples, kept, extra, table.shape[0])
        if self.oob_score:
            self._score_out_of_bag(table, examples)
        return self

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The members. Each takes the columns of X that `estimators_features_` lists for it."""
        return tuple(self._foreign_members_) if self._is_foreign() else self._tree_estimators()

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns that each member drew, in ascending order and with repeats."""
        return [self._draws.columns(member) for member in range(len(self._draws.seeds))]

    @available_if(lambda self: self._bags_our_trees())
    def predict_contributions(self, X: Any) -> Any:
        """As in a forest. Only for fastml's CART trees."""
        return super().predict_contributions(X)

    def get_metadata_routing(self) -> MetadataRouter:
        """Which of the members' methods gets the `params` of each of these, for scikit-learn's metadata routing."""
        base = self._base()
        voting = "predict_proba" if is_classifier(self) and hasattr(base, "predict_proba") else "predict"
        callees = dict.fromkeys(["predict", "predict_proba", "predict_log_proba"], voting)
        return router_to(base, self, callees | {"fit": "fit", "decision_function": "decision_function"})

    def _base(self) -> Any:
        return self._default_tree() if self.estimator is None else self.estimator

    def _bags_our_trees(self) -> bool:
        base = getattr(self, "estimator_", self.estimator)
        if not (base is None or is_our_tree(base)):
            raise AttributeError(f"predict_contributions needs fastml's CART trees, not {type(base).__name__}.")
        return True

    def _default_tree(self) -> Any:
        raise NotImplementedError

    def _member_values(self, member: Any, X: Any, **extra: Any) -> np.ndarray:
        raise NotImplementedError

    def _is_foreign(self) -> bool:
        return hasattr(self, "_foreign_members_")

    def _fit_foreign(self, examples: Examples, kept: int, params: dict[str, Any], n_given: int) -> None:
        X: Any = examples.X
        record_columns(self, X.shape[1], X.names)
        y = examples.y[:, 0] if self.n_outputs_ == 1 else examples.y
        base = _for_numbered_classes(self.estimator_, self.classes_) if self._class_counts() else self.estimator_
        takes_weights = has_fit_parameter(self.estimator_, "sample_weight")
        if not (takes_weights or self.bootstrap or examples.weights is None):
            raise ValueError("estimator takes no sample_weight, so weights need bootstrap=True.")

        def task(member: int) -> Any:
            # Weights in place of repeats keep a row out of both sides of a member's own validation split.
            weights = self._member_weights(member, examples)
            rows = np.flatnonzero(weights) if takes_weights else np.repeat(np.arange(len(y)), weights.astype(int))
            if takes_weights and get_tags(base).input_tags.pairwise:  # a kernel matrix must stay square
                rows = np.arange(len(y))
            unfitted = seeded_clone(base, int(self._draws.seeds[member]))
            extra = for_rows(params, rows if examples.taken is None else examples.taken[rows], n_given)
            if takes_weights:
                extra["sample_weight"] = weights[rows]
            return delayed(_fit_member)(unfitted, X.part(rows, self._draws.columns(member)), y[rows], extra)

        members = list(self._foreign_members_) if kept else []
        workers = Parallel(1 if self.n_jobs is None else count_threads(self.n_jobs), return_as="generator")
        with progress(type(self).__name__, self.n_estimators - kept, "member", shown=bool(self.verbose)) as advance:
            for member in workers(map(task, range(kept, self.n_estimators))):
                members.append(member)
                advance()
        self._foreign_members_ = members

    def _inputs_by_member(self, X: Any) -> Any:
        table = ForeignTable(X)
        check_columns(self, table.shape[1], table.names)
        return ((member, table.part(None, self._draws.columns(index))) for index, member in enumerate(self.estimators_))

    def _routed_values(self, caller: str, X: Any, params: dict[str, Any]) -> np.ndarray:
        extra = route(self, caller, params)
        if not self._is_foreign():
            return self._values(X)
        total = sum(self._member_values(member, part, **extra) for member, part in self._inputs_by_member(X))
        return np.asarray(total) / len(self._foreign_members_)

    def _out_of_bag_sums(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if not self._is_foreign():
            return super()._out_of_bag_sums(X)
        sums, votes = np.zeros((X.shape[0], sum(self._class_counts()) or self.n_outputs_)), np.zeros(X.shape[0], int)
        for index, member in enumerate(self._foreign_members_):
            if len(rows := np.flatnonzero(self._out_of_bag(index, X.shape[0]))):
                sums[rows] += self._member_values(member, X.part(rows, self._draws.columns(index)))
                votes[rows] += 1
        return sums, votes


def _for_numbered_classes(estimator: Any, classes: np.ndarray) -> Any:
    """Members see positions in `classes`, so their class weights must name those."""
    renumbered = {
        name: dict(enumerate(class_factors(value, classes, np.arange(len(classes)), None).tolist()))
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "class_weight" and isinstance(value, dict)
    }
    return clone(estimator).set_params(**renumbered)


def _fit_member(member: Any, X: Any, y: np.ndarray, extra: dict[str, np.ndarray]) -> Any:
    member.fit(X, y, **extra)
    return member


@with_parameters
class BaggingClassifier(PredictsClasses, _Bagging):
    __doc__ = f"""The average probabilities, or else votes, of copies of any classifier fitted on random draws.

    {_PARAMETERS_DOC}
    """

    _takes_several_outputs = False

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The class with the highest average probability, or else the most votes."""
        return self._to_predictions(self._routed_values("predict", X, params))

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        return self._routed_values("predict_proba", X, params)

    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._routed_values("predict_log_proba", X, params))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """The members' average."""
        if not self._is_foreign():
            self._raise_not_fitted()
        if any(len(member.classes_) < self.n_classes_ for member in self._foreign_members_):
            raise ValueError(
                "Some members drew no row of some class, so their scores do not line up. Use predict_proba."
            )
        extra = route(self, "decision_function", params)
        return np.mean([member.decision_function(part, **extra) for member, part in self._inputs_by_member(X)], axis=0)

    def _default_tree(self) -> Any:
        return DecisionTreeClassifier(max_bins=FOREST_BINS)

    def _member_values(self, member: Any, X: Any, **extra: Any) -> np.ndarray:
        shares = np.zeros((X.shape[0], self.n_classes_))
        if hasattr(member, "predict_proba"):
            shares[:, member.classes_] = member.predict_proba(X, **extra)
        else:
            shares[np.arange(len(shares)), member.predict(X, **extra)] = 1
        return shares


@with_parameters
class BaggingRegressor(PredictsNumbers, _Bagging):
    __doc__ = f"""The average of copies of any regressor fitted on random draws.

    {_PARAMETERS_DOC}
    """

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The average of the members' predictions."""
        return self._to_predictions(self._routed_values("predict", X, params))

    def _default_tree(self) -> Any:
        return DecisionTreeRegressor(max_bins=FOREST_BINS)

    def _member_values(self, member: Any, X: Any, **extra: Any) -> np.ndarray:
        return np.reshape(member.predict(X, **extra), (X.shape[0], -1))
