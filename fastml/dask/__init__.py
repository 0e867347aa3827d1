"""Estimators that fit on Dask arrays and DataFrames, while the rows stay on their workers."""

from importlib.util import find_spec

if find_spec("dask") is None or find_spec("distributed") is None:
    raise ModuleNotFoundError(
        "fastml.dask needs dask and distributed. Install the dask extra with `pip install '/path/to/fastml[dask]'` or "
        "`pip install 'fastml[dask] @ git+<repository URL>'`, or just run `pip install 'dask[dataframe]' distributed`. "
        "Do not install it by name alone: fastml on PyPI is another project.",
        name="dask",
    )

from fastml.dask._estimators import (
    PCA,
    KMeans,
    LinearRegression,
    LogisticRegression,
    RandomForestClassifier,
    RandomForestRegressor,
    XGBClassifier,
    XGBRegressor,
)

__all__ = [
    "PCA",
    "KMeans",
    "LinearRegression",
    "LogisticRegression",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "XGBClassifier",
    "XGBRegressor",
]
