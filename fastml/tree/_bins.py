"""The cut points that turn each column into at most `max_bins` bins."""

from dataclasses import dataclass

import numpy as np

from fastml._native.common.team import Team
from fastml._native.trees.cuts import Survey, quantile_cuts
from fastml._native.trees.table import Table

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


def most_categories(max_bins: int) -> int:
    """As many as fit in a code, beside the gaps."""
    return max(max_bins, BYTE_CODES) - 1


def find_bins(table: Table, n_categories: np.ndarray, weights: np.ndarray | None, max_bins: int, team: Team) -> Bins:
    """A bin for each distinct value where that fits, and otherwise bins of about equal weight."""
    survey = Survey(table, max_bins, team)
    limits = max_bins - (survey.has_missing & (max_bins == BYTE_CODES))
    categorical = n_categories > 0
    crowded = np.flatnonzero((survey.n_values > limits) & ~categorical).tolist()
    sample = _Sample(table, weights, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * max_bins))
    quantiles = team.map(lambda column: quantile_cuts(*sample.sorted_column(column), limits[column]), crowded)
    replaced = dict(zip(crowded, quantiles, strict=True))
    replaced |= {column: np.arange(n_categories[column] - 1) + 0.5 for column in np.flatnonzero(categorical).tolist()}

    n_cuts = np.maximum(survey.n_values - 1, 0)
    n_cuts[list(replaced)] = [len(cuts) for cuts in replaced.values()]
    starts = np.concatenate([[0], np.cumsum(n_cuts)])
    surveyed = np.arange(starts[-1]) + np.repeat(survey.starts[:-1] - starts[:-1], n_cuts)
    cuts = survey.cuts.take(surveyed, mode="clip")
    for column, column_cuts in replaced.items():
        cuts[starts[column] : starts[column + 1]] = column_cuts
    return Bins(cuts, starts, n_cuts + 1, survey.has_missing, n_categories)


class _Sample:
    """The same rows of every column: one from each of `size` equal stretches of the table."""

    def __init__(self, table: Table, weights: np.ndarray | None, size: int) -> None:
        self.table, self.weights = table, weights
        self.rows = np.arange(min(size, table.n_rows))
        if table.n_rows > size:
            edges = np.arange(size + 1) * table.n_rows // size
            self.rows = edges[:-1] + (np.random.default_rng(0).random(size) * np.diff(edges)).astype(np.intp)
        self.chosen = np.zeros(table.n_rows if table.is_sparse else 0, bool)
        self.chosen[self.rows if table.is_sparse else []] = True
        self.total = len(self.rows) if weights is None else weights[self.rows].sum()

    def sorted_column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Ascending values, without the gaps, and their weights."""
        rows = entries = self.rows
        if self.table.is_sparse:
            stored = self.table.stored_rows(column)
            entries = np.flatnonzero(self.chosen[stored])
            rows = stored[entries]
        values = self.table.take(column, entries)
        if self.weights is None:
            values.sort()
            weights = np.ones(len(values))
        else:
            order = values.argsort()
            values, weights = values[order], self.weights[rows[order]]
        if len(rows) < len(self.rows) and self.table.implicit == 0:
            place, zeros = values.searchsorted(0), max(self.total - weights.sum(), 0)
            values, weights = np.insert(values, place, 0), np.insert(weights, place, zeros)
        present = values.searchsorted(np.nan)
        return values[:present], weights[:present]
