"""Both ways through the trees, the walk and the sweep, equal a plain walk in Python."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

from fastml._native.trees.predictor import Link, apply_link_to
from fastml.ensemble import RandomForestRegressor, XGBClassifier, XGBRegressor
from tests.reference import walking

pytestmark = pytest.mark.native


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings", [{"max_depth": 3}, {"max_depth": 8}, {"max_depth": 14}, {"max_bin": 2000}, {"gamma": 1e9}], ids=str
)
def test_predictions_equal_a_plain_walk(rng, settings, n_classes):
    n = 3000
    X = np.column_stack([rng.normal(size=(n, 2)), rng.permutation(n) % 250, rng.integers(0, 3, n)])
    y = (X[:, 2] % 5 + (X[:, 0] > 0) + rng.integers(0, 2, n)).astype(int) % n_classes
    X[rng.random(X.shape) < 0.05] = np.nan
    frame = pd.DataFrame(X).astype({2: "category", 3: "category"})
    model = XGBClassifier(n_estimators=9, min_child_weight=0.1, **settings).fit(frame, y)

    scores = model.predict(frame, output_margin=True).reshape(n, -1)
    assert_allclose(scores[:100], walking.predict(model._trees, X[:100]), atol=1e-12)
    assert_array_equal(model.apply(frame)[:100], walking.apply(model._trees, X[:100]))
    probabilities = model.predict_proba(frame)
    for size in (1, 2, 7, 47, 48, 257):
        assert_array_equal(model.predict_proba(frame[-size:]), probabilities[-size:])


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_a_large_forest_walks_on_codes_to_the_same_leaves(rng, gaps):
    X = np.where(rng.random((5000, 3)) < gaps, np.nan, rng.normal(size=(5000, 3)))
    forest = RandomForestRegressor(12, random_state=0).fit(X, rng.normal(size=5000))
    X[4000:] = rng.choice(forest._trees.threshold, (1000, 3))
    few = forest.predict(X[-40:])
    assert_allclose(few, walking.predict(forest._trees, X[-40:])[:, 0] / 12)
    assert_array_equal(forest.predict(X)[-40:], few)
    assert_array_equal(forest.predict(X)[::50], [forest.predict(row[None])[0] for row in X[::50]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 5, 700])
def test_short_walks_read_the_rows_in_place(rng, dtype, n_rows):
    X = np.where(rng.random((700, 40)) < 0.05, np.nan, rng.normal(size=(700, 40))).astype(dtype)
    model = XGBRegressor(n_estimators=3, max_depth=4).fit(X, rng.normal(size=700))
    rows = X[:n_rows].copy()
    assert_array_equal(model.apply(rows), walking.apply(model._trees, rows.astype(float)))
    assert_array_equal(model.predict(rows), model.predict(np.asfortranarray(X))[:n_rows])
    for column in (model._trees.feature[0], model.feature_importances_.argmin()):
        rows[-1] = np.where(np.arange(40) == column, np.inf, 0)
        with pytest.raises(ValueError, match=f"infinity, in column {column}"):
            model.predict(rows)


def test_a_column_that_uses_every_byte_code(rng):
    X = np.tile(np.append(np.arange(255.0), np.nan), 4).reshape(-1, 1)
    y = np.tile(rng.normal(size=256), 4)
    for column in (X, np.nan_to_num(X, nan=255)):
        model = XGBRegressor(n_estimators=200, reg_lambda=0, learning_rate=1).fit(column, y)
        assert_allclose(model.predict(column), y, atol=1e-6)


def test_a_gap_never_seen_in_training_follows_the_larger_child():
    X = np.arange(100.0).reshape(-1, 1)
    for y in (X[:, 0] < 20, X[:, 0] >= 80):
        assert XGBClassifier().fit(X, y).predict([[np.nan]]) == [False]


def test_links_are_accurate_far_into_the_tails():
    scores = np.linspace(-700, 700, 20_001).reshape(-1, 1)
    assert_allclose(apply_link_to(scores, Link.EXP), np.exp(scores), rtol=1e-15)
    assert_allclose(apply_link_to(scores, Link.SIGMOID), expit(scores * [-1, 1]), rtol=2e-15)
    assert_allclose(
        apply_link_to(scores * [0, 0.5, 1], Link.SOFTMAX), softmax(scores * [0, 0.5, 1], axis=1), rtol=2e-15
    )


@pytest.mark.parametrize(
    ("field", "value"), [("is_split", 0), ("is_split", 127), ("split_feature", 99), ("roots", 5), ("roots", -1)]
)
def test_damaged_trees_are_refused_on_loading(rng, field, value):
    state = XGBRegressor(n_estimators=2).fit(rng.normal(size=(50, 2)), rng.normal(size=50)).__getstate__()
    state["_trees"][field][0] = value
    with pytest.raises(ValueError, match="damaged"):
        XGBRegressor().__setstate__(state)


@pytest.mark.parametrize("n_estimators", [0, 5])
def test_a_very_wide_sparse_matrix_costs_only_its_columns_in_use(rng, n_estimators):
    narrow = sparse.random_array((500, 20), density=0.3, format="csr", rng=rng)
    wide = sparse.csr_array((narrow.data, narrow.indices * 10_000, narrow.indptr), shape=(500, 200_000))
    y = narrow @ np.arange(20)
    saved = pickle.dumps(XGBRegressor(n_estimators=n_estimators).fit(wide, y))
    assert len(saved) < 20_000
    assert_array_equal(
        pickle.loads(saved).predict(wide), XGBRegressor(n_estimators=n_estimators).fit(narrow, y).predict(narrow)
    )
    wide.data[-1] = np.inf
    with pytest.raises(ValueError, match=f"infinity, in column {wide.indices[-1]}"):
        pickle.loads(saved).predict(wide)
