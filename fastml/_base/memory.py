"""Arrays that may be too large for the machine, or for 32-bit indices."""

import math
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

MOST_INDEXED = 2**31 - 1
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> int:
    """Bytes. The system would grant more, and then kill the process for using it."""
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *map(int, filter(str.isdigit, limits))])


def check_room(size: float, what: str, remedy: str) -> None:
    if size > memory_limit():
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has {memory_limit() / 1e9:,.1f} GB. {remedy}"
        )


def check_count(count: int, title: str, units: str) -> None:
    if count > MOST_INDEXED:
        raise ValueError(f"{title} has {count:,} {units}, and the limit is {MOST_INDEXED:,}.")


def allocate(shape: tuple[int, ...], dtype: Any, remedy: str) -> np.ndarray:
    dimensions = " x ".join(f"{count:,}" for count in shape)
    check_room(math.prod(shape) * np.dtype(dtype).itemsize, f"An array of {dimensions} values", remedy)
    return np.empty(shape, dtype)
