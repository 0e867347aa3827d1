"""k-means, DBSCAN, linkage and the silhouette."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.datasets import GEONAMES, LETTER, Split, blobs, fashion, geonames, scaled, tall
from benchmarks.race import Quality, Race, call, calls, in_each

K, STEPS = 100, 25


def kmeans(**parameters: Any) -> dict[str, Any]:
    return in_each("cluster", lambda m, data: m.KMeans(K, random_state=0, **parameters).fit(data.X).cluster_centers_)


def _faiss_kmeans(faiss: Any, data: Split) -> np.ndarray:
    model = faiss.Kmeans(data.X.shape[1], K, niter=STEPS, max_points_per_centroid=len(data.X))
    model.train(data.X)
    return model.centroids


def _super_kmeans(module: Any, data: Split) -> np.ndarray:
    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(data.X), "hierarchical": False}
    return module.SuperKMeans(K, data.X.shape[1], iters=STEPS, early_termination=False, **every_row).train(data.X)


def dbscan(eps: float) -> dict[str, Any]:
    contenders = in_each("cluster", lambda m, data: m.DBSCAN(eps, min_samples=10, n_jobs=-1).fit(data.X).labels_)
    return contenders | calls(dbscan=("dbscan", lambda m, data: m.DBSCAN(data.X, eps, 10)[0]))


def heights(method: str) -> dict[str, Any]:
    return calls(fastml=("fastml.cluster", lambda m, data: m.linkage(data.X, method)[:, 2]))


FIXED_STEPS = kmeans(init="random", n_init=1, max_iter=STEPS, tol=0) | calls(
    faiss=("faiss", _faiss_kmeans), superkmeans=("superkmeans", _super_kmeans)
)
WARD = heights("ward") | calls(fastcluster=("fastcluster", lambda m, data: m.linkage_vector(data.X, "ward")[:, 2]))
AVERAGE = heights("average") | calls(fastcluster=("fastcluster", lambda m, data: m.linkage(data.X, "average")[:, 2]))
SINGLE = heights("single") | calls(quitefastmst=("quitefastmst", lambda m, data: m.mst_euclid(data.X)[0]))
SILHOUETTES = in_each("metrics", lambda m, data: m.silhouette_score(data.X, data.y), ["fastml", "sklearn"])

INERTIA = Quality("inertia", lambda run, data: (pairwise_distances_argmin_min(data.X, run.result)[1] ** 2).mean())
NOISE = Quality("noise + clusters", lambda run, data: (run.result < 0).sum() + run.result.max() + 1)
HEIGHTS = Quality("summed heights", lambda run, data: run.result.sum())
race = partial(Race, timed=call)
RACES = [
    race("kmeans-tall", "800,000 x 16", blobs(1_000_000), FIXED_STEPS, INERTIA, 0.015, 2),
    race("kmeans-images", "56,000 images", fashion(70_000), FIXED_STEPS, INERTIA, 0.015, 2),
    race("kmeans-default", "800,000 x 16", blobs(1_000_000), kmeans(), INERTIA, 0.01, 10),
    race("silhouette", "letter", LETTER, SILHOUETTES, Quality("1 - score", lambda run, data: 1 - run.result), 1e-9, 10),
    race("dbscan-geo", "geonames", GEONAMES, dbscan(0.3), NOISE, 0, 2),
    race("dbscan-16d", "letter", LETTER, dbscan(1.5), NOISE, 0, 2),
    race("ward", "50,000 places", geonames(62_500), WARD, HEIGHTS, 1e-6, 20),
    race("average", "16,000 x 28", scaled(tall(40_000, 20_000)), AVERAGE, HEIGHTS, 1e-9, 3),
    race("single", "geonames", GEONAMES, SINGLE, HEIGHTS, 1e-9, 2),
]
