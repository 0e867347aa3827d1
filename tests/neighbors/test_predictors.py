import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs

from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor

WEIGHTS = ["uniform", "distance", lambda distances: np.exp(-distances)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_classifier_matches_scikit_learn(weights, shape, rng):
    X, y = rng.normal(size=(200, 4)), rng.choice(["a", "b", "c"], shape)
    ours, expected = (cls(4, weights=weights).fit(X, y) for cls in (KNeighborsClassifier, theirs.KNeighborsClassifier))
    for queries in (rng.normal(size=(50, 4)), X, None):
        assert_array_equal(ours.predict(queries), expected.predict(queries))
        assert_allclose(ours.predict_proba(queries), expected.predict_proba(queries))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", [(200,), (200, 1), (200, 3)])
def test_regressor_matches_scikit_learn(weights, shape, rng):
    X, y = rng.normal(size=(200, 4)), rng.normal(size=shape)
    ours, expected = (cls(4, weights=weights).fit(X, y) for cls in (KNeighborsRegressor, theirs.KNeighborsRegressor))
    for queries in (rng.normal(size=(50, 4)), X, None):
        assert_allclose(ours.predict(queries), expected.predict(queries), strict=True)


def test_exact_matches_share_all_the_weight_even_far_from_the_origin(rng):
    X = rng.normal(size=(50, 20)) + 1e8
    X[1] = X[0]
    predicted = KNeighborsRegressor(weights="distance").fit(X, np.arange(50)).predict(X)
    assert_array_equal(predicted, [0.5, 0.5, *range(2, 50)])


@pytest.mark.parametrize(
    ("weights", "cause"), [(lambda d: d[:, 0], "shape"), (lambda d: -d, "negative"), (np.zeros_like, "zero")]
)
def test_a_faulty_weights_function_is_named(weights, cause, rng):
    X = rng.normal(size=(20, 2))
    with pytest.raises(ValueError, match=cause):
        KNeighborsRegressor(weights=weights).fit(X, X[:, 0]).predict(X)
