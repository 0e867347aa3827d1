"""Distances and kernels between rows."""

from fastml.metrics._pairwise import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    pairwise_kernels,
)

__all__ = ["pairwise_distances", "pairwise_distances_argmin", "pairwise_distances_argmin_min", "pairwise_kernels"]
