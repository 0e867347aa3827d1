"""The rows and columns that each member of an ensemble is fitted on. They are drawn again whenever they are needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastml._base.examples import Examples
from fastml._base.memory import MOST_INDEXED
from fastml._base.parameters import InvalidParameterError, draw_seed, resolve_amount
from fastml._base.state import Part
from fastml._native.common.draws import bootstrap_counts


@dataclass(frozen=True, eq=False)
class Draws(Part, saved_name="draws"):
    seeds: np.ndarray  # one for each member
    n_rows: int
    n_rows_each: int
    rows_replaced: bool
    chances: np.ndarray | None  # each row's relative chance, unless they are even
    taken: np.ndarray | None  # the rows' numbers in the user's table, unless they are all of it
    n_columns: int
    n_columns_each: int
    columns_replaced: bool
    first_known: int = 0  # the members before this one drew their rows from other data

    def continuing(self, earlier: Self) -> Self:
        """These draws, as a warm start from earlier ones."""
        if (self.n_columns_each, self.columns_replaced) != (earlier.n_columns_each, earlier.columns_replaced):
            raise ValueError("With warm_start, max_features and bootstrap_features must stay as they were.")
        names = ("n_rows", "n_rows_each", "rows_replaced", "chances", "taken")
        is_same = all(np.array_equal(getattr(self, name), getattr(earlier, name)) for name in names)
        kept = len(earlier.seeds)
        return replace(
            self, seeds=np.r_[earlier.seeds, self.seeds[kept:]], first_known=earlier.first_known if is_same else kept
        )

    def _is_sound(self) -> bool:
        return (
            0 <= self.n_rows <= MOST_INDEXED
            and 0 <= self.n_rows_each <= (MOST_INDEXED if self.n_rows else 0)
            and (self.chances is None or self.chances.shape == (self.n_rows,))
        )

    @cached_property
    def _cumulative(self) -> np.ndarray | None:
        return None if self.chances is None else np.cumsum(self.chances)

    def counts(self, member: int) -> np.ndarray:
        """How often the member draws each row."""
        if self.rows_replaced:
            return bootstrap_counts(int(self.seeds[member]), self.n_rows, self.n_rows_each, self._cumulative)
        if self.n_rows_each == self.n_rows:
            return np.ones(self.n_rows)
        rows = np.random.default_rng([self.seeds[member], 0]).choice(self.n_rows, self.n_rows_each, replace=False)
        return np.bincount(rows, minlength=self.n_rows).astype(np.float64)

    def rows(self, member: int) -> np.ndarray:
        """The drawn rows' numbers in the user's table, with repeats."""
        numbers = np.arange(self.n_rows) if self.taken is None else self.taken
        return np.repeat(numbers.astype(np.int32), self.counts(member).astype(int))

    def columns(self, member: int) -> np.ndarray:
        if self.n_columns_each == self.n_columns and not self.columns_replaced:
            return np.arange(self.n_columns)
        random = np.random.default_rng([self.seeds[member], 1])
        return np.sort(random.choice(self.n_columns, self.n_columns_each, replace=self.columns_replaced))


def member_seeds(seed: int, count: int) -> np.ndarray:
    """The first members' seeds do not depend on the count, so a warm start grows what one fit would."""
    return np.random.default_rng(seed).integers(2**63, size=count)


def member_state(member_seed: int) -> int:
    """A CART member's `random_state`: a single tree with it makes the same draws."""
    return int(member_seed) >> 31


def tree_seed(member_seed: int) -> int:
    return draw_seed(member_state(member_seed))


def count_rows(max_samples: float | None, examples: Examples, *, replaced: bool) -> int:
    """How many rows each member draws. In a bootstrap, a weight stands for that many copies of its row."""
    n_rows = len(examples.y)
    if max_samples is None:
        return n_rows
    # Weights that are shares, and not counts, would leave a member next to nothing.
    total = max(n_rows, examples.weights.sum()) if replaced and examples.weights is not None else n_rows
    if (count := resolve_amount(max_samples, total)) > MOST_INDEXED:
        raise InvalidParameterError(
            f"max_samples={max_samples} asks for {count} draws, which is too many. Give a smaller count of rows."
        )
    return count


def check_drawable(name: str, count: int, total: int, *, replaced: bool) -> None:
    if count > total and not replaced:
        raise InvalidParameterError(f"{name} is {count}, but there are only {total} to draw without replacement.")
