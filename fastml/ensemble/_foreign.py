"""Members that are not our own CART trees: they are seeded, and given X, as any estimator would be."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone

from fastml._base.entries import checked_sparse
from fastml._base.tables import check_shape, rows_of


def seeded_clone(estimator: Any, seed: int) -> Any:
    member, random = clone(estimator), np.random.default_rng(seed)
    names = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
    return member.set_params(**{name: int(random.integers(2**31)) for name in names})


class ForeignTable:
    """X as the user gave it, for estimators that read it themselves."""

    def __init__(self, X: Any) -> None:
        self.names = None
        if nw.dependencies.is_into_dataframe(X):
            self.data, self.names = X, nw.from_native(X, eager_only=True).columns
        else:
            self.data = X if sparse.issparse(X) else np.asarray(X)
        self.shape = self.data.shape[:2]  # what further axes mean is the members' affair
        check_shape(self.shape)
        if sparse.issparse(X):
            self.data = checked_sparse(X).asformat("csc" if X.format == "csc" else "csr")

    def take(self, rows: np.ndarray) -> "ForeignTable":
        return ForeignTable(self.part(rows))

    def part(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Any:
        data = self.data
        if columns is not None and not np.array_equal(columns, np.arange(self.shape[1])):
            if self.names is None:
                data = data[:, columns]
            else:  # a column drawn twice needs a second name
                frame, repeats = nw.from_native(data), np.arange(len(columns)) - np.searchsorted(columns, columns)
                chosen = [
                    frame[:, int(column)].alias(f"{self.names[column]}{'+' * repeat}")
                    for column, repeat in zip(columns, repeats, strict=True)
                ]
                data = frame.select(chosen).to_native()
        return rows_of(data, rows)
