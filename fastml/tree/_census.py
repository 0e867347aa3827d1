"""What a table's columns hold, in a form that merges across peers."""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np

from fastml._base.tables import RawTable, label_column


class Census(NamedTuple):
    kinds: dict[int, str]  # of the columns that are not plain numbers
    levels: dict[int, dict[Any, float]]  # the weight of each category that occurs
    booleans: list[int]
    blanks: set[int]  # the columns that have only gaps, and so say nothing of their kind
    columns: tuple[int, list[Any] | None]  # their number and names

    @classmethod
    def of(cls, X: RawTable, weights: np.ndarray | None) -> Self:
        columns = dict(enumerate(X.data)) if isinstance(X.data, list) else {}
        # The first value is enough to tell that most columns are not blank.
        blanks = {
            index for index, column in columns.items() if column.take(np.arange(1)).gaps()[0] and column.gaps().all()
        }
        kinds = {index: str(column.kind) for index, column in columns.items() if column.kind != "number"}
        kinds |= {index: "empty" for index in kinds if index in blanks}
        levels = {}
        for index, column in columns.items():
            if column.levels is not None and index not in blanks:
                totals = np.bincount(column.values + 1, weights, len(column.levels) + 1)[1:].tolist()
                levels[index] = {level: total for level, total in zip(column.levels, totals, strict=True) if total}
        return cls(kinds, levels, list(X.booleans), blanks, (X.shape[1], X.names))

    @classmethod
    def pool(cls, each: list[Self]) -> Self:
        first = each[0]
        if len(each) == 1:
            return first
        if any(census.columns != first.columns for census in each):
            raise ValueError("The partitions of X do not all have the same columns.")
        found = {index: _common_kind(each, index) for census in each for index in census.kinds}
        levels: dict[int, Any] = {}
        for census in each:
            for index, totals in census.levels.items():
                levels.setdefault(index, Counter()).update(totals)
        kinds = {index: kind for index, kind in sorted(found.items()) if kind != "number"}
        booleans = sorted({index for census in each for index in census.booleans})
        return cls(kinds, levels, booleans, set(), first.columns)


def _common_kind(each: list[Any], index: int) -> str:
    kinds = {census.kinds.get(index, "number") for census in each if index not in census.blanks}
    if len(kinds) > 1 and kinds != {"text", "category"}:
        raise ValueError(
            f"Column {label_column(each[0].columns[1], index)} holds {' and '.join(sorted(kinds))} in different "
            "partitions. Convert the whole column to one type."
        )
    return min(kinds, default="empty")
