"""PCA and t-SNE."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import entr, rel_entr
from sklearn.neighbors import NearestNeighbors

from benchmarks.datasets import LETTER, LINEAR, Split, fashion
from benchmarks.race import Quality, Race, call, calls, in_each

PERPLEXITY, K = 30, 10


def pca(count: int) -> dict[str, Any]:
    return in_each("decomposition", lambda module, data: module.PCA(count).fit_transform(data.X))


def _unexplained(run: Any, data: Split) -> float:
    return 1 - run.result.var(axis=0, dtype=float).sum() / data.X.var(axis=0, dtype=float).sum()


def _neighbours(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return NearestNeighbors(n_neighbors=k).fit(X).kneighbors()


def _missed_neighbours(run: Any, data: Split) -> float:
    true, shown = _neighbours(data.X, K)[1], _neighbours(run.result, K)[1]
    return 1 - (true[:, :, None] == shown[:, None]).sum() / true.size


def _divergence(run: Any, data: Split) -> float:
    """KL(P | Q), with the same P for every library, and Q normalised over all pairs."""
    distances, rows = _neighbours(data.X, 3 * PERPLEXITY + 1)
    squares, lows, highs = distances**2 - distances[:, :1] ** 2, np.full(len(rows), -20.0), np.full(len(rows), 20.0)
    for _ in range(40):
        p = np.exp(-squares * np.exp((lows + highs) / 2)[:, None])
        p /= p.sum(axis=1, keepdims=True)
        is_wide = entr(p).sum(axis=1) > np.log(PERPLEXITY)
        lows, highs = np.where(is_wide, (lows + highs) / 2, lows), np.where(is_wide, highs, (lows + highs) / 2)
    P = sparse.csr_array((p.ravel(), rows.ravel(), np.arange(0, p.size + 1, p.shape[1])), (len(p), len(p)))
    P, Y = ((P + P.T) / (2 * len(p))).tocoo(), np.asarray(run.result, float)
    total = sum((1 / (1 + cdist(block, Y, "sqeuclidean"))).sum() for block in np.array_split(Y, 50)) - len(Y)
    return rel_entr(P.data, 1 / (1 + ((Y[P.row] - Y[P.col]) ** 2).sum(axis=1)) / total).sum()


MAPS = in_each("manifold", lambda m, data: m.TSNE(random_state=0, n_jobs=-1).fit_transform(data.X)) | calls(
    opentsne=("openTSNE", lambda m, data: np.array(m.TSNE(random_state=0, n_jobs=-1).fit(data.X)))
)
UNEXPLAINED, MISSED = Quality("unexplained", _unexplained), Quality("neighbours missed", _missed_neighbours)
tsne = partial(Race, contenders=MAPS, quality=MISSED, margin=0.01, goal=2, timed=call, also=Quality("KL", _divergence))
RACES = [
    Race("pca-tall", "800,000 x 50", LINEAR, pca(10), UNEXPLAINED, 1e-9, 2, call),
    Race("pca-images", "56,000 images", fashion(70_000), pca(50), UNEXPLAINED, 1e-3, 1.3, call),
    tsne("tsne-small", "5,000 letters", replace(LETTER, rows=6250)),
    tsne("tsne-images", "20,000 images", fashion(25_000)),
]
