"""Exact nearest neighbours."""

from fastml.neighbors._predictors import KNeighborsClassifier, KNeighborsRegressor
from fastml.neighbors._searches import NearestNeighbors, kneighbors_graph, radius_neighbors_graph
from fastml.neighbors._trees import BallTree, KDTree

__all__ = [
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
