import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from fastml.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge

SPOILERS = {
    "plain": lambda X: X,
    "repeated rows": lambda X: X[np.arange(len(X)) // 2],
    "offset": lambda X: X + 1e4,
    "long column": lambda X: X * np.append(1e4, np.ones(X.shape[1] - 1)),
    "timestamps": lambda X: np.column_stack([1.7e9 + 1e7 * X[:, 0], X[:, 1:]]),
}


def make_wide(rng, spoiler="plain"):
    X = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 700)) + rng.normal(size=(50, 700))
    return SPOILERS[spoiler](X), X[:, 1:6].sum(axis=1), rng.uniform(0.5, 2, 50)


def assert_pulls_are(residuals, X, expected, atol):
    centred = X - X.mean(axis=0)
    assert_allclose((residuals @ centred - expected) / centred.std(axis=0), 0, atol=atol)
    assert abs(residuals.sum()) < atol


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_l2_fits_are_stationary_in_every_column(rng, spoiler):
    X, y, weights = make_wide(rng, spoiler)
    model = Ridge(3).fit(X, y, weights)
    assert_pulls_are(weights * (y - model.predict(X)), X, 3 * model.coef_, 1e-6)
    model = LogisticRegression(tol=1e-10, warm_start=True).fit(X, y > 0, weights)
    assert_pulls_are(weights * ((y > 0) - special.expit(model.decision_function(X))), X, model.coef_[0], 1e-6)
    assert model.fit(X, y > 0, weights).n_iter_ <= 2


@pytest.mark.parametrize("spoiler", ["plain", "offset", "long column"])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_a_weak_l1_penalty_reaches_the_optimum(rng, spoiler, l1_ratio):
    X, y, weights = make_wide(rng, spoiler)
    model = ElasticNet(1e-3, l1_ratio=l1_ratio, tol=1e-7).fit(X, y, weights)
    pulls = weights * (y - model.predict(X)) @ (X - X.mean(axis=0)) / weights.sum() / 1e-3
    pulls -= (1 - l1_ratio) * model.coef_
    expected = np.where(model.coef_ == 0, pulls.clip(-l1_ratio, l1_ratio), l1_ratio * np.sign(model.coef_))
    assert_allclose((pulls - expected) / X.std(axis=0), 0, atol=1e-4)
    assert model.dual_gap_ < 1e-5


def test_positive_coefficients_can_fit_wide_rows_exactly(rng):
    X, y, _ = make_wide(rng)
    model = LinearRegression(positive=True).fit(X, y)
    assert model.coef_.min() >= 0
    assert_allclose(model.predict(X), y, atol=1e-5)


def test_dependent_sparse_columns_get_the_shortest_answer(rng):
    X = sparse.random_array((4000, 1250), density=0.01, rng=rng, format="csc")
    coefs = LinearRegression().fit(sparse.hstack([X, 3 * X[:, :5]]), rng.normal(size=4000)).coef_
    assert_allclose(coefs[-5:], 3 * coefs[:5], atol=1e-5)


def test_a_gap_is_refused_even_in_a_row_whose_target_is_zero(rng):
    X, y, _ = make_wide(rng)
    X[3, 5], y[3] = np.nan, 0
    with pytest.raises(ValueError, match="NaN"):
        ElasticNet(1e3, fit_intercept=False).fit(X, y)


@pytest.mark.native
@pytest.mark.parametrize("n_rows", [127, 129, 1500])
@pytest.mark.parametrize("order", "CF")
def test_long_rows_are_each_counted_once_by_their_weight(rng, n_rows, order):
    X, y = np.asarray(rng.normal(size=(n_rows, 131)), order=order), rng.normal(size=n_rows)
    weights = rng.uniform(0.5, 2, n_rows) * (rng.random(n_rows) < 0.7)
    expected = np.linalg.solve((X.T * weights) @ X + np.eye(131), X.T @ (weights * y))
    assert_allclose(Ridge(fit_intercept=False).fit(X, y, weights).coef_, expected, atol=1e-10)
