"""Clustering."""

from fastml.cluster._agglomerative import AgglomerativeClustering
from fastml.cluster._choice import ChoiceOfK, choose_k
from fastml.cluster._dbscan import DBSCAN, k_distances
from fastml.cluster._kmeans import KMeans, kmeans_plusplus
from fastml.cluster._linkage import linkage

__all__ = [
    "DBSCAN",
    "AgglomerativeClustering",
    "ChoiceOfK",
    "KMeans",
    "choose_k",
    "k_distances",
    "kmeans_plusplus",
    "linkage",
]
