"""Samples that need no seed."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastml._base.peers import Peers

ALONE = Peers()


class Share(NamedTuple):
    """One peer's rows, among everyone's in order of rank."""

    first: int
    end: int
    total: int

    @classmethod
    def of(cls, counts: Any, rank: int) -> Self:
        return cls(sum(counts[:rank]), sum(counts[: rank + 1]), sum(counts))

    def own(self, rows: np.ndarray) -> np.ndarray:
        """Those of everyone's rows that this peer holds, by its own numbers."""
        return rows[(self.first <= rows) & (rows < self.end)] - self.first


def spread_rows(n_rows: int, count: int) -> np.ndarray:
    """Row numbers from all over, at a step that no period in the data is likely to share."""
    if n_rows <= count:
        return np.arange(n_rows)
    return (np.arange(count) * 0.6180339887498949 % 1 * n_rows).astype(np.intp)


def middle_row(values: Any, peers: Peers = ALONE) -> np.ndarray:
    """A value near the middle of each column. Subtracting it removes any offset, and leaves a constant column zero."""
    if peers.size > 1:
        return peers.combine((_sampled_median(values), len(values)), _middle_of_middles)
    return _median_of_medians(values) if values.shape[1] > len(values) else _sampled_median(values)


def _sampled_median(values: Any) -> np.ndarray:
    sample = np.sort(values[spread_rows(len(values), 33)], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def _median_of_medians(values: Any) -> np.ndarray:
    """Of three each. To sort a sample of a few wide rows would take as long as to fit them."""
    middle = values[np.arange(9) * len(values) // 9].reshape(3, 3, -1)
    for _ in range(2):
        middle = middle[0].clip(np.minimum(middle[1], middle[2]), np.maximum(middle[1], middle[2]))
    return middle.astype(np.float64)


def _middle_of_middles(parts: list[Any]) -> np.ndarray:
    """Each counts as often as its peer has rows."""
    middles, counts = zip(*parts, strict=True)
    ends = np.cumsum(counts)
    return _sampled_median(np.array(middles)[np.searchsorted(ends, spread_rows(ends[-1], 33), "right")])
