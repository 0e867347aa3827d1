"""Rounding gradients for exact sums must not erase the small ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml.ensemble import XGBRegressor
from tests.reference.boosting import Rules, boost

pytestmark = pytest.mark.native


@pytest.fixture
def problem(rng):
    X = rng.integers(0, 10, (400, 3)).astype(float)
    return X, 1 + 0.05 * (X[:, 0] - X[:, 1]) + rng.normal(0, 0.01, len(X))


def fit_both(X, y, weights, n_rounds, **rules):
    model = XGBRegressor(n_estimators=n_rounds, **rules).fit(X, y, sample_weight=weights)
    base = [np.average(y, weights=weights)]
    return model.predict(X), boost(X, y, "reg:squarederror", base, n_rounds, Rules(**rules), weights)[:, 0]


def test_one_huge_target_among_small_ones(problem):
    X, y = problem
    X[0, 2], y[0] = 99, 1e7
    ours, reference = fit_both(X, y, None, 8, max_depth=4, learning_rate=1, reg_lambda=0)
    assert np.mean((ours - y) ** 2) == pytest.approx(np.mean((reference - y) ** 2), rel=1e-3)
    assert np.mean((ours - y) ** 2) < 0.02 * y[1:].var()


@pytest.mark.parametrize("rules", [{}, {"reg_lambda": 0, "min_child_weight": 0}], ids=str)
def test_weights_over_sixteen_orders_of_magnitude(problem, rng, rules):
    X, y = problem
    weights = 10 ** rng.uniform(-8, 8, len(y))
    losses = [(predicted - y) ** 2 for predicted in fit_both(X, y, weights, 8, max_depth=3, **rules)]
    assert_allclose(*np.average(losses, axis=1, weights=weights), rtol=1e-6)
    assert_allclose(*np.mean(losses, axis=1), rtol=1e-3)
