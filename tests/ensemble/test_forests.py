import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, metrics
from sklearn import ensemble as sklearn_ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron
from sklearn.neighbors import KNeighborsClassifier

from fastml.ensemble import BaggingClassifier, BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.discovery import output

FORESTS = pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
AVERAGES = pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(),
        RandomForestRegressor(max_samples=0.5),
        BaggingClassifier(max_features=3, bootstrap_features=True),
        BaggingRegressor(DecisionTreeRegressor(max_depth=4), max_samples=0.6, bootstrap=False, max_features=0.5),
        BaggingClassifier(KNeighborsClassifier(), max_features=4),
        BaggingRegressor(LinearRegression(), max_features=5, bootstrap_features=True),
    ],
    ids=repr,
)


def problem(model, n_rows=400):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 6))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(0, 0.3, n_rows)
    return X, np.array(["c", "a", "b"])[np.digitize(signal, [-0.5, 0.5])] if is_classifier(model) else signal


def member_outputs(model, X):
    columns = getattr(model, "estimators_features_", [slice(None)] * len(model.estimators_))
    return np.array([output(member, X[:, own]) for member, own in zip(model.estimators_, columns, strict=True)])


@AVERAGES
def test_predictions_and_out_of_bag_predictions_are_the_members_means(model):
    X, y = problem(model)
    model = clone(model).set_params(n_estimators=4, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="never out of bag"):
        model.fit(X, y)
    each = member_outputs(model, X)
    assert_allclose(output(model, X), each.mean(axis=0), atol=1e-12)

    is_out = np.array([~np.isin(np.arange(len(y)), rows) for rows in model.estimators_samples_])
    scored = is_out.any(axis=0)
    expected = np.array([each[is_out[:, row], row].mean(axis=0) for row in np.flatnonzero(scored)])
    found = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_
    assert_allclose(found[scored], expected, atol=1e-12)
    assert np.isnan(found[~scored]).all()
    if is_classifier(model):
        assert model.oob_score_ == pytest.approx(np.mean(model.classes_[found[scored].argmax(axis=1)] == y[scored]))
    else:
        assert model.oob_score_ == pytest.approx(metrics.r2_score(y[scored], expected))


@AVERAGES
def test_a_warm_start_grows_what_one_fit_would(model):
    X, y = problem(model)
    warm = clone(model).set_params(n_estimators=3, random_state=1, warm_start=True).fit(X, y)
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=7).fit(X, y)
    assert_array_equal(output(warm, X), output(clone(warm).fit(X, y), X))
    with pytest.raises(ValueError, match="at least the 7"):
        warm.set_params(n_estimators=2).fit(X, y)
    assert len(warm.set_params(n_estimators=8).fit(X[:300], y[:300]).estimators_) == 8
    with pytest.raises(ValueError, match="same rows"):
        warm.set_params(n_estimators=9, oob_score=True).fit(X[:300], y[:300])


@pytest.mark.native
def test_each_tree_is_cart_on_its_own_sample():
    X, y = problem(RandomForestRegressor())
    forest = RandomForestRegressor(3, max_depth=3, min_samples_leaf=10, max_bins=None, random_state=0).fit(X, y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        alone = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10).fit(X, y, np.bincount(rows, minlength=len(y)))
        assert_allclose(tree.predict(X), alone.predict(X))
        assert len(rows) == len(y)
        assert len(set(rows)) == pytest.approx(0.632 * len(y), rel=0.1)


@FORESTS
def test_quality_and_size_against_scikit_learn(cls):
    X, y = problem(cls(), 6000)
    ours, theirs = (
        c(40, random_state=0).fit(X[:3000], y[:3000]) for c in (cls, getattr(sklearn_ensemble, cls.__name__))
    )
    assert ours.score(X[3000:], y[3000:]) == pytest.approx(theirs.score(X[3000:], y[3000:]), abs=0.01)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)
    assert len(pickle.dumps(ours)) <= len(pickle.dumps(theirs)) / 4


@FORESTS
def test_leaves_paths_importances_and_proximity(cls):
    X, y = problem(cls(), 150)
    forest = cls(7, random_state=0).fit(X, y)
    trees, leaves = forest.estimators_, forest.apply(X)
    assert_array_equal(leaves, np.column_stack([tree.apply(X) for tree in trees]))
    paths, starts = forest.decision_path(X)
    assert (paths != sparse.hstack([tree.decision_path(X) for tree in trees])).nnz == 0
    assert np.diff(starts).tolist() == [tree.tree_.node_count for tree in trees]
    assert_allclose(forest.feature_importances_, np.mean([tree.feature_importances_ for tree in trees], axis=0))
    shared = (leaves[:, None] == leaves).mean(axis=2)
    assert_allclose(forest.proximity(X).toarray(), shared)
    assert_allclose(forest.proximity(X[:5], X).toarray(), shared[:5])


def test_weights_are_chances_of_being_drawn():
    X, y = problem(RandomForestRegressor())
    forest = RandomForestRegressor(50, max_depth=1, random_state=0).fit(X, y, np.tile([0, 1, 3, 4], 100))
    drawn = np.bincount(np.concatenate(forest.estimators_samples_) % 4)
    assert_allclose(drawn / drawn.sum(), [0, 0.125, 0.375, 0.5], atol=0.015)


def test_balanced_subsample_balances_every_tree():
    X, _ = problem(RandomForestRegressor())
    forest = RandomForestClassifier(5, class_weight="balanced_subsample").fit(X, X[:, 0] > 1.3)
    assert_allclose([tree.tree_.value[0, 0] for tree in forest.estimators_], 0.5)


def test_several_outputs_out_of_bag():
    X, _ = problem(RandomForestRegressor())
    y = pd.DataFrame({"sign": np.where(X[:, 0] > 0, "up", "down"), "flag": X[:, 1] > 0})
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y)
    assert forest.predict(X[:1]).tolist() == y[:1].to_numpy().tolist()
    assert forest.oob_decision_function_.shape == (400, 2, 2)
    assert forest.oob_score_ > 0.95


def test_a_custom_out_of_bag_score():
    X, y = problem(RandomForestRegressor())
    forest = RandomForestRegressor(40, oob_score=metrics.mean_absolute_error, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(np.abs(forest.oob_prediction_ - y).mean())


@pytest.mark.parametrize(
    "base", [None, DecisionTreeClassifier(class_weight="balanced")], ids=["shared table", "foreign"]
)
def test_bagging_draws_columns_of_a_raw_table(base, rng):
    X = pd.DataFrame(
        {"town": rng.choice(list("abc"), 300), "size": rng.normal(size=300), "flag": rng.random(300) < 0.5}
    )
    y = X["town"] == "b"
    model = BaggingClassifier(base, 15, max_features=3, bootstrap_features=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    if base is None:
        pairs = zip(model.estimators_, model.estimators_features_, strict=True)
        each = [tree.predict_proba(X.to_numpy()[:, columns]) for tree, columns in pairs]
        assert_allclose(model.predict_proba(X), np.mean(each, axis=0))


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
def test_a_members_class_weight_names_the_users_labels(labels, rng):
    X, y = rng.normal(size=(300, 2)), rng.choice(labels, 300)
    model = BaggingClassifier(LogisticRegression(class_weight={labels[0]: 50}), random_state=0).fit(X, y)
    assert set(model.predict(X)) == {labels[0]}


def test_bagging_votes_and_averages_scores():
    X, y = problem(BaggingClassifier())
    voters = BaggingClassifier(Perceptron(), 5, random_state=0).fit(X, y)
    votes = np.mean([np.eye(3)[member.predict(X)] for member in voters.estimators_], axis=0)
    assert_allclose(voters.predict_proba(X), votes)
    assert_allclose(voters.decision_function(X), np.mean([m.decision_function(X) for m in voters.estimators_], axis=0))
    assert not hasattr(BaggingClassifier(), "decision_function")


def test_bagging_in_processes_gives_the_same_model():
    X, y = problem(BaggingClassifier())
    one, two = (BaggingClassifier(LogisticRegression(), 4, n_jobs=n, random_state=0).fit(X, y) for n in (None, 2))
    assert_allclose(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomForestRegressor(bootstrap=False, oob_score=True), "oob_score needs bootstrap"),
        (RandomForestRegressor(bootstrap=False, max_samples=0.5), "max_samples needs bootstrap"),
        (RandomForestRegressor(criterion="poisson"), "y >= 0"),
        (BaggingRegressor(max_features=7), "max_features is 7"),
        (BaggingRegressor(LogisticRegression()), "must be a regressor"),
        (BaggingRegressor(DecisionTreeRegressor(max_depth=-1)), "max_depth"),
    ],
)
def test_contradictions_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*problem(model))


@FORESTS
def test_a_member_can_be_fitted_again_from_its_rows_and_seed(rng, cls):
    X, y = rng.normal(size=(90, 6)), rng.integers(0, 2, 90)
    forest = cls(3, max_features=2, max_depth=3, random_state=0).fit(X, y)
    assert forest.estimator.max_features == 2
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert_array_equal(clone(member).fit(X[rows], y[rows]).tree_.feature, member.tree_.feature)


@pytest.mark.parametrize("cls", [RandomForestRegressor, BaggingRegressor])
def test_a_share_of_samples_counts_weights_as_copies(rng, cls):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    model = cls(n_estimators=1, max_samples=0.5)
    for weight, expected in [(3, 60), (1 / 40, 20)]:
        assert len(model.fit(X, y, np.full(40, weight)).estimators_samples_[0]) == expected
    with pytest.raises(ValueError, match="too many"):
        model.fit(X, y, np.full(40, 1e12))


def test_tiny_samples_of_a_mixed_table_are_fitted_exactly(rng):
    X = pd.DataFrame({"x": rng.normal(size=9000), "kind": rng.choice(list("abc"), 9000)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, 9000), "s")
    y = rng.normal(size=9000)
    forest = RandomForestRegressor(2, max_samples=30, random_state=0).fit(X, y)
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert_allclose(member.predict(X.iloc[rows]), y[rows])


class Tagged(RegressorMixin, BaseEstimator):
    def fit(self, X, y, tags=None):
        self.tags_match_ = np.array_equal(tags, X[:, 0, 0])
        return self

    def predict(self, X, shift=0):
        return X[:, 0, 0] + shift


def test_metadata_and_further_axes_reach_the_members(rng):
    X, y = rng.normal(size=(30, 2, 3)), rng.normal(size=30)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Tagged()).fit(X, y, tags=X[:, 0, 0])
    with config_context(enable_metadata_routing=True):
        model = BaggingRegressor(Tagged().set_fit_request(tags=True).set_predict_request(shift=True))
        model.fit(X, y, sample_weight=np.arange(30) % 3, tags=X[:, 0, 0])
        assert all(member.tags_match_ for member in model)
        assert_allclose(model.predict(X, shift=2), X[:, 0, 0] + 2)
        with pytest.raises(TypeError, match="other"):
            model.predict(X, other=2)


def test_a_precomputed_kernel_is_bagged_like_the_rows_that_it_came_from(rng):
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    on_rows, on_kernel = (
        BaggingRegressor(KernelRidge(kernel=kernel), 3, random_state=0) for kernel in ("linear", "precomputed")
    )
    assert_allclose(on_kernel.fit(X @ X.T, y).predict(X[:5] @ X.T), on_rows.fit(X, y).predict(X[:5]))
