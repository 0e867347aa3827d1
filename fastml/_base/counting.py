"""Counts labels that are whole numbers in one pass, with no sorting and no copy."""

import numpy as np

from fastml._base.memory import check_room
from fastml._base.threads import team_for
from fastml._native.common.table import Table, is_readable
from fastml._native.metrics.counting import count_pairs

_USUAL_SIZE = 16  # most labels are among the first few numbers
_FREE_CELLS = 2**14
_MOST_CELLS = 2**31 - 1
_LARGEST_EXACT = 2**51


def count_whole(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray | None, in_full: bool = False
) -> tuple[int, np.ndarray] | None:
    """(the number that the tally starts at, count_pairs's tally), unless the values are not whole or too far apart."""
    if not (is_readable(first) and is_readable(second)):
        return None
    pairs, team = Table([first, second], np.nan), team_for(None, len(first))
    tally, low, high = count_pairs(pairs, weights, 0, _USUAL_SIZE, in_full, team)
    if low >= 0 and high < _USUAL_SIZE:
        return 0, tally
    size = high - low + 1
    if not (max(-low, high) < _LARGEST_EXACT and _cells(size, in_full) <= min(_FREE_CELLS + len(first), _MOST_CELLS)):
        return None
    return int(low), count_pairs(pairs, weights, low, int(size), in_full, team)[0]


def count_codes(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray | None, size: int, in_full: bool = False
) -> np.ndarray:
    """The tally of values that are known to be below `size`."""
    check_room(8 * _cells(size, in_full), f"A table of {size} labels", "Choose some with `labels`.")
    if _cells(size, in_full) > _MOST_CELLS:
        raise ValueError(f"{size} labels are too many to count in pairs. Choose some with `labels`.")
    return count_pairs(Table([first, second], np.nan), weights, 0, size, in_full, team_for(None, len(first)))[0]


def _cells(size: float, in_full: bool) -> float:
    return size * (size if in_full else 3)
