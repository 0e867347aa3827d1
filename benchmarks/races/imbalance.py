"""SMOTE, until the classes are even."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification

from benchmarks.datasets import ADULT, SMS, Dataset, Split, fashion
from benchmarks.race import Quality, Race, estimator


def _rare(rows: int, columns: int) -> Dataset:
    return Dataset(
        lambda: make_classification(rows, columns, n_informative=columns // 2, weights=[0.9], random_state=0)
    )


def _first_against_rest(data: Dataset) -> Dataset:
    def relabel(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return X, (y == 0).astype(int)

    return replace(data, generate=lambda: relabel(*data.generate()), read=lambda path: relabel(*data.read(path)))


def _thin_adult() -> tuple[pd.DataFrame, np.ndarray]:
    """The stand-in's classes are even, which would leave nothing to do."""
    X, y = ADULT.generate()
    return X, y * (np.arange(len(y)) % 2)


def _without_gaps(X: pd.DataFrame) -> pd.DataFrame:
    """SMOTENC refuses them."""
    return ADULT.convert(X.fillna("unknown"))


def resample(sampler: Any, data: Split) -> None:
    sampler.fit_resample(data.X, data.y)


def _spread_lost(sampler: Any, data: Split) -> float:
    """Rows between far neighbours fall towards the middle, so their numbers vary less than their class's."""
    X, y = sampler.fit_resample(data.X, data.y)
    X = X.select_dtypes("number").to_numpy(float) if isinstance(X, pd.DataFrame) else X
    old, new = X[np.flatnonzero(data.y == y[-1])], X[len(data.y) :]
    return _variance(old) / _variance(new)


def _variance(X: Any) -> float:
    squares = X.power(2) if sparse.issparse(X) else X**2
    return float(squares.sum() / X.shape[0] - np.square(np.asarray(X.mean(axis=0))).sum())


OURS = {"fastml": estimator("fastml.imbalance.SMOTE", random_state=0)}
NUMBERS = OURS | {"imblearn": estimator("imblearn.over_sampling.SMOTE", random_state=0)}
TABLES = OURS | {"imblearn": estimator("imblearn.over_sampling.SMOTENC", categorical_features="auto", random_state=0)}
smote = partial(Race, quality=Quality("old / new variance", _spread_lost), margin=0.01, goal=3, timed=resample)
RACES = [
    smote("smote-small", "1,000 x 10", _rare(1250, 10), NUMBERS),
    smote("smote-large", "400,000 x 20", _rare(500_000, 20), NUMBERS),
    smote("smote-wide", "56,000 images", _first_against_rest(fashion(70_000)), NUMBERS),
    smote("smote-sparse", "text messages", SMS, NUMBERS),
    smote("smote-table", "adult", replace(ADULT, generate=_thin_adult, convert=_without_gaps), TABLES),
]
