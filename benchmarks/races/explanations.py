"""Shapley values of 100 boosted trees, which each library grows with the same settings."""

from importlib import import_module
from typing import Any

from benchmarks.datasets import COVERTYPE, tall
from benchmarks.race import LOG_LOSS, Race, Step, estimator, fit
from benchmarks.races.boosting import SETTINGS


def boosters(depth: int) -> dict[str, Any]:
    settings = SETTINGS | {"max_depth": depth}
    return {
        "fastml": estimator("fastml.ensemble.XGBClassifier", **settings),
        "xgboost": estimator("xgboost.XGBClassifier", **settings),
    }


def contributions(model: Any, X: Any) -> Any:
    if hasattr(model, "predict_contributions"):
        return model.predict_contributions(X)
    return model.get_booster().predict(import_module("xgboost").DMatrix(X), pred_contribs=True)


def explain(one_in: int) -> Step:
    return lambda model, data: contributions(model, data.X[: len(data.X) // one_in])


def row_by_row(calls: int) -> Step:
    return lambda model, data: [contributions(model, data.X[row : row + 1]) for row in range(calls)]


TALL = tall(100_000)
RACES = [
    Race(name, work, data, boosters(depth), LOG_LOSS, 0.05, 2, step, fit)
    for name, work, data, depth, step in [
        ("explain-shallow", "20,000 rows, depth 3", TALL, 3, explain(4)),
        ("explain", "5,000 rows, depth 6", TALL, 6, explain(16)),
        ("explain-deep", "500 rows, depth 16", TALL, 16, explain(160)),
        ("explain-multiclass", "502 rows of covertype, depth 6", COVERTYPE, 6, explain(148)),
        ("explain-one-row", "500 calls, depth 6", TALL, 6, row_by_row(500)),
        ("explain-one-row-deep", "50 calls, depth 16", TALL, 16, row_by_row(50)),
    ]
]
