"""Shapley values of 100 boosted trees, which each library grows with the same settings."""

from importlib import import_module
from typing import Any

from benchmarks.datasets import COVERTYPE, Split, tall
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


def explain(n_rows: int, calls: int = 1) -> Step:
    def step(model: Any, data: Split) -> None:
        for start in range(0, n_rows * calls, n_rows):
            contributions(model, data.X[start : start + n_rows])

    return step


TALL = tall(100_000)
RACES = [
    Race(name, work, data, boosters(depth), LOG_LOSS, 0.05, 2, step, fit)
    for name, work, data, depth, step in [
        ("explain-shallow", "20,000 rows, depth 3", TALL, 3, explain(20_000)),
        ("explain", "5,000 rows, depth 6", TALL, 6, explain(5_000)),
        ("explain-deep", "500 rows, depth 16", TALL, 16, explain(500)),
        ("explain-multiclass", "500 rows of covertype, depth 6", COVERTYPE, 6, explain(500)),
        ("explain-one-row", "500 calls, depth 6", TALL, 6, explain(1, 500)),
        ("explain-one-row-deep", "50 calls, depth 16", TALL, 16, explain(1, 50)),
    ]
]
