"""A table as plain numbers, with NaN for its gaps: codes for categories, and seconds for dates."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastml._base.columns import Column
from fastml._base.filling import fill_table
from fastml._base.tables import RawTable
from fastml._native.common.table import Table
from fastml.tree._schema import Schema

# For each column with gaps: their rows, and what fills them.
Fills = dict[int, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Cells:
    values: Any  # a float64 array, or a CSC matrix
    gaps: dict[int, np.ndarray] = field(default_factory=dict)  # the rows that the user left empty, by column

    @classmethod
    def read(cls, raw: RawTable, table: Table) -> Self:
        """A category never seen at fit is NaN here, but it is not a gap."""
        if table.is_sparse:
            values = sparse.csc_array(raw.data, dtype=np.float64, copy=True)
            entries = values.tocoo()
            rows, columns = (index[np.isnan(entries.data)] for index in (entries.row, entries.col))
            gappy, starts = np.unique(columns, return_index=True)
            return cls(values, dict(zip(gappy.tolist(), np.split(rows, starts)[1:], strict=True)))
        values = np.array([table.take(column, np.arange(table.n_rows)) for column in range(table.n_columns)]).T
        gaps = {column: np.flatnonzero(raw.column(column).gaps()) for column in range(table.n_columns)}
        return cls(values, {column: rows for column, rows in gaps.items() if len(rows)})

    def column(self, index: int) -> np.ndarray:
        return RawTable(self.values).column(index).values

    def rows_with_gaps(self) -> np.ndarray:
        return np.unique(np.concatenate([np.zeros(0, int), *self.gaps.values()]))

    def typical_values(self, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """Each column's plain fill, and whether that is its commonest value rather than its median."""
        n_rows, n_columns = self.values.shape
        typical, voted = np.zeros(n_columns), np.zeros(n_columns, bool)
        # A sparse column that is mostly zeros has zero for its median and its mode.
        dense = np.diff(self.values.indptr) * 2 >= n_rows if sparse.issparse(self.values) else np.ones(n_columns)
        for index in sorted({*np.flatnonzero(dense).tolist(), *self.gaps}):
            known = self.column(index)[~np.isnan(self.column(index))]
            levels, counts = np.unique(known, return_counts=True)
            voted[index] = index in schema.categories or 0 < len(levels) <= 2
            if len(levels):
                typical[index] = levels[counts.argmax()] if voted[index] else np.median(known)
            elif index in schema.kinds:  # there is no telling what kind of value would belong here
                typical[index] = np.nan
        return typical, voted

    def plain_fills(self, typical: np.ndarray) -> Fills:
        fillable = {column: rows for column, rows in self.gaps.items() if not np.isnan(typical[column])}
        return {column: (rows, np.full(len(rows), typical[column])) for column, rows in fillable.items()}

    def filled(self, fills: Fills) -> Self:
        return type(self)(fill_table(self.values, fills) if fills else self.values)

    def with_shuffled_copy(self, random: np.random.Generator) -> Self:
        if not sparse.issparse(self.values):
            return type(self)(np.vstack([self.values, random.permuted(self.values, axis=0)]))
        shuffled = self.values.copy()
        for start, stop in zip(shuffled.indptr, shuffled.indptr[1:], strict=False):
            shuffled.indices[start:stop] = random.choice(shuffled.shape[0], stop - start, replace=False)
        shuffled.has_sorted_indices = False
        return type(self)(sparse.vstack([self.values, shuffled.sorted_indices()], "csc"))

    def table(self, fills: Fills, schema: Schema) -> RawTable:
        """What a forest reads."""
        cells = self.filled(fills)
        if not schema.categories:
            return RawTable(cells.values)
        columns = [Column("number", cells.column(index)) for index in range(self.values.shape[1])]
        for index, levels in schema.categories.items():
            codes = np.nan_to_num(columns[index].values, nan=-1).astype(np.intp)
            columns[index] = Column("category", codes, list(range(len(levels))))
        return RawTable(columns)
