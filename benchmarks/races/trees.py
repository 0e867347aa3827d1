"""Single trees, forests of 100 trees, and AdaBoost."""

from typing import Any

from benchmarks.datasets import CALIFORNIA, COVERTYPE, tall
from benchmarks.race import BRIER, ERROR, RMSE, Race, estimator, fit, predict_training_rows


def against_sklearn(path: str, **parameters: Any) -> dict[str, Any]:
    return {library: estimator(f"{library}.{path}", random_state=0, **parameters) for library in ("fastml", "sklearn")}


def forests(task: str) -> dict[str, Any]:
    path = f"ensemble.RandomForest{task}"
    return against_sklearn(path, n_jobs=-1) | {"intelex": estimator(f"sklearnex.{path}", random_state=0, n_jobs=-1)}


FORESTS, STUMPS = forests("Classifier"), against_sklearn("ensemble.AdaBoostClassifier", n_estimators=100)
RACES = [
    Race("tree", "fit 160,000 x 28", tall(200_000), against_sklearn("tree.DecisionTreeClassifier"), ERROR, 0.04, 15),
    Race("forest-continuous", "fit 80,000 x 28", tall(200_000, 100_000), FORESTS, BRIER, 0.03, 2),
    Race("forest-multiclass", "fit covertype", COVERTYPE, FORESTS, BRIER, 0.06, 2),
    Race("forest-regression", "fit california", CALIFORNIA, forests("Regressor"), RMSE, 0.01, 2),
    Race("forest-predict", "covertype's rows", COVERTYPE, FORESTS, BRIER, 0.06, 2, predict_training_rows, fit),
    Race("adaboost", "fit 80,000 x 28", tall(200_000, 100_000), STUMPS, ERROR, 0.02, 50),
]
