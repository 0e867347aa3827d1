"""What exact splits need beyond bins: the values themselves, and the order of the columns that have too many."""

from dataclasses import dataclass

import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team


@dataclass(frozen=True)
class ExactColumns:
    bin_values: np.ndarray  # column c's bins stand for the values from Bins.starts[c] + c on
    middle_goes_right: bool  # a value midway across a split, as in XGBoost; in scikit-learn it goes left
    columns: list[tuple[int, np.ndarray, int]]  # those sorted: (column, distinct values, the rank left out or -1)
    entries: np.ndarray  # their lists of rank * 2^32 + row, one after the other
    starts: np.ndarray


def sort_columns(
    table: Table, columns: list[int], bin_values: np.ndarray, middle_goes_right: bool, team: Team
) -> ExactColumns:
    lists = team.map(lambda column: _sort_column(table, column), columns)
    entries = [entries for _, entries in lists]
    starts = np.cumsum([0, *map(len, entries)], dtype=np.intp)
    joined = np.concatenate([np.empty(0, np.uint64), *entries])
    return ExactColumns(bin_values, middle_goes_right, [column for column, _ in lists], joined, starts)


def _sort_column(table: Table, column: int) -> tuple[tuple[int, np.ndarray, int], np.ndarray]:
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
    return (column, distinct[: distinct.searchsorted(np.nan)], implicit), entries
