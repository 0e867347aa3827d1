"""Imputation by a forest's proximities (Breiman and Cutler)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastml._base.entries import are_below
from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.filling import fill_table
from fastml._base.names import check_columns
from fastml._base.parameters import Count, Jobs, PositiveCount, RandomState, Verbose, draw_seed
from fastml._base.progress import progress
from fastml._base.state import Part
from fastml._base.tables import read_table
from fastml._base.targets import read_labels
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from fastml.impute._cells import Cells, Fills
from fastml.tree._growth import MaxFeatures
from fastml.tree._model import TreeModel
from fastml.tree._shape import one_hot_rows

_MOST_NUMBERED_CLASSES = 20
_ALL_CATEGORIES = 2**24
_BALLOTS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Donors(Part, saved_name="donors"):
    """The training rows, whose values fill gaps, and their leaves in the forest."""

    values: Any
    leaves: np.ndarray  # a column for each tree, numbered over the whole forest
    n_nodes: int
    voted: np.ndarray  # whether each column takes the commonest value, rather than the mean

    def _is_sound(self) -> bool:
        return len(self.leaves) == self.values.shape[0] and are_below(self.leaves, self.n_nodes)

    @cached_property
    def by_leaf(self) -> sparse.csr_array:
        return one_hot_rows(self.leaves, self.n_nodes).T.tocsr()

    def estimate(self, column: int, reached: sparse.csr_array) -> np.ndarray:
        """For rows that reach these leaves; NaN for one that shares none with a donor.

        Going through the leaves' totals weighs each donor by its proximity, with no matrix of rows by rows.
        """
        leaves, positions = np.unique(reached.indices, return_inverse=True)
        reached = sparse.csr_array((reached.data, positions, reached.indptr), (reached.shape[0], len(leaves)))
        members, values = self.by_leaf[leaves], Cells(self.values).column(column)
        known = ~np.isnan(values)
        weights = reached @ (members @ known)
        if not self.voted[column]:
            return reached @ (members @ np.nan_to_num(values)) / np.where(weights > 0, weights, np.nan)
        levels, codes = np.unique(values, return_inverse=True)
        by_leaf, step = members @ one_hot_rows(codes, len(levels), known), max(1, _BALLOTS_AT_ONCE // len(levels))
        blocks = (reached[start : start + step] @ by_leaf for start in range(0, reached.shape[0], step))
        winners = np.concatenate([np.ravel(ballots.argmax(axis=1)) for ballots in blocks])
        return np.where(weights > 0, levels[winners], np.nan)


@with_parameters
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, TreeModel):
    """Fills each gap from the rows that a random forest finds similar, and returns the same kind of table.

    Gaps start at their column's median or commonest value. Each iteration fits a forest to y and refills them: with
    the mean, or for categories and two-valued columns the commonest value, of the rows that share leaves with theirs.
    At fit a row uses only the trees that did not draw it, so its own label cannot steer its fill. With no y, the
    forest learns to tell the rows from a copy whose columns are shuffled.

    A fitted imputer holds its training table. A numeric column with no values at all is filled with zeros.

    Parameters
    ----------
    n_iter
        The number of iterations; 0 gives the plain fill.
    n_estimators, max_features, min_samples_leaf
        As in RandomForestClassifier.
    n_jobs, random_state
        Threads (by default, all usable cores) and the seed.
    verbose
        Whether to show a progress bar.
    """

    n_iter: Count = 5
    n_estimators: PositiveCount = 100
    max_features: MaxFeatures = "sqrt"
    min_samples_leaf: PositiveCount = 5
    n_jobs: Jobs = None
    random_state: RandomState = None
    verbose: Verbose = False

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.forest_: Any
            self._donors: Donors

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the rows, and keep them as donors. y may hold classes or numbers, or be left out."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Use this, not transform, for the training rows: only here are their own labels kept out of their fills."""
        return self._write(X, self._fit(X, y))

    def transform(self, X: Any) -> Any:
        """A copy of X whose gaps are filled from the training rows. It needs no labels."""
        if not hasattr(self, "statistics_"):
            self._raise_not_fitted()
        raw = read_table(X)
        check_columns(self, raw.shape[1], raw.names)
        cells = self._read_cells(raw)
        fills = cells.plain_fills(self.statistics_)
        gappy = cells.rows_with_gaps()
        for _ in range(self.n_iter_ if len(gappy) else 0):
            reached = self.forest_._leaf_matrix(cells.table(fills, self._schema).take(gappy))
            fills = self._refill(fills, reached, gappy)
        return self._write(X, fills)

    @fits
    def _fit(self, X: Any, y: Any) -> Fills:
        raw = read_table(X)
        self._learn_columns(Examples(raw, y), _ALL_CATEGORIES)
        cells, self.n_iter_ = self._read_cells(raw), self.n_iter
        self.statistics_, voted = cells.typical_values(self._schema)
        fills, everyone = cells.plain_fills(self.statistics_), np.arange(raw.shape[0])
        random = np.random.default_rng(draw_seed(self.random_state))
        n_fits = self.n_iter if fills else min(1, self.n_iter)
        with progress(type(self).__name__, n_fits, "forest", shown=bool(self.verbose)) as advance:
            for _ in range(n_fits):
                self.forest_, reached, out_of_bag = self._fit_forest(cells.filled(fills), y, random)
                leaves = reached.indices.reshape(len(everyone), -1).astype(np.int32)
                self._donors = Donors(cells.values, leaves, reached.shape[1], voted)
                fills = self._refill(fills, out_of_bag, everyone)
                advance()
        return fills

    def _fit_forest(self, cells: Cells, y: Any, random: np.random.Generator) -> tuple[Any, Any, Any]:
        """A forest, the leaves that the rows reach, and those of them in trees that left the row out."""
        n_rows = cells.values.shape[0]
        if y is None:
            cells, y = cells.with_shuffled_copy(random), np.repeat([1, 0], n_rows)
        names = ("n_estimators", "max_features", "min_samples_leaf", "n_jobs")
        forest = (RandomForestClassifier if _holds_classes(y, cells.values.shape[0]) else RandomForestRegressor)(
            **{name: getattr(self, name) for name in names}, random_state=int(random.integers(2**31))
        )
        table = cells.table({}, self._schema)
        forest.fit(table, y)
        return forest, forest._leaf_matrix(table)[:n_rows], forest._leaf_matrix(table, out_of_bag=True)[:n_rows]

    def _refill(self, fills: Fills, reached: sparse.csr_array, rows_of_reached: np.ndarray) -> Fills:
        refilled = {}
        for column, (rows, values) in fills.items():
            estimates = self._donors.estimate(column, reached[np.searchsorted(rows_of_reached, rows)])
            refilled[column] = rows, np.where(np.isnan(estimates), values, estimates)
        return refilled

    def _read_cells(self, raw: Any) -> Cells:
        table = self._schema.encode(raw)
        table.read_all()
        self._check_finite(table)
        return Cells.read(raw, table)

    def _write(self, X: Any, fills: Fills) -> Any:
        return fill_table(
            X, {column: (rows, self._schema.decode(column, values)) for column, (rows, values) in fills.items()}
        )


def _holds_classes(y: Any, n_rows: int) -> bool:
    values = np.asarray(y)
    if values.dtype.kind == "f" and not (values == np.round(values)).all():
        return False
    classes = read_labels(y, n_rows)[0] if values.ndim < 2 else np.unique(values)
    return classes.dtype.kind not in "iuf" or len(classes) <= _MOST_NUMBERED_CLASSES
