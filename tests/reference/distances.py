"""Distances and searches, straight from their definitions."""

import numpy as np

METRICS = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("manhattan", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5}),
    ("minkowski", {"p": 0.5}),
    ("cosine", {}),
    ("haversine", {}),
]


def distances(X, Y, metric="euclidean", p=2):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    if metric == "cosine":
        lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Y, axis=1))
        return 1 - X @ Y.T / np.where(lengths > 0, lengths, 1)
    gaps = np.abs(X[:, None] - Y)
    if metric == "haversine":
        halves = np.sin(gaps / 2) ** 2
        return 2 * np.arcsin(np.sqrt(halves[..., 0] + np.outer(np.cos(X[:, 0]), np.cos(Y[:, 0])) * halves[..., 1]))
    if metric == "chebyshev":
        return gaps.max(axis=2)
    if metric == "minkowski":
        return (gaps**p).sum(axis=2) ** (1 / p)
    sums = np.cumsum(gaps if metric == "manhattan" else gaps * gaps, axis=2)[..., -1]  # in column order
    return np.sqrt(sums) if metric == "euclidean" else sums


def nearest(matrix, k):
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows


def sample(random, kind, n_rows, n_columns):
    """Points of a kind that some search finds hard."""
    shape = (n_rows, n_columns)
    if kind == "ties":
        return random.integers(-1, 3, shape) * 1.0
    if kind == "tenths":
        return random.integers(0, 12, shape) / 10
    if kind == "duplicates":
        return np.random.default_rng(0).normal(size=(4, n_columns))[random.integers(0, 4, n_rows)]
    if kind == "thin":
        return random.integers(1, 4, shape) * (random.random(shape) < 0.05) * 1.0
    X = random.normal(size=shape)
    if kind == "outliers":
        return X * np.where(random.random((n_rows, 1)) < 0.02, 1e7, 1)
    if kind == "far clusters":
        return X + 1e8 * random.integers(0, 2, (n_rows, 1))
    return {"normal": X, "offset": X + 1e8, "tiny": X * 1e-30}[kind]


KINDS = ["normal", "ties", "tenths", "duplicates", "thin", "outliers", "far clusters", "offset", "tiny"]
