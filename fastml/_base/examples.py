"""Rows of X together with what is known about each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastml._base.tables import RawTable


@dataclass(frozen=True)
class Examples:
    X: RawTable
    y: np.ndarray
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None
    taken: np.ndarray | None = None  # these rows' numbers in the user's table, unless they are all of it

    def take(self, rows: np.ndarray) -> Self:
        weights, offsets = (None if values is None else values[rows] for values in (self.weights, self.offsets))
        return type(self)(
            self.X.take(rows), self.y[rows], weights, offsets, rows if self.taken is None else self.taken[rows]
        )

    def without_weightless(self) -> Self:
        """A row of weight zero must leave no trace, not even on categories or cut points."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def hold_out(self, share: float, seed: int, *, stratify: bool) -> tuple[Self, Self]:
        """(the rest, a random share). With `stratify`, of each class, which always keeps a row in the rest."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        held = np.zeros(len(order), bool)
        for group in [order[self.y[order] == label] for label in np.unique(self.y)] if stratify else [order]:
            held[group[: min(max(1, round(share * len(group))), len(group) - 1)]] = True
        if not held.any():
            raise ValueError(f"Too few rows (n_samples={len(order)}) to hold out validation_fraction={share}.")
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))
