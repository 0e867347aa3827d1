"""What forests and bagging share: members fitted on random draws, whose predictions are averaged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from fastml._base.estimator import with_parameters
from fastml._base.examples import Examples
from fastml._base.names import check_columns
from fastml._base.parameters import (
    InvalidParameterError,
    Jobs,
    Positive,
    PositiveCount,
    RandomState,
    Verbose,
    draw_seed,
)
from fastml._base.peers import Peers, among, peers
from fastml._base.progress import progress
from fastml._base.tables import RawTable
from fastml._base.threads import team_for
from fastml._base.warnings import warn
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml._native.trees.predictor import Link
from fastml.ensemble._draws import Draws, check_drawable, count_rows, member_seeds, tree_seed
from fastml.ensemble._members import OfMembers, fitted_tree, seeded_trees
from fastml.ensemble._peer_forest import own_members
from fastml.tree._grove import Details, Grove
from fastml.tree._model import TreeModel
from fastml.tree._nursery import Nursery, Order
from fastml.tree._outputs import Outputs
from fastml.tree._shape import one_hot_rows
from fastml.tree._single import Notes

# Stands in for n_estimators in choosing how to rank the table, so that a warm start grows what one fit would.
_USUAL_MEMBERS = 15
_BATCH_CELLS = 500_000

AVERAGING_DOC = """n_estimators
        The number of members.
    bootstrap, max_samples
        Whether each member draws its rows with replacement, and how many: a count, a share, or None for as many as
        there are. In a bootstrap, weights are the rows' chances of being drawn, and a share is of their total if that
        is more than the number of rows.
    oob_score
        Whether to predict each row from the members that did not draw it, and score that: by accuracy or R², or by
        this function of (y, predictions). Rows that every member drew are NaN and are not scored.
    warm_start
        Whether `fit` keeps the members that it has, and adds more up to `n_estimators`.
    verbose
        Whether to show a progress bar."""


@with_parameters
class _Averaging(OfMembers, Outputs, TreeModel):
    n_estimators: PositiveCount = field(default=100, kw_only=False)
    max_samples: PositiveCount | Positive | None = None
    bootstrap: bool = True
    oob_score: bool | Callable = False
    warm_start: bool = False
    n_jobs: Jobs = None
    random_state: RandomState = None
    verbose: Verbose = False

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._draws: Draws
            self._details: Details
            self._notes: Notes
            self.estimator_: Any

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, with repeats."""
        if self._draws.first_known:
            raise AttributeError(
                "estimators_samples_ is not kept by a distributed fit, or once a warm start has changed the rows or "
                "the sampling."
            )
        return [self._draws.rows(member) for member in range(len(self._draws.seeds))]

    def predict_contributions(self, X: Any) -> Any:
        """Each column's Shapley value, and then the bias. They sum to `predict_proba`, or to a regressor's `predict`.

        The shape is (rows, columns + 1), or (rows, classes or targets, columns + 1).
        """
        n_trees = self._fitted_trees().n_trees
        sums = self._contributions(self._read(X), 0, n_trees)
        sums /= n_trees
        return self._arrange_contributions(sums)

    def _begin_fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[Examples, int]:
        """The examples, and how many members a warm start keeps."""
        kept = len(self._draws.seeds) if hasattr(self, "_draws") else 0
        before = kept and (self.n_outputs_, [classes.tolist() for classes in self._all_classes()])
        examples = self._read_examples(X, y, sample_weight)
        if kept:
            check_columns(self, X.shape[1], X.names)
            if before != (self.n_outputs_, [classes.tolist() for classes in self._all_classes()]):
                raise ValueError("With warm_start, y must have the classes and outputs of the earlier fit.")
            if self.n_estimators < kept:
                raise InvalidParameterError(
                    f"With warm_start, n_estimators must be at least the {kept} already fitted."
                )
            if self.n_estimators == kept and not self.oob_score:
                warn("Warm-start fitting without increasing n_estimators does not fit new members.")
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            self.__dict__.pop(name, None)
        return examples, kept

    def _plan_draws(self, examples: Examples, n_columns_each: int, *, columns_replaced: bool) -> None:
        n_rows, n_columns = examples.X.shape
        n_rows_each = count_rows(self.max_samples, examples, replaced=self.bootstrap)
        check_drawable("max_samples", n_rows_each, n_rows, replaced=self.bootstrap)
        check_drawable("max_features", n_columns_each, n_columns, replaced=columns_replaced)
        if self.oob_score and not self.bootstrap and n_rows_each == n_rows:
            raise InvalidParameterError("oob_score needs bootstrap=True: otherwise no row is ever out of bag.")
        is_uneven = self.bootstrap and examples.weights is not None and np.ptp(examples.weights) > 0
        draws = Draws(
            member_seeds(draw_seed(self.random_state), self.n_estimators),
            n_rows,
            n_rows_each,
            bool(self.bootstrap),
            np.array(examples.weights) if is_uneven else None,
            examples.taken,
            n_columns,
            n_columns_each,
            columns_replaced,
        )
        if hasattr(self, "_draws"):
            draws = draws.continuing(self._draws)
            if self.oob_score and draws.first_known:
                raise ValueError("oob_score with warm_start needs the same rows, weights and sampling in every fit.")
        self._draws = draws

    def _member_weights(self, member: int, examples: Examples) -> np.ndarray:
        counts = self._draws.counts(member)
        return counts if self.bootstrap or examples.weights is None else counts * examples.weights

    def _grow_trees(self, examples: Examples, kept: int) -> None:
        """Grow copies of `estimator_`, all on one ranked table."""
        if not kept:
            self._learn_columns(examples, self.estimator_.max_categories)
        members = own_members(range(kept, self.n_estimators), examples)
        team = team_for(self.n_jobs, self._draws.n_rows * self._draws.n_columns * len(members))
        with among(Peers()):
            groves = self._new_trees(examples, members, team)
        if groves and peers().size > 1:
            groves = self._gather_trees(Grove.join(groves, team))
        self._trees, self._details = Grove.join([Grove(self._trees, self._details), *groves] if kept else groves, team)

    def _new_trees(self, examples: Examples, members: range, team: Team) -> list[Grove]:
        draws, together = self._draws, len(members) < team.size
        n_rows_in_all = _USUAL_MEMBERS * draws.n_rows_each if draws.n_rows_each < draws.n_rows else np.inf
        nursery = Nursery(self, self.estimator_, examples, team, draws.n_columns_each, n_rows_in_all)
        self._notes = Notes(nursery.columns_with_gaps)
        with progress(type(self).__name__, len(members), "tree", shown=bool(self.verbose)) as advance:

            def grow(batch: range) -> Grove:
                orders = [self._order(member, examples) for member in batch]
                grove = nursery.grow(*orders) if together else nursery.grow_batch(orders)
                advance(len(batch))
                return grove

            batches = _in_batches(members, draws.n_rows * draws.n_columns_each, team.size)
            return list((map if together else team.map)(grow, batches))

    def _order(self, member: int, examples: Examples) -> Order:
        seed = tree_seed(self._draws.seeds[member])
        return Order(self._member_weights(member, examples), seed, self._draws.columns(member))

    def _gather_trees(self, own: Grove) -> list[Grove]:
        """What is left of the draws says nothing about this peer's rows."""
        groves, gaps = zip(*peers().gather((own, self._notes.columns_with_gaps)), strict=True)
        self._notes = Notes(sorted(set().union(*gaps)))
        self._draws = replace(
            self._draws, n_rows=0, n_rows_each=0, chances=None, taken=None, first_known=self.n_estimators
        )
        return list(groves)

    def _tree_estimators(self) -> tuple[Any, ...]:
        """As in scikit-learn, the trees of a classifier predict positions in its `classes_`."""
        grove, draws = Grove(self._fitted_trees(), self._details), self._draws
        if "estimators" not in self._notes.cache:
            positions = [np.arange(count) for count in self._class_counts()]
            is_whole = draws.n_columns_each == draws.n_columns and not draws.columns_replaced
            self._notes.cache["estimators"] = tuple(
                fitted_tree(self, unfitted, grove.tree(member), positions, None if is_whole else draws.columns(member))
                for member, unfitted in enumerate(seeded_trees(self.estimator_, draws.seeds))
            )
        return self._notes.cache["estimators"]

    def _values(self, X: Any) -> np.ndarray:
        n_trees = self._fitted_trees().n_trees
        sums = self._sum_leaves(self._read(X), 0, n_trees, Link.IDENTITY)
        sums /= n_trees
        return sums

    def _out_of_bag(self, member: int, n_rows: int) -> np.ndarray:
        """Whether the member left out each row of the user's table."""
        is_out = np.ones(n_rows, bool)
        is_out[slice(None) if self._draws.taken is None else self._draws.taken] = self._draws.counts(member) == 0
        return is_out

    def _leaves_reached(self, table: Table, *, out_of_bag: bool = False) -> Iterator[sparse.csr_array]:
        """For a batch of trees at a time: a matrix of rows by all the store's nodes, with a one at each leaf."""
        for members, leaves in self._leaves_in_batches(table):
            masks = (
                np.column_stack([self._out_of_bag(member, table.n_rows) for member in members]) if out_of_bag else None
            )
            reached = one_hot_rows(leaves, len(self._trees.feature), masks)
            reached.eliminate_zeros()
            yield reached

    def _out_of_bag_sums(self, X: RawTable) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the sum of the values from the members that left it out, and their number."""
        store, sums, votes = self._trees, 0.0, 0
        value_row = store.at_leaves(store.value_row)
        for reached in self._leaves_reached(self._schema.encode(X), out_of_bag=True):
            by_value = (reached.data, value_row[reached.indices], reached.indptr)
            sums = sums + sparse.csr_array(by_value, (X.shape[0], len(store.value))) @ store.value
            votes = votes + np.diff(reached.indptr)
        return np.asarray(sums), np.asarray(votes)

    def _score_out_of_bag(self, X: Any, examples: Examples) -> None:
        sums, votes = self._out_of_bag_sums(X)
        values = sums / np.where(votes > 0, votes, np.nan)[:, None]
        rows = np.arange(len(votes)) if examples.taken is None else examples.taken
        scored = votes[rows] > 0
        if not scored.all():
            warn(f"{np.sum(~scored)} rows were never out of bag, so oob_score_ leaves them out. Raise n_estimators.")
        score = self.oob_score if callable(self.oob_score) else self._default_score
        truth, predicted = self._from_numbers(examples.y[scored]), self._to_predictions(values[rows[scored]])
        self.oob_score_ = float(score(truth, predicted)) if scored.any() else np.nan
        if not self._class_counts():
            self.oob_prediction_ = self._to_predictions(values)
        elif self.n_outputs_ == 1 or len(set(self._class_counts())) > 1:
            self.oob_decision_function_ = self._by_output(values)
        else:
            self.oob_decision_function_ = np.stack(self._by_output(values), axis=-1)


def _in_batches(members: range, cells_each: int, n_threads: int) -> list[range]:
    """As many batches for each thread. Small trees go several at a time, or the threads would queue for the GIL."""
    count = min(len(members), n_threads * math.ceil(len(members) * cells_each / (n_threads * _BATCH_CELLS)))
    return [members[len(members) * index // count : len(members) * (index + 1) // count] for index in range(count)]
