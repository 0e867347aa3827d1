"""The data of the sweep: one plain table, and variants that each change one thing about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

N_GROUPS, N_FACTORS, STORED_IN_ROW = 12, 6, 20


@dataclass(frozen=True)
class Variant:
    rows: Callable[[int], int] = int  # from the rows of the subject's plain table
    width: int = 20
    n_classes: int = 2
    convert: Callable[[Any], Any] = np.asarray
    is_sparse: bool = False
    is_weighted: bool = False
    has_one_thread: bool = False
    is_searched: bool = False


PLAIN = Variant()
VARIANTS = {
    "plain": PLAIN,
    "100 rows": Variant(lambda _: 100, 5),
    "tall": Variant(lambda rows: 10 * rows, 8),
    "2 columns": Variant(width=2),
    "300 columns": Variant(lambda rows: max(500, rows // 15), 300),
    "10,000 columns": Variant(lambda _: 100, 10_000),
    "float32": Variant(convert=np.float32),
    "integers": Variant(convert=lambda X: np.rint(3 * X).astype(np.int64)),
    "Fortran": Variant(convert=np.asfortranarray),
    "pandas": Variant(convert=lambda X: pd.DataFrame(X).add_prefix("x")),
    "polars": Variant(convert=pl.DataFrame),
    "sparse": Variant(lambda rows: max(500, rows // 4), 5000, convert=sparse.csr_matrix, is_sparse=True),
    "weights": Variant(is_weighted=True),
    "25 classes": Variant(lambda rows: max(500, rows // 4), n_classes=25),
    "one thread": Variant(has_one_thread=True),
    "grid search": replace(PLAIN, rows=lambda rows: max(300, rows // 20), is_searched=True),
}


@dataclass(frozen=True)
class Table:
    X: Any
    labels: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None

    def head(self, count: int | None) -> "Table":
        return Table(self.X[:count], self.labels[:count], self.targets[:count], None) if count else self


@lru_cache(2)
def make_table(variant: Variant, plain_rows: int, seed: int) -> Table:
    """Tables of different seeds come from one population, and y is a noisy, partly non-linear function of X."""
    population, sample, n_rows = np.random.default_rng(0), np.random.default_rng(seed), variant.rows(plain_rows)
    X = (_words if variant.is_sparse else _measurements)(n_rows, variant.width, population, sample)
    first, second = (X @ population.normal(size=(variant.width, 2))).T
    targets = first / first.std() + np.sin(second / second.std()) + 0.3 * sample.normal(size=n_rows)
    labels = targets.argsort().argsort() * variant.n_classes // n_rows
    return Table(variant.convert(X), labels, targets, sample.uniform(0.2, 2, n_rows) if variant.is_weighted else None)


def _measurements(n_rows: int, width: int, population: np.random.Generator, sample: np.random.Generator) -> np.ndarray:
    """Groups of correlated columns. Some are skewed, and some take few values."""
    centres, mixing = 2 * population.normal(size=(N_GROUPS, N_FACTORS)), population.normal(size=(N_FACTORS, width))
    X = (centres[sample.integers(N_GROUPS, size=n_rows)] + sample.normal(size=(n_rows, N_FACTORS))) @ mixing / 5
    X += 0.4 * sample.standard_normal(X.shape)
    X[:, 2::5], X[:, 3::5] = np.exp(X[:, 2::5] / 2), np.rint(X[:, 3::5])
    return X


def _words(n_rows: int, width: int, population: np.random.Generator, sample: np.random.Generator) -> Any:
    """Rows of a few stored values, in columns of very different frequency."""
    rows = np.repeat(np.arange(n_rows), STORED_IN_ROW)
    columns = population.permutation(width)[(width ** sample.random(len(rows))).astype(int) - 1]
    return sparse.csr_matrix((sample.uniform(0.1, 0.4, len(rows)), (rows, columns)), (n_rows, width))
