"""The seam between "statistics of some rows" and "decide the next step".

A distributed fit is the ordinary fit, run at once by several peers that each hold some of the rows. Wherever a fit
needs a statistic of all the rows, it combines its own through `peers()`. Every peer gets the same answer, so they all
take the same steps and end with the same model. A fit on one machine is alone, and gets its own statistics back.

Each peer must make the same calls in the same order, from the thread that called `fit`. So whether to make one may
depend on parameters and on what has been combined, but never on a peer's own rows. Every peer has at least one row
of positive weight.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

Summary = TypeVar("Summary")
Combined = TypeVar("Combined")


class Peers:
    """This one alone. A subclass overrides `combine`."""

    rank, size = 0, 1

    def combine(self, summary: Summary, merge: Callable[[list[Summary]], Combined]) -> Combined:
        """merge(every peer's summary, by rank). Each peer runs it, so it must be pure."""
        return merge([summary])

    def gather(self, summary: Summary) -> list[Summary]:
        return self.combine(summary, list)

    def sum(self, summary: Summary) -> Summary:
        """Of numbers or arrays, or item by item of tuples of them. The result may be read-only."""
        return self.combine(summary, add_up)

    def sum_in_place(self, summary: np.ndarray) -> None:
        """For a large array that is summed again and again: fresh memory would cost more than sending it."""
        summary[...] = self.sum(summary)


def add_up(summaries: list[Any]) -> Any:
    if isinstance(summaries[0], tuple):
        return tuple(reduce(add, items) for items in zip(*summaries, strict=True))
    return reduce(add, summaries)


_current = ContextVar("peers", default=Peers())  # noqa: B039
peers = _current.get


@contextmanager
def among(others: Peers) -> Iterator[None]:
    """`among(Peers())` sets a part of a distributed fit apart, to be done alone."""
    token = _current.set(others)
    try:
        yield
    finally:
        _current.reset(token)
