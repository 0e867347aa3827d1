"""The training rows in groups, one for each class, with the kernel work that the pairs of groups can share."""

from functools import partial
from typing import Any

import numpy as np

from fastml._native.common.team import Team
from fastml.svm._kernels import Kernel
from fastml.svm._sources import Cached, Fresh, Source

_MOST_FRESH_BYTES = 320  # of a row: the kernel of longer ones is quicker to remember than to compute


class Groups:
    """`values` is X as the kernel takes it, and `cache_size` is in bytes for all the threads together.

    A problem takes the rows of two groups. With no more than two there is nothing to share, so they are kept as one.
    """

    def __init__(self, values: Any, groups: list[np.ndarray], kernel: Kernel, cache_size: float, team: Team) -> None:
        self.values, self.kernel, self.cache_size = values, kernel, cache_size
        self.groups = groups if len(groups) > 2 else [np.arange(values.shape[0])]
        is_tiled = kernel.formula is not None and isinstance(values, np.ndarray)
        self.dtype = values.dtype if is_tiled else np.dtype(np.float64)
        self.is_fresh = is_tiled and values[0].nbytes <= _MOST_FRESH_BYTES
        self.within: list[np.ndarray] = []
        if not self.is_fresh:
            self._prepare_kernels(team)

    def rows(self, pair: tuple[int, int]) -> np.ndarray:
        """Those of the problem, in the order of its variables."""
        return self.groups[0] if len(self.groups) == 1 else np.concatenate([self.groups[group] for group in pair])

    def source(self, pair: tuple[int, int], team: Team, share: float) -> Source:
        """`share` is the problem's part of the cache."""
        rows = self.rows(pair)
        if self.is_fresh:
            assert self.kernel.formula is not None
            return Fresh(self._take(rows), self.kernel.formula, team)
        return Cached(partial(self._compute, pair, rows, team), len(rows), self.dtype, self.cache_size * share)

    def _prepare_kernels(self, team: Team) -> None:
        is_precomputed = self.kernel.formula is None and self.kernel.function is None
        self.against = [self.kernel.against(rows if is_precomputed else self._take(rows), team) for rows in self.groups]
        size = sum(len(rows) ** 2 for rows in self.groups) * self.dtype.itemsize
        if len(self.groups) > 1 and size <= self.cache_size / 2:
            self.within = [self.against[group](self._take(rows), team) for group, rows in enumerate(self.groups)]
            self.cache_size -= size

    def _take(self, rows: np.ndarray) -> Any:
        """Only a single group asks for all the rows, and then in order."""
        if len(rows) == self.values.shape[0]:
            return self.values
        return self.values.take(rows, axis=0) if self.is_fresh else self.values[rows]

    def _compute(
        self, pair: tuple[int, int], rows: np.ndarray, team: Team, wanted: np.ndarray, out: np.ndarray
    ) -> None:
        if len(self.groups) == 1:
            out[:] = self.against[0](self._take(wanted), team)
            return
        middle = len(self.groups[pair[0]])
        for group, first, last in (pair[0], 0, middle), (pair[1], middle, len(rows)):
            is_known = (wanted >= first) & (wanted < last) & bool(self.within)
            if is_known.any():
                out[is_known, first:last] = self.within[group][wanted[is_known] - first]
            if not is_known.all():
                out[~is_known, first:last] = self.against[group](self.values[rows[wanted[~is_known]]], team)
