"""Contributions are Shapley values: by the definition, by exact integrals, and by XGBoost on the same trees."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastml._native.common.team import Team
from fastml.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    XGBClassifier,
    XGBRegressor,
)
from fastml.linear_model import LinearRegression
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._store import TreeStore
from tests.reference import shapley


def explain(model, X):
    return model._contributions(model._read(X), 0, model._trees.n_trees)


def holding(store):
    """A model that predicts from these trees."""
    model = DecisionTreeRegressor().fit(np.zeros((1, len(store.n_categories))), [0])
    model._trees = store
    return model


@pytest.fixture
def mixed(rng):
    """Numbers and categories with gaps: as codes, as a table, and three classes."""
    X = np.column_stack([rng.normal(size=(300, 3)), rng.permutation(300) % 12])
    y = (X[:, 3] % 3 + (X[:, 0] > X[:, 1]) + (rng.random(300) < 0.2)).astype(int) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, pd.DataFrame(X).astype({3: "category"}), y


@pytest.mark.native
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=7),
        DecisionTreeRegressor(max_depth=6, criterion="absolute_error"),
        RandomForestClassifier(3, max_depth=5, random_state=0),
        BaggingRegressor(DecisionTreeRegressor(max_depth=4), 3, max_features=3, random_state=0),
        XGBClassifier(n_estimators=2, max_depth=4),
        XGBRegressor(n_estimators=3, max_depth=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_contributions_equal_the_definition(mixed, rng, model):
    X, frame, y = mixed
    found = explain(model.fit(frame, y, sample_weight=rng.random(300)), frame)
    for row in [0, 70, 299, *np.isnan(X).argmax(axis=0)]:
        assert_allclose(found[row], shapley.by_definition(model._trees, X[row]).squeeze(), atol=1e-13, rtol=0)


@pytest.mark.parametrize("share_empty", [0.5, 1])
def test_leaves_and_whole_branches_of_zero_cover(mixed, rng, share_empty):
    X, _, y = mixed
    store = DecisionTreeRegressor(max_depth=6).fit(X, y)._trees
    model = holding(replace(store, cover=store.cover * (rng.random(len(store.cover)) > share_empty)))
    found = model.predict_contributions(X)
    assert_allclose(found.sum(axis=1), model.predict(X), atol=1e-13)
    assert_allclose(found[:8], [shapley.by_definition(model._trees, row)[0] for row in X[:8]], atol=1e-13, rtol=0)


def chain(rng, depth, n_columns):
    """Every left child is a leaf, and only a few leaves have a value."""
    feature = np.full(2 * depth + 1, -1)
    feature[:-1:2] = np.arange(depth) % n_columns
    value = np.zeros((depth + 1, 1))
    value[[3, depth // 2, -2, -1], 0] = rng.normal(size=4)
    return TreeStore.of(
        roots=[0, len(feature)],
        feature=feature,
        threshold=np.linspace(0, 1, depth, endpoint=False),
        missing_left=np.zeros(depth),
        category_sets=[],
        gain=np.zeros(depth),
        value_row=np.arange(depth + 1),
        cover=rng.random(depth + 1) * 0.7 ** np.minimum(np.arange(depth + 1), 100),
        value=value,
        base=[0],
        n_categories=np.zeros(n_columns),
    )


@pytest.mark.parametrize(("depth", "n_columns"), [(60, 60), (130, 130), (200, 25), (5000, 3)])
def test_deep_trees_stay_accurate(rng, depth, n_columns):
    model = holding(chain(rng, depth, n_columns))
    X = np.array([np.ones(n_columns), np.zeros(n_columns), rng.random(n_columns) + 0.8])
    found = model.predict_contributions(X)
    assert_allclose(found.sum(axis=1), model.predict(X), atol=1e-12, rtol=0)
    for row, column in enumerate([n_columns - 1, 0, 2]):
        assert found[row, column] == pytest.approx(shapley.by_polynomials(model._trees, X[row], column), abs=1e-13)


def test_equal_to_xgboost_on_its_own_trees(rng):
    xgboost = pytest.importorskip("xgboost")
    X = np.where(rng.random((500, 9)) < 0.1, np.nan, rng.normal(size=(500, 9))).astype(np.float32)
    data = xgboost.DMatrix(X, np.nansum(X, axis=1) + np.nan_to_num(X[:, 0] * X[:, 1]))
    booster = xgboost.train({"max_depth": 9, "base_score": 0.5, "nthread": 1}, data, 5)
    stores = []
    for tree in json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        is_split, numbers = np.array(tree["left_children"]) >= 0, np.float32(tree["split_conditions"])
        store = TreeStore.of(
            roots=[0, len(is_split)],
            feature=np.where(is_split, tree["split_indices"], -1),
            threshold=np.nextafter(numbers[is_split], -np.inf),
            missing_left=np.array(tree["default_left"])[is_split],
            category_sets=[],
            gain=np.zeros(is_split.sum()),
            value_row=np.arange(np.sum(~is_split)),
            cover=np.array(tree["sum_hessian"])[~is_split],
            value=numbers[~is_split, None],
            base=[0.5],
            n_categories=np.zeros(9),
        )
        stores.append(store)
    found = explain(holding(TreeStore.join(stores)), X)
    assert_allclose(found, booster.predict(data, pred_contribs=True), atol=5e-6, rtol=0)  # XGBoost's are float32


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, RandomForestClassifier, BaggingClassifier])
@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_a_classifiers_contributions_sum_to_its_probabilities(mixed, cls, n_classes):
    _, frame, y = mixed
    model = cls().fit(frame, np.array(["a", "b", "c"])[y % n_classes])
    found = model.predict_contributions(frame)
    assert found.shape == (300, n_classes, 5)
    assert_allclose(found.sum(axis=-1), model.predict_proba(frame), atol=1e-13)


def test_several_outputs(mixed):
    X, _, y = mixed
    targets = np.column_stack([y, y == 0])
    regressor, classifier = RandomForestRegressor(3).fit(X, targets), RandomForestClassifier(3).fit(X, targets)
    assert_allclose(regressor.predict_contributions(X).sum(axis=-1), regressor.predict(X), atol=1e-13)
    for found, shares in zip(classifier.predict_contributions(X), classifier.predict_proba(X), strict=True):
        assert_allclose(found.sum(axis=-1), shares, atol=1e-13)


def test_a_range_of_rounds(mixed):
    X, _, y = mixed
    model = XGBClassifier(n_estimators=5).fit(X, y)
    margins = model.predict(X, output_margin=True, iteration_range=(1, 3))
    assert_allclose(model._contributions(model._read(X), 3, 9).sum(axis=-1), margins, atol=1e-13)
    assert not explain(XGBRegressor(n_estimators=0).fit(X, y), X)[:, :-1].any()


def test_the_bias_is_the_mean_and_an_offset_moves_nothing_else(mixed):
    X, _, y = mixed
    store = DecisionTreeRegressor().fit(X, y)._trees
    plain, moved = explain(holding(store), X), explain(holding(replace(store, value=store.value + 1e9)), X)
    assert_allclose(plain[:, -1], y.mean())
    assert_allclose(moved[:, :-1], plain[:, :-1], atol=1e-6)


def test_sparse_equals_dense_and_unused_columns_get_zero(rng):
    X = sparse.random_array((200, 300), density=0.05, format="csr", rng=rng)
    model = RandomForestRegressor(3, max_depth=8).fit(X, X @ np.arange(300))
    found = model.predict_contributions(X)
    assert_array_equal(found, model.predict_contributions(X.toarray()))
    assert_array_equal(found[:, :-1].any(axis=0), model.feature_importances_ > 0)


@pytest.mark.native
def test_neither_threads_nor_other_rows_nor_saving_change_a_bit(mixed):
    _, frame, y = mixed
    model = RandomForestClassifier(4, n_jobs=1).fit(frame, y)
    expected = model.predict_contributions(frame)
    for size in (1, 7, 65):
        assert_array_equal(model.predict_contributions(frame[-size:]), expected[-size:])
    for threads in (2, 7):
        sums = np.empty_like(expected)
        model._trees.explainer.explain(model._read(frame), 0, 4, sums, Team(threads))
        assert_array_equal(sums / 4, expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_contributions(frame), expected)


def test_bad_calls_are_refused():
    X = np.column_stack([np.arange(9.0), np.zeros(9)])
    for model in (DecisionTreeRegressor(), RandomForestRegressor(2), BaggingRegressor()):
        with pytest.raises(NotFittedError):
            model.predict_contributions(X)
        with pytest.raises(ValueError, match="inf"):
            model.fit(X, X[:, 0]).predict_contributions([[0, np.inf]])
        with pytest.raises(ValueError, match="features"):
            model.predict_contributions(X[:, :1])
    assert not hasattr(BaggingRegressor(LinearRegression()).fit(X, X[:, 0]), "predict_contributions")


def test_a_result_too_large_for_memory_is_refused():
    model = DecisionTreeRegressor().fit(sparse.eye_array(2, 200_000, format="csr"), [0, 1])
    with pytest.raises(MemoryError, match="fewer rows"):
        model.predict_contributions(sparse.csr_array((5_000_000, 200_000)))


def test_ctrl_c_stops_it(run_python):
    script = """
        import os, signal, threading, numpy as np
        from fastml.ensemble import RandomForestRegressor

        X = np.random.default_rng(0).normal(size=(1_000_000, 5))
        model = RandomForestRegressor(50).fit(X[:20_000, 1:], X[:20_000, 0])
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.predict_contributions(X[:, 1:])
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(script).split() == ["stopped"]
