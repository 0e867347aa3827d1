"""Kernel density estimates: a bump on each point, summed at each query."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import hyp1f1, logsumexp

from fastml._base.numbers import Numbers
from fastml.metrics.pairwise import pairwise_distances
from fastml.neighbors._points import Points

DensityKernel = Literal["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]

_CELLS_AT_ONCE = 1 << 20
_POWERS = {"gaussian": 2, "exponential": 1}  # these are exp(-r^power / power)
# The others end at r = 1. Each is its height at r, and its mean height within a ball of d dimensions.
_BOUNDED: dict[str, tuple[Callable, Callable]] = {
    "tophat": (np.ones_like, lambda d: 1),
    "epanechnikov": (lambda r: 1 - r * r, lambda d: 2 / (d + 2)),
    "linear": (lambda r: 1 - r, lambda d: 1 / (d + 1)),
    "cosine": (lambda r: np.cos(math.pi / 2 * r), lambda d: hyp1f1(d, d + 1, 0.5j * math.pi).real),
}


def log_density(points: Points, weights: np.ndarray, queries: Numbers, kernel: DensityKernel, h: float) -> np.ndarray:
    """Each bump has its point's weight as its integral, if the metric is Euclidean."""
    count, width = queries.values.shape
    log_sums = _log_unbounded_sums if kernel in _POWERS else _log_bounded_sums
    blocks = np.array_split(np.arange(count), min(count, 1 + count * len(weights) // _CELLS_AT_ONCE))
    sums = np.concatenate([log_sums(points, weights, queries.take(rows), kernel, h) for rows in blocks])
    return sums - _log_integral(kernel, width) - width * math.log(h)


def _log_unbounded_sums(points: Points, weights: np.ndarray, queries: Numbers, kernel: str, h: float) -> np.ndarray:
    distances = pairwise_distances(queries.values.astype(float), points.values, points.metric, **points.options or {})
    return logsumexp((distances / h) ** _POWERS[kernel] / -_POWERS[kernel], axis=1, b=weights)


def _log_bounded_sums(points: Points, weights: np.ndarray, queries: Numbers, kernel: str, h: float) -> np.ndarray:
    lists = points.searcher.within(queries, np.nextafter(h, 0), None, with_distances=True)
    bumps = _BOUNDED[kernel][0](lists.joined(of_rows=False) / h) * weights[lists.joined(of_rows=True)]
    with np.errstate(divide="ignore"):
        return np.log(np.bincount(np.repeat(np.arange(len(lists.sizes)), lists.sizes), bumps, len(lists.sizes)))


def _log_integral(kernel: str, width: int) -> float:
    log_ball = width / 2 * math.log(math.pi) - math.lgamma(width / 2 + 1)
    if power := _POWERS.get(kernel):
        return log_ball + width / power * math.log(power) + math.lgamma(width / power + 1)
    return log_ball + math.log(_BOUNDED[kernel][1](width))
