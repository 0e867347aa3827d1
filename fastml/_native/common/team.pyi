from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

HAS_OPENMP: bool

def openmp_thread_limit() -> int: ...

class Team:
    size: int
    def __init__(self, size: int, outer: Team | None = None) -> None: ...
    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]: ...
    def raise_if_stopped(self) -> None: ...
