"""Fitting for XGBClassifier and XGBRegressor."""

import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.names import check_columns, record_columns
from fastml._base.parameters import InvalidParameterError, Verbose, check_value, draw_seed
from fastml._base.progress import progress
from fastml._base.tables import label_column, read_table
from fastml._base.targets import read_weights
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.trees.predictor import apply_link_to
from fastml.ensemble._boosting import Booster
from fastml.ensemble._custom_objective import custom_goals
from fastml.ensemble._eval_metrics import choose_metrics
from fastml.ensemble._eval_sets import EvalSet, list_eval_sets
from fastml.ensemble._monitor import Monitor, WatchedSet, encode_finite
from fastml.ensemble._objectives import Logistic, Objective
from fastml.ensemble._stages import Stage
from fastml.ensemble._xgb_learners import linear_learner, tree_learner
from fastml.ensemble._xgb_model import _XGBModel, read_margin, read_offsets
from fastml.tree._bins import most_categories


@with_parameters
class _XGBTrainer(_XGBModel):
    _learned = ("_coefficients",)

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
        xgb_model: Any = None,
        feature_weights: None = None,
    ) -> Self:
        """Fit the model.

        `eval_set` is a list of (X, y) pairs to measure after each round. `base_margin` gives each row a raw score
        to start from, in place of `base_score`. `xgb_model` is a fitted model, or its file, to add the rounds to; it
        stays as it is. `verbose` overrides the parameter of that name.
        """
        check_value("verbose", verbose, Verbose | None)
        if feature_weights is not None:
            raise ValueError("feature_weights is not supported. Columns are drawn evenly; drop the unwanted ones.")
        evaluations = list_eval_sets(eval_set, sample_weight_eval_set, base_margin_eval_set)
        return self._fit(X, y, sample_weight, base_margin, evaluations, self._earlier_model(xgb_model), verbose)

    @fits
    def _fit(
        self, X: Any, y: Any, weights: Any, margin: Any, evaluations: list[EvalSet], earlier: Self | None, verbose: Any
    ) -> Self:
        settings, table = self._settings(), read_table(X).left_in_file()
        given = Examples(table, y, read_weights(weights, table.shape[0]), read_offsets(margin, table.shape[0]))
        examples = self._training_examples(given, earlier)
        objective = settings._objective(examples.y, len(getattr(self, "classes_", ())))
        self._link = int(objective.link)
        self._settle_columns(settings, examples, earlier)
        seed = draw_seed(0 if self.random_state is None else self.random_state)
        held_out = list(map(self._eval_examples, evaluations))
        if self.early_stopping_rounds and not held_out:
            examples, *held_out = examples.hold_out(settings.validation_fraction, seed, stratify=is_classifier(self))

        team = team_for(self.n_jobs, table.shape[0] * table.shape[1])
        before, booster = self._booster(settings, examples, objective, earlier, team)
        monitor = self._monitor(held_out, objective, before, team)
        first = before.trees.n_trees // len(before.trees.base)
        self._run(booster.rounds(first, first + settings.n_estimators, seed, monitor), settings, monitor, verbose)
        self._keep(before, booster, monitor)
        return self

    def _run(self, rounds: Iterator[int], settings: Any, monitor: Monitor | None, verbose: Any) -> None:
        shown = bool(settings.verbose or settings.verbosity > 1 if verbose is None else verbose)
        with progress(type(self).__name__, settings.n_estimators, "round", shown=shown) as advance:
            for _ in rounds:
                advance(note=monitor.latest() if monitor else "")
                if monitor and monitor.should_stop():
                    break

    def _training_examples(self, given: Examples, earlier: Any) -> Examples:
        raise NotImplementedError

    def _eval_target(self, y: Any, n_rows: int) -> np.ndarray:
        raise NotImplementedError

    def _objective(self, y: np.ndarray, n_classes: int) -> Objective:
        raise NotImplementedError

    def _eval_examples(self, given: EvalSet) -> Examples:
        table = read_table(given.X)
        n_rows = table.shape[0]
        weights = read_weights(given.sample_weight, n_rows, "sample_weight_eval_set")
        margins = read_offsets(given.base_margin, n_rows)
        return Examples(table, self._eval_target(given.y, n_rows), weights, margins).without_weightless()

    def _earlier_model(self, xgb_model: Any) -> Self | None:
        """A copy, since it may be this very model."""
        if xgb_model is None:
            return None
        earlier: Any = type(self)()
        if isinstance(xgb_model, str | os.PathLike):
            earlier.load_model(xgb_model)
        elif isinstance(xgb_model, _XGBTrainer) and is_classifier(xgb_model) == is_classifier(self):
            earlier.__dict__.update(xgb_model.__dict__)
        else:
            raise InvalidParameterError(
                f"xgb_model must be a fitted fastml {type(self).__name__}, or the path of a file from save_model. "
                f"Got a {type(xgb_model).__module__}.{type(xgb_model).__name__}."
            )
        earlier._fitted_trees()
        return earlier

    def _settle_columns(self, settings: Any, examples: Examples, earlier: Self | None) -> None:
        if earlier is None:
            self._learn_columns(examples, most_categories(settings.max_bin), settings.missing)
        else:
            check_columns(earlier, examples.X.shape[1], examples.X.names)
            record_columns(self, earlier.n_features_in_, examples.X.names or earlier._column_names)
            self._schema = earlier._schema
            if not np.array_equal(settings.missing, self._schema.missing, equal_nan=True):
                raise InvalidParameterError(f"xgb_model was fitted with missing={self._schema.missing}. Pass the same.")
        if self._schema.categories and (settings.booster == "gblinear" or not settings.enable_categorical):
            column = label_column(examples.X.names, next(iter(self._schema.categories)))
            remedy = "Use booster='gbtree'" if settings.booster == "gblinear" else "Set enable_categorical=True"
            raise ValueError(f"Column {column} holds categories. {remedy}, or convert it to numbers.")

    def _booster(
        self, settings: Any, examples: Examples, objective: Objective, earlier: Self | None, team: Team
    ) -> tuple[Stage, Booster]:
        """With the model that it adds to."""
        table = self._schema.encode(examples.X)
        targets = np.ascontiguousarray(examples.y.reshape(table.n_rows, -1).T)
        objective.check_targets(targets)
        weights = _favour_positives(settings.scale_pos_weight, examples, objective)
        if earlier is None:
            before = self._first_stage(settings, self._base(objective, targets, weights))
        else:
            before = self._stage_of(earlier, settings, objective)
        if settings.booster == "gblinear":
            learner = linear_learner(self, settings, table, examples.weights, before, team)
        else:
            learner = tree_learner(self, settings, table, examples, objective, team)
        if callable(self.objective):
            goals = custom_goals(self.objective, examples.y, weights)
        else:
            goals = objective.goals(targets, weights, team)
        start = before.added_to(read_margin(examples.offsets, len(before.trees.base)), table, team)
        return before, Booster(learner, goals, start)

    def _first_stage(self, settings: Any, base: np.ndarray) -> Stage:
        zeros = np.zeros((self.n_features_in_ + 1, len(base))) if settings.booster == "gblinear" else None
        return Stage.without_trees(base, self._schema.count_categories(self.n_features_in_), zeros)

    def _stage_of(self, earlier: Self, settings: Any, objective: Objective) -> Stage:
        if (earlier._coefficients is not None) != (settings.booster == "gblinear"):
            raise InvalidParameterError(f"xgb_model was not fitted with booster={settings.booster!r}.")
        if (earlier._link, len(earlier._trees.base)) != (objective.link, len(objective.parameters)):
            raise InvalidParameterError(
                f"xgb_model's raw scores do not suit objective={settings.objective!r} on this y: its link or its "
                "number of outputs differs."
            )
        return Stage(earlier._trees, earlier._coefficients)

    def _base(self, objective: Objective, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if self.base_score is not None:
            return objective.read_base_score(self.base_score)
        if callable(self.objective):  # its best constant is not known, and XGBoost starts from 0.5
            return objective.to_scores(np.full(len(objective.parameters), 0.5))
        return objective.best_constant(targets, weights)

    def _monitor(self, held_out: list[Examples], objective: Objective, before: Stage, team: Team) -> Monitor | None:
        metrics = choose_metrics(
            self.eval_metric, objective, len(getattr(self, "classes_", ())), callable(self.objective)
        )
        sets = []
        for rows in held_out:
            table, margin = encode_finite(self, rows.X), read_margin(rows.offsets, len(before.trees.base))
            sets.append(WatchedSet(rows, table, before.added_to(margin, table, team)))
        return (
            Monitor(sets, metrics, self._scores_to_predictions, self.early_stopping_rounds or 0, team) if sets else None
        )

    def _scores_to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return apply_link_to(scores, self._link)

    def _keep(self, before: Stage, booster: Booster, monitor: Monitor | None) -> None:
        """Trees past the best round are kept but not used. A linear model is a sum, so it ends at that round."""
        self.evals_result_, n_best = {} if monitor is None else monitor.history, None
        if monitor is not None and monitor.patience and monitor.followed:
            n_best, self.best_score_ = monitor.best_round + 1, monitor.followed[monitor.best_round]
        self._trees, self._coefficients = booster.result(before, None if before.coefficients is None else n_best)
        self._default_trees = before.trees.n_trees + n_best * len(self._trees.base) if n_best else self._trees.n_trees


def _favour_positives(factor: float, examples: Examples, objective: Objective) -> np.ndarray | None:
    if factor == 1:
        return examples.weights
    if not isinstance(objective, Logistic):
        raise InvalidParameterError("scale_pos_weight needs a logistic objective. Use class_weight or sample_weight.")
    return np.where(examples.y.ravel() == 1, float(factor), 1.0) * (1 if examples.weights is None else examples.weights)
