"""The training rows in groups, one for each class, with the kernel work that the pairs of groups can share."""

from typing import Any

import numpy as np

from fastml._native.common.team import Team
from fastml.svm._kernels import Kernel
from fastml.svm._sources import Cached, Fresh, Source

_MOST_FRESH_BYTES = 320  # of a row: the kernel of longer ones is quicker to remember than to compute


class Groups:
    """`values` is X as the kernel takes it, and `cache_size` is in bytes for all the threads together."""

    def __init__(self, values: Any, groups: list[np.ndarray], kernel: Kernel, cache_size: float, team: Team) -> None:
        self.values, self.groups, self.kernel, self.cache_size = values, groups, kernel, cache_size
        is_tiled = kernel.formula is not None and isinstance(values, np.ndarray)
        self.dtype = values.dtype if is_tiled else np.dtype(np.float64)
        self.is_fresh = is_tiled and values[0].nbytes <= _MOST_FRESH_BYTES
        self.within: list[np.ndarray] = []
        if self.is_fresh:
            return
        is_precomputed = kernel.formula is None and kernel.function is None
        self.against = [kernel.against(rows if is_precomputed else values[rows], team) for rows in groups]
        size = sum(len(rows) ** 2 for rows in groups) * self.dtype.itemsize
        if len(groups) > 2 and size <= cache_size / 2:
            self.within = [against(values[rows], team) for against, rows in zip(self.against, groups, strict=True)]
            self.cache_size -= size

    def source(self, chosen: tuple[int, ...], team: Team, share: float) -> Source:
        """For the rows of the chosen groups, one group after the other."""
        rows = np.concatenate([self.groups[group] for group in chosen])
        if self.is_fresh:
            assert self.kernel.formula is not None
            return Fresh(self.values.take(rows, axis=0), self.kernel.formula, team)
        ends = np.cumsum([0, *(len(self.groups[group]) for group in chosen)])

        def compute(wanted: np.ndarray, out: np.ndarray) -> None:
            for group, first, last in zip(chosen, ends, ends[1:], strict=False):
                is_known = (wanted >= first) & (wanted < last) & bool(self.within)
                if is_known.any():
                    out[is_known, first:last] = self.within[group][wanted[is_known] - first]
                if not is_known.all():
                    out[~is_known, first:last] = self.against[group](self.values[rows[wanted[~is_known]]], team)

        return Cached(compute, len(rows), self.dtype, self.cache_size * share)
