"""Samplers that repeat or drop rows."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fastml._base.estimator import with_parameters
from fastml._base.filling import fill_table
from fastml._base.parameters import NonNegative, RandomState, check_value
from fastml._base.tables import RawTable
from fastml.imbalance._likeness import as_cells, spreads
from fastml.imbalance._rows import as_type, like, number_types, take_rows
from fastml.imbalance._sampler import Members, Sampler
from fastml.imbalance._strategy import OverStrategy, UnderStrategy


@with_parameters
class RandomOverSampler(Sampler):
    """Appends random copies of the rarer classes' rows. `sample_indices_` says which row each result came from.

    Parameters
    ----------
    sampling_strategy
        Which classes to bring up to the size of the largest: "minority", "not minority", "not majority" ("auto") or
        "all". Or for two classes, the ratio of the smaller to the larger that is wanted. Or a dict of the number of
        rows that each class should end with, or a function of y that returns one.
    random_state
        The seed.
    shrinkage
        Adds Gaussian noise to the copies' numbers, with this multiple of Silverman's bandwidth; a dict has one for
        each class. Integers are rounded and kept within their column's range. Other columns are copied.
    """

    sampling_strategy: OverStrategy = "auto"
    random_state: RandomState = None
    shrinkage: NonNegative | Mapping | None = None

    def _resample(self, X: Any, table: RawTable, members: Members) -> tuple[Any, np.ndarray]:
        random, (n_rows, width) = self._random(), table.shape
        self.shrinkage_ = self._read_shrinkage()
        bandwidth = (4 / ((width + 2) * n_rows)) ** (1 / (width + 4))
        drawn, noises = [np.arange(n_rows)], []
        for label, count in self.sampling_strategy_.items():
            drawn.append(random.choice(members[label], count))
            if self.shrinkage_:
                scales = self.shrinkage_[label] * bandwidth * spreads(as_cells(table.take(members[label])))
                noises.append(random.standard_normal((count, width)) * scales)
        rows = np.concatenate(drawn)
        return _with_noise(X, table, rows, np.vstack(noises)) if noises else take_rows(X, rows), rows

    def _read_shrinkage(self) -> dict[Any, float] | None:
        if not isinstance(self.shrinkage, Mapping):
            return None if self.shrinkage is None else dict.fromkeys(self.sampling_strategy_, self.shrinkage)
        for label in self.sampling_strategy_:
            check_value(f"shrinkage[{label}]", self.shrinkage.get(label), NonNegative)
        return dict(self.shrinkage)


@with_parameters
class RandomUnderSampler(Sampler):
    """Keeps a random part of the commoner classes' rows, class by class. `sample_indices_` says which.

    Parameters
    ----------
    sampling_strategy
        Which classes to bring down to the size of the smallest: "majority", "not majority", "not minority" ("auto")
        or "all". Or a ratio, a dict or a function, as in RandomOverSampler.
    random_state
        The seed.
    replacement
        Whether a row may be drawn more than once.
    """

    sampling_strategy: UnderStrategy = "auto"
    random_state: RandomState = None
    replacement: bool = False
    _grows: ClassVar[bool] = False

    def _resample(self, X: Any, table: RawTable, members: Members) -> tuple[Any, np.ndarray]:
        random = self._random()
        drawn = {
            label: random.choice(members[label], count, self.replacement)
            for label, count in self.sampling_strategy_.items()
        }
        rows = np.concatenate(list((members | drawn).values()))
        return take_rows(X, rows), rows


def _with_noise(X: Any, table: RawTable, rows: np.ndarray, noise: np.ndarray) -> Any:
    """The rows of X, the last of them moved by the noise."""
    first = table.shape[0]
    if sparse.issparse(X):
        dense = X.toarray()  # noise leaves no zeros to save
        return like(X, _with_noise(dense, RawTable(dense), rows, noise))
    fills = {}
    for index, number_type in enumerate(number_types(X, table)):
        column = table.column(index)
        if number_type and len(known := np.flatnonzero(~column.gaps()[rows[first:]])):
            values = column.values[rows[first + known]] + noise[known, index]
            if number_type is int:
                values = values.clip(np.nanmin(column.values), np.nanmax(column.values))
            fills[index] = (first + known, as_type(values, number_type))
    return like(X, fill_table(take_rows(X, rows), fills))
