"""Linear models and support vector machines."""

from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.datasets import CALIFORNIA, COVERTYPE, LETTER, LINEAR, LINEAR_CLASSES, SMS, Split, fashion, scaled, tall
from benchmarks.race import ERROR, RMSE, Quality, Race, drop_ins, estimator, fit


def _logistic_objective(model: Any, data: Split) -> float:
    return log_loss(data.y, model.predict_proba(data.X), normalize=False) + (model.coef_**2).sum() / 2


def _hinge_objective(model: Any, data: Split) -> float:
    shortfalls = np.maximum(1 - (2 * data.y - 1) * model.decision_function(data.X), 0)
    return (shortfalls**2).sum() + ((model.coef_**2).sum() + (model.intercept_**2).sum()) / 2


def predict(model: Any, data: Split) -> None:
    model.predict(data.X)


def logistic(*solvers: str) -> dict[str, Any]:
    path = "linear_model.LogisticRegression"
    return drop_ins(path) | {solver: estimator(f"sklearn.{path}", solver=solver) for solver in solvers}


LOGISTIC, HINGE = Quality("objective", _logistic_objective), Quality("objective", _hinge_objective)
LINEAR_SVC, SVC_10 = drop_ins("svm.LinearSVC", intelex=False), drop_ins("svm.SVC", C=10)
RACES = [
    Race("least-squares", "fit 800,000 x 50", LINEAR, drop_ins("linear_model.LinearRegression"), RMSE, 1e-9, 2),
    Race("logistic-tall", "fit 800,000 x 50", LINEAR_CLASSES, logistic("newton-cholesky"), LOGISTIC, 1e-4, 3),
    Race("logistic-multiclass", "fit covertype", scaled(COVERTYPE), logistic("newton-cholesky"), LOGISTIC, 1e-3, 3),
    Race("logistic-text", "fit sms", SMS, logistic("liblinear"), LOGISTIC, 1e-3, 2),
    Race("linear-svc-dense", "fit 800,000 x 50", LINEAR_CLASSES, LINEAR_SVC, HINGE, 1e-4, 20),
    Race("linear-svc-text", "fit sms", SMS, LINEAR_SVC, HINGE, 5e-3, 2),
    Race("svc-binary", "fit 32,000 x 28", scaled(tall(40_000)), drop_ins("svm.SVC"), ERROR, 0.01, 3),
    Race("svc-multiclass", "fit 10,000 images", fashion(12_500), SVC_10, ERROR, 0.02, 3),
    Race("svc-predict", "letter's rows", LETTER, SVC_10, ERROR, 0.03, 5, predict, fit),
    Race("svr", "fit california", CALIFORNIA, drop_ins("svm.SVR"), RMSE, 0.005, 3),
]
