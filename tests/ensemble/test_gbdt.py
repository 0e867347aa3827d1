import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as reference
from sklearn.exceptions import NotFittedError

from fastml.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from fastml.linear_model import LinearRegression, LogisticRegression

N_TRAINING = 600


@pytest.fixture(scope="module")
def data():
    """Values that float32 holds. Two columns have few enough of them for a bin each."""
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 5)).astype(np.float32).astype(float)
    X[:, 3], X[:, 4] = random.integers(0, 200, 900), random.integers(0, 4, 900)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] / 100 + X[:, 4] / 3 + random.normal(size=900) / 3
    return X, y, random.uniform(0.5, 2, 900)


def both(name, X, y, weights=None, **parameters):
    """Small nodes are avoided, since there several columns part the rows alike and tie."""
    parameters = {"n_estimators": 6, "min_samples_split": 40, "learning_rate": 0.3} | parameters
    ours = {"Regressor": GradientBoostingRegressor, "Classifier": GradientBoostingClassifier}[name]
    models = (
        ours(max_bins=None, **parameters),
        getattr(reference, f"GradientBoosting{name}")(random_state=0, **parameters),
    )
    return [
        model.fit(X[:N_TRAINING], y[:N_TRAINING], None if weights is None else weights[:N_TRAINING]) for model in models
    ]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {"min_samples_leaf": 5},
        {"min_samples_leaf": 0.1, "max_depth": 4},
        {"min_weight_fraction_leaf": 0.08},
        {"max_leaf_nodes": 9, "max_depth": None, "min_samples_leaf": 5},
        {"min_impurity_decrease": 0.02},
        {"ccp_alpha": 0.02, "max_depth": 5, "min_samples_leaf": 5},
        {"loss": "huber", "alpha": 0.8, "min_samples_leaf": 9},
        {"init": "zero", "min_samples_leaf": 5},
        {"init": LinearRegression(), "min_samples_leaf": 5},
    ],
    ids=str,
)
def test_exact_regression_equals_scikit_learn(data, parameters, weighted):
    X, y, weights = data
    ours, theirs = both("Regressor", X, y, weights if weighted else None, **parameters)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("parameters", [{"loss": "absolute_error"}, {"loss": "quantile", "alpha": 0.7}], ids=str)
def test_exact_quantiles_equal_scikit_learn(data, parameters):
    """Their gradients take two values, so only weights keep splits from tying."""
    ours, theirs = both("Regressor", *data, min_samples_leaf=20, min_impurity_decrease=0.002, **parameters)
    assert_allclose(ours.predict(data[0]), theirs.predict(data[0]), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_)


@pytest.mark.native
@pytest.mark.parametrize(("edges", "loss"), [([1.5], "log_loss"), ([1.5], "exponential"), ([1, 2], "log_loss")])
def test_exact_classification_equals_scikit_learn(data, edges, loss):
    X, y, weights = data
    labels = np.array(["low", "mid", "top"])[np.digitize(y, edges)]
    ours, theirs = both("Classifier", X, labels, weights, loss=loss, min_samples_leaf=15, min_impurity_decrease=1e-4)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    for method in ("staged_decision_function", "staged_predict_proba"):
        assert_allclose(list(getattr(ours, method)(X)), list(getattr(theirs, method)(X)), atol=1e-9)
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    mine, expected = ours.estimators_[2, -1], theirs.estimators_[2, -1]
    assert_allclose(mine.predict(X), expected.predict(X))
    assert_array_equal(mine.tree_.n_node_samples, expected.tree_.n_node_samples)


def test_an_init_classifier(data):
    X, y, weights = data
    X = X.astype(np.float32)  # as scikit-learn hands it to the init model, whose probabilities follow that type
    for edges in ([1.5], [1, 2]):
        ours, theirs = both(
            "Classifier", X, np.digitize(y, edges), weights, init=LogisticRegression(), min_samples_leaf=15
        )
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


def test_exact_splits_on_sparse_and_gappy_columns(data):
    X, y, weights = data
    X = X * (np.random.default_rng(1).random(X.shape) < 0.6)
    X[::7, 0] = np.nan
    model = GradientBoostingRegressor(n_estimators=5, max_bins=None, subsample=0.8, min_samples_leaf=4, random_state=0)
    dense = model.fit(X, y, weights).predict(X)
    assert_array_equal(model.fit(sparse.csr_array(X), y, weights).predict(X), dense)


def test_the_losses_of_the_bag_and_the_rest_make_up_the_whole(data):
    X, y, _ = data
    for max_bins in (None, 32):
        model = GradientBoostingRegressor(n_estimators=8, subsample=0.4, max_bins=max_bins, random_state=0).fit(X, y)
        whole = [np.mean((y - predictions) ** 2) for predictions in model.staged_predict(X)]
        assert_allclose(0.4 * model.train_score_ + 0.6 * model.oob_scores_, whole)
        assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
        assert model.oob_score_ == model.oob_scores_[-1]
        assert {tree.tree_.n_node_samples[0] for tree in model.estimators_[:, 0]} == {360}


@pytest.mark.parametrize("parameters", [{}, {"subsample": 0.5, "max_features": 2}, {"n_iter_no_change": 30}])
def test_a_warm_start_equals_one_fit(data, parameters):
    X, y, _ = data
    parameters = parameters | {"random_state": 0}
    whole = GradientBoostingClassifier(n_estimators=9, **parameters).fit(X, np.digitize(y, [1, 2]))
    parts = GradientBoostingClassifier(n_estimators=4, warm_start=True, **parameters).fit(X, np.digitize(y, [1, 2]))
    parts = pickle.loads(pickle.dumps(parts)).set_params(n_estimators=9).fit(X, np.digitize(y, [1, 2]))
    assert_allclose(parts.predict_proba(X), whole.predict_proba(X), rtol=1e-12)
    assert_allclose(parts.train_score_, whole.train_score_)
    with pytest.raises(ValueError, match="below the 9 rounds"):
        parts.set_params(n_estimators=3).fit(X, np.digitize(y, [1, 2]))


def test_early_stopping_and_a_monitor(data):
    X, y, _ = data
    rounds = [
        GradientBoostingRegressor(n_estimators=900, n_iter_no_change=3, tol=tol, random_state=0).fit(X, y).n_estimators_
        for tol in (1e-4, 0.05, 100)
    ]
    assert 900 > rounds[0] > rounds[1] > rounds[2] == 4
    model = GradientBoostingRegressor().fit(X, y, monitor=lambda i, model, _: model.train_score_[i] < 1)
    assert len(model.estimators_) == len(model.train_score_) == model.n_estimators_
    assert model.train_score_[-1] < 1 < model.train_score_[-2]


def test_a_mostly_zero_target_is_learned_under_absolute_error(data):
    X = data[0]
    y = np.where(X[:, 0] > 0.7, 5 + X[:, 1], 0)
    assert GradientBoostingRegressor(loss="absolute_error").fit(X, y).score(X, y) > 0.9


def test_leaves_keep_their_fewest_rows_under_weights_and_categories(data):
    X, y, weights = data
    frame = pd.DataFrame({"x": np.where(X[:, 2] > 1, np.nan, X[:, 0]), "kind": (X[:, 3] // 10).astype(int).astype(str)})
    frame["kind"] = "k" + frame["kind"]
    model = GradientBoostingRegressor(n_estimators=4, max_depth=8, min_samples_leaf=30).fit(frame, y, weights**8)
    smallest = [np.unique(leaves, return_counts=True)[1].min() for leaves in model.apply(frame).T]
    assert min(smallest) == 30
    assert model.feature_importances_.all()


def test_refusals(data):
    X, y, _ = data
    with pytest.raises(NotFittedError):
        next(GradientBoostingRegressor().staged_predict(X))
    with pytest.raises(ValueError, match="for two classes"):
        GradientBoostingClassifier(loss="exponential").fit(X, np.digitize(y, [1, 2]))
    with pytest.raises(ValueError, match="'init' parameter must be an estimator with predict_proba"):
        GradientBoostingClassifier(init=LinearRegression()).fit(X, y > 1)


def test_a_warm_start_keeps_what_was_true_of_earlier_rounds(data):
    X, y, _ = data
    model = GradientBoostingRegressor(n_estimators=2, max_depth=1, warm_start=True, random_state=0).fit(X, y)
    model.set_params(n_estimators=4, max_depth=2, subsample=0.5).fit(X, y)
    model.set_params(n_estimators=5, subsample=1.0).fit(X, y)
    assert [tree.max_depth for tree in model.estimators_[:, 0]] == [1, 1, 2, 2, 2]
    assert_array_equal(model.oob_scores_ > 0, [0, 0, 1, 1, 0])
    assert model.oob_improvement_[2] > 0


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"max_bins": None}, {"max_leaf_nodes": 5}, {"min_samples_leaf": 9}])
def test_a_node_whose_columns_are_constant_draws_others(data, holder, options):
    X, y, weights = data
    padded = holder(np.c_[np.zeros((len(X), 20)), X[:, :1]])
    model = GradientBoostingRegressor(n_estimators=3, random_state=0, **options)
    expected = model.fit(padded, y, weights).predict(padded)
    assert_allclose(model.set_params(max_features=1).fit(padded, y, weights).predict(padded), expected)
