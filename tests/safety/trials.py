"""What the safety tests share: a model for each native path, and a way to call everything that a model offers."""

import ctypes
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from fastml import cluster, decomposition, ensemble, imbalance, impute, linear_model, manifold, neighbors, svm, tree
from fastml.preprocessing import StandardScaler
from tests.discovery import make, problem

METHODS = (
    "predict", "predict_proba", "decision_function", "transform", "inverse_transform", "score_samples", "apply",
    "decision_path", "predict_contributions", "staged_predict", "proximity", "kneighbors", "radius_neighbors", "query",
)  # fmt: skip
IS_SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")
REFUSALS = (ValueError, TypeError, MemoryError)


def chain(X):
    return sparse.eye_array(X.shape[0], k=1)


FAMILIES = {
    "xgb": (ensemble.XGBClassifier, {"subsample": 0.8, "colsample_bynode": 0.8}),
    "xgb-leafwise": (ensemble.XGBRegressor, {"grow_policy": "lossguide", "max_leaves": 9}),
    "xgb-linear": (ensemble.XGBRegressor, {"booster": "gblinear"}),
    "gradient-boosting": (ensemble.GradientBoostingRegressor, {"loss": "huber"}),
    "forest": (ensemble.RandomForestClassifier, {}),
    "adaboost": (ensemble.AdaBoostRegressor, {}),
    "cart": (tree.DecisionTreeRegressor, {"criterion": "absolute_error", "max_leaf_nodes": 9, "ccp_alpha": 1e-9}),
    "c45": (tree.C45Classifier, {}),
    "imputer": (impute.ForestImputer, {"n_iter": 1}),
    "logistic": (linear_model.LogisticRegression, {}),
    "lasso": (linear_model.Lasso, {"alpha": 0.01}),
    "svc": (svm.SVC, {}),
    "kd-tree": (neighbors.NearestNeighbors, {"algorithm": "kd_tree", "radius": 5}),
    "brute": (neighbors.KNeighborsClassifier, {"algorithm": "brute"}),
    "kmeans": (cluster.KMeans, {}),
    "dbscan": (cluster.DBSCAN, {"eps": 6}),
    "ward": (cluster.AgglomerativeClustering, {}),
    "connected": (cluster.AgglomerativeClustering, {"linkage": "average", "connectivity": chain}),
    "tsne": (manifold.TSNE, {}),
    "pca": (decomposition.PCA, {}),
    "scaler": (StandardScaler, {}),
    "smote": (imbalance.SMOTE, {"k_neighbors": 2}),
}


def family(name, n_rows):
    """(model, X, y)"""
    cls, parameters = FAMILIES[name]
    model = make(cls, n_estimators=2, **parameters)
    return model, *labelled_problem(model, n_rows)


def labelled_problem(model, n_rows):
    X, y = problem(model, n_rows)
    return X, y > 4 if hasattr(model, "fit_resample") else y


def fit(model, X, y, **options):
    return model.fit_resample(X, y) if hasattr(model, "fit_resample") else model.fit(X, y, **options)


def fit_and_use(model, X, y):
    fit(model := clone(model), X, y)
    for use in uses(model, X[:60]):
        with may_raise(ValueError, AttributeError):  # not every setting offers every method
            use()


def takes_sparse(model):
    return get_tags(model).input_tags.sparse


def uses(model, X):
    """A function for each thing that the model can say about the rows."""
    for name in METHODS:
        if hasattr(type(model), name):
            yield lambda name=name: _complete(getattr(model, name)(X))


def _complete(result):
    return list(result) if isinstance(result, Iterator) else result


@contextmanager
def may_raise(*errors):
    """These errors and any warnings are allowed, but not the checked build's report of a stray index."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            yield
        except errors as error:
            if "Out of bounds on buffer access" in str(error) or "Memoryview is not initialized" in str(error):
                raise


def quick_and_thorough(name, quick, thorough):
    return pytest.mark.parametrize(
        name, [pytest.param(quick, id="quick"), pytest.param(thorough, id="thorough", marks=pytest.mark.thorough)]
    )
