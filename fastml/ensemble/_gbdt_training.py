"""Fitting for GradientBoostingClassifier and GradientBoostingRegressor."""

from collections.abc import Callable
from dataclasses import fields
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.names import check_columns
from fastml._base.parameters import check_value, draw_seed
from fastml._base.progress import progress
from fastml._base.tables import RawTable, read_table, rows_of
from fastml._base.targets import read_weights
from fastml._base.threads import team_for
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml._native.trees.binned import BinnedTable
from fastml._native.trees.losses import padded
from fastml.ensemble._boosting import Booster
from fastml.ensemble._classic_losses import ClassicLoss
from fastml.ensemble._eval_metrics import Metric
from fastml.ensemble._gbdt_model import _GradientBoostingModel
from fastml.ensemble._learners import TreeLearner
from fastml.ensemble._monitor import Monitor, WatchedSet, encode_finite
from fastml.ensemble._row_sampling import even_sampler
from fastml.ensemble._stages import Stage
from fastml.tree._bins import BYTE_CODES, Binner
from fastml.tree._growth import _Limits, count_features
from fastml.tree._single import Notes


@with_parameters
class _GradientBoosting(_GradientBoostingModel):
    _learned = ("_seed", "_leaf_sizes", "_fits")

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Callable[..., bool] | None = None) -> Self:
        """Fit the trees. `monitor(round, self, {"raw_predictions": ...})` is called after each; True stops the fit."""
        check_value("monitor", monitor, Callable | None)
        raw, is_warm = read_table(X).left_in_file(), hasattr(self, "_trees")
        examples = self._read_examples(raw, y, read_weights(sample_weight, raw.shape[0]), is_warm)
        self._begin(examples, is_warm)
        held_out = None
        if self.n_iter_no_change is not None:
            examples, held_out = examples.hold_out(self.validation_fraction, self._seed, stratify=is_classifier(self))
        team, parameters = team_for(self.n_jobs, raw.shape[0] * raw.shape[1]), self._loss_parameters()
        loss = self._loss_class()(parameters, examples.y, examples.weights, team)
        table = self._schema.encode(examples.X)
        learner = self._learner(table, examples, loss, team)
        before = Stage(self._trees) if is_warm else self._first_stage(X, y, examples, loss)
        booster = Booster(learner, loss.goals, before.added_to(self._init_scores(X, examples.taken), table, team))
        watcher = None if held_out is None else self._watcher(X, held_out, before, parameters, team)
        self._run(booster, learner, loss, watcher, monitor)
        self._trees, self._notes = booster.result(before).trees, Notes([])
        self._leaf_sizes = np.append(self._leaf_sizes, np.array(learner.leaf_sizes, np.int64))
        self._fits = [*self._fits, self._describe_fit()]
        return self

    def _watcher(self, X: Any, held_out: Examples, before: Stage, parameters: np.ndarray, team: Team) -> Monitor:
        """Follows the training loss on the held-out rows of X."""
        table, loss = (
            encode_finite(self, held_out.X),
            self._loss_class()(parameters, held_out.y, held_out.weights, team),
        )
        metric = Metric("loss", lambda _, scores, __: loss.means(padded(scores.T), None)[0])
        start = before.added_to(self._init_scores(X, held_out.taken), table, team)
        return Monitor([WatchedSet(held_out, table, start)], [metric], np.asarray, 0, team)

    def _describe_fit(self) -> dict[str, Any]:
        """What `estimators_` needs of the latest rounds, since a warm start may change the parameters."""
        limits = {name: getattr(self, name) for name in ["max_features", *(field.name for field in fields(_Limits))]}
        n_rounds = self.n_estimators_ - sum(fit["n_rounds"] for fit in self._fits)
        return {"n_rounds": n_rounds, "learning_rate": self.learning_rate, "limits": limits}

    def _read_examples(self, X: RawTable, y: Any, weights: np.ndarray | None, is_warm: bool) -> Examples:
        raise NotImplementedError

    def _loss_parameters(self) -> np.ndarray:
        raise NotImplementedError

    def _begin(self, examples: Examples, is_warm: bool) -> None:
        if not is_warm:
            self._learn_columns(examples, self.max_categories)
            self._seed, self._leaf_sizes, self._fits = draw_seed(self.random_state), np.empty(0, np.int64), []
            self.n_estimators_, self.train_score_ = 0, np.empty(0)
        elif self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} is below the {self.n_estimators_} rounds of a warm start."
            )
        check_columns(self, examples.X.shape[1], examples.X.names)
        self.max_features_ = count_features(self.max_features, self.n_features_in_)

    def _learner(self, table: Table, examples: Examples, loss: ClassicLoss, team: Team) -> TreeLearner:
        weights = examples.weights
        binner = Binner(table, self._schema.count_categories(table.n_columns), self.max_bins or BYTE_CODES, team)
        self._check_finite(table)
        rules = self._growth_rules(table, weights, loss.gain_scale)
        binner.ignore_thin(rules.min_child_rows or rules.min_child_weight)
        bins = binner.bins(weights) if self.max_bins else binner.exact(middle_goes_right=False)
        self.n_trees_per_iteration_ = len(loss.parameters)
        sampler = even_sampler(table.n_rows, self.subsample, team)
        binned = BinnedTable(table, bins, team, rules.min_child_rows > 1, examples.X.is_mapped)
        return TreeLearner(binned, rules, sampler, len(loss.parameters), team, keeps_leaf_sizes=True)

    def _first_stage(self, X: Any, y: Any, examples: Examples, loss: ClassicLoss) -> Stage:
        """No trees yet. Its base is the best constant, unless `init` says where to start."""
        self.init_ = self.init
        if not isinstance(self.init, str | None):
            weighted = {} if examples.weights is None else {"sample_weight": examples.weights}
            if weighted and not _may_take_weights(self.init):
                raise ValueError(f"init, a {type(self.init).__name__}, takes no sample_weight. Leave out one of them.")
            self.init_ = clone(self.init).fit(rows_of(X, examples.taken), rows_of(y, examples.taken), **weighted)
        base = loss.best_constant() if self.init is None else np.zeros(len(loss.parameters))
        return Stage.without_trees(base, self._schema.count_categories(self.n_features_in_))

    def _run(
        self, booster: Booster, learner: TreeLearner, loss: ClassicLoss, watcher: Monitor | None, monitor: Any
    ) -> None:
        first, history = self.n_estimators_, _History(self, loss, booster.scores)
        with progress(type(self).__name__, self.n_estimators - first, "round", shown=bool(self.verbose)) as advance:
            for round_ in booster.rounds(first, self.n_estimators, self._seed, watcher):
                history.record(round_, learner)
                self.n_estimators_ = round_ + 1
                advance(note=f"loss {self.train_score_[round_]:.5g}" if self.verbose else "")
                if monitor and monitor(round_, self, {"raw_predictions": booster.scores[:, : len(loss.y)].T.copy()}):
                    break
                if watcher is not None and self._has_stalled(watcher.followed):
                    break
        history.trim()

    def _has_stalled(self, losses: list[float]) -> bool:
        earlier = losses[-1 - (self.n_iter_no_change or 0) : -1]
        return len(earlier) == self.n_iter_no_change and losses[-1] + self.tol >= max(earlier)


class _History:
    """Writes the losses of the rows in and out of each round's bag into the model. With no bag, the latter are zero."""

    def __init__(self, model: Any, loss: ClassicLoss, scores: np.ndarray) -> None:
        self.model, self.loss, self.scores = model, loss, scores
        self.first, self.first_scores = model.n_estimators_, scores.copy() if model.subsample < 1 else scores
        has_bags = model.subsample < 1 or hasattr(model, "oob_scores_")
        self.names = ["train_score_", "oob_scores_", "oob_improvement_"][: 3 if has_bags else 1]
        for name in self.names:
            known = getattr(model, name, np.zeros(self.first))
            setattr(model, name, np.append(known, np.zeros(model.n_estimators - self.first)))

    def record(self, round_: int, learner: TreeLearner) -> None:
        model = self.model
        model.train_score_[round_], outside = self.loss.means(self.scores, learner.bag)
        if learner.bag is not None:
            had_bag = round_ > self.first or (round_ > 0 and model.oob_scores_[round_ - 1] != 0)
            previous = model.oob_scores_[round_ - 1] if had_bag else self.loss.means(self.first_scores, learner.bag)[1]
            model.oob_scores_[round_], model.oob_improvement_[round_] = outside, previous - outside
        if len(self.names) > 1:
            model.oob_score_ = model.oob_scores_[round_]

    def trim(self) -> None:
        for name in self.names:
            setattr(self.model, name, getattr(self.model, name)[: self.model.n_estimators_])


def _may_take_weights(model: Any) -> bool:
    return any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in signature(model.fit).parameters.values())
