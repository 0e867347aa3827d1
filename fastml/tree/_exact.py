"""What exact splits need beyond bins: the values themselves, and the order of the columns that have too many."""

from typing import NamedTuple

import numpy as np

from fastml._native.common.table import Table


class SortedColumn(NamedTuple):
    column: int
    distinct: np.ndarray
    implicit: int  # the rank that is left out, or -1
    entries: np.ndarray  # rank * 2^32 + row, ascending


class ExactColumns(NamedTuple):
    bin_values: np.ndarray  # column c's bins stand for the values from Bins.starts[c] + c on
    middle_goes_right: bool  # a value midway across a split, as in XGBoost; in scikit-learn it goes left
    columns: list[SortedColumn]


def sort_column(table: Table, column: int) -> SortedColumn:
    """Gaps rank last. A sparse column leaves out the rows that have its implicit value."""
    rows = table.stored_rows(column) if table.is_sparse else np.arange(table.n_rows)
    values = table.take(column, np.arange(len(rows)))
    distinct, ranks = np.unique(np.append(values, table.implicit) if table.is_sparse else values, return_inverse=True)
    implicit = -1
    if table.is_sparse:
        implicit, ranks = int(ranks[-1]), ranks[:-1]
        rows, ranks = rows[ranks != implicit], ranks[ranks != implicit]
    entries = (ranks << 32 | rows).view(np.uint64)
    entries.sort()
    return SortedColumn(column, distinct[: distinct.searchsorted(np.nan)], implicit, entries)
