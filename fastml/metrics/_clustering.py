"""Scores for a clustering."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.numbers import Numbers, read_matrix
from fastml._base.parameters import PositiveCount, RandomState, check_value, draw_seed
from fastml._base.targets import as_array, is_text_series, read_labels
from fastml._base.warnings import warn
from fastml._native.distances.expansion import expand
from fastml._native.distances.panels import Panels
from fastml._space.indexes import WIDE
from fastml._space.matrices import FORMULAS, Pairing, check_precomputed, distance_blocks
from fastml._space.metric import Metric, MetricChoice, resolve_metric


def silhouette_samples(X: Any, labels: Any, *, metric: MetricChoice = "euclidean", **kwds: Any) -> np.ndarray:
    """(b - a) / max(a, b) for each row, in memory linear in the rows.

    a is its mean distance to the rest of its cluster, and b to the nearest other cluster. A row alone scores 0.
    """
    numbers = read_matrix(X)
    return _silhouettes(numbers, read_labels(labels, numbers.values.shape[0])[1], resolve_metric(metric, None, kwds))


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: MetricChoice = "euclidean",
    sample_size: int | None = None,
    random_state: RandomState = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`, among all the rows or a random sample of them."""
    check_value("sample_size", sample_size, PositiveCount | None)
    check_value("random_state", random_state, RandomState)
    numbers, measure = read_matrix(X), resolve_metric(metric, None, kwds)
    codes = read_labels(labels, numbers.values.shape[0])[1]
    if sample_size is not None and sample_size < len(codes):
        rows = np.random.default_rng(draw_seed(random_state)).choice(len(codes), sample_size, replace=False)
        values = numbers.values[rows][:, rows] if metric == "precomputed" else numbers.values[rows]
        numbers, codes = numbers._replace(values=values), np.unique(codes[rows], return_inverse=True)[1]
    return float(_silhouettes(numbers, codes, measure).mean())


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of pairs of rows that two clusterings treat alike, scaled so that chance is 0 and agreement 1."""
    n_rows = len(labels_true)
    if not n_rows and not len(labels_pred):
        return 1.0
    (_, first), (names, second) = _read_clusters(labels_true, n_rows), _read_clusters(labels_pred, n_rows)
    cells = first.astype(np.int64) * len(names) + second
    counts = np.bincount(cells) if cells.max() < 4 * n_rows else np.unique(cells, return_counts=True)[1]
    both, in_first, in_second = (
        int(sizes @ (sizes - 1)) for sizes in (counts, np.bincount(first), np.bincount(second))
    )
    pairs = n_rows * (n_rows - 1)
    most = pairs * (in_first + in_second) - 2 * in_first * in_second
    return 2 * (pairs * both - in_first * in_second) / most if most else 1.0


def _read_clusters(labels: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Unlike classes, clusters may be named by any finite numbers."""
    if getattr(getattr(labels, "dtype", None), "kind", "f") == "f" and not is_text_series(labels):
        values = as_array(labels, "y", n_rows)
        if (
            values.dtype.kind == "f"
            and values.ndim == 1
            and np.isfinite(values).all()
            and (values != values.round()).any()
        ):
            warn("Some cluster labels are fractions. Each distinct value counts as a cluster.")
            return np.unique(values, return_inverse=True)
    return read_labels(labels, n_rows)


def _silhouettes(numbers: Numbers, labels: np.ndarray, metric: Metric) -> np.ndarray:
    sizes = np.bincount(labels)
    if not 1 < len(sizes) < len(labels):
        raise ValueError(f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive).")
    own, nearest = np.zeros(len(labels)), np.full(len(labels), np.inf)
    for rows, cluster, totals in _distance_totals(numbers, labels, metric):
        is_own = labels[rows] == cluster
        own[rows] += np.where(is_own, totals, 0).sum(axis=0)
        nearest[rows] = np.minimum(nearest[rows], np.where(is_own, np.inf, totals / sizes[cluster]).min(axis=0))
    own /= np.maximum(sizes[labels] - 1, 1)
    larger = np.maximum(own, nearest)
    return np.divide(nearest - own, larger, np.zeros(len(labels)), where=(sizes[labels] > 1) & (larger > 0))


def _distance_totals(numbers: Numbers, labels: np.ndarray, metric: Metric) -> Iterator[tuple[slice, Any, np.ndarray]]:
    """(rows, a column of clusters, the rows' summed distances to each), until every pair has been given."""
    largest, values = metric.check(numbers, None), numbers.values
    order, ends = np.argsort(labels, kind="stable"), np.cumsum([0, *np.bincount(labels)])
    if metric.name == "precomputed" and sparse.issparse(values):  # an entry that is not stored is zero
        check_precomputed(values, largest)
        for cluster in range(len(ends) - 1):
            yield slice(None), cluster, (values @ (labels == cluster).astype(float))[None]
        return
    if metric.name in FORMULAS and metric.name != "cosine" and not sparse.issparse(values) and values.shape[1] < WIDE:
        pairing = Pairing(values, values, largest, None)
        points = np.ascontiguousarray(values, pairing.working_dtype)
        panels = Panels(points, FORMULAS[metric.name], pairing.team)
        for cluster, (first, last) in enumerate(pairwise(ends)):
            yield (
                slice(None),
                cluster,
                expand(panels, points[order[first:last]], np.ones((1, last - first)), pairing.team),
            )
        return
    for rows, distances in distance_blocks(numbers, metric, largest, None):
        totals = np.add.reduceat(distances.take(order, axis=1), ends[:-1], axis=1, dtype=np.float64)
        yield rows, np.arange(len(ends) - 1)[:, None], totals.T
