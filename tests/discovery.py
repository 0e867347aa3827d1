"""Finds every public estimator, so that a new one is held to the contract as soon as it is exported."""

from importlib import import_module

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags

import fastml


def public_classes():
    modules = [import_module(f"fastml.{name}") for name in fastml._SUBMODULES]
    members = [getattr(module, name) for module in modules for name in module.__all__]
    return [member for member in members if isinstance(member, type) and issubclass(member, BaseEstimator)]


def predicting_classes():
    """Those that say something about new rows."""
    return [
        cls for cls in public_classes() if any(hasattr(cls, name) for name in ("predict", "transform", "kneighbors"))
    ]


def having(condition):
    """Runs a test on each predicting class whose instances meet the condition."""
    chosen = [cls for cls in predicting_classes() if condition(make(cls))]
    return pytest.mark.parametrize("cls", chosen, ids=lambda cls: cls.__name__)


def make(cls, **overrides):
    """A quick, seeded instance. Overrides that the class has no parameter for are left out."""
    model = cls()
    wanted = {"n_estimators": 8, "random_state": 0} | overrides
    if cls.__name__.startswith("GradientBoosting"):
        wanted = {"learning_rate": 0.5} | wanted
    if cls.__name__ == "TSNE":
        wanted = {"perplexity": 3, "max_iter": 250} | wanted
    return model.set_params(**{name: value for name, value in wanted.items() if name in model.get_params()})


def problem(model, n_rows=200, n_columns=5, seed=0):
    """Small whole numbers, which every dtype holds exactly, and a target that suits the model."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 20, (n_rows, n_columns)).astype(float)
    signal = X[:, 0] - X[:, 1] + random.normal(size=n_rows)
    if not is_classifier(model):
        return X, signal
    return X, np.digitize(signal, [-3, 3]) if get_tags(model).classifier_tags.multi_class else 2 * (signal > -3)


def rows_for_threads(model):
    """Enough to share among five. The models that spend most on each row need fewer."""
    return 5000 if type(model).__name__ in ("SVC", "SVR", "TSNE") else 20_000


def output(model, X):
    """The most detailed thing that the model says about some rows."""
    if not hasattr(model, "predict") and hasattr(model, "kneighbors"):
        return model.kneighbors(X)[0]
    method = next(name for name in ("predict_proba", "transform", "predict") if hasattr(model, name))
    result = getattr(model, method)(X)
    return result.toarray() if sparse.issparse(result) else np.asarray(result, float if method == "transform" else None)
