"""Where the solver's kernel values come from: computed afresh when that is quicker than memory, otherwise cached."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.expansion import expand
from fastml._native.distances.panels import Panels
from fastml._native.svm.cache import gather_square, subtract_rows
from fastml._space.matrices import Formula

_FEWEST_CACHED = 16
_SPARE_CELLS = 16  # the solver reads whole vectors
_CELLS_AT_ONCE = 1 << 21


class Source(Protocol):
    working_size: int
    can_shrink: bool

    def square(self, rows: np.ndarray) -> np.ndarray:
        """The kernel among these rows."""

    def subtract(self, rows: np.ndarray, coefs: np.ndarray, residuals: np.ndarray, targets: np.ndarray) -> None:
        """residuals[targets] -= coefs @ kernel[rows, targets]"""


class Fresh:
    can_shrink = True

    def __init__(self, points: np.ndarray, formula: Formula, team: Team) -> None:
        self.points, self.formula, self.team = points, formula, team
        self.working_size = 128 if len(points) < 4000 else 256 if len(points) < 50_000 else 512
        self._targets: np.ndarray | None = None

    def square(self, rows: np.ndarray) -> np.ndarray:
        points, out = self.points.take(rows, axis=0), _padded_square(len(rows), self.points.dtype)
        Panels(points, self.formula, self.team).fill(points, out, 0, self.team)
        return out

    def subtract(self, rows: np.ndarray, coefs: np.ndarray, residuals: np.ndarray, targets: np.ndarray) -> None:
        if targets is not self._targets:
            self._targets, self._panels = targets, Panels(self.points.take(targets, axis=0), self.formula, self.team)
        sums = expand(self._panels, self.points.take(rows, axis=0), coefs[None], self.team)[0]
        residuals[slice(None) if len(targets) == len(residuals) else targets] -= sums


class Cached:
    """Whole rows of the kernel, of which the least recently used make way. So the targets are always every row."""

    can_shrink = False

    def __init__(
        self, compute: Callable[[np.ndarray, np.ndarray], None], n_rows: int, dtype: np.dtype, size: float
    ) -> None:
        """`compute(rows, out)` writes those rows of the kernel, and `size` is in bytes."""
        capacity = min(n_rows, max(_FEWEST_CACHED, int(size / (n_rows * dtype.itemsize))))
        self.compute, self.stored = compute, np.empty((capacity, n_rows), dtype)
        self.working_size = min(capacity, n_rows if n_rows <= 128 else 96 if n_rows < 4000 else 256)
        self.slot_of, self.row_in = np.full(n_rows + 1, -1, np.int32), np.full(capacity, n_rows)
        self.last_used, self.clock, self.filled = np.zeros(capacity, int), 0, 0

    def square(self, rows: np.ndarray) -> np.ndarray:
        out = _padded_square(len(rows), self.stored.dtype)
        gather_square(self.stored, self._fetch(rows), rows, out)
        return out

    def subtract(self, rows: np.ndarray, coefs: np.ndarray, residuals: np.ndarray, targets: np.ndarray) -> None:
        subtract_rows(self.stored, self._fetch(rows), coefs, residuals)

    def _fetch(self, rows: np.ndarray) -> np.ndarray:
        slots, self.clock = self.slot_of[rows], self.clock + 1
        self.last_used[slots[slots >= 0]] = self.clock
        missing, step = rows[slots < 0], max(6, _CELLS_AT_ONCE // self.stored.shape[1])
        for first in range(0, len(missing), step):
            self._store(missing[first : first + step])
        return self.slot_of[rows]

    def _store(self, rows: np.ndarray) -> None:
        if self.filled + len(rows) <= len(self.stored):
            slots = np.arange(self.filled, self.filled + len(rows))
            self.compute(rows, self.stored[self.filled : self.filled + len(rows)])
        else:
            slots = np.argpartition(self.last_used, len(rows) - 1)[: len(rows)]
            self.compute(rows, computed := np.empty((len(rows), self.stored.shape[1]), self.stored.dtype))
            self.stored[slots] = computed
        self.slot_of[self.row_in[slots]] = -1
        self.slot_of[rows], self.row_in[slots], self.last_used[slots] = slots, rows, self.clock
        self.filled += len(rows)


def _padded_square(size: int, dtype: np.dtype) -> np.ndarray:
    cells = np.empty(size * size + _SPARE_CELLS, dtype)
    cells[-_SPARE_CELLS:] = 0
    return cells[:-_SPARE_CELLS].reshape(size, size)
