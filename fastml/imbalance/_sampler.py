"""What the samplers share."""

import math
import threading
from itertools import accumulate
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags, check_random_state

from fastml._base.estimator import Estimator, fits
from fastml._base.memory import check_room
from fastml._base.names import record_columns
from fastml._base.numbers import Numbers, read_matrix
from fastml._base.parameters import RandomState, draw_seed
from fastml._base.tables import RawTable, read_table
from fastml._base.targets import read_labels
from fastml._native.common.magnitude import largest_magnitude
from fastml._native.common.table import is_readable
from fastml.imbalance._rows import renumbered, take_rows
from fastml.imbalance._strategy import wanted_sizes

Members = dict[Any, np.ndarray]  # the rows of each label


class _Spare(threading.local):
    """Making a RandomState takes longer than resampling a small table, so each thread reseeds one."""

    def __init__(self) -> None:
        self.generator = np.random.RandomState()


_spare = _Spare()


class Sampler(OneToOneFeatureMixin, Estimator):
    _grows: ClassVar[bool] = True
    sampling_strategy: Any
    random_state: RandomState

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Only checks the input and works out `sampling_strategy_`. Use fit_resample."""
        self._plan(X, y)
        return self

    @fits
    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The new X and y, each of the kind that it came as."""
        new_X, self.sample_indices_ = self._resample(X, *self._plan(X, y))
        new_y = take_rows(y, self.sample_indices_)
        return (renumbered(new_X), renumbered(new_y)) if self._grows else (new_X, new_y)

    def _resample(self, X: Any, table: RawTable, members: Members) -> tuple[Any, np.ndarray]:
        """The new X, and the row that each of its rows came from."""
        raise NotImplementedError

    def _plan(self, X: Any, y: Any) -> tuple[RawTable, Members]:
        table = _read(X)
        _refuse_infinity(table)
        classes, labels = read_labels(_as_labels(y), table.shape[0])
        if len(classes) < 2:
            raise ValueError(f"Resampling needs at least 2 classes, but y has only one class: {classes.tolist()[0]!r}.")
        record_columns(self, table.shape[1], table.names)
        order = np.argsort(labels.astype(np.min_scalar_type(len(classes))), kind="stable")
        sizes = dict(zip(classes.tolist(), np.bincount(labels).tolist(), strict=True))
        ends = dict(zip(sizes, accumulate(sizes.values()), strict=True))
        members = {label: order[end - sizes[label] : end] for label, end in ends.items()}
        wanted = wanted_sizes(self.sampling_strategy, sizes, y, grows=self._grows)
        self.sampling_strategy_ = {label: size - sizes[label] * self._grows for label, size in wanted.items()}
        cells_in_row = table.data.nnz / table.shape[0] if sparse.issparse(table.data) else table.shape[1]
        n_rows = sum((sizes | wanted).values())
        check_room(
            n_rows * (cells_in_row + 16),
            f"Even at a byte a cell, a table of {n_rows:,} rows",
            "Ask for fewer in sampling_strategy.",
        )
        return table, members

    def _random(self) -> np.random.RandomState:
        """imbalanced-learn's kind of generator, so that a seed draws the same rows. It lasts until the next call."""
        state: Any = self.random_state
        if state is None or isinstance(state, np.random.RandomState):
            return check_random_state(state)
        is_foreign = isinstance(state, np.random.Generator) or int(state) >> 32
        _spare.generator.seed(draw_seed(state) % 2**32 if is_foreign else state)
        return _spare.generator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _read(X: Any) -> RawTable:
    """Text vectorisers leave the entries of each row unsorted. Only rows that are taken from the table need sorting."""
    if sparse.issparse(X) and X.dtype.kind == "f":
        return RawTable(read_matrix(X, any_order=True).values)
    return read_table(X)


def _as_labels(y: Any) -> Any:
    """A single column, or a one-hot row, stands for one label."""
    if y is None or sparse.issparse(y) or len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) != 2:
        return y
    columns = np.asarray(y)
    if columns.shape[1] == 1:
        return columns[:, 0]
    if not (np.isin(columns, (0, 1)).all() and (columns.sum(axis=1) == 1).all()):
        raise ValueError(f"y must have one label for each row, or be one-hot. Got the shape {columns.shape}.")
    return columns.argmax(axis=1)


def _refuse_infinity(table: RawTable) -> None:
    if isinstance(table.data, list):
        names = table.names or range(table.shape[1])
        parts = [Numbers(column.values[:, None], [name]) for column, name in zip(table.data, names, strict=True)]
    else:
        parts = [Numbers(table.data, table.names)]
    for part in parts:
        cells = part.values.data if sparse.issparse(part.values) else part.values
        if cells.dtype.kind == "f" and not _is_surely_finite(cells) and np.isinf(cells).any():
            part.refuse_non_finite(allow_gaps=True)


def _is_surely_finite(cells: np.ndarray) -> bool:
    """In one quick pass, where the layout allows it."""
    return is_readable(cells) and cells.flags.forc and not math.isnan(largest_magnitude(cells))
