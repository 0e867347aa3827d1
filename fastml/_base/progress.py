"""The progress bar of a long fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, steps: int = 1, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: int, unit: str, *, shown: bool, may_end_early: bool = False) -> Iterator[Advance]:
    """Yields a function that reports finished steps. The bar goes to standard error."""
    if not shown:
        yield lambda steps=1, note="": None
        return

    from tqdm.auto import tqdm

    with tqdm(desc=title, total=total, unit=unit) as bar:

        def advance(steps: int = 1, note: str = "") -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(steps)

        yield advance
        if may_end_early:
            bar.total = bar.n
