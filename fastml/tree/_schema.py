"""What each column of a tree model's input means, and how its values become numbers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastml._base.columns import Column
from fastml._base.numbers import CompressedRows
from fastml._base.peers import peers
from fastml._base.state import Part
from fastml._base.tables import RawTable, label_column
from fastml._base.warnings import warn
from fastml._native.common.table import Table
from fastml.tree._census import Census

_CATEGORICAL = ("text", "category")
_KIND_NAMES = {"number": "numbers", "date": "dates", "duration": "durations", "text": "text", "category": "categories"}
# Text is suspected of being numbers when it has this many distinct values, and this share of them parse.
_SUSPECT_LEVELS, _SUSPECT_SHARE = 32, 0.9


@dataclass(frozen=True)
class Schema(Part, saved_name="schema"):
    """A category's code is its position in `categories`, except that those past `most_codes` share the last code.

    A model `from_xgboost` reads input as XGBoost does: what a sparse matrix does not store is missing, and an array
    gives categories by code. A column of the kind "codes" has no names for them; its last code stands for all others.
    """

    kinds: dict[int, str]  # of the columns that are not plain numbers
    categories: dict[int, list[Any]]
    booleans: list[int]
    most_codes: int
    missing: float
    from_xgboost: bool = False

    @classmethod
    def learn(cls, X: RawTable, weights: np.ndarray | None, most_codes: int, missing: float = math.nan) -> Self:
        kinds, totals, booleans = peers().combine(Census.of(X, weights), Census.pool)[:3]
        categories = {index: _order_levels(totals[index], most_codes) for index in sorted(totals)}
        for index, levels in categories.items():
            if kinds[index] == "text":
                _warn_if_numbers(levels, label_column(X.names, index))
        return cls(kinds, categories, booleans, most_codes, float(missing))

    def count_categories(self, n_columns: int) -> np.ndarray:
        """The number of codes in each column; zero where it holds numbers."""
        counts = np.zeros(n_columns, np.int64)
        counts[list(self.categories)] = [min(len(levels), self.most_codes) for levels in self.categories.values()]
        return counts

    def gives_codes_below(self, n_categories: np.ndarray) -> bool:
        """Whether trees with these categories can take whatever `encode` gives."""
        return np.array_equal(self.count_categories(len(n_categories)), n_categories) and all(
            self.kinds[column] in (*_CATEGORICAL, "codes")
            and (len(self.categories[column]) <= self.most_codes or not self._takes_codes(column))
            for column in np.flatnonzero(n_categories).tolist()
        )

    def _takes_codes(self, column: int) -> bool:
        return self.kinds[column] == "codes" or (self.from_xgboost and self.kinds[column] == "category")

    def of_columns(self, columns: list[int]) -> Self:
        """The schema of X[:, columns]."""
        kinds = {new: self.kinds[old] for new, old in enumerate(columns) if old in self.kinds}
        categories = {new: self.categories[old] for new, old in enumerate(columns) if old in self.categories}
        booleans = [new for new, old in enumerate(columns) if old in self.booleans]
        return replace(self, kinds=kinds, categories=categories, booleans=booleans)

    def encode(self, X: RawTable, *, by_rows: bool = False) -> Table:
        """`by_rows` is for the predictor: a sparse matrix then costs only what it stores, however wide it is."""
        if self.kinds or isinstance(X.data, list):
            columns = [self._encode_column(self._column(X, index), index, X.names) for index in range(X.shape[1])]
            return Table(columns, math.nan)
        if sparse.issparse(X.data):
            _check_sparse_finite(X, self.missing)
            table = Table(CompressedRows.of(X.data) if by_rows else X.data, self.missing)
            return table.with_implicit_gaps() if self.from_xgboost else table
        return Table(X.data, self.missing).with_rows(X.rows)

    def decode(self, column: int, numbers: np.ndarray) -> np.ndarray:
        """The values that some of a column's numbers stand for."""
        if column in self.categories:
            return np.fromiter(self.categories[column], object)[numbers.astype(np.intp)]
        if self.kinds.get(column) in ("date", "duration"):
            return np.round(numbers * 1e6).astype(np.int64).view("M8[us]" if self.kinds[column] == "date" else "m8[us]")
        return numbers > 0.5 if column in self.booleans else numbers

    def _column(self, X: RawTable, index: int) -> Column:
        if not (self.from_xgboost and sparse.issparse(X.data)):
            return X.column(index)
        stored, values = X.data[:, [index]].tocoo(), np.full(X.shape[0], np.nan)
        values[stored.row] = stored.data
        return Column("number", values)

    @cached_property
    def _codes(self) -> dict[int, dict[Any, int]]:
        return {
            index: {level: min(position, self.most_codes - 1) for position, level in enumerate(levels)}
            for index, levels in self.categories.items()
        }

    def _encode_column(self, column: Column, index: int, names: list[Any] | None) -> np.ndarray:
        kind = self.kinds.get(index, "number")
        if column.kind == "number" and not math.isnan(self.missing):
            column = Column("number", Table([column.values], self.missing).take(0, np.arange(len(column.values))))
        if kind == column.kind and column.levels is None:
            return column.values
        if kind == "empty" or column.gaps().all():
            return np.broadcast_to(np.nan, len(column.values))
        if kind == "codes" or (self.from_xgboost and kind == "category" and column.kind == "number" and not names):
            return self._encode_codes(column, index, label_column(names, index))
        if kind in _CATEGORICAL and column.kind in ("number", *_CATEGORICAL):
            return self._encode_categories(_with_levels(column), index, label_column(names, index))
        if kind == "number" and column.levels and not any(isinstance(level, str) for level in column.levels):
            return np.array([*column.levels, np.nan])[column.values]
        raise ValueError(
            f"Column {label_column(names, index)} held {_KIND_NAMES[kind]} at fit, "
            f"but now holds {_KIND_NAMES[column.kind]}. Convert it as it was converted for fit."
        )

    def _encode_codes(self, column: Column, index: int, label: str) -> np.ndarray:
        if column.kind != "number":
            raise ValueError(
                f"The model file has no names for the categories of column {label}. Pass the codes that they had in "
                "training (in pandas, .cat.codes), with NaN for the gaps."
            )
        with np.errstate(over="ignore"):
            codes, n_codes = column.values.astype(np.float32), len(self.categories[index])
        is_other = (codes < 0) | (codes >= n_codes)
        if self.kinds[index] != "codes" and is_other.any():
            raise ValueError(
                f"In an array, column {label} must hold the codes of its {n_codes} categories, but it holds "
                f"{codes[is_other][0]}. Pass a table to give categories by name, and NaN for a gap."
            )
        return np.where(is_other, n_codes - 1, np.floor(codes))

    def _encode_categories(self, column: Column, index: int, label: str) -> np.ndarray:
        known, levels = self._codes[index], column.levels or []
        codes = np.array([*(known.get(level, np.nan) for level in levels), np.nan], np.float32)
        if np.isnan(codes[:-1]).any():
            present = np.bincount(column.values + 1, minlength=len(codes))[1:] > 0
            if unseen := [levels[position] for position in np.flatnonzero(present & np.isnan(codes[:-1]))]:
                _report_unseen(unseen, self.categories[index], label)
        return codes[column.values]


def check_finite(table: Table, names: list[Any] | None) -> None:
    """Native code notes an infinity as it reads, which saves a pass over the table."""
    if table.infinite_column >= 0:
        _refuse_infinity(label_column(names, table.infinite_column))


def _check_sparse_finite(X: RawTable, missing: float) -> None:
    infinite = np.isinf(X.data.data)
    if infinite.any() and (infinite := infinite & (X.data.data != missing)).any():
        _refuse_infinity(str(X.data.tocoo().col[infinite.argmax()]))


def _refuse_infinity(label: str) -> None:
    raise ValueError(
        f"Input X contains infinity, in column {label}. Replace it by NaN to mean missing, or by a finite value."
    )


def _order_levels(weights: dict[Any, float], most_codes: int) -> list[Any]:
    """The levels, sorted, except that those too rare for a code of their own come last."""
    levels = sorted(weights, key=lambda level: (isinstance(level, str), level))
    order, totals = np.arange(len(levels)), np.array([weights[level] for level in levels])
    if len(order) > most_codes:
        is_rare = np.ones(len(order), bool)
        is_rare[np.argsort(-totals, kind="stable")[: most_codes - 1]] = False
        order = order[np.argsort(is_rare, kind="stable")]
    return [levels[position] for position in order]


def _with_levels(column: Column) -> Column:
    if column.levels is not None:
        return column
    levels, codes = np.unique(column.values, return_inverse=True)
    return Column("category", np.where(np.isnan(column.values), -1, codes), levels[~np.isnan(levels)].tolist())


def _report_unseen(unseen: list[Any], known: list[Any], label: str) -> None:
    if isinstance(unseen[0], str) not in (isinstance(known[0], str), isinstance(known[-1], str)):
        raise ValueError(
            f"Column {label} held categories such as {known[0]!r} at fit, but now holds {unseen[0]!r}. "
            "Convert it as it was converted for fit."
        )
    warn(
        f"Column {label} has {len(unseen)} value(s) not seen at fit, such as {unseen[0]!r}. They count as missing.",
    )


def _warn_if_numbers(levels: list[str], label: str) -> None:
    """One stray mark in a CSV file makes a whole column text, and as categories its order is lost."""
    if len(levels) < _SUSPECT_LEVELS:
        return
    sample = levels[:: len(levels) // _SUSPECT_LEVELS]
    if sum(map(_looks_numeric, sample)) >= _SUSPECT_SHARE * len(sample):
        stray = next((f", perhaps because of {level!r}" for level in levels if not _looks_numeric(level)), "")
        warn(
            f"Column {label} holds numbers as text{stray}, so they count as unordered categories. "
            "Convert it to numbers, or to a categorical type if that is what you mean.",
        )


def _looks_numeric(text: str) -> bool:
    return text.strip(" +-$€£%").replace(",", "").replace(".", "").isdecimal()
