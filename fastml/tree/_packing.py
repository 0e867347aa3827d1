"""Lossless ways to shrink a tree's arrays for saving."""

import numpy as np


def narrow(array: np.ndarray) -> np.ndarray:
    """In the smallest unsigned type that holds it exactly, if there is one."""
    if array.size and array.min() >= 0 and array.max() < 2**32:
        narrowed = array.astype(np.min_scalar_type(int(array.max())))
        if (narrowed == array).all():
            return narrowed
    return array


def is_one_hot(values: np.ndarray) -> np.ndarray:
    return (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)


def pack_leaves(values: np.ndarray, cover: np.ndarray) -> dict[str, np.ndarray]:
    """Shares of whole weights, as classifiers have, are saved as those weights."""
    if values.shape[1] > 1:
        with np.errstate(all="ignore"):
            counts = narrow(np.round(values * cover[:, None]))
            if counts.dtype.kind == "u" and (counts / cover[:, None] == values).all():
                return {"leaf_counts": counts}
    return {"leaf_values": values}


def unpack_leaves(saved: dict[str, np.ndarray], cover: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A table of values, and each leaf's row in it. Leaves of a single class share a row."""
    values = saved["leaf_values"] if "leaf_values" in saved else saved["leaf_counts"] / cover[:, None]
    width = values.shape[1]
    is_pure = is_one_hot(values)
    if np.count_nonzero(is_pure) <= width:
        return values, np.arange(len(values))
    rows = np.where(is_pure, values.argmax(axis=1), width + np.cumsum(~is_pure) - 1)
    return np.vstack([np.eye(width), values[~is_pure]]), rows
