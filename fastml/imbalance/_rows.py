"""Takes rows from whatever holds them, and gives them back in the same kind of holder."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from fastml._base.tables import RawTable, as_array, rows_of
from fastml._native.common.table import is_readable


def count_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(indexable(data)[0])


def take_rows(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, np.ndarray):
        return data.take(rows, axis=0)
    if sparse.issparse(data):
        return like(data, data.tocsr()[rows])
    return rows_of(indexable(data)[0], rows)


def take_cells(X: Any, rows_by_column: list[np.ndarray]) -> Any:
    """Each column takes its own rows. Nested lists become an array."""
    if nw.dependencies.is_pandas_dataframe(X):
        pairs = zip(X.items(), rows_by_column, strict=True)
        return pandas_like(X, [renumbered(series.take(rows)) for (_, series), rows in pairs])
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        taken = [series[rows] for series, rows in zip(frame.iter_columns(), rows_by_column, strict=True)]
        native = frame.select(taken).to_native()
        return native.replace_schema_metadata(X.schema.metadata) if frame.implementation.is_pyarrow() else native
    array = as_array(X)
    result = array[rows_by_column[0]]
    for source, target, rows in zip(_columns_of(array), _columns_of(result), rows_by_column, strict=True):
        target[:] = source[rows]
    return result


def like(X: Any, result: Any) -> Any:
    """An array or a sparse matrix that was made from X, in X's kind of holder. Sparse ones are CSR unless X is CSC."""
    if sparse.issparse(X):
        kind = f"{'csc' if X.format == 'csc' else 'csr'}_{'matrix' if isinstance(X, sparse.spmatrix) else 'array'}"
        return getattr(sparse, kind)(result, dtype=X.dtype)
    if not isinstance(result, np.ndarray):
        return result
    if nw.dependencies.is_pandas_dataframe(X):
        return type(X)(result, columns=X.columns, dtype=X.dtypes.iloc[0], copy=False)
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "biuf":
        whole = np.nan_to_num(result if X.dtype.kind == "f" else result.round())
        return np.ma.array(whole, X.dtype, mask=np.isnan(result))
    return result.tolist() if isinstance(X, list | tuple) else result.astype(getattr(X, "dtype", None), copy=False)


def pandas_like(X: Any, columns: list[Any]) -> Any:
    frame = type(X)(dict(enumerate(columns)), copy=False)
    frame.columns = X.columns
    return frame


def renumbered(fresh: Any) -> Any:
    """Gives a pandas object of our own making a plain index, since rows that are taken twice repeat their labels."""
    if nw.dependencies.is_pandas_dataframe(fresh) or nw.dependencies.is_pandas_series(fresh):
        fresh.index = range(len(fresh))
    return fresh


def is_one_matrix(X: Any, table: RawTable) -> bool:
    """Whether X is numbers of a single type, which the table holds as a matrix."""
    return not isinstance(table.data, list) and (table.names is None or len(set(X.dtypes)) == 1)


def is_pandas_of_numbers(X: Any) -> bool:
    """Whether every column is a NumPy array of numbers, which has no types to take care of."""
    return nw.dependencies.is_pandas_dataframe(X) and all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" and is_readable(np.empty(0, dtype))
        for dtype in set(X.dtypes.tolist())
    )


def number_types(X: Any, table: RawTable) -> list[type | None]:
    """int or float for each column that can hold new numbers, and None for one whose values can only be copied."""
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return [
            _type_in(frame[:, index].to_numpy()) if dtype == nw.Object and table.column(index).kind == "number"
            else int if dtype.is_integer() else float if dtype.is_float() else None
            for index, dtype in enumerate(frame.schema.dtypes())
        ]  # fmt: skip
    columns = enumerate(_columns_of(as_array(X)))
    return [_type_in(values) if table.column(index).kind == "number" else None for index, values in columns]


def as_type(values: np.ndarray, number_type: type) -> np.ndarray:
    if number_type is float or values.dtype.kind != "f":
        return values
    return values.round().astype(np.int64 if values.min(initial=0) < 0 else np.uint64)


def _type_in(values: np.ndarray) -> type | None:
    if values.dtype != object:
        return {"i": int, "u": int, "f": float}.get(values.dtype.kind)
    if any(isinstance(value, float | np.floating) and value == value for value in values):
        return float
    return int if any(isinstance(value, Integral) and not isinstance(value, bool) for value in values) else None


def _columns_of(array: np.ndarray) -> list[np.ndarray]:
    return [array[name] for name in array.dtype.names] if array.dtype.names else list(array.T)
