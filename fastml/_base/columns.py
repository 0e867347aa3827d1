"""One column as a user holds it, turned into numbers or into codes for its distinct values."""

import datetime as dt
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np

from fastml._base.parameters import InvalidParameterError
from fastml._native.common.distinct import number_objects, number_strings
from fastml._native.common.table import is_readable

Kind = Literal["number", "date", "duration", "text", "category", "empty"]
_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Column:
    """Numbers, with NaN for a gap; or, when it has `levels`, positions in that list, with -1 for a gap.

    Dates are seconds since 1970 in UTC, and durations are seconds. An "empty" column holds only gaps.
    """

    kind: Kind
    values: np.ndarray
    levels: list[Any] | None = None
    is_boolean: bool = False

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def gaps(self) -> np.ndarray:
        return np.isnan(self.values) if self.levels is None else self.values < 0


def read_series(series: nw.Series, name: str) -> Column:
    dtype = type(series.dtype)  # classes compare far sooner than their instances
    if dtype in (nw.Categorical, nw.Enum):
        return _categories(*factorize_series(series))
    if dtype is nw.String:
        return _interpret(*factorize_series(series), name)
    if dtype is nw.Boolean and series.null_count():
        return Column("number", series.cast(nw.Float64).to_numpy(), is_boolean=True)
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        series = series.cast(nw.Float64)
    return read_array(series.to_numpy(), name)


def read_array(values: np.ndarray, name: str) -> Column:
    if values.ndim != 1:
        raise TypeError(f"Column {name} holds several values in each row. Give each of them a column of its own.")
    if values.dtype.kind in "Mm":
        return Column("date" if values.dtype.kind == "M" else "duration", _seconds(values))
    if values.dtype.kind in "OUST":
        return _interpret(*factorize_objects(values, name), name)
    return Column("number", readable_numbers(values), is_boolean=values.dtype == bool)


def readable_numbers(values: np.ndarray) -> np.ndarray:
    """The array itself, unless native code cannot read its type."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
    return values if is_readable(values) else np.array(values, np.float64)


def factorize_series(series: nw.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position in a list of the distinct values, or -1 for a gap."""
    if series.implementation.is_pandas_like():  # many times quicker than the join that narwhals would use
        codes, levels = series.to_native().array.factorize()
        return codes, levels.tolist()
    series = series.cast(nw.String) if series.implementation.is_polars() else series
    native = series.to_native()
    if series.implementation.is_pyarrow() and series.dtype != nw.String:
        series = nw.from_native(native.cast(native.type.value_type), series_only=True)
    levels = series.drop_nulls().unique().to_list()
    if not levels:
        return np.full(len(series), -1), []
    codes = series.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
    return codes.fill_null(-1).to_numpy(), levels


def factorize_objects(values: np.ndarray, name: str) -> tuple[np.ndarray, list[Any]]:
    if values.dtype.kind == "U":
        codes, strings = number_strings(np.require(values, requirements=["C", "A"]))
        return codes, strings.tolist()
    try:
        codes, levels = number_objects(values.tolist())
    except TypeError as error:
        raise InvalidParameterError(
            f"Column {name}: each argument must be a string, a date or a real number ({error})."
        ) from None
    present = [not _is_gap(level) for level in levels]
    if all(present):
        return codes, levels
    return np.where(present, np.cumsum(present) - 1, -1)[codes], list(compress(levels, present))


def _is_gap(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA refuses to be true or false
        return True


def _categories(codes: np.ndarray, levels: list[Any]) -> Column:
    """Levels become built-in values, which can be saved; intervals and dates go by their text."""
    levels = [level.item() if isinstance(level, np.number | np.bool_) else level for level in levels]
    return Column("category", codes, [level if type(level) in (int, float, bool) else str(level) for level in levels])


def _interpret(codes: np.ndarray, levels: list[Any], name: str) -> Column:
    """Python objects are what their distinct values say they are."""
    examples = {_kind_of(level, name): level for level in levels}
    if len(examples) > 1:
        found = " and ".join(f"{kind} such as {example!r}" for kind, example in examples.items())
        raise ValueError(
            f"Column {name} mixes {found}. Replace any marks for missing values by NaN, "
            "or convert the whole column to one type."
        )
    kind: Kind = next(iter(examples), "empty")
    if kind == "text":
        return Column(
            kind, codes, [level.decode("latin-1") if isinstance(level, bytes) else str(level) for level in levels]
        )
    is_boolean = bool(levels) and all(isinstance(level, bool | np.bool_) for level in levels)
    return Column(kind, np.array([*map(_as_number, levels), np.nan])[codes], is_boolean=is_boolean)


def _kind_of(value: Any, name: str) -> Kind:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, dt.date | np.datetime64) or hasattr(value, "start_time"):  # the last is a pandas period
        return "date"
    if isinstance(value, dt.timedelta | dt.time | np.timedelta64):
        return "duration"
    if isinstance(value, Real | Decimal | np.bool_):
        return "number"
    raise TypeError(
        f"Column {name} holds a {type(value).__name__}, such as {value!r}. "
        "Convert it to strings, categories, dates or real numbers."
    )


def _as_number(value: Any) -> float:
    value = getattr(value, "start_time", value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _seconds(np.array([value]))[0]
    if isinstance(value, dt.datetime):
        value = value - _EPOCH.replace(tzinfo=dt.UTC if value.tzinfo else None)
    elif isinstance(value, dt.date):
        value = value - _EPOCH.date()
    elif isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    if isinstance(value, dt.timedelta):
        return value.days * 86400 + value.seconds + value.microseconds / 1e6
    return float(value)


def _seconds(times: np.ndarray) -> np.ndarray:
    """Whole seconds and their fraction are converted apart, so that every time unit gives the same number."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")
