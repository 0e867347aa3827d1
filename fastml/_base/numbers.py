"""X for the models that need plain numbers."""

import math
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from scipy import sparse

from fastml._base.columns import Column
from fastml._base.entries import checked_sparse, has_sound_starts
from fastml._base.mapped import MappedRows, row_blocks
from fastml._base.memory import check_room
from fastml._base.names import check_columns
from fastml._base.peers import Peers
from fastml._base.sampling import ALONE, middle_row
from fastml._base.tables import check_shape, label_column, read_table
from fastml._base.threads import team_for
from fastml._native.common.entries import are_distinct
from fastml._native.common.magnitude import largest_magnitude

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_FEWEST_SHARED_CELLS = 1 << 18


class Numbers(NamedTuple):
    """`values` is float32 or float64: a C- or Fortran-ordered array, a canonical CSR or CSC matrix, or MappedRows."""

    values: Any
    names: list[Any] | None = None
    title: str = "X"
    was_spmatrix: bool = False
    was_converted: bool = False  # from integers, so that `values` is a finite copy

    def take(self, rows: np.ndarray) -> Self:
        values = self.values
        return self._replace(values=values.tocsr()[rows] if sparse.issparse(values) else _take(values, rows))

    def like_input(self, result: Any) -> Any:
        """SciPy's sparse matrices and arrays give `*` different meanings, so a result keeps its input's kind."""
        return getattr(sparse, f"{result.format}_matrix")(result) if self.was_spmatrix else result

    def check_finite(self, n_jobs: int | None = None) -> float:
        """Returns the largest magnitude."""
        if isinstance(self.values, MappedRows):
            return max(self._largest_in(block, n_jobs) for _, block in row_blocks(self.values))
        is_dense = isinstance(self.values, np.ndarray)
        return self._largest_in(self.values if is_dense else np.ascontiguousarray(self.values.data), n_jobs)

    def _largest_in(self, cells: np.ndarray, n_jobs: int | None) -> float:
        largest = largest_magnitude(cells, team_for(n_jobs, cells.size) if cells.size > _FEWEST_SHARED_CELLS else None)
        if math.isnan(largest):
            self.refuse_non_finite()
        return largest

    def refuse_non_finite(self, *, allow_gaps: bool = False) -> NoReturn:
        if not allow_gaps and (column := self._first_column_where(np.isnan)) is not None:
            raise ValueError(
                f"Input {self.title} contains NaN (missing values) in column {column}. Fill them first, for example "
                "with fastml.impute.ForestImputer, or drop those rows. Tree models take gaps as they are."
            )
        if (column := self._first_column_where(np.isinf)) is not None:
            raise ValueError(f"Input {self.title} contains infinity in column {column}. Replace it or drop those rows.")
        raise ValueError(f"Input {self.title} has values too large to compute with. Rescale its columns.")

    def _first_column_where(self, is_faulty: np.ufunc) -> str | None:
        if sparse.issparse(self.values):
            entries = self.values.tocoo()
            columns = entries.col[is_faulty(entries.data)]
        else:
            columns = np.flatnonzero(sum(is_faulty(block).any(axis=0) for _, block in row_blocks(self.values)))
        return label_column(self.names, columns.min()) if len(columns) else None


class CompressedRows(NamedTuple):
    """A CSR matrix in the one set of types that native code reads."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Any) -> Self:
        rows = matrix.tocsr() if sparse.issparse(matrix) else sparse.csr_array(matrix)
        arrays = zip((rows.data, rows.indices, rows.indptr), (np.float64, np.int32, np.int64), strict=True)
        values, columns, starts = (np.ascontiguousarray(array, dtype) for array, dtype in arrays)
        return cls(values, columns, starts, rows.shape)

    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.values, self.columns, self.starts), self.shape)

    def centred_where_full(self, peers: Peers = ALONE) -> tuple[Self, np.ndarray]:
        """The rows less an origin, and that origin. A column with many zeros is near enough to centred already."""
        origin, sampled = np.zeros(self.shape[1]), min(self.shape[0], 64)
        if not peers.sum(int(np.bincount(self.columns[: self.starts[sampled]], minlength=1).max() > 0.9 * sampled)):
            return self, origin
        counts, n_rows = peers.sum((np.bincount(self.columns, minlength=self.shape[1]), self.shape[0]))
        full = np.flatnonzero(counts > 0.9 * n_rows)
        origin[full] = middle_row(self.matrix()[:, full].toarray(), peers)
        shifts = sparse.csr_array(np.ones((self.shape[0], 1))) @ sparse.csr_array(origin[None])
        return self.of(self.matrix() - shifts), origin


def read_matrix(
    X: Any, title: str = "X", *, any_order: bool = False, mapped: bool = False, for_products: bool = False
) -> Numbers:
    """Copies only what native code cannot read in place. Gaps become NaN, and nothing is checked to be finite yet.

    `any_order` saves sorting the entries within the rows of a CSR matrix, as text vectorisers leave them.
    `mapped` leaves a large memory-mapped array where it is, as MappedRows.
    `for_products` does so with any array of int64, and lets a row of a CSR matrix list a column twice.
    """
    if (mapped and MappedRows.suits(X)) or (for_products and _is_int64_array(X)):
        check_shape(X.shape)
        return Numbers(MappedRows(np.asarray(X)), None, title)
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and 0 < X.size < 2**31 and X.flags.carray:
        return Numbers(X, None, title)
    if for_products and _is_float_csr(X):
        check_shape(X.shape)
        return Numbers(checked_sparse(X, title), None, title, isinstance(X, sparse.spmatrix))
    if any_order and _is_float_csr(X) and has_sound_starts(X):
        check_shape(X.shape)
        if are_distinct(np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr), X.shape[1]):
            return Numbers(X, None, title, isinstance(X, sparse.spmatrix))
    return _numbers_in_table(X, title)


def is_integer_array(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype.kind in "iu"


def _is_int64_array(X: Any) -> bool:
    return is_integer_array(X) and X.dtype == np.int64 and X.flags.aligned


def _is_float_csr(X: Any) -> bool:
    return sparse.issparse(X) and X.format == "csr" and X.dtype in _FLOATS


def _numbers_in_table(X: Any, title: str) -> Numbers:
    table = read_table(X, for_matrix=True)
    data = table.data
    was_converted = not isinstance(data, list) and data.dtype not in _FLOATS
    if isinstance(data, np.ndarray) and (was_converted or not data.flags.forc):
        check_room(data.size * (8 if was_converted else data.itemsize), f"A copy of {title}", "Use fewer rows.")
    if isinstance(data, list):
        columns = [_numbers_in(column, label_column(table.names, index), title) for index, column in enumerate(data)]
        is_single = np.result_type(*{column.dtype for column in columns}) == np.float32
        data = np.array(columns, np.float32 if is_single else np.float64).T
    elif was_converted:
        data = data.astype(np.float64)
    if isinstance(data, np.ndarray) and not data.flags.forc:
        data = np.array(data)
    return Numbers(data, table.names, title, isinstance(X, sparse.spmatrix), was_converted)


def read_matrix_for(model: Any, X: Any, *, needs_names: bool = True, **options: bool) -> Numbers:
    """read_matrix, with the columns that the model was fitted on."""
    if not hasattr(model, "n_features_in_"):
        model._raise_not_fitted()
    numbers = read_matrix(X, "X", **options)
    check_columns(model, numbers.values.shape[1], numbers.names, needs_names=needs_names)
    return numbers


def in_c_order(values: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Tables come in Fortran order, and turning a large one would otherwise be a serial stretch."""
    if values.flags.c_contiguous or values.size < _FEWEST_SHARED_CELLS:
        return np.ascontiguousarray(values)
    turned, team = np.empty(values.shape, values.dtype), team_for(n_jobs, values.size / 4)
    parts = zip(np.array_split(turned, team.size), np.array_split(values, team.size), strict=True)
    team.map(lambda part: np.copyto(*part), parts)
    return turned


def is_matrix(values: Any) -> bool:
    """Whether restored values are of a kind that read_matrix gives."""
    is_laid_out = values.has_canonical_format if sparse.issparse(values) else values.flags.forc
    return is_laid_out and values.ndim == 2 and values.shape[1] > 0 and values.dtype in _FLOATS


def _take(values: np.ndarray | MappedRows, rows: np.ndarray) -> np.ndarray | MappedRows:
    """NumPy's `take` is the quicker, but would first copy the whole of a Fortran-ordered array."""
    if isinstance(values, MappedRows):
        return values.take(rows)
    return values.take(rows, axis=0) if values.flags.c_contiguous else np.ascontiguousarray(values[rows])


def _numbers_in(column: Column, label: str, title: str) -> np.ndarray:
    if column.kind in ("number", "empty"):
        return column.values
    if column.levels is None:
        raise ValueError(
            f"Column {label} of {title} holds {column.kind}s, and numbers are needed here. "
            "Convert it, for example to a count of days, or use a tree model, which takes it as it is."
        )
    if text := [level for level in column.levels if isinstance(level, str)]:
        raise ValueError(
            f"Column {label} of {title} holds text, such as {text[0]!r}, and numbers are needed here. Encode it, for "
            "example with sklearn.preprocessing.OneHotEncoder, or use a tree model, which takes it as it is."
        )
    return np.array([*column.levels, np.nan])[column.values]
