"""Samples that need no seed."""

import numpy as np


def spread_rows(n_rows: int, count: int) -> np.ndarray:
    """Row numbers from all over, at a step that no period in the data is likely to share."""
    if n_rows <= count:
        return np.arange(n_rows)
    return (np.arange(count) * 0.6180339887498949 % 1 * n_rows).astype(np.intp)


def middle_row(values: np.ndarray) -> np.ndarray:
    """A value near the middle of each column. Subtracting it removes any offset, and leaves a constant column zero."""
    sample = np.sort(values[spread_rows(len(values), 33)], axis=0)
    return sample[len(sample) // 2].astype(np.float64)
