"""The other tree methods, boosters and objectives on the one loop."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

from fastml.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, XGBClassifier, XGBRegressor
from fastml.linear_model import LogisticRegression
from fastml.metrics import log_loss
from tests.discovery import output


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 5)).astype(np.float32)
    X[:, 4] = random.integers(0, 60, 1500)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + X[:, 4] / 30 + random.normal(size=1500) / 3
    return X, y, random.uniform(0.5, 2, 1500)


@pytest.mark.native
@pytest.mark.parametrize("parameters", [{}, {"gamma": 12, "reg_alpha": 0.5}, {"max_delta_step": 0.8}], ids=str)
def test_exact_boosting_equals_xgboost(data, parameters):
    X, y, weights = data
    parameters = {"tree_method": "exact", "n_estimators": 5, "max_depth": 4, "min_child_weight": 25} | parameters
    ours, theirs = (
        cls(**parameters).fit(X[:1000], y[:1000], sample_weight=weights[:1000])
        for cls in (XGBRegressor, xgboost.XGBRegressor)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


def test_exact_boosting_with_gaps_equals_xgboost(data):
    X, y, weights = data
    X = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    parameters = {"tree_method": "exact", "n_estimators": 5, "max_depth": 3, "min_child_weight": 8}
    ours, theirs = (
        cls(**parameters).fit(X, y > 1, sample_weight=weights) for cls in (XGBClassifier, xgboost.XGBClassifier)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "parameters",
    [
        {"grow_policy": "lossguide", "max_leaves": 12},
        {"colsample_bytree": 0.7, "colsample_bynode": 0.7},
        {"max_depth": 0},
    ],
)
def test_sorted_columns_split_as_a_bin_for_each_value_would(data, parameters):
    X, y, _ = data
    frame = pd.DataFrame(X).astype({4: "category"})
    exact, binned = (
        XGBRegressor(n_estimators=3, **parameters, **method).fit(frame, y).predict(frame)
        for method in ({"tree_method": "exact"}, {"max_bin": 2000})
    )
    assert_array_equal(exact, binned)


def test_approx_cuts_where_the_hessians_are():
    """Once the easy rows are settled they have no hessian, and the few bins move to the hard ones."""
    x = np.linspace(0, 1, 4000)
    y = np.where(x < 0.9, False, np.sin(x * 300) > 0)
    hist, approx = (XGBClassifier(max_bin=16, tree_method=m).fit(x[:, None], y) for m in ("hist", "approx"))
    assert hist.score(x[:, None], y) < 0.97
    assert approx.score(x[:, None], y) > 0.995


def test_approx_is_hist_while_hessians_are_equal(data):
    X, y, _ = data
    approx, hist = (
        XGBClassifier(n_estimators=1, max_bin=16, base_score=0.5, tree_method=m).fit(X, y > 1)
        for m in ("approx", "hist")
    )
    assert_array_equal(approx.predict_proba(X), hist.predict_proba(X))


@pytest.mark.native
def test_goss_keeps_the_steep_rows_and_stands_for_the_rest(data):
    X, y, _ = data
    X, y = np.tile(X, (8, 1)), np.tile(y, 8)
    model = XGBRegressor(sampling_method="goss", n_estimators=20, top_rate=0.1, other_rate=0.3).fit(X, y)
    roots = model._trees.totals(model._trees.cover)[model._trees.roots[:-1]]
    assert_array_equal(roots[:3], len(y))
    assert_allclose(roots[3:], len(y), rtol=0.05)
    assert (roots[3:] != len(y)).any()
    assert model.score(X, y) > XGBRegressor(n_estimators=20).fit(X, y).score(X, y) - 0.02


def test_goss_leaves_quantiles_unbiased(data):
    X, y, _ = data
    model = XGBRegressor(sampling_method="goss", objective="reg:quantileerror", quantile_alpha=0.85, max_depth=2)
    assert np.mean(y <= model.fit(X, y).predict(X)) == pytest.approx(0.85, abs=0.04)


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


def logistic(y, raw):
    return expit(raw) - y, expit(raw) * expit(-raw)


def cross_entropy(y, raw):
    errors = softmax(raw, axis=1) - (y[:, None] == np.arange(3))
    return errors, abs(errors)


@pytest.mark.parametrize(("objective", "edges"), [(squared_error, None), (logistic, [1]), (cross_entropy, [0, 2])])
def test_a_custom_objective_equals_the_built_in_one(data, objective, edges):
    X, y, weights = data
    cls, y = (XGBRegressor, y) if edges is None else (XGBClassifier, np.array(["a", "b", "c"])[np.digitize(y, edges)])
    custom, built_in = (
        cls(n_estimators=4, **p).fit(X, y, weights) for p in ({"objective": objective}, {"base_score": 0.5})
    )
    assert_allclose(custom.predict(X, output_margin=True), built_in.predict(X, output_margin=True), atol=1e-9)


def test_a_custom_objective_and_metric_as_in_xgboost(data):
    X, y, weights = data
    X, y = X.round(1), (y > 1).astype(int)

    def weighted(y, raw, sample_weight):
        return tuple(part * sample_weight for part in logistic(y, raw))

    def mean_square(y, raw):
        return float(np.mean(raw**2))

    parameters = {"objective": weighted, "eval_metric": mean_square, "n_estimators": 3, "max_depth": 2}
    ours, theirs = (
        cls(**parameters).fit(X, y, sample_weight=weights, eval_set=[(X, y)], verbose=False)
        for cls in (XGBClassifier, xgboost.XGBClassifier)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(*(model.evals_result()["validation_0"]["mean_square"] for model in (ours, theirs)), atol=1e-5)


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (lambda y, raw: raw - y, "must return"),
        (lambda y, raw: (raw - y, 1.0), r"hessian must be numbers in the raw prediction's shape, \(1500,\)"),
        (lambda y, raw: (raw[:5], raw[:5]), "gradient must be numbers"),
        (lambda y, raw: (np.where(np.arange(1500) == 7, np.nan, raw), raw), "gradient is not finite: row 7"),
        (lambda y, raw: (raw, raw * 0), "positive in no row"),
    ],
)
def test_a_faulty_objective_is_named(data, objective, message):
    with pytest.raises(ValueError, match=message):
        XGBRegressor(objective=objective).fit(*data[:2])


@pytest.mark.parametrize("parameters", [{"subsample": 0.7}, {"booster": "gblinear", "reg_alpha": 0.01}], ids=str)
def test_training_continues_from_a_model(data, parameters):
    X, y, _ = data
    labels = np.array(["a", "b", "c"])[np.digitize(y, [0, 2])]
    whole, first = (XGBClassifier(n_estimators=count, **parameters).fit(X, labels) for count in (6, 3))
    before = first.predict_proba(X)
    more = XGBClassifier(n_estimators=3, **parameters).fit(X, labels, xgb_model=first)
    assert_allclose(more.predict_proba(X), whole.predict_proba(X), rtol=1e-10)
    assert_array_equal(first.predict_proba(X), before)
    assert_array_equal(first.fit(X, labels, xgb_model=first).predict_proba(X), more.predict_proba(X))


def test_continuing_on_rows_that_lack_a_class_and_a_category():
    frame, y = pd.DataFrame({"kind": list("abc") * 30}), np.array([3, 5, 9] * 30)
    first = XGBClassifier(n_estimators=5).fit(frame, y)
    more = XGBClassifier(n_estimators=50, early_stopping_rounds=2)
    more.fit(frame[y > 3], y[y > 3], xgb_model=first, eval_set=[(frame, y)])
    assert_array_equal(more.predict(frame), y)
    assert more.best_iteration >= 5
    with pytest.raises(ValueError, match=r"labels \[4\]"):
        more.fit(frame, np.where(y == 3, 4, y), xgb_model=first)
    with pytest.raises(ValueError, match="xgb_model must be a fitted fastml XGBRegressor"):
        XGBRegressor().fit(frame, y, xgb_model=first)


@pytest.mark.native
@pytest.mark.filterwarnings("ignore:.*gblinear` is deprecated")
@pytest.mark.parametrize("edges", [None, [1], [0, 2]])
@pytest.mark.parametrize("penalties", [{}, {"reg_alpha": 0.03, "reg_lambda": 0.1}], ids=str)
def test_the_linear_booster_ends_where_xgboosts_does(data, edges, penalties):
    X, y, weights = data
    X = np.where(X > 1.5, np.nan, X)[:, :4]
    name, y = ("XGBRegressor", y) if edges is None else ("XGBClassifier", np.digitize(y, edges))
    parameters = {"booster": "gblinear", "updater": "coord_descent", "n_estimators": 150, "base_score": 0.5} | penalties
    ours, theirs = (
        cls(**parameters).fit(X, y, sample_weight=weights) for cls in (globals()[name], getattr(xgboost, name))
    )
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-5)
    assert_allclose(np.nan_to_num(X) @ ours.coef_.T + ours.intercept_, ours.predict(X, output_margin=True), atol=1e-12)
    as_sparse = globals()[name](**parameters).fit(sparse.csr_array(X), y, weights)
    assert_allclose(as_sparse.predict(sparse.csr_array(X), output_margin=True), ours.predict(X, output_margin=True))


def test_the_linear_booster_reaches_least_squares_on_many_rows(rng):
    X = rng.normal(size=(40_000, 3))
    y = X @ [1, -2, 0] + 5 + rng.normal(size=len(X))
    model = XGBRegressor(booster="gblinear", n_estimators=50).fit(X, y)
    assert_allclose([*model.coef_, *model.intercept_], np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0], atol=1e-9)


def test_the_linear_booster_is_not_slowed_by_offsets(rng):
    X = np.column_stack([rng.normal(2000, 1, 500), 1.7e9 + 1e6 * rng.random(500), np.full(500, 0.1)])
    assert_allclose(XGBRegressor(booster="gblinear").fit(X, 3 * X[:, 0]).coef_, [3, 0, 0], atol=1e-6)


def test_the_linear_booster_ends_at_its_best_round(rng):
    X, y = rng.normal(size=(200, 60)), rng.random(200) < 0.5
    model = XGBClassifier(booster="gblinear", early_stopping_rounds=3).fit(
        X[:100], y[:100], eval_set=[(X[100:], y[100:])]
    )
    assert log_loss(y[100:], model.predict_proba(X[100:])) == pytest.approx(model.best_score)
    assert len(model.evals_result()["validation_0"]["logloss"]) == model.best_iteration + 4


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"booster": "gblinear", "max_depth": 3}, "max_depth has no effect with booster='gblinear'"),
        ({"updater": "shotgun"}, "updater has no effect"),
        ({"top_rate": 0.3}, "top_rate has no effect"),
        ({"sampling_method": "goss", "subsample": 0.5}, "subsample has no effect"),
        ({"sampling_method": "goss", "top_rate": 0.95}, "sum cannot pass 1"),
    ],
)
def test_parameters_that_would_do_nothing_are_refused(data, parameters, message):
    with pytest.raises(ValueError, match=message):
        XGBRegressor(**parameters).fit(*data[:2])


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(n_estimators=4, early_stopping_rounds=2),
        XGBRegressor(n_estimators=4, max_bin=400),
        XGBRegressor(n_estimators=4, tree_method="exact"),
        XGBRegressor(n_estimators=4, booster="gblinear"),
        GradientBoostingRegressor(n_estimators=4, n_iter_no_change=2, min_samples_leaf=9, random_state=0),
    ],
)
def test_a_memory_map_gives_the_same_model(data, model, tmp_path):
    X, y, weights = data
    X, weights = np.hstack([X, X[:, 4:] == np.arange(40), X * 0]), weights * (np.arange(len(y)) % 5)
    np.save(tmp_path / "X.npy", X)
    expected = model.fit(X, y, weights).predict(X)
    assert_array_equal(model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y, weights).predict(X), expected)


@pytest.mark.parametrize(
    ("value", "message"), [(("name", 1.0), "one number"), (np.ones(3), "one number"), (np.nan, "came to nan")]
)
def test_a_faulty_metric_is_named(data, value, message):
    with pytest.raises(ValueError, match=message):
        XGBRegressor(eval_metric=lambda y, predicted: value, early_stopping_rounds=2).fit(*data[:2])


@pytest.mark.parametrize("cls", [XGBClassifier, GradientBoostingClassifier])
@pytest.mark.parametrize("edges", [[1], [0, 2]])
def test_contributions_sum_to_the_raw_scores(data, cls, edges):
    X, labels = data[0][:200], np.digitize(data[1][:200], edges)
    if cls is XGBClassifier:
        margin = np.random.default_rng(0).normal(size=(200, 2 * len(edges) - 1))
        model, options = cls(n_estimators=5).fit(X, labels), {"base_margin": margin, "iteration_range": (1, 4)}
        raw = model.predict(X, output_margin=True, **options)
    else:
        model, options = cls(n_estimators=5, init=LogisticRegression()).fit(X, labels), {}
        raw = model.decision_function(X)
    assert_allclose(model.predict_contributions(X, **options).sum(axis=-1), raw, atol=1e-12)
