"""Ten nearest neighbours of the test rows, and a matrix of distances."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.datasets import GEONAMES, UNIFORM_3D, Split, blobs, fashion
from benchmarks.race import Quality, Race, estimator, fit, function

K, CHECKED = 10, 200


def _with_estimator(library: Any, X: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return library.NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(X).kneighbors(queries)[1]


def _with_faiss(faiss: Any, X: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return faiss.knn(queries, X, K)[1]


ESTIMATORS = {
    name: function(f"{library}.neighbors", _with_estimator)
    for name, library in {"fastml": "fastml", "sklearn": "sklearn", "intelex": "sklearnex"}.items()
}
TREES = ESTIMATORS | {
    "quitefastmst": function("quitefastmst", lambda module, X, queries: module.knn_euclid(X, K, queries)[1]),
    "pykdtree": function("pykdtree.kdtree", lambda module, X, queries: module.KDTree(X).query(queries, K)[1]),
}
BRUTE = ESTIMATORS | {"faiss": function("faiss", _with_faiss)}
MATRICES = {
    name: function(f"{library}.metrics", lambda module, X, Y: module.pairwise_distances(X, Y))
    for name, library in {"fastml": "fastml", "sklearn": "sklearn", "intelex": "sklearnex"}.items()
}


def search(find: Any, data: Split) -> np.ndarray:
    return find(data.X, data.X_test)


def _excess_distance(find: Any, data: Split) -> float:
    queries = data.X_test[:CHECKED]
    distances = cdist(queries, data.X)
    found = np.take_along_axis(distances, find(data.X, queries).astype(int), axis=1)
    return found.sum() / np.partition(distances, K, axis=1)[:, :K].sum()


def measure(distances: Any, data: Split) -> np.ndarray:
    return distances(data.X_test, data.X)


def _worst_ratio(distances: Any, data: Split) -> float:
    ratios = distances(data.X_test[:CHECKED], data.X) / cdist(data.X_test[:CHECKED], data.X)
    return max(ratios.max(), 1 / ratios.min())


def query_single_rows(model: Any, data: Split) -> None:
    for row in range(2000):
        model.kneighbors(data.X_test[row : row + 1])


NEAREST = Quality("found / true distance", _excess_distance)
knn = partial(Race, quality=NEAREST, margin=1e-6, timed=search)
RACES = [
    knn("knn-3d", "1,000,000 x 3", UNIFORM_3D, TREES, goal=2),
    knn("knn-geo", "geonames", GEONAMES, TREES, goal=2),
    knn("knn-16d", "80,000 x 16", blobs(100_000), BRUTE, goal=3),
    knn("knn-images", "56,000 images", fashion(70_000), BRUTE, goal=3),
    Race(
        "knn-one-row",
        "2,000 calls, geonames",
        GEONAMES,
        {name: estimator(f"{name}.neighbors.NearestNeighbors") for name in ("fastml", "sklearn")},
        Quality("mean distance", lambda model, data: model.kneighbors(data.X_test)[0].mean()),
        1e-6,
        10,
        query_single_rows,
        fit,
    ),
    Race("pairwise", "5,000 x 20,000", blobs(25_000), MATRICES, Quality("worst ratio", _worst_ratio), 1e-6, 2, measure),
]
