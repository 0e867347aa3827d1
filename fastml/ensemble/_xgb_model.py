"""Fitting and prediction for XGBClassifier and XGBRegressor."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier

from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.parameters import InvalidParameterError, Verbose, check_value, draw_seed
from fastml._base.progress import progress
from fastml._base.tables import label_column, read_table
from fastml._base.targets import read_numbers, read_weights
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.trees.binned import BinnedTable
from fastml._native.trees.predictor import Link, apply_link_to
from fastml.ensemble._boosting import Booster
from fastml.ensemble._eval_metrics import Metric, choose_metrics
from fastml.ensemble._monitor import Monitor, WatchedSet
from fastml.ensemble._objectives import Logistic, Objective, Poisson
from fastml.ensemble._xgb_parameters import _XGBParameters
from fastml.tree._bins import find_bins, most_categories

IterationRange = tuple[int, int] | None


@with_parameters
class _XGBModel(_XGBParameters):
    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._link: int
            self._default_trees: int
            self.evals_result_: dict[str, dict[str, list[float]]]

    @fits
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Any = None,
        verbose: Verbose | None = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        xgb_model: None = None,
        feature_weights: None = None,
    ) -> Self:
        """Fit the trees.

        `eval_set` is a list of (X, y) pairs to measure after each round. `base_margin` gives each row a raw score
        to start from, in place of `base_score`. `verbose` overrides the parameter of that name.
        """
        settings = self._settings()
        _refuse_unsupported(xgb_model, feature_weights, verbose)
        table = read_table(X)
        examples = self._training_examples(table, y, read_weights(sample_weight, table.shape[0]), base_margin)
        objective = settings._objective(examples.y)
        self._link = int(objective.link)
        self._learn_columns(examples, most_categories(settings.max_bin), settings.missing)
        if self._schema.categories and not settings.enable_categorical:
            column = label_column(table.names, next(iter(self._schema.categories)))
            raise ValueError(
                f"Column {column} holds categories. Set enable_categorical=True, or convert it to numbers."
            )

        seed = draw_seed(0 if self.random_state is None else self.random_state)
        held_out = self._eval_examples(eval_set, sample_weight_eval_set, base_margin_eval_set)
        if self.early_stopping_rounds and not held_out:
            examples, *held_out = examples.hold_out(settings.validation_fraction, seed, stratify=is_classifier(self))
        team = team_for(self.n_jobs, table.shape[0] * table.shape[1])
        booster = self._booster(settings, examples, objective, team)
        metrics = choose_metrics(self.eval_metric, objective, len(getattr(self, "classes_", ())))
        monitor = self._monitor(held_out, metrics, len(booster.base), team) if held_out else None
        start = _read_margin(examples.offsets, len(booster.base))
        if start is None:
            start = np.broadcast_to(booster.base, (len(examples.y), len(booster.base)))

        shown = bool(settings.verbose or settings.verbosity > 1 if verbose is None else verbose)
        with progress(type(self).__name__, settings.n_estimators, "round", shown=shown) as advance:
            self._trees = booster.run(start, settings.n_estimators, seed, monitor, advance)
        self._record_rounds(monitor)
        return self

    def apply(self, X: Any, iteration_range: IterationRange = None) -> np.ndarray:
        """The leaf that each row reaches in each tree. A round has one tree for each output."""
        first, stop = self._tree_range(iteration_range)
        return self._find_leaves(self._read(X), first, stop)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each metric's value on each evaluation set, round by round."""
        self._fitted_trees()
        if not self.evals_result_:
            raise ValueError("There are no evaluation results: fit with an eval_set or early_stopping_rounds.")
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        """The round, from 0, at which early stopping saw its best score. Predictions use the rounds up to it."""
        self._require_early_stopping()
        return self._default_trees // len(self._trees.base) - 1

    @property
    def best_score(self) -> float:
        self._require_early_stopping()
        return self.best_score_

    @property
    def intercept_(self) -> np.ndarray:
        """The `base_score` in use."""
        base = self._fitted_trees().base
        return base.copy() if self._link == Link.SOFTMAX else apply_link_to(base[None], self._link)[0, -len(base) :]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of `importance_type`."""
        trees = self._fitted_trees()
        self._check_parameters()
        kind = self._settings().importance_type
        amounts = trees.totals(trees.cover)[trees.feature >= 0] if kind.endswith("cover") else trees.gain
        importances = trees.sum_by_feature(None if kind == "weight" else amounts)
        if kind in ("gain", "cover"):
            importances /= np.maximum(trees.sum_by_feature(), 1)
        return importances / (importances.sum() or 1)

    def _training_examples(self, X: Any, y: Any, weights: np.ndarray | None, base_margin: Any) -> Examples:
        raise NotImplementedError

    def _eval_target(self, y: Any, n_rows: int) -> np.ndarray:
        raise NotImplementedError

    def _objective(self, y: np.ndarray) -> Objective:
        raise NotImplementedError

    def _eval_examples(self, eval_set: Any, weights: Any, margins: Any) -> list[Examples]:
        pairs = [] if eval_set is None else eval_set
        if not isinstance(pairs, list | tuple) or not all(
            isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs
        ):
            raise ValueError("eval_set must be a list of (X, y) pairs, such as [(X_valid, y_valid)].")
        for name, extras in (("sample_weight_eval_set", weights), ("base_margin_eval_set", margins)):
            if extras is not None and len(extras) != len(pairs):
                raise ValueError(f"{name} has {len(extras)} entries, but eval_set has {len(pairs)}.")
        sets = []
        for index, (X, y) in enumerate(pairs):
            table = read_table(X)
            n_rows = table.shape[0]
            weight = None if weights is None else read_weights(weights[index], n_rows, "sample_weight_eval_set")
            margin = None if margins is None else read_offsets(margins[index], n_rows)
            sets.append(Examples(table, self._eval_target(y, n_rows), weight, margin).without_weightless())
        return sets

    def _booster(self, settings: Self, examples: Examples, objective: Objective, team: Team) -> Booster:
        table = self._schema.encode(examples.X)
        n_categories = self._schema.count_categories(table.n_columns)
        rules = settings._growth_rules(self._column_names, n_categories)
        bins = find_bins(table, n_categories, examples.weights, settings.max_bin, team)
        self._check_finite(table)
        targets = np.ascontiguousarray(examples.y.reshape(table.n_rows, -1).T)
        objective.check_targets(targets)
        weights = _favour_positives(settings.scale_pos_weight, examples, objective)
        base = objective.best_constant(targets, weights) if self.base_score is None else self._given_base(objective)
        return Booster(BinnedTable(table, bins, team), rules, objective.goals(targets, weights, team), base, team)

    def _given_base(self, objective: Objective) -> np.ndarray:
        n_outputs = len(objective.parameters)
        given = np.asarray(self.base_score).ravel()
        given = read_numbers(given, "base_score", len(given))
        if len(given) not in (1, n_outputs):
            raise InvalidParameterError(f"base_score must be one number, or one for each of {n_outputs} outputs.")
        if isinstance(objective, Logistic | Poisson) and given.min() <= 0:
            raise InvalidParameterError(f"base_score must be positive for this objective. Got {self.base_score!r}.")
        if isinstance(objective, Logistic) and given.max() >= 1:
            raise InvalidParameterError(f"base_score is a probability, so it must be below 1. Got {self.base_score!r}.")
        return objective.to_scores(np.resize(given, n_outputs))

    def _monitor(self, held_out: list[Examples], metrics: list[Metric], n_outputs: int, team: Team) -> Monitor:
        sets = [WatchedSet(rows, self._encode(rows.X), _read_margin(rows.offsets, n_outputs)) for rows in held_out]
        for watched in sets:
            watched.table.read_all()
            self._check_finite(watched.table)
        return Monitor(sets, metrics, self._scores_to_predictions, self.early_stopping_rounds or 0, team)

    def _scores_to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return apply_link_to(scores, self._link)

    def _record_rounds(self, monitor: Monitor | None) -> None:
        self.evals_result_ = {} if monitor is None else monitor.history
        self._default_trees = self._trees.n_trees
        if monitor is not None and monitor.patience and monitor.followed:
            self._default_trees = (monitor.best_round + 1) * len(self._trees.base)
            self.best_score_ = monitor.followed[monitor.best_round]

    def _require_early_stopping(self) -> None:
        if not hasattr(self, "best_score_"):
            raise AttributeError("best_iteration and best_score exist only after a fit with early_stopping_rounds.")

    def _tree_range(self, iteration_range: IterationRange) -> tuple[int, int]:
        trees = self._fitted_trees()
        if iteration_range is None:
            return 0, self._default_trees
        per_round = len(trees.base)
        n_rounds = trees.n_trees // per_round
        bounds = np.asarray(iteration_range)
        if bounds.shape == (2,) and bounds.dtype.kind in "iu":
            first, stop = int(bounds[0]), int(bounds[1]) or self._default_trees // per_round
            if 0 <= first <= stop <= n_rounds:
                return first * per_round, stop * per_round
        raise ValueError(
            f"iteration_range must be (first, stop) within the {n_rounds} rounds. Got {iteration_range!r}."
        )

    def _predict(
        self, X: Any, raw: bool, validate_features: bool, base_margin: Any, iteration_range: IterationRange
    ) -> np.ndarray:
        first, stop = self._tree_range(iteration_range)
        table = self._read(X, check_names=validate_features)
        if base_margin is not None:
            base_margin = _read_margin(read_offsets(base_margin, table.n_rows), len(self._trees.base))
        return self._sum_leaves(table, first, stop, Link.IDENTITY if raw else self._link, base_margin)


def read_offsets(base_margin: Any, n_rows: int) -> np.ndarray | None:
    return None if base_margin is None else read_numbers(base_margin, "base_margin", n_rows, most_dimensions=2)


def _read_margin(offsets: np.ndarray | None, n_outputs: int) -> np.ndarray | None:
    if offsets is None:
        return None
    if offsets.size != len(offsets) * n_outputs:
        raise ValueError(f"base_margin needs {n_outputs} column(s), one for each output. Got shape {offsets.shape}.")
    return np.ascontiguousarray(offsets.reshape(-1, n_outputs))


def _favour_positives(factor: float, examples: Examples, objective: Objective) -> np.ndarray | None:
    if factor == 1:
        return examples.weights
    if not isinstance(objective, Logistic):
        raise InvalidParameterError("scale_pos_weight needs a logistic objective. Use class_weight or sample_weight.")
    return np.where(examples.y.ravel() == 1, float(factor), 1.0) * (1 if examples.weights is None else examples.weights)


def _refuse_unsupported(xgb_model: object, feature_weights: object, verbose: object) -> None:
    check_value("verbose", verbose, Verbose | None)
    if xgb_model is not None:
        raise ValueError(
            "xgb_model is not supported. Pass that model's raw scores (output_margin=True) as base_margin."
        )
    if feature_weights is not None:
        raise ValueError("feature_weights is not supported. Columns are drawn evenly; drop the unwanted ones.")
