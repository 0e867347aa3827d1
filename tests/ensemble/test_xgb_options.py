"""Each option does what it says."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml.ensemble import XGBClassifier, XGBRegressor


@pytest.fixture
def X(rng):
    return rng.normal(size=(1500, 10))


@pytest.fixture
def y(X, rng):
    return X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.5, len(X))


def features_by_tree(model):
    trees = model._trees
    return [set(part[part >= 0]) for part in np.split(trees.feature, trees.roots[1:-1])]


def test_xgboosts_own_parameters_are_accepted(X, y):
    for ours, theirs in ((XGBRegressor, xgboost.XGBRegressor), (XGBClassifier, xgboost.XGBClassifier)):
        model = ours(**theirs(n_estimators=3).get_params()).fit(X, y > 0)
        assert_array_equal(model.predict(X), ours(n_estimators=3).fit(X, y > 0).predict(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"booster": "dart"}, "'booster'.*learning_rate"),
        ({"device": "cuda"}, "'device'.*CPU"),
        ({"objective": "reg:tweedie"}, "'objective'.*count:poisson"),
        ({"objective": "reg:quantileerror"}, "quantile_alpha"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.5, 1.5]}, "quantile_alpha"),
        ({"objective": "count:poisson"}, "y >= 0"),
        ({"objective": "reg:logistic"}, "from 0 to 1"),
        ({"quantile_alpha": 0.9}, "no effect"),
        ({"huber_slope": 2}, "no effect"),
        ({"scale_pos_weight": 2}, "logistic"),
        ({"monotone_constraints": (1, 0)}, "each of the 10 columns"),
        ({"monotone_constraints": {"price": 1}}, "price"),
        ({"base_score": [1, 2]}, "base_score"),
        ({"eval_metric": "ndcg"}, "eval_metric"),
        ({"learning_rate": 1e30}, "overflow"),
        ({"subsample": 0}, "subsample"),
        ({"max_depth": 2.5}, "max_depth"),
    ],
)
def test_bad_parameters_name_the_cause(X, y, parameters, message):
    with pytest.raises(ValueError, match=message):
        XGBRegressor(**parameters).fit(X, y)


@pytest.mark.native
def test_subsample_draws_its_share_and_still_scores_every_row(X, y):
    model = XGBRegressor(n_estimators=60, subsample=0.4, max_depth=3, random_state=1).fit(X, y)
    covers = model._trees.totals(model._trees.cover)[model._trees.roots[:-1]]
    assert (covers == int(0.4 * len(y))).all()
    # Had any row missed a tree's update, one more full round would not see the true residuals.
    exact = XGBRegressor(n_estimators=30, subsample=0.5, learning_rate=1, reg_lambda=0).fit(X > 0, X[:, 0] > 0)
    assert_allclose(exact.predict(X > 0), X[:, 0] > 0, atol=1e-12)


def test_the_seed_decides_the_sample(X, y):
    first, same, other = (XGBRegressor(subsample=0.5, random_state=seed).fit(X, y).predict(X) for seed in (1, 1, 2))
    assert_array_equal(first, same)
    assert not np.allclose(first, other)


def test_colsample_bytree(X, y):
    used = features_by_tree(XGBRegressor(n_estimators=40, colsample_bytree=0.3).fit(X, y))
    assert {len(features) for features in used} == {3}
    assert set.union(*used) == set(range(10))


def test_a_tree_on_sampled_columns_is_the_tree_on_those_columns_alone(X, y):
    sampled = XGBRegressor(n_estimators=1, colsample_bytree=0.4).fit(X, y)
    columns = sorted(features_by_tree(sampled)[0])
    assert_array_equal(sampled.predict(X), XGBRegressor(n_estimators=1).fit(X[:, columns], y).predict(X[:, columns]))


def test_colsample_bylevel_and_bynode(X, y):
    by_level, by_node = (
        features_by_tree(XGBRegressor(n_estimators=30, max_depth=3, **{name: 0.1}).fit(X, y))
        for name in ("colsample_bylevel", "colsample_bynode")
    )
    assert max(map(len, by_level)) == 3
    assert max(map(len, by_node)) > 4
    roots = XGBRegressor(n_estimators=200, learning_rate=0, max_depth=1, colsample_bynode=0.5).fit(X, y)
    assert np.mean([features == {0} for features in features_by_tree(roots)]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
@pytest.mark.parametrize("constraints", [{"x1": 1, "x0": -1}, "(-1,1,0,0,0,0,0,0,0,0)"])
def test_monotone_constraints_hold_everywhere(X, y, objective, constraints):
    frame = pd.DataFrame(X).add_prefix("x")
    model = XGBRegressor(objective=objective, n_estimators=30, monotone_constraints=constraints).fit(
        frame, y - 2 * X[:, 0]
    )
    for name, direction in (("x0", -1), ("x1", 1)):
        curves = np.array([model.predict(frame[:60].assign(**{name: value})) for value in np.linspace(-3, 3, 30)])
        assert (direction * np.diff(curves, axis=0) >= -1e-12).all()
        assert direction * (curves[-1] - curves[0]).mean() > 0.3


def test_scale_pos_weight_weighs_the_positive_class(X, y):
    expected = XGBClassifier(n_estimators=5).fit(X.round(1), y > 1, sample_weight=np.where(y > 1, 4, 1))
    scaled = XGBClassifier(n_estimators=5, scale_pos_weight=4).fit(X.round(1), y > 1)
    assert_array_equal(scaled.predict_proba(X), expected.predict_proba(X))


def test_base_score_is_given_before_the_link(X, y):
    assert_allclose(XGBClassifier(n_estimators=0, base_score=0.2).fit(X, y > 0).predict_proba(X[:1]), [[0.8, 0.2]])
    poisson = XGBRegressor(n_estimators=0, objective="count:poisson", base_score=3).fit(X, abs(y))
    assert_allclose(poisson.predict(X[:1]), 3)


def test_base_margin_continues_a_model(X, y):
    labels = np.digitize(y, [-1, 1])
    margin = XGBClassifier(n_estimators=3).fit(X, labels).predict(X, output_margin=True)
    rest = XGBClassifier(n_estimators=2).fit(X, labels, base_margin=margin)
    assert_allclose(
        rest.predict_proba(X, base_margin=margin), XGBClassifier(n_estimators=5).fit(X, labels).predict_proba(X)
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("mark", [-999.9, 0, np.inf])
def test_missing_marks_gaps(X, y, dtype, mark):
    gaps, marked = (np.where(X > 1, value, X).astype(dtype) for value in (np.nan, mark))
    expected = XGBRegressor(n_estimators=5).fit(gaps, y).predict(gaps)
    model = XGBRegressor(n_estimators=5, missing=mark)
    assert_array_equal(model.fit(marked, y).predict(marked), expected)
    frame = pd.DataFrame(marked).assign(constant="text")
    assert_array_equal(model.fit(frame, y).predict(frame), expected)


def test_quantiles_cover_their_share(X, y):
    model = XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9], max_depth=3).fit(X, y)
    assert_allclose((y[:, None] <= model.predict(X)).mean(axis=0), [0.1, 0.5, 0.9], atol=0.02)


@pytest.mark.parametrize("objective", ["reg:absoluteerror", "reg:pseudohubererror"])
@pytest.mark.parametrize("scale", [1, 30, 1e3, 1e6])
def test_robust_objectives_ignore_outliers_at_any_scale(X, y, objective, scale):
    spoiled = np.where(np.arange(len(y)) % 25 == 0, 1e4, y) * scale
    model = XGBRegressor(objective=objective, max_depth=3, min_child_weight=10).fit(X[:1200], spoiled[:1200])
    assert metrics.median_absolute_error(y[1200:], model.predict(X[1200:]) / scale) < 0.5


def test_each_target_gets_its_own_trees(X, y):
    Y = np.column_stack([y, X[:, 2] * 100])
    expected = np.column_stack([XGBRegressor(n_estimators=4).fit(X, column).predict(X) for column in Y.T])
    assert_allclose(XGBRegressor(n_estimators=4).fit(X, Y).predict(X), expected)


def test_iteration_range_and_apply(X, y):
    labels = np.digitize(y, [-1, 1])
    short, long = (XGBClassifier(n_estimators=rounds).fit(X, labels) for rounds in (3, 7))
    assert_array_equal(long.predict_proba(X, iteration_range=(0, 3)), short.predict_proba(X))
    early, late, whole = (long.predict(X, True, iteration_range=span) for span in ((0, 3), (3, 7), (0, 0)))
    assert_allclose(early + late - long.intercept_, whole)
    assert long.apply(X).shape == (len(X), 21)
    assert_array_equal(long.apply(X, iteration_range=(0, 3)), short.apply(X))
    for span in ((0, 8), (-1, 2), (4, 2), 3, (0.5, 2)):
        with pytest.raises(ValueError, match="iteration_range"):
            long.predict(X, iteration_range=span)


@pytest.mark.parametrize(
    ("n_classes", "name", "oracle"),
    [
        (2, "logloss", metrics.log_loss),
        (2, "auc", lambda y, p, **kw: metrics.roc_auc_score(y, p[:, 1], **kw)),
        (2, "aucpr", lambda y, p, **kw: metrics.average_precision_score(y, p[:, 1], **kw)),
        (2, "error", lambda y, p, **kw: metrics.zero_one_loss(y, p[:, 1] > 0.5, **kw)),
        (2, "error@0.7", lambda y, p, **kw: metrics.zero_one_loss(y, p[:, 1] > 0.7, **kw)),
        (3, "mlogloss", metrics.log_loss),
        (3, "merror", lambda y, p, **kw: metrics.zero_one_loss(y, p.argmax(axis=1), **kw)),
        (3, "auc", lambda y, p, **kw: metrics.roc_auc_score(y, p, multi_class="ovr", average="weighted", **kw)),
    ],
)
def test_class_metrics_equal_scikit_learns(X, y, n_classes, name, oracle):
    labels, weights = np.digitize(y, [0, 1][: n_classes - 1]), abs(X[1000:, 5])
    model = XGBClassifier(n_estimators=4, max_depth=2, eval_metric=name)
    model.fit(X[:1000], labels[:1000], eval_set=[(X[1000:], labels[1000:])], sample_weight_eval_set=[weights])
    expected = [
        oracle(labels[1000:], model.predict_proba(X[1000:], iteration_range=(0, stop)), sample_weight=weights)
        for stop in range(1, 5)
    ]
    assert_allclose(model.evals_result()["validation_0"][name], expected)


def test_value_metrics_equal_xgboosts(X, y):
    names, X, y = ["rmse", "rmsle", "mae", "mape", "poisson-nloglik"], X.round(1), np.exp(y / 3)
    ours, theirs = (
        cls(n_estimators=3, max_depth=2, eval_metric=names).fit(X, y, eval_set=[(X, y)], verbose=False).evals_result()
        for cls in (XGBRegressor, xgboost.XGBRegressor)
    )
    assert_allclose(*([result["validation_0"][name] for name in names] for result in (ours, theirs)), rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "name", "oracle"),
    [
        (
            {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
            "quantile",
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8),
        ),
        (
            {"objective": "reg:pseudohubererror", "huber_slope": 2},
            "mphe",
            lambda y, p: np.mean(4 * (np.sqrt(1 + ((y - p) / 2) ** 2) - 1)),
        ),
        ({"eval_metric": metrics.max_error}, "max_error", metrics.max_error),
    ],
)
def test_metrics_follow_the_objective_or_a_function(X, y, settings, name, oracle):
    model = XGBRegressor(n_estimators=3, **settings).fit(X, y, eval_set=[(X, y)])
    assert model.evals_result()["validation_0"][name][-1] == pytest.approx(oracle(y, model.predict(X)))


@pytest.mark.parametrize(("metric", "best"), [("logloss", np.argmin), ("auc", np.argmax)])
def test_early_stopping_follows_the_last_metric_on_the_last_set(X, y, metric, best):
    labels = np.where(y > 0, "up", "down")
    sets = [(X[:1000], labels[:1000]), (X[1000:], labels[1000:])]
    model = XGBClassifier(n_estimators=500, early_stopping_rounds=7, eval_metric=["error", metric])
    curve = model.fit(*sets[0], eval_set=sets).evals_result()["validation_1"][metric]
    assert model.best_iteration == best(curve) == len(curve) - 8
    assert model.best_score == curve[model.best_iteration]
    expected = XGBClassifier(n_estimators=model.best_iteration + 1).fit(*sets[0])
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert not hasattr(expected, "best_iteration")


def test_early_stopping_holds_out_rows_inside_a_pipeline(X, y):
    model = XGBRegressor(n_estimators=2000, early_stopping_rounds=5, validation_fraction=0.3)
    assert make_pipeline(StandardScaler(), model).fit(X, y).score(X, y) > 0.8
    assert model.best_iteration < 50
    assert model._trees.totals(model._trees.cover)[0] == 1050


def test_the_held_out_rows_leave_every_class_in_training(X, y):
    labels = np.where(np.arange(len(y)) == 3, 2, y > 0)
    assert XGBClassifier(early_stopping_rounds=2).fit(X, labels).predict_proba(X).shape[1] == 3


def test_bad_eval_sets_name_the_cause(X, y):
    for eval_set, message in [
        ((X, y > 0), "list of"),
        (X, "list of"),
        ([(X[:, :3], y > 0)], "3 features"),
        ([(X, np.full(len(y), 5))], r"labels \[5\]"),
        ([(np.where(X > 3, np.inf, X), y > 0)], "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            XGBClassifier().fit(X, y > 0, eval_set=eval_set)


def test_an_undefined_metric_is_refused(X, y):
    with pytest.raises(ValueError, match="'rmsle' needs y > -1"):
        XGBRegressor(early_stopping_rounds=5, eval_metric="rmsle").fit(X, y)


def test_metrics_of_the_same_name_are_all_kept(X, y):
    model = XGBRegressor(n_estimators=1, objective="reg:logistic", eval_metric=[lambda y, p: 1, lambda y, p: 2, "auc"])
    results = model.fit(X, y > 0, eval_set=[(X, y > 0)]).evals_result()["validation_0"]
    assert results == {
        "<lambda>": [1],
        "<lambda>-1": [2],
        "auc": [pytest.approx(metrics.roc_auc_score(y > 0, model.predict(X)))],
    }


@pytest.mark.parametrize("scale", [3, 10, 30])
def test_no_pseudo_huber_round_raises_the_training_loss(X, y, scale):
    model = XGBRegressor(objective="reg:pseudohubererror").fit(X, y * scale, eval_set=[(X, y * scale)])
    assert (np.diff(model.evals_result()["validation_0"]["mphe"]) < 0).all()


def test_grid_search_in_processes(X, y):
    search = GridSearchCV(XGBRegressor(n_estimators=20), {"learning_rate": [0.001, 0.3]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"learning_rate": 0.3}
