import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as sklearn_ensemble
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression

from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from fastml.tree import DecisionTreeClassifier


@pytest.fixture
def X(rng):
    return rng.integers(0, 100, (800, 4)) / 16


@pytest.fixture
def signal(X, rng):
    return np.sin(X[:, 0]) + X[:, 1] / 3 + rng.normal(0, 0.3, len(X))


@pytest.mark.native
@pytest.mark.parametrize("cuts", [[1], [0.5, 1.5]])
@pytest.mark.parametrize(
    "base", [None, DecisionTreeClassifier(max_depth=1), sklearn_tree.DecisionTreeClassifier(max_depth=1)], ids=repr
)
def test_samme_equals_scikit_learns(X, signal, rng, cuts, base):
    y, weights = np.array(["c", "a", "b"])[np.digitize(signal, cuts)], rng.uniform(0.5, 2, len(X))
    ours = AdaBoostClassifier(base, n_estimators=20, learning_rate=0.7).fit(X, y, weights)
    theirs = sklearn_ensemble.AdaBoostClassifier(n_estimators=20, learning_rate=0.7).fit(X, y, weights)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    for name in ("decision_function", "predict_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-12)
        assert_allclose(*(list(getattr(model, f"staged_{name}")(X)) for model in (ours, theirs)), atol=1e-12)
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert_allclose(list(ours.staged_score(X, y, weights)), list(theirs.staged_score(X, y, weights)))
    assert_array_equal(ours.estimators_[3].predict(X), theirs.estimators_[3].predict(X))


def test_two_class_votes_are_the_textbooks(X, signal):
    model = AdaBoostClassifier(n_estimators=10).fit(X, signal > 1)
    alphas = np.log((1 - model.estimator_errors_) / model.estimator_errors_) / 2
    vote = alphas @ [np.where(stump.predict(X), 1, -1) for stump in model.estimators_]
    assert_allclose(model.decision_function(X), 2 * vote / alphas.sum(), atol=1e-12)


@pytest.mark.parametrize("rate", [1e-320, 5, 1e3, 1e308])
def test_any_learning_rate_stays_finite(X, signal, rate):
    classifier = AdaBoostClassifier(learning_rate=rate).fit(X, signal > 1)
    regressor = AdaBoostRegressor(learning_rate=rate, random_state=0).fit(X, signal)
    for values in (classifier.predict_proba(X), classifier.estimator_weights_, regressor.predict(X)):
        assert np.isfinite(values).all()


def test_a_base_without_weights_gets_a_resample(X, signal):
    y = signal > 1
    model = AdaBoostClassifier(LinearDiscriminantAnalysis(), random_state=0).fit(X, y)
    assert model.estimator_errors_[1] > model.estimator_errors_[0] + 0.1  # the second faced the first one's mistakes
    assert model.score(X, y) > 0.8


def test_boosting_stops_at_a_perfect_or_useless_member(X):
    assert len(AdaBoostClassifier().fit(X, X[:, 0] > 3).estimators_) == 1
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier(DummyClassifier(strategy="constant", constant=1)).fit(X, (X[:, 0] > 5) * 1)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("base", [None, LinearRegression()], ids=repr)
def test_r2_follows_its_definition(X, signal, loss, base):
    model = AdaBoostRegressor(base, n_estimators=8, loss=loss, learning_rate=0.5, random_state=0).fit(X, signal)
    each, weights = np.array([member.predict(X) for member in model.estimators_]), np.ones(len(X))
    for predictions, member_weight in zip(each, model.estimator_weights_, strict=False):
        errors = np.abs(predictions - signal) / np.abs(predictions - signal).max()
        errors = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[loss]
        beta = 1 / (1 / np.average(errors, weights=weights) - 1)
        assert member_weight == pytest.approx(-0.5 * np.log(beta))
        weights = weights * beta ** (0.5 * (1 - errors))
    medians = np.quantile(each, 0.5, axis=0, weights=model.estimator_weights_[: len(each)], method="inverted_cdf")
    assert_allclose(model.predict(X), medians)
    assert_allclose(list(model.staged_predict(X))[-1], medians)
    assert list(model.staged_score(X, signal))[-1] == pytest.approx(model.score(X, signal))


def test_only_the_ratios_of_the_weights_matter(rng):
    X, y, weights = rng.random((80, 3)), rng.integers(2, size=80), rng.random(80)
    usual, tiny = (AdaBoostClassifier(n_estimators=5).fit(X, y, weights * scale) for scale in (1, 1e-263))
    assert_allclose(tiny.predict_proba(X), usual.predict_proba(X))


def test_members_have_the_seeds_that_they_were_grown_with(X, signal):
    y = signal > np.median(signal)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3, splitter="random"), n_estimators=4, random_state=0)
    first = model.fit(X, y)[0]
    assert len({member.random_state for member in model}) == 4
    assert_array_equal(clone(first).fit(X, y).tree_.threshold, first.tree_.threshold)
