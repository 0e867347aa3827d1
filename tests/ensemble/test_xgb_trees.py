"""The trees are the right ones: those of a slow reference, and XGBoost's."""

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from scipy import sparse

from fastml.ensemble import XGBClassifier, XGBRegressor
from tests.reference.boosting import Rules, boost

pytestmark = pytest.mark.native

RULES = [
    {},
    {"reg_lambda": 0, "min_child_weight": 3},
    {"reg_alpha": 0.8, "reg_lambda": 4},
    {"gamma": 1.5},
    {"max_delta_step": 0.4},
    {"max_leaves": 5},
    {"max_leaves": 7, "max_depth": 0, "grow_policy": "lossguide"},
    {"monotone_constraints": (1, -1, 0, 1)},
    {"monotone_constraints": (-1, 1, 0, 0), "reg_alpha": 0.3, "learning_rate": 0.8},
]
OBJECTIVES = ["reg:squarederror", "reg:pseudohubererror", "count:poisson", "binary:logistic", "multi:softprob"]


def make_problem(objective, n_rows, seed=0, n_columns=4, n_values=9):
    random = np.random.default_rng(seed)
    X = random.integers(0, n_values, (n_rows, n_columns)).astype(float)
    signal = 3 * (X[:, 0] - X[:, 1]) / n_values + np.sin(X[:, 2]) / 2 + random.normal(0, 0.5, n_rows)
    X[(random.random(n_rows) < 0.2) | (signal > 2), 2] = np.nan
    targets = {
        "count:poisson": random.poisson(np.exp(signal / 2)),
        "binary:logistic": (signal > 0).astype(int),
        "multi:softprob": np.digitize(signal, [-0.7, 0.7]),
    }
    return X, targets.get(objective, signal), random.uniform(0.5, 2, n_rows)


def is_classification(objective):
    return objective.startswith(("binary", "multi"))


def assert_equals_reference(X, y, weights, objective, rules, n_rounds=3, **extra):
    cls = XGBClassifier if is_classification(objective) else XGBRegressor
    model = cls(objective=objective, n_estimators=n_rounds, **rules, **extra).fit(X, y, sample_weight=weights)
    dense = X.toarray() if sparse.issparse(X) else X
    expected = boost(
        dense, y, objective, model._trees.base, n_rounds, Rules(**rules), weights, extra.get("quantile_alpha")
    )
    assert_allclose(model.predict(X, output_margin=True).reshape(expected.shape), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_each_rule_matches_the_reference(rules):
    assert_equals_reference(*make_problem("binary:logistic", 300), "binary:logistic", {"max_depth": 4} | rules)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_matches_the_reference(objective):
    assert_equals_reference(*make_problem(objective, 203), objective, {"max_depth": 3})


@pytest.mark.parametrize("quantile", [0.2, 0.5, 0.9])
def test_quantile_leaves_match_the_reference(quantile):
    problem = make_problem("reg:quantileerror", 200)
    assert_equals_reference(*problem, "reg:quantileerror", {"max_depth": 3}, quantile_alpha=quantile)


@given(
    seed=st.integers(0, 1000),
    n_rows=st.integers(1, 70),
    n_columns=st.integers(3, 35),
    n_values=st.integers(1, 5),
    max_depth=st.integers(1, 3),
)
def test_any_small_shape_matches_the_reference(seed, n_rows, n_columns, n_values, max_depth):
    problem = make_problem("reg:squarederror", n_rows, seed, n_columns, n_values)
    assert_equals_reference(*problem, "reg:squarederror", {"max_depth": max_depth}, n_rounds=1)


def test_two_byte_codes_match_the_reference():
    problem = make_problem("reg:squarederror", 700, n_values=600, n_columns=9)
    assert_equals_reference(*problem, "reg:squarederror", {"max_depth": 2}, n_rounds=1, max_bin=1024)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_bin", [256, 1024])
def test_bundled_and_sparse_columns_match_the_reference(rng, hold, max_bin):
    n_rows = 600
    one_hot = np.eye(12)[rng.integers(0, 12, n_rows)] * rng.choice([-1, 2, np.nan], (n_rows, 1))
    thin = rng.choice([-2, 1, 3, np.nan], (n_rows, 150)) * 1.0
    thin[rng.random(thin.shape) > 0.09] = 0
    X = np.column_stack([one_hot, thin, rng.integers(-2, max_bin // 3, n_rows)])
    y = np.nan_to_num(X[:, :-1], nan=4) @ rng.normal(size=X.shape[1] - 1) + X[:, -1] / max_bin * 9
    assert_equals_reference(hold(X), y, None, "reg:squarederror", {"max_depth": 3}, n_rounds=2, max_bin=max_bin)


@pytest.mark.parametrize("rules", [{}, {"reg_lambda": 0, "min_child_weight": 3}, {"reg_alpha": 0.5}], ids=str)
def test_small_nodes_of_wide_sparse_rows_match_the_reference(rng, rules):
    X = sparse.csr_array(rng.normal(size=(400, 120)) * (rng.random((400, 120)) < 0.05))
    y, weights = X @ rng.normal(size=120), rng.uniform(0.5, 2, 400)
    assert_equals_reference(X, y, weights, "reg:squarederror", {"max_depth": 4} | rules, n_rounds=1)


@pytest.mark.parametrize(
    ("objective", "rules"),
    [(objective, {"huber_slope": 3} if "huber" in objective else {}) for objective in OBJECTIVES]
    + [("reg:squarederror", rules) for rules in RULES[1:]],
    ids=str,
)
def test_trees_equal_xgboosts(objective, rules):
    if {"reg_alpha", "monotone_constraints"} <= rules.keys() and Version(xgboost.__version__) < Version("3.4"):
        pytest.skip("older XGBoost scores constrained splits differently under L1")
    if objective not in ("reg:squarederror", "binary:logistic") and Version(xgboost.__version__) < Version("3.5"):
        pytest.skip("older XGBoost takes another curvature for this loss")
    X, y, weights = make_problem(objective, 20_000, n_values=40)
    settings = {"objective": objective, "n_estimators": 4, "max_depth": 4, "base_score": 0.5, "min_child_weight": 20}
    name = "XGBClassifier" if is_classification(objective) else "XGBRegressor"
    theirs = getattr(xgboost, name)(**settings | rules).fit(X, y, sample_weight=weights)
    ours = (XGBClassifier if is_classification(objective) else XGBRegressor)(**settings | rules)
    ours.fit(X, y, sample_weight=weights)
    method = "predict_proba" if is_classification(objective) else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-5, atol=1e-5)  # XGBoost is float32
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson", "binary:logistic"])
def test_the_default_start_is_xgboosts(objective):
    X, y, weights = make_problem(objective, 500)
    ours, theirs = (
        cls(objective=objective, n_estimators=1).fit(X, y, sample_weight=weights).intercept_
        for cls in (XGBRegressor, xgboost.XGBRegressor)
    )
    assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("kind", ["weight", "gain", "cover", "total_gain", "total_cover"])
def test_importances_equal_xgboosts(kind):
    X, y, _ = make_problem("reg:squarederror", 3000)
    ours, theirs = (
        cls(n_estimators=3, max_depth=3, importance_type=kind).fit(X, y).feature_importances_
        for cls in (XGBRegressor, xgboost.XGBRegressor)
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_gamma_is_twice_the_papers():
    X, y = [[0], [0], [1], [1]], [-3, -3, 3, 3]  # gain = 36 / 3 + 36 / 3 - 0
    splits = [len(XGBRegressor(n_estimators=1, gamma=gamma).fit(X, y)._trees.feature) > 1 for gamma in (23.9, 24.1)]
    assert splits == [True, False]


def test_a_deep_tree_outgrows_its_batches_and_fits_every_row(rng):
    X, y = rng.permutation(6000).reshape(-1, 1), rng.normal(size=6000)
    settings = {"max_depth": 0, "learning_rate": 1, "reg_lambda": 0, "max_bin": 6000}
    assert_allclose(XGBRegressor(n_estimators=1, **settings).fit(X, y).predict(X), y, atol=1e-9)


def test_row_order_does_not_matter(rng):
    X, y, _ = make_problem("binary:logistic", 30_000)
    order = rng.permutation(len(y))
    first, second = (XGBClassifier(n_estimators=5).fit(X[rows], y[rows]) for rows in (order, order[::-1]))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
