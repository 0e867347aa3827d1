"""Parameters are declared once, as annotated fields, and checked against those annotations at fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Protocol, TypeVar, Union, cast, get_args, get_origin, runtime_checkable

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


class InvalidParameterError(ValueError, TypeError):
    """Both kinds, as in scikit-learn, so that either `except` catches it."""


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    ends: Literal["[]", "[)", "(]", "()"] = "[)"

    def __contains__(self, value: float) -> bool:
        above = value >= self.low if self.ends[0] == "[" else value > self.low
        return above and (value <= self.high if self.ends[1] == "]" else value < self.high)

    def __str__(self) -> str:
        return f"in {self.ends[0]}{self.low}, {self.high}{self.ends[1]}"


@dataclass(frozen=True)
class Advice:
    """What to do instead, for a parameter that other libraries allow more values for."""

    text: str


_LARGEST_COUNT = 2**31 - 1
Count = Annotated[int, Range(0, _LARGEST_COUNT, "[]")]
PositiveCount = Annotated[int, Range(1, _LARGEST_COUNT, "[]")]
Finite = Annotated[float, Range(ends="()")]
NonNegative = Annotated[float, Range(0)]
Positive = Annotated[float, Range(0, ends="()")]
Share = Annotated[float, Range(0, 1, "(]")]
Fraction = Annotated[float, Range(0, 1, "[]")]
Cost = Annotated[float, Range(0, ends="(]")]
ProperShare = Annotated[float, Range(0, 1, "()")]
Jobs = PositiveCount | Annotated[int, Range(high=-1, ends="(]")] | None
RandomState = Annotated[int, Range(0)] | np.random.RandomState | np.random.Generator | None
Verbose = bool | Count
Amount = PositiveCount | Share  # a number of rows or columns, or a share of them


@runtime_checkable
class HasArray(Protocol):
    def __array__(self) -> np.ndarray: ...


ArrayLike = HasArray | list | tuple
ClassWeight = dict | Literal["balanced"] | None

_SCALAR_NAMES = {
    HasArray: "an array",
    int: "an integer",
    float: "a number",
    bool: "True or False",
    str: "a string",
    NoneType: "None",
}


def check_parameters(estimator: Any) -> None:
    for parameter in fields(estimator):
        if (value := getattr(estimator, parameter.name)) is not parameter.default:
            check_value(parameter.name, value, parameter.type)


def checks_options(function: Function) -> Function:
    """Check the keyword arguments of each call against the function's annotations."""
    hints = {name: hint for name, hint in function.__annotations__.items() if hint is not Any}

    @wraps(function)
    def checked(*args: Any, **options: Any) -> Any:
        for name, value in options.items():
            if name in hints:
                check_value(name, value, hints[name])
        return function(*args, **options)

    return cast(Function, checked)


def check_value(name: str, value: object, hint: Any) -> None:
    if not _matches(value, hint):
        advice = "".join(f" {note.text}" for note in getattr(hint, "__metadata__", ()) if isinstance(note, Advice))
        raise InvalidParameterError(f"The {name!r} parameter must be {_describe(hint)}. Got {value!r}.{advice}")


def resolve_amount(amount: float, total: int, rounding: Callable[[float], int] = int) -> int:
    """An integer stands for itself, and a float for that share of the total."""
    return int(amount) if isinstance(amount, Integral) else max(1, rounding(amount * total))


def draw_seed(random_state: RandomState) -> int:
    """A seed below 2^63. None draws it from NumPy's global state, as scikit-learn does."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if isinstance(random_state, Integral):
        return int(np.random.SeedSequence(int(random_state)).generate_state(1, np.uint64)[0]) >> 1
    source = random_state if isinstance(random_state, np.random.RandomState) else np.random
    return int(source.randint(2**63, dtype=np.int64))


def _matches(value: Any, hint: Any) -> bool:
    origin, options = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _matches(value, options[0]) and all(value in rule for rule in options if isinstance(rule, Range))
    if origin in (Union, UnionType):
        return any(_matches(value, option) for option in options)
    if origin is Literal:  # True equals 1, and an array's == gives no single answer
        return value in options if type(value) is str else any(_is_option(value, option) for option in options)
    if hint is bool:
        return isinstance(value, bool | np.bool_)
    if hint in (int, float):
        return isinstance(value, Integral if hint is int else Real) and not isinstance(value, bool)
    return hint is Any or isinstance(value, origin or hint)


def _is_option(value: Any, option: Any) -> bool:
    return _matches(value, type(option)) and bool(value == option)


def _describe(hint: Any) -> str:
    origin, options = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return " ".join([_describe(options[0]), *(str(rule) for rule in options if isinstance(rule, Range))])
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, options))
    if origin is Literal:
        return " or ".join(map(repr, options))
    if (origin or hint) is Callable:
        return "a function"
    return _SCALAR_NAMES.get(hint) or f"a {(origin or hint).__name__}"
