"""X as a user holds it: an array, nested lists, a sparse matrix, or a pandas, polars or pyarrow table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from fastml._base.columns import Column, read_array, read_series, readable_numbers
from fastml._base.entries import checked_sparse
from fastml._base.mapped import is_mapped
from fastml._base.memory import check_count

# In a short table, copying the numbers all at once is quicker than fetching each column.
_SHORT_ROWS, _FEW_COLUMNS = 4096, 4


@dataclass(frozen=True)
class RawTable:
    """`data` is a 2-D array of numbers, a canonical CSR or CSC matrix, or a list of columns."""

    data: Any
    names: list[Any] | None = None
    booleans: tuple[int, ...] = ()  # the columns whose numbers were True and False
    is_mapped: bool = False  # `data` is to stay in its file, so `take` only notes the `rows`
    rows: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        if self.rows is not None:
            return len(self.rows), self.data.shape[1]
        return (len(self.data[0].values), len(self.data)) if isinstance(self.data, list) else self.data.shape

    def left_in_file(self) -> Self:
        """For a model that reads it only through a Schema."""
        return replace(self, is_mapped=is_mapped(self.data))

    def take(self, rows: np.ndarray) -> Self:
        if self.is_mapped:
            return replace(self, rows=rows if self.rows is None else self.rows[rows])
        if isinstance(self.data, list):
            return replace(self, data=[column.take(rows) for column in self.data])
        return replace(self, data=_canonical(self.data[rows]) if sparse.issparse(self.data) else self.data[rows])

    def column(self, index: int) -> Column:
        if isinstance(self.data, list):
            return self.data[index]
        if sparse.issparse(self.data):
            return Column("number", self.data[:, [index]].toarray()[:, 0])
        return Column("number", self.data[slice(None) if self.rows is None else self.rows, index])


def read_table(X: Any, *, for_matrix: bool = False) -> RawTable:
    """Reads without changing X, and without copying usable numbers unless they must become one matrix anyway."""
    if isinstance(X, RawTable):
        return X
    if sparse.issparse(X):
        check_shape(X.shape)
        return RawTable(_canonical(checked_sparse(X)))
    if nw.dependencies.is_into_dataframe(X):
        return _read_frame(nw.from_native(X, eager_only=True), for_matrix)
    array = as_array(X)
    if array.dtype.names and array.ndim == 1:
        check_shape((len(array), len(array.dtype.names)))
        return _of_columns([read_array(array[name], repr(name)) for name in array.dtype.names], list(array.dtype.names))
    check_shape(array.shape)
    if array.dtype.kind in "biufc":
        return RawTable(readable_numbers(array))
    return _of_columns([read_array(column, str(index)) for index, column in enumerate(array.T)], None)


def label_column(names: list[Any] | None, index: int) -> str:
    """How messages name a column."""
    return str(index) if names is None else repr(names[index])


def _read_frame(frame: nw.DataFrame, for_matrix: bool) -> RawTable:
    check_shape(frame.shape)
    names = [name.item() if isinstance(name, np.generic) else name for name in frame.columns]
    plain: dict[int, Column] = {}
    native, is_short = frame.to_native(), len(frame) <= _SHORT_ROWS
    if frame.implementation.is_polars() and (is_short or for_matrix):
        polars = frame.implementation.to_native_namespace()
        if set(map(type, native.dtypes)) in ({polars.Float32}, {polars.Float64}):
            return RawTable(readable_numbers(native.to_numpy()), names)
    elif frame.implementation.is_pandas():
        dtypes = native.dtypes.tolist()
        numeric = [index for index, dtype in enumerate(dtypes) if isinstance(dtype, np.dtype) and dtype.kind in "biuf"]
        booleans = tuple(index for index in numeric if dtypes[index].kind == "b")
        if len(numeric) == len(names) and (is_short or len(set(dtypes)) == 1):
            return RawTable(readable_numbers(native.to_numpy(np.result_type(*set(dtypes)))), names, booleans)
        if is_short and len(numeric) > _FEW_COLUMNS:
            numbers = native.take(numeric, axis=1).to_numpy(np.float64).T
            plain = {
                index: Column("number", values, None, index in booleans)
                for index, values in zip(numeric, numbers, strict=True)
            }
    labelled = enumerate(frame.columns)
    return _of_columns(
        [plain.get(index) or read_series(frame.get_column(name), repr(name)) for index, name in labelled], names
    )


def _of_columns(columns: list[Column], names: list[Any] | None) -> RawTable:
    return RawTable(columns, names, tuple(index for index, column in enumerate(columns) if column.is_boolean))


def as_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(X.mask, np.nan if X.dtype.kind in "biuf" else None, X.data)  # type: ignore[arg-type]
    array = np.asarray(X)
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"X must be an array, a sparse matrix or a table in memory. Got a {type(X).__name__}.")
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.array(X, object)  # one string would otherwise turn every number into text
    return array


def _canonical(matrix: Any) -> Any:
    compressed = sparse.csc_array(matrix) if matrix.format == "csc" else sparse.csr_array(matrix)
    if not compressed.has_canonical_format:
        compressed = compressed.copy()
        compressed.sum_duplicates()
    compressed.data = readable_numbers(compressed.data)
    return compressed


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array or table for X, got shape {shape}. Reshape your data with X.reshape(-1, 1) "
            "if it is a single feature, or X.reshape(1, -1) if it is a single sample."
        )
    for count, unit in zip(shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X is empty: it has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
        check_count(count, "X", f"{unit}s")


def rows_of(data: Any, rows: np.ndarray | None) -> Any:
    """In the holder that they came in. scikit-learn 1.6 cannot index pyarrow's."""
    if rows is None:
        return data
    return data.take(rows) if type(data).__module__.startswith("pyarrow") else _safe_indexing(data, rows)
