"""100 rounds, depth 6, learning rate 0.3, L2 1."""

from typing import Any

from benchmarks.datasets import ADULT, CALIFORNIA, COVERTYPE, FLIGHTS, ONE_HOT_ADULT, SMS, Split, fashion, tall
from benchmarks.race import LOG_LOSS, RMSE, Race, drop_ins, estimator, fit, predict_training_rows

SETTINGS = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.3, "reg_lambda": 1}


def boosters(task: str, *, categories: bool = False) -> dict[str, Any]:
    lightgbm = {**SETTINGS, "num_leaves": 64, "verbose": -1}
    contenders = {
        "fastml": estimator(f"fastml.ensemble.XGB{task}", **SETTINGS),
        "xgboost": estimator(f"xgboost.XGB{task}", **SETTINGS, enable_categorical=True),
        "lightgbm": estimator(f"lightgbm.LGBM{task}", **lightgbm),
        "lightgbm-quantized": estimator(f"lightgbm.LGBM{task}", **lightgbm, use_quantized_grad=True),
    }
    if categories:
        return contenders
    return contenders | {
        "onedal": estimator(f"daal4py.sklearn.ensemble.GBTDAAL{task}", max_iterations=100, max_tree_depth=6),
        "catboost": estimator(f"catboost.CatBoost{task}", **SETTINGS, verbose=False, allow_writing_files=False),
    }


def predict_row_by_row(model: Any, data: Split) -> None:
    for row in range(2000):
        model.predict_proba(data.X_test[row : row + 1])


def against_xgboost(**parameters: Any) -> dict[str, Any]:
    modules = {"fastml": "fastml.ensemble", "xgboost": "xgboost"}
    return {name: estimator(f"{module}.XGBClassifier", **parameters) for name, module in modules.items()}


CLASSIFIERS, SPARSE = boosters("Classifier"), boosters("Classifier", categories=True)
GOSS = {
    "fastml": estimator("fastml.ensemble.XGBClassifier", **SETTINGS, sampling_method="goss"),
    "lightgbm": estimator(
        "lightgbm.LGBMClassifier", **SETTINGS, num_leaves=64, data_sample_strategy="goss", verbose=-1
    ),
}
SHALLOW = {"max_depth": 3, "learning_rate": 0.1}
GBDT = drop_ins("ensemble.GradientBoostingRegressor", intelex=False) | {
    "lightgbm": estimator("lightgbm.LGBMRegressor", **SHALLOW, num_leaves=8, verbose=-1),
    "xgboost": estimator("xgboost.XGBRegressor", **SHALLOW),
    "sklearn-hist": estimator("sklearn.ensemble.HistGradientBoostingRegressor", **SHALLOW, early_stopping=False),
}
RACES = [
    Race("boost-tall", "fit 800,000 x 28", tall(1_000_000), CLASSIFIERS, LOG_LOSS, 0.01, 2),
    Race("boost-frame", "fit flights", FLIGHTS, boosters("Regressor", categories=True), RMSE, 0.02, 2),
    Race("boost-small", "fit adult", ADULT, boosters("Classifier", categories=True), LOG_LOSS, 0.02, 2),
    Race("boost-multiclass", "fit covertype", COVERTYPE, CLASSIFIERS, LOG_LOSS, 0.05, 2),
    Race("boost-wide", "fit 4,000 images", fashion(5_000), CLASSIFIERS, LOG_LOSS, 0.05, 2),
    Race("boost-predict", "800,000 rows", tall(1_000_000), CLASSIFIERS, LOG_LOSS, 0.02, 2, predict_training_rows, fit),
    Race("boost-one-row", "2,000 calls", tall(200_000), CLASSIFIERS, LOG_LOSS, 0.03, 10, predict_row_by_row, fit),
    Race("boost-goss", "fit 800,000 x 28", tall(1_000_000), GOSS, LOG_LOSS, 0.01, 2),
    Race("boost-text", "fit sms, tf-idf", SMS, SPARSE, LOG_LOSS, 0.05, 2),
    Race("boost-one-hot", "fit adult, sparse", ONE_HOT_ADULT, SPARSE, LOG_LOSS, 0.02, 2),
    Race("boost-exact", "fit 32,000 x 28", tall(40_000), against_xgboost(tree_method="exact"), LOG_LOSS, 0.03, 2),
    Race("boost-approx", "fit 160,000 x 28", tall(200_000), against_xgboost(tree_method="approx"), LOG_LOSS, 0.03, 2),
    Race("boost-linear", "fit 160,000 x 28", tall(200_000), against_xgboost(booster="gblinear"), LOG_LOSS, 0.001, 2),
    Race("gbdt", "fit california", CALIFORNIA, GBDT, RMSE, 0.02, 2),
]
