"""Writes values into a copy of a user's table, keeping its kind and, as far as they can hold the values, its types."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from fastml._base.tables import as_array


def fill_table(X: Any, fills: dict[int, tuple[np.ndarray, np.ndarray]]) -> Any:
    """`fills` has rows and values for some columns. Dates are datetime64 in UTC; integer columns round."""
    if nw.dependencies.is_into_dataframe(X):
        return _fill_frame(nw.from_native(X, eager_only=True), fills)
    if sparse.issparse(X):
        filled = X.tocsc(copy=True)
        filled.sum_duplicates()
        for column, (rows, values) in fills.items():
            start, stop = filled.indptr[column : column + 2]
            filled.data[start + np.searchsorted(filled.indices[start:stop], rows)] = values
        return filled.asformat(X.format)
    filled = as_array(X).copy(order="K")
    for column, (rows, values) in fills.items():
        (filled[filled.dtype.names[column]] if filled.dtype.names else filled[:, column])[rows] = values
    return filled


def _fill_frame(frame: nw.DataFrame, fills: dict[int, tuple[np.ndarray, np.ndarray]]) -> Any:
    if frame.implementation.is_pandas_like():
        filled = frame.to_native().copy()
        for column, (rows, values) in fills.items():
            filled.isetitem(column, _fill_pandas(frame[:, column], rows, values))
        return filled
    return (
        frame.with_columns(*(_fill_series(frame[:, column], *fill) for column, fill in fills.items()))
        .clone()
        .to_native()
    )


def _is_untyped(series: nw.Series, values: np.ndarray) -> bool:
    """Whether a column of nothing but gaps has a type that was only a guess, and cannot hold these values."""
    holders = {
        "O": (nw.String, nw.Categorical, nw.Enum),
        "b": (nw.Boolean,),
        "M": (nw.Datetime, nw.Date),
        "m": (nw.Duration,),
    }.get(values.dtype.kind)
    return len(values) == len(series) and not (series.dtype in holders if holders else series.dtype.is_numeric())


def _fill_series(series: nw.Series, rows: np.ndarray, values: np.ndarray) -> nw.Series:
    if _is_untyped(series, values):
        return _new_series(series, values)
    if series.dtype == nw.Categorical:  # cannot be written into
        merged = np.array(series.to_list(), object)
        merged[rows] = values
        whole = nw.new_series(series.name, merged.tolist(), backend=series.implementation)
        if series.implementation.is_pyarrow():
            encoded = whole.to_native().dictionary_encode().cast(series.to_native().type)
            return nw.from_native(encoded, series_only=True).alias(series.name)
        return whole.cast(nw.Categorical)
    return series.scatter(rows, _like(series, values))


def _fill_pandas(series: nw.Series, rows: np.ndarray, values: np.ndarray) -> Any:
    native = series.to_native().copy()
    if native.dtype == "category":
        by_text = {str(level): level for level in native.cat.categories}  # intervals and dates go by their text
        levels = [by_text.get(str(value), value) for value in values.tolist()]
        native = native.cat.add_categories(list(set(levels) - set(native.cat.categories)))
        native.iloc[rows] = levels
    elif native.dtype == object:
        native.iloc[rows] = values.astype(object)
    elif _is_untyped(series, values):
        return values
    else:
        native.iloc[rows] = _like(series, values).to_native().astype(native.dtype).array
    return native


def _like(series: nw.Series, values: np.ndarray) -> nw.Series:
    dtype = series.dtype
    if dtype.is_integer():
        values = np.round(values)
    elif isinstance(dtype, nw.Datetime | nw.Duration | nw.Date) and not series.implementation.is_polars():
        unit = getattr(dtype, "time_unit", "D")
        values = values.astype(f"{values.dtype.kind}8[{unit}]")
    new = _new_series(series, values)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        new = new.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
    return new if series.implementation.is_pandas_like() else new.cast(dtype)


def _new_series(series: nw.Series, values: np.ndarray) -> nw.Series:
    return nw.new_series(
        series.name, values.tolist() if values.dtype == object else values, backend=series.implementation
    )
