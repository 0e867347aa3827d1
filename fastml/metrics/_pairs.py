"""Reading two sets of rows, and measuring them with a user's function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from narwhals import from_native
from narwhals.dependencies import is_into_dataframe
from scipy import sparse

from fastml._base.names import check_same_names
from fastml._base.numbers import Numbers, read_matrix
from fastml._space.matrices import Pairing
from fastml._space.metric import Metric, apply_to_pairs, without_gaps

_SAME_COLUMNS = "Y must have the same columns as X."


def read_two(X: Any, Y: Any) -> tuple[Numbers, Numbers]:
    queries = read_matrix(X)
    if Y is None or Y is X:
        return queries, queries
    points = read_matrix(Y, "Y")
    if queries.values.shape[1] != points.values.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {queries.values.shape[1]} columns "
            f"and Y has {points.values.shape[1]}."
        )
    check_same_names(queries.names, points.names, _SAME_COLUMNS)
    return queries, points


def checked_pairing(queries: Numbers, points: Numbers, metric: Metric, n_jobs: int | None) -> Pairing:
    largest = metric.check(points, n_jobs)
    if queries is not points:
        largest = max(largest, metric.check(queries, n_jobs, is_query=True))
    return Pairing(queries.values, points.values, largest, n_jobs)


def read_precomputed(X: Any, Y: Any, metric: Metric) -> Any:
    given = read_matrix(X)
    metric.check(given, None)
    expected = given.values.shape[0] if Y is None else read_matrix(Y, "Y").values.shape[0]
    if given.values.shape[1] != expected:
        raise ValueError(
            f"Precomputed metric requires {expected} columns, one for each point. Got {given.values.shape}."
        )
    return given.values


def by_function(X: Any, Y: Any, function: Callable, options: dict[str, Any], finite: bool | str = True) -> np.ndarray:
    """Rows may be anything. Booleans and int64 stay as they are, and other numbers become floats."""
    firsts, seconds = (as_items(rows) for rows in (X, X if Y is None else Y))
    if _is_matrix(X, firsts) and (Y is None or _is_matrix(Y, seconds)):
        queries, points = read_two(X, Y)
        check_values(queries, finite)
        check_values(points, finite)
        if sparse.issparse(firsts) or sparse.issparse(seconds):
            holder = sparse.csr_matrix if queries.was_spmatrix or points.was_spmatrix else sparse.csr_array
            firsts, seconds = holder(queries.values), holder(points.values)
        elif not {firsts.dtype.name, seconds.dtype.name} <= {"bool", "int64"}:
            firsts, seconds = queries.values, points.values
    elif is_into_dataframe(X) and is_into_dataframe(Y):
        check_same_names(from_native(X).columns, from_native(Y).columns, _SAME_COLUMNS)
    return apply_to_pairs(function, firsts, seconds, options)


def _is_matrix(given: Any, items: Any) -> bool:
    """NumPy makes objects of a table whose columns hold different types of number."""
    if items.ndim != 2 or items.dtype.kind != "O":
        return items.ndim == 2 and items.dtype.kind in "biuf"
    try:
        read_matrix(given)
    except (TypeError, ValueError):
        return False
    return True


def check_values(numbers: Numbers, finite: bool | str) -> None:
    if finite == "allow-nan":
        without_gaps(numbers).check_finite()
    elif finite:
        numbers.check_finite()


def as_items(rows: Any) -> Any:
    try:
        items = rows if sparse.issparse(rows) else np.asarray(rows)
    except ValueError:  # rows of different lengths
        return np.fromiter(rows, object)
    if not items.ndim:
        raise ValueError(f"Expected a sequence of rows. Got {rows!r}.")
    return items
