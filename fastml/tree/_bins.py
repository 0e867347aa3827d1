"""The cut points that turn each column into at most `max_bins` bins."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastml._base.peers import peers
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml._native.trees.cuts import Survey, quantile_cuts
from fastml.tree._exact import ExactColumns, sort_column
from fastml.tree._peer_bins import shared_cuts, shared_survey

BYTE_CODES = 256
_SAMPLE_ROWS_PER_BIN, _FEWEST_SAMPLE_ROWS = 64, 2**17


@dataclass(frozen=True)
class Bins:
    """Column c has n_bins[c] bins, between the ascending cuts[starts[c]:starts[c + 1]], and one more for any gaps."""

    cuts: np.ndarray
    starts: np.ndarray
    n_bins: np.ndarray
    has_missing: np.ndarray
    n_categories: np.ndarray
    exact: ExactColumns | None = None


def most_categories(max_bins: int) -> int:
    """As many as fit in a code, beside the gaps."""
    return max(max_bins, BYTE_CODES) - 1


def find_bins(table: Table, n_categories: np.ndarray, weights: np.ndarray | None, max_bins: int, team: Team) -> Bins:
    return Binner(table, n_categories, max_bins, team).bins(weights)


class Binner:
    """A bin for each distinct value where that fits. The other columns are "crowded"."""

    def __init__(self, table: Table, n_categories: np.ndarray, max_bins: int, team: Team) -> None:
        self.table, self.n_categories, self.team = table, n_categories, team
        self.survey = Survey(table, max_bins, team)
        if peers().size > 1:
            self.survey = shared_survey(self.survey, max_bins, team)
        self.limits = max_bins - (self.survey.has_missing & (max_bins == BYTE_CODES))
        self.crowded: list[int] = np.flatnonzero((self.survey.n_values > self.limits) & (n_categories == 0)).tolist()
        self.sample = _Sample(table, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * max_bins))

    def ignore_thin(self, fewest_rows: float) -> None:
        """Give one bin to the sparse columns that store too few rows for a child, and so can split nothing."""
        if self.table.is_sparse and peers().size == 1:
            is_thin = self.table.count_stored() < fewest_rows
            self.survey.n_values[is_thin], self.survey.has_missing[is_thin] = 1, False
            self.crowded = [column for column in self.crowded if not is_thin[column]]

    def bins(self, weights: np.ndarray | None, *, again: bool = False) -> Bins:
        """Crowded columns get bins of about equal weight. With `again`, their order is kept for other weights."""
        total = len(self.sample.rows) if weights is None else weights[self.sample.rows].sum()
        sort = partial(self.sample.sorted_column, weights=weights, total=total, keep=again)
        if peers().size == 1:
            cuts = self.team.map(lambda column: quantile_cuts(*sort(column), self.limits[column]), self.crowded)
        else:  # each peer's sample stands for all of its rows
            scale = (self.table.n_rows if weights is None else weights[: self.table.n_rows].sum()) / (total or 1)
            columns = [(values, amounts * scale) for values, amounts in self.team.map(sort, self.crowded)]
            cuts = shared_cuts(columns, self.limits[self.crowded])
        return self._with_cuts(dict(zip(self.crowded, cuts, strict=True)))

    def exact(self, *, middle_goes_right: bool) -> Bins:
        """Crowded columns are sorted instead, and have a single bin."""
        bins = self._with_cuts(dict.fromkeys(self.crowded, np.empty(0)))
        has_missing = bins.has_missing.copy()
        has_missing[self.crowded] = False
        values = self._gather(self.survey.values, bins.n_bins)
        exact = ExactColumns(values, middle_goes_right, self.team.map(partial(sort_column, self.table), self.crowded))
        return replace(bins, has_missing=has_missing, exact=exact)

    def _with_cuts(self, replaced: dict[int, np.ndarray]) -> Bins:
        for column in np.flatnonzero(self.n_categories).tolist():
            replaced[column] = np.arange(self.n_categories[column] - 1) + 0.5
        n_cuts = np.maximum(self.survey.n_values - 1, 0)
        n_cuts[list(replaced)] = [len(cuts) for cuts in replaced.values()]
        cuts, starts = self._gather(self.survey.cuts, n_cuts), np.concatenate([[0], np.cumsum(n_cuts)])
        for column, column_cuts in replaced.items():
            cuts[starts[column] : starts[column + 1]] = column_cuts
        return Bins(cuts, starts, n_cuts + 1, self.survey.has_missing, self.n_categories)

    def _gather(self, surveyed: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The first so many of each column's."""
        ends = np.cumsum(counts)
        return surveyed.take(
            np.arange(ends[-1]) + np.repeat(self.survey.starts[:-1] - ends + counts, counts), mode="clip"
        )


class _Sample:
    """The same rows of every column: one from each of `size` equal stretches of the table."""

    def __init__(self, table: Table, size: int) -> None:
        self.table = table
        self.kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.rows = np.arange(min(size, table.n_rows))
        if table.n_rows > size:
            edges = np.arange(size + 1) * table.n_rows // size
            self.rows = edges[:-1] + (np.random.default_rng(0).random(size) * np.diff(edges)).astype(np.intp)
        self.chosen = np.zeros(table.n_rows if table.is_sparse else 0, bool)
        self.chosen[self.rows if table.is_sparse else []] = True

    def sorted_column(
        self, column: int, weights: np.ndarray | None, total: float, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Ascending values, without the gaps, and their weights. All the sample's rows weigh `total`."""
        values, rows = self.kept.get(column) or self._sort(column, with_rows=keep or weights is not None)
        if keep:
            self.kept[column], values = (values, rows), values.copy()
        amounts = np.ones(len(values)) if weights is None else weights.take(rows)
        if len(rows) < len(self.rows) and self.table.implicit == 0:
            place, zeros = values.searchsorted(0), max(total - amounts.sum(), 0)
            values, amounts = np.insert(values, place, 0), np.insert(amounts, place, zeros)
        present = values.searchsorted(np.nan)
        return values[:present], amounts[:present]

    def _sort(self, column: int, with_rows: bool) -> tuple[np.ndarray, np.ndarray]:
        rows = entries = self.rows
        if self.table.is_sparse:
            stored = self.table.stored_rows(column)
            entries = np.flatnonzero(self.chosen[stored])
            rows = stored[entries]
        values = self.table.take(column, entries)
        if with_rows:
            order = values.argsort()
            return values[order], rows[order]
        values.sort()
        return values, rows
