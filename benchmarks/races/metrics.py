"""Scores."""

from typing import Any

import numpy as np
from sklearn import metrics

from benchmarks.datasets import Dataset, Split
from benchmarks.race import Quality, Race, call, calls, in_each

OURS_AND_SKLEARN = ("fastml", "sklearn")
SMALL_CALLS = 200


def _scored_labels(rows: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    y = random.integers(0, 2, rows)
    return 1 / (1 + np.exp(random.normal(0.5 - y))), y


def scores(rows: int) -> Dataset:
    return Dataset(lambda: _scored_labels(rows))


def predictions(rows: int) -> Dataset:
    return Dataset(lambda: _scored_labels(rows), convert=lambda scores: (scores > 0.5).astype(np.int64))


def race(name: str, work: str, data: Dataset, score: str, goal: float, repeats: int = 1, **rivals: Any) -> Race:
    def run(module: Any, data: Split) -> float:
        return [getattr(module, score)(data.y, data.X) for _ in range(repeats)][-1]

    def gap(contender: Any, data: Split) -> float:
        return 1 + abs(contender.result - getattr(metrics, score)(data.y, data.X))

    contenders = in_each("metrics", run, OURS_AND_SKLEARN) | calls(**rivals)
    return Race(name, work, data, contenders, Quality("1 + difference", gap), 1e-12, goal, call)


RAPID_AUC = ("rapidstats.metrics", lambda module, data: module.roc_auc(data.y, data.X))
RAPID_F1 = ("rapidstats.metrics", lambda module, data: module.confusion_matrix(data.y, data.X).fbeta)
RACES = [
    race("auc", "8M float64 scores", scores(10_000_000), "roc_auc_score", 3, rapidstats=RAPID_AUC),
    race("f1", "8M int64 labels", predictions(10_000_000), "f1_score", 20, rapidstats=RAPID_F1),
    race("auc-small", f"{SMALL_CALLS} calls on 100 rows", scores(125), "roc_auc_score", 10, SMALL_CALLS),
    race("accuracy-small", f"{SMALL_CALLS} calls on 100 rows", predictions(125), "accuracy_score", 10, SMALL_CALLS),
]
