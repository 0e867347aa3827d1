"""Scores, and distances and kernels between rows."""

from fastml.metrics._clustering import adjusted_rand_score, silhouette_samples, silhouette_score
from fastml.metrics.pairwise import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    pairwise_kernels,
)

__all__ = [
    "adjusted_rand_score",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "pairwise_kernels",
    "silhouette_samples",
    "silhouette_score",
]
