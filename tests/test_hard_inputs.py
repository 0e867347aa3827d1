"""Ordinary inputs that are easy to get wrong, in every estimator that they can reach.

Tables, labels and weights are in test_contract.py and tree/test_raw_tables.py, and processes in test_processes.py.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_clusterer, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastml import cluster, decomposition, ensemble, imbalance, linear_model, manifold, metrics, neighbors, svm
from tests.discovery import make, output, problem, public_classes

ALL = public_classes()
OTHER_BOOSTERS = [
    ensemble.XGBRegressor(n_estimators=8, tree_method="exact"),
    ensemble.XGBRegressor(n_estimators=8, tree_method="approx", objective="reg:pseudohubererror"),
    ensemble.XGBRegressor(n_estimators=8, sampling_method="goss"),
    ensemble.GradientBoostingRegressor(n_estimators=8, max_bins=None, loss="huber"),
]


def each(condition):
    return pytest.mark.parametrize("cls", [cls for cls in ALL if condition(make(cls))], ids=lambda cls: cls.__name__)


def result(model, X, y):
    """What a model makes of the rows that it is fitted on."""
    if hasattr(model, "fit_resample"):
        return model.fit_resample(X, y)[0] - X[0]
    model.fit(X, y)
    if is_clusterer(model):
        return model.labels_
    return output(model, X)


def is_penalised_for_offsets(model):
    """LinearSVC penalises its intercept, as in scikit-learn, and an imputer returns the offset."""
    return isinstance(model, svm.LinearSVC) or type(model).__name__ == "ForestImputer"


@each(lambda model: not is_penalised_for_offsets(model) and not isinstance(model, manifold.TSNE))
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 2.0**30), (np.float32, 2.0**14)])
def test_an_offset_on_x_changes_nothing(cls, dtype, offset):
    model = make(cls, eps=8)
    X, y = problem(model)
    y = y if is_classifier(model) or is_regressor(model) else y > 5
    expected = result(model, X.astype(dtype), y)
    assert_allclose(result(model, (X + offset).astype(dtype), y), expected, rtol=1e-4, atol=2e-3)


def test_an_offset_on_x_leaves_a_map_as_good():
    X = problem(manifold.TSNE())[0]
    plain, moved = (make(manifold.TSNE, max_iter=500).fit(rows).kl_divergence_ for rows in (X, X + 2.0**30))
    assert moved == pytest.approx(plain, rel=0.15)


@each(is_regressor)
def test_an_offset_on_y_moves_the_predictions_with_it(cls):
    X, y = problem(make(cls))
    y = y.round(2)
    assert make(cls).fit(X, y + 1e9).score(X, y + 1e9) == pytest.approx(make(cls).fit(X, y).score(X, y), abs=2e-3)


@pytest.mark.parametrize("model", OTHER_BOOSTERS, ids=["exact", "approx", "goss", "classic"])
def test_every_tree_method_on_timestamps_and_offset_targets(model, rng):
    X = rng.integers(0, 600, (1500, 3)) / 8
    y = np.sin(X[:, 0] / 5) + X[:, 1] / 60
    expected = model.fit(X, y).score(X, y)
    assert model.fit(X + 1.7e9, y + 1e9).score(X + 1.7e9, y + 1e9) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("max_bins", [256, None])
def test_classic_boosting_keeps_small_gradients_beside_a_huge_one(max_bins, rng):
    X = rng.integers(0, 400, (600, 2)).astype(float)
    y = 1 + X[:, 0] / 4000
    X[0, 1], y[0] = 999, 1e7
    X[1:, 1] = 0
    model = ensemble.GradientBoostingRegressor(n_estimators=8, learning_rate=1, max_bins=max_bins).fit(X, y)
    assert np.mean((model.predict(X) - y) ** 2) < 0.02 * y[1:].var()


@pytest.mark.parametrize(
    "model",
    [linear_model.LinearRegression(), linear_model.Ridge(1e-6), linear_model.Lasso(1e-6)],
    ids=lambda model: type(model).__name__,
)
def test_a_column_beside_a_timestamp_keeps_its_coefficient(model, rng):
    X = np.column_stack([rng.normal(size=500), 1.7e18 + rng.random(500) * 1e15])
    assert model.fit(X, 3 * X[:, 0]).coef_[0] == pytest.approx(3, abs=1e-4)


@each(lambda model: not isinstance(model, manifold.TSNE))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rows_that_are_all_the_same(cls):
    model = make(cls)
    X, y = np.ones((40, 3)), np.arange(40) % 3 == 0
    assert np.isfinite(np.asarray(result(model, X, y), float)).all()


@each(lambda model: is_classifier(model) and has_fit_parameter(model, "sample_weight"))
def test_a_class_of_no_weight_is_absent(cls):
    model = make(cls)
    X, y = problem(model)
    assert_array_equal(model.fit(X, y, sample_weight=y != 1).classes_, [0, 2])


@each(lambda model: not get_tags(model).input_tags.allow_nan and not hasattr(model, "predict"))
@pytest.mark.parametrize(("value", "cause"), [("word", "text"), (np.nan, "NaN"), (np.inf, "infinity")])
def test_models_that_only_fit_name_a_bad_column(cls, value, cause):
    frame = pd.DataFrame(problem(make(cls))[0], columns=list("abcde")).assign(c=value)
    with pytest.raises(ValueError, match=f"(?s)(?=.*'c')(?=.*{cause})"):
        make(cls).fit(frame)


def test_neighbours_at_equal_distance_are_taken_by_row():
    X, y = np.repeat([[1.0], [-1.0]], 20, axis=0), np.arange(40)
    for algorithm in ("brute", "kd_tree", "ball_tree"):
        assert neighbors.KNeighborsRegressor(3, algorithm=algorithm).fit(X, y).predict([[0]]) == 1


MILLION = np.arange(2e6).reshape(-1, 2)
VERY_WIDE = np.broadcast_to(np.float32(1), (3, 10**6))


@pytest.mark.parametrize(
    "job",
    [
        lambda: cluster.AgglomerativeClustering(linkage="average").fit(MILLION),
        lambda: cluster.AgglomerativeClustering(linkage="complete").fit(MILLION),
        lambda: metrics.pairwise_distances(MILLION),
        lambda: metrics.pairwise_kernels(MILLION, metric="rbf"),
        lambda: metrics.confusion_matrix(np.arange(4e5), np.arange(4e5)),
        lambda: manifold.TSNE(method="exact").fit(MILLION),
        lambda: decomposition.PCA(svd_solver="covariance_eigh").fit(VERY_WIDE).get_covariance(),
        lambda: imbalance.SMOTE(sampling_strategy={1: 2**31 - 99}).fit_resample(np.eye(99, 9999), np.arange(99) % 2),
        lambda: imbalance.RandomOverSampler(sampling_strategy={1: 2**31 - 99}).fit_resample(
            np.eye(99, 9999), np.arange(99) % 2
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_job_too_large_for_memory_is_refused_with_its_size(job):
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
        job()
