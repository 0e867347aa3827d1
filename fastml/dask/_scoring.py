"""Scores from a few numbers about each partition."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from fastml._base.targets import read_targets, read_weights
from fastml.dask._partitions import Rows, count_rows, lazy_blocks
from fastml.dask._predicting import Sealed, shared
from fastml.metrics import mean_squared_error, r2_score


def mean_score(model: Any, rows: Rows) -> float:
    weights, scores = _summarise(_score, model, rows)
    return float(np.average(scores, weights=weights))


def total_score(model: Any, rows: Rows) -> float:
    return float(_summarise(_score, model, rows)[1].sum())


def r2(model: Any, rows: Rows) -> float:
    weights, summaries = _summarise(_errors_and_moments, model, rows)
    errors, means, variances = summaries.transpose(1, 0, 2)
    means = means - means[0]  # so that a constant y has no variance at all
    between = (means - np.average(means, 0, weights)) ** 2
    error, deviation = np.sqrt(np.average(errors, 0, weights)), np.sqrt(np.average(variances + between, 0, weights))
    truth = np.stack([-deviation, deviation])  # two rows with the same variance and squared error as all of them
    return r2_score(truth, truth + error)


def _summarise(summary: Callable, model: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the summary of each partition that has any weight."""
    held, weigh = shared(model), dask.delayed(_weigh_and_summarise)
    results = dask.compute(*(weigh(summary, held, block) for block in lazy_blocks(rows)[0]))
    if not any(results):
        raise ValueError("There are no rows to score: every partition is empty, or has a sample_weight of zero.")
    weights, summaries = zip(*filter(None, results), strict=True)
    return np.array(weights), np.array(summaries)


def _weigh_and_summarise(summary: Callable, held: Sealed, block: Rows) -> tuple[float, Any] | None:
    n_rows = count_rows(block["X"])
    if not n_rows or not np.any(block.get("sample_weight", 1)):
        return None
    weights = read_weights(block.get("sample_weight"), n_rows)
    return n_rows if weights is None else weights.sum(), summary(held.model, **{"y": None} | block)


def _score(model: Any, **block: Any) -> float:
    return model.score(**block)


def _errors_and_moments(model: Any, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
    truth, weights = read_targets(y, X.shape[0]), read_weights(sample_weight, X.shape[0])
    errors = mean_squared_error(truth, model.predict(X), sample_weight=weights, multioutput="raw_values")
    means = truth[0] + np.average(truth - truth[0], 0, weights)
    return np.stack([errors, means, np.average((truth - means) ** 2, 0, weights)])
