"""What all tree models share: they read raw tables and predict from a TreeStore."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import Tags

from fastml._base.estimator import Estimator
from fastml._base.examples import Examples
from fastml._base.memory import allocate, check_count
from fastml._base.names import check_columns, record_columns
from fastml._base.tables import RawTable, read_table
from fastml._base.threads import team_for
from fastml._native.cart.ranks import RankedTable
from fastml._native.common.table import Table, is_matrix_of
from fastml._native.common.team import Team
from fastml.tree._schema import Schema, check_finite
from fastml.tree._store import TreeStore

# Up to this many walks and cells, a prediction is over before a second thread could start.
_INSTANT_STEPS = 10_000
_LEAVES_AT_ONCE = 4_000_000


class TreeModel(Estimator):
    if TYPE_CHECKING:
        _schema: Schema
        _trees: TreeStore
        _column_names: list[str] | None
        n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _is_sound(self) -> bool:
        if not hasattr(self, "_trees"):
            return True
        n_categories = self._trees.n_categories
        return (
            len(n_categories) == self.n_features_in_
            and self._schema.gives_codes_below(n_categories)
            and (not hasattr(self, "_details") or self._details.describe(self._trees))
        )

    def _learn_columns(self, examples: Examples, most_categories: int, missing: float = math.nan) -> None:
        record_columns(self, examples.X.shape[1], examples.X.names)
        self._schema = Schema.learn(examples.X, examples.weights, most_categories, missing)

    def _rank(self, table: Table, team: Team, *, leaves_raw: bool = False) -> RankedTable:
        times = [column for column, kind in self._schema.kinds.items() if kind in ("date", "duration")]
        ranked = RankedTable(table, self._schema.count_categories(table.n_columns), times, team, leaves_raw)
        self._check_finite(table)
        return ranked

    def _fitted_trees(self) -> TreeStore:
        try:
            return self._trees
        except AttributeError:
            self._raise_not_fitted()

    def _read(self, X: Any, *, check_names: bool = True) -> Table:
        """Call _check_finite once native code has read the result."""
        schema = self._schema
        if is_matrix_of(X, self.n_features_in_) and self._column_names is None and not schema.kinds:
            check_count(len(X), "X", "samples")
            return Table(X, schema.missing)
        raw = read_table(X)
        check_columns(self, raw.shape[1], raw.names if check_names else self._column_names)
        return schema.encode(raw, by_rows=True)

    def _encode(self, X: RawTable) -> Table:
        check_columns(self, X.shape[1], X.names)
        return self._schema.encode(X)

    def _check_finite(self, table: Table) -> None:
        check_finite(table, self._column_names)

    def _prediction_team(self, table: Table, n_trees: int) -> Team | None:
        steps = table.n_rows * (n_trees + table.n_columns)
        return None if steps <= _INSTANT_STEPS else team_for(getattr(self, "n_jobs", None), steps)

    def _sum_leaves(
        self, table: Table, first: int, stop: int, link: int, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        sums = self._trees.predictor.predict(
            table, first, stop, link, offsets, self._prediction_team(table, stop - first)
        )
        if table.infinite_column >= 0:
            self._check_finite(table)
        return sums

    def _find_leaves(self, table: Table, first: int, stop: int) -> np.ndarray:
        leaves = self._trees.predictor.apply(table, first, stop, self._prediction_team(table, stop - first))
        self._check_finite(table)
        return leaves

    def _leaves_in_batches(self, table: Table) -> Iterator[tuple[range, np.ndarray]]:
        """Some trees at a time, and the leaves that the rows reach in them, numbered among all the store's nodes."""
        store, step = self._trees, max(1, _LEAVES_AT_ONCE // table.n_rows)
        for first in range(0, store.n_trees, step):
            trees = range(first, min(first + step, store.n_trees))
            yield trees, self._find_leaves(table, trees.start, trees.stop) + store.roots[trees]

    def _numbered_leaves(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree, numbered as in that tree's `tree_`."""
        store = self._fitted_trees()
        return store.shape.preorder[self._find_leaves(self._read(X), 0, store.n_trees) + store.roots[:-1]]

    def _contributions(self, table: Table, first: int, stop: int) -> np.ndarray:
        """Shapley values of `base` plus these trees: (rows, columns + 1), or (rows, outputs, columns + 1)."""
        store = self._trees
        shape = table.n_rows, len(store.base), len(store.n_categories) + 1
        contributions = allocate(shape, np.float64, "Explain fewer rows at a time.")
        table = table.by_columns() if table.is_sparse else table
        table.read_all()
        self._check_finite(table)
        steps = (table.n_rows - 1) * int(store.roots[stop] - store.roots[first] + shape[2])  # threads share out rows
        store.explainer.explain(table, first, stop, contributions, team_for(getattr(self, "n_jobs", None), steps))
        return contributions[:, 0] if shape[1] == 1 else contributions
