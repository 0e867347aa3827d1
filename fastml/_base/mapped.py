"""Rows left where they are, as in a memory-mapped file, which may hold too many to copy."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

BLOCK_CELLS, _MOST_BLOCKS_COPIED = 1 << 18, 4


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


@dataclass(frozen=True)
class MappedRows:
    """Stands for an array of floats: the `chosen` rows of `cells`, or all. Only those asked for are converted."""

    cells: np.ndarray
    chosen: np.ndarray | None = None

    @classmethod
    def of(cls, values: "np.ndarray | MappedRows") -> "MappedRows":
        return values if isinstance(values, MappedRows) else cls(values)

    @staticmethod
    def suits(X: Any) -> bool:
        """Whether X is a mapped matrix of more than a few blocks, which native code can read."""
        if type(X) not in (np.ndarray, np.memmap) or X.size <= _MOST_BLOCKS_COPIED * BLOCK_CELLS or X.ndim != 2:
            return False
        is_readable = X.dtype.isnative and X.flags.aligned and (X.dtype.kind in "biu" or X.dtype.char in "fd")
        return is_mapped(X) and is_readable

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.cells.shape[1]

    @property
    def size(self) -> int:
        return len(self) * self.cells.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.cells.dtype if self.cells.dtype.kind == "f" else np.dtype(np.float64)

    def __len__(self) -> int:
        return len(self.cells if self.chosen is None else self.chosen)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """In C order."""
        return np.ascontiguousarray(self.cells[rows if self.chosen is None else self.chosen[rows]], self.dtype)

    def take(self, rows: np.ndarray) -> "MappedRows":
        return MappedRows(self.cells, rows if self.chosen is None else self.chosen[rows])

    def slices(self, count: int | None = None) -> list[slice]:
        """That cut all the rows, or so many, into blocks."""
        step, count = max(1, BLOCK_CELLS // self.shape[1]), len(self) if count is None else count
        return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def row_blocks(values: np.ndarray | MappedRows) -> Iterator[tuple[slice, np.ndarray]]:
    """Which rows, and their floats in C or Fortran order. An array in memory is one block."""
    if not isinstance(values, MappedRows):
        yield slice(0, len(values)), values
        return
    keeps_columns = values.chosen is None and values.cells.strides[0] < values.cells.strides[1]
    for rows in values.slices():
        yield rows, np.asfortranarray(values.cells[rows], values.dtype) if keeps_columns else values[rows]
