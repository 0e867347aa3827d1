"""Records a fitted model of each kind, with what it says about some rows: python -m tests.saved.record

It writes only the files that the current format lacks. Those that exist are promises, and never change.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from fastml import ensemble, neighbors, svm
from fastml._base.state import FORMAT_VERSION
from tests.discovery import make, problem, public_classes

FOLDER = Path(__file__).parent
METHODS = ("predict", "predict_proba", "decision_function", "transform", "predict_contributions", "apply", "kneighbors")
VARIANTS = {
    "XGBClassifier-linear": lambda: make(ensemble.XGBClassifier, booster="gblinear"),
    "XGBRegressor-stopped": lambda: make(ensemble.XGBRegressor, early_stopping_rounds=1, learning_rate=1),
    "RandomForestClassifier-oob": lambda: make(ensemble.RandomForestClassifier, oob_score=True, n_estimators=20),
    "BaggingClassifier-foreign": lambda: make(ensemble.BaggingClassifier, estimator=svm.LinearSVC(), n_estimators=2),
    "AdaBoostClassifier-foreign": lambda: make(ensemble.AdaBoostClassifier, estimator=svm.LinearSVC(), n_estimators=2),
    "SVC-probability": lambda: make(svm.SVC, probability=True),
    "SVC-sparse": lambda: make(svm.SVC),
    "KNeighborsClassifier-sparse": lambda: make(neighbors.KNeighborsClassifier, metric="cosine"),
}


def observe(model, X):
    """Everything that the model says about the rows, and its fitted attributes that are numbers."""
    if isinstance(model, neighbors.KDTree | neighbors.BallTree):
        return {"query": np.array(model.query(X, 3))}
    seen = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name) and _can(model, name)}
    seen |= {name: getattr(model, name, None) for name in dir(model) if name.endswith("_") and name[0] != "_"}
    arrays = {name: value.toarray() if sparse.issparse(value) else value for name, value in seen.items()}
    return {name: np.asarray(value) for name, value in arrays.items() if _is_plain(value)}


def _can(model, method):
    return getattr(model, "booster", None) != "gblinear" or method not in ("apply", "predict_contributions")


def _is_plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype != object or all(isinstance(item, str | float) for item in value.flat)
    return isinstance(value, int | float | np.number) or (isinstance(value, tuple) and isinstance(value[0], np.ndarray))


def fit(name, model):
    """Tree models get text and gaps, as an array of objects."""
    X, y = problem(model, n_rows=60, n_columns=4)
    y = np.array(["a", "b", "c"])[y] if is_classifier(model) else y if is_regressor(model) else y > 4
    if name == "ThresholdClassifier":
        y = y == "a"
    if name.endswith("sparse"):
        X = sparse.csr_matrix(X * (X > 8))
    elif get_tags(model).input_tags.allow_nan and not name.endswith(("linear", "Scaler")):
        X = np.where(X == 3, np.nan, X).astype(object)
        X[:, 1] = [f"k{value // 5}" for value in np.nan_to_num(X[:, 1].astype(float))]
    if hasattr(model, "fit_resample"):
        model.fit_resample(X, y)
    else:
        model.fit(X, y)
    return model, X[:12]


def models():
    makers = {cls.__name__: lambda cls=cls: make(cls, n_estimators=3) for cls in public_classes()} | VARIANTS
    yield from ((name, *fit(name, maker())) for name, maker in makers.items())
    points = np.random.default_rng(0).normal(size=(40, 3))
    yield from ((cls.__name__, cls(points), points[:5]) for cls in (neighbors.KDTree, neighbors.BallTree))


if __name__ == "__main__":
    for name, model, X in models():
        path = FOLDER / f"format-{FORMAT_VERSION}" / f"{name}.pickle.gz"
        if not path.exists():
            rows = X.toarray() if sparse.issparse(X) else X
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(gzip.compress(pickle.dumps((model, rows, observe(model, X)), protocol=5), mtime=0))
