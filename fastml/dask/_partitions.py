"""Cuts y, weights and margins at the same rows as X. A part is a Delayed or a Future for some consecutive rows."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import narwhals as nw
import numpy as np
from dask.dataframe.dispatch import concat
from scipy import sparse

from fastml._base.targets import as_array

Rows = dict[str, Any]  # X, and whatever else has an entry for each of its rows, by argument name


class Parts(NamedTuple):
    parts: list[Any]
    lengths: list[int]


def given(**rows: Any) -> Rows:
    return {name: values for name, values in rows.items() if values is not None}


def in_row_blocks(values: Any, name: str) -> Any:
    """A Dask collection, with all the columns in each partition."""
    if not isinstance(values, da.Array):
        return values
    if values.ndim not in ((2,) if name == "X" else (1, 2)) or np.isnan(values.shape[1:]).any():
        raise ValueError(f"{name} must have rows and a known number of columns. Got a Dask array of {values.shape}.")
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def delayed_parts(values: Any) -> list[Any]:
    return values.to_delayed().ravel().tolist() if isinstance(values, da.Array) else values.to_delayed()


def known_lengths(values: Any) -> list[int] | None:
    return list(values.chunks[0]) if isinstance(values, da.Array) and not np.isnan(values.shape[0]) else None


def lazy_blocks(rows: Rows) -> tuple[list[Rows], list[int] | None]:
    """A block for each partition of X, and their lengths. Unknown lengths are computed only to line others up."""
    rows = {name: in_row_blocks(values, name) for name, values in rows.items()}
    if len(rows) == 1:
        return [{"X": part} for part in delayed_parts(rows["X"])], known_lengths(rows["X"])

    def cut_up(values: Any) -> Parts:
        parts = delayed_parts(values)
        return Parts(parts, known_lengths(values) or list(dask.compute(*map(dask.delayed(count_rows), parts))))

    return line_up(rows, cut_up, lambda function, *arguments: dask.delayed(function)(*arguments))


def line_up(rows: Rows, cut_up: Callable[[Any], Parts], call: Callable) -> tuple[list[Rows], list[int]]:
    """Rows are matched by position. `call` makes a part from a function and its arguments."""
    columns = {name: cut_up(values) for name, values in rows.items() if dask.is_dask_collection(values)}
    lengths = columns["X"].lengths
    spans, aligned = list(pairwise(accumulate(lengths, initial=0))), {}
    for name, values in rows.items():
        if name not in columns:
            whole = _in_memory(values, name, sum(lengths))
            aligned[name] = [call(join, [take(whole, slice(*span))]) for span in spans]
        elif columns[name].lengths == lengths:
            aligned[name] = columns[name].parts
        else:
            _check_length(name, sum(columns[name].lengths), sum(lengths))
            aligned[name] = [_recut(columns[name], *span, call) for span in spans]
    return [dict(zip(aligned, parts, strict=True)) for parts in zip(*aligned.values(), strict=True)], lengths


def _in_memory(values: Any, name: str, n_rows: int) -> Any:
    if np.isscalar(values):
        return np.full(n_rows, values)
    if not (nw.dependencies.is_pandas_dataframe(values) or nw.dependencies.is_pandas_series(values)):
        values = as_array(values, name)
    _check_length(name, len(values), n_rows)
    return values


def _check_length(name: str, length: int, n_rows: int) -> None:
    as_array(np.broadcast_to(0, length), name, n_rows)


def _recut(source: Parts, start: int, stop: int, call: Callable) -> Any:
    pieces = [
        call(take, part, slice(max(start - first, 0), stop - first))
        for part, (first, last) in zip(source.parts, pairwise(accumulate(source.lengths, initial=0)), strict=True)
        if max(first, start) < min(last, stop)
    ]
    return call(join, pieces or [call(take, source.parts[0], slice(0))])


def count_rows(part: Any) -> int:
    return part.shape[0]


def take(part: Any, rows: slice | np.ndarray) -> Any:
    return part.tocsr()[rows] if sparse.issparse(part) else getattr(part, "iloc", part)[rows]


def join(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts)
    if isinstance(parts[0], np.ndarray):
        return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)
    return concat(parts, ignore_order=True)  # unites the partitions' categories
