import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import ElasticNet, Lasso, LinearRegression, Ridge

pytestmark = pytest.mark.native
NIST = json.loads((Path(__file__).parents[1] / "data" / "nist_strd_linear.json").read_text())
holders = st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
shapes = st.sampled_from([(1, 3), (2, 1), (9, 4), (70, 7), (70, 8), (300, 33), (5000, 16), (20, 60), (30, 600)])


def make_problem(shape, density=1.0, outputs=1):
    random = np.random.default_rng(0)
    X = random.normal(1, 1, shape) * (random.random(shape) < density)
    y = X[:, :5] @ random.normal(size=(min(5, shape[1]), outputs)) + random.normal(3, 0.3, (shape[0], outputs))
    return X, y, random.uniform(0.2, 3, shape[0])


def by_pseudo_inverse(X, y, weights, alpha, fit_intercept):
    x_mean, y_mean = (np.average(values, axis=0, weights=weights) * fit_intercept for values in (X, y))
    roots = np.sqrt(weights)[:, None]
    left, values, right = np.linalg.svd((X - x_mean) * roots, full_matrices=False)
    factors = np.divide(values, values**2 + alpha, 0 * values, where=values > 1e-10)
    coefs = (right.T * factors) @ left.T @ ((y - y_mean) * roots)
    return coefs.T, y_mean - x_mean @ coefs


@given(shapes, st.sampled_from([1, 0.1]), holders, st.sampled_from([0, 1e-9, 2.5]), st.booleans(), st.booleans())
def test_least_squares_equals_the_pseudo_inverse(shape, density, hold, alpha, fit_intercept, is_weighted):
    X, y, weights = make_problem(shape, density, outputs=3)
    model = Ridge(alpha, fit_intercept=fit_intercept) if alpha else LinearRegression(fit_intercept=fit_intercept)
    model.fit(hold(X), y, weights if is_weighted else None)
    coefs, intercepts = by_pseudo_inverse(X, y, weights if is_weighted else 0 * weights + 1, alpha, fit_intercept)
    assert_allclose(model.coef_, coefs, atol=1e-8)
    assert_allclose(model.predict(hold(X)), X @ coefs.T + intercepts, atol=1e-8)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_answers(name):
    case = NIST[name]
    X = np.hstack([np.array(case["X"], float) ** power for power in range(1, case["degree"] + 1)])
    model = LinearRegression(fit_intercept=case["intercept"]).fit(X, case["y"])
    assert_allclose([model.intercept_] * case["intercept"] + [*model.coef_], case["certified_coef"], rtol=1e-6)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-9), Lasso(1e-12)], ids=str)
def test_a_small_column_beside_a_timestamp(model, hold, rng):
    x = rng.normal(size=500) * (rng.random(500) < 0.2)
    X = np.column_stack([x, 1.7e18 + 1e15 * rng.random(500), 1.7e9 + rng.random(500), np.zeros((500, 9))])
    assert_allclose(model.fit(hold(X), 3 * x).coef_[0], 3, rtol=1e-8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dependent_columns_give_the_shortest_answer(dtype, rng):
    a, b, tiny = rng.normal(size=(3, 400))
    X = np.column_stack([a, b, a + b, 2 * a, np.eye(3)[rng.integers(0, 3, 400)], np.full(400, 0.1)])
    y = X @ rng.normal(size=8) + rng.normal(size=400)
    model = LinearRegression().fit(np.column_stack([X, tiny * 1e-12]).astype(dtype), y + tiny)
    expected = by_pseudo_inverse(np.column_stack([X, tiny]), (y + tiny)[:, None], np.ones(400), 0, True)[0][0]
    assert model.rank_ == 5
    assert_allclose(model.coef_ * ([1] * 8 + [1e-12]), expected, atol=1e-5 if dtype == "f4" else 1e-10)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10])
def test_nearly_dependent_columns_are_told_apart(gap, rng):
    a, b = rng.normal(size=(2, 30_000))
    X = np.column_stack([a, a + gap * b, a])
    assert_allclose(LinearRegression().fit(X, X @ [1, 5, 1]).coef_, [1, 5, 1], rtol=1e-15 / gap)


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_wide_sparse_rows_are_solved_iteratively(alpha, scale):
    X, y, weights = make_problem((4000, 1250), 0.01)
    X[:, 0] *= scale
    model = Ridge(alpha, tol=1e-8).fit(sparse.csr_array(X), y, weights)
    pulls = ((y[:, 0] - model.predict(X)) * weights) @ X - alpha * model.coef_
    assert abs(pulls / np.linalg.norm(X, axis=0)).max() < 1e-5
    with pytest.warns(ConvergenceWarning):
        Ridge(alpha, max_iter=2).fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
@pytest.mark.parametrize("columns", [0, slice(1), slice(2)])
def test_attributes_are_scikit_learns(name, columns):
    X, y, _ = make_problem((60, 4), outputs=2)
    ours, expected = (cls(tol=1e-12).fit(X, y[:, columns]) for cls in (globals()[name], getattr(theirs, name)))
    for attribute in {"coef_", "intercept_", "singular_"} & vars(expected).keys():
        assert_allclose(getattr(ours, attribute), getattr(expected, attribute), atol=1e-9, strict=True)
    assert_allclose(ours.predict(X), expected.predict(X), atol=1e-9, strict=True)


@pytest.mark.parametrize(("scale", "cause"), [(1e-170, "Column 1.*too small"), (1e170, "too large")])
def test_a_column_whose_squares_leave_float64_is_refused(scale, cause, rng):
    X = rng.normal(size=(30, 2))
    with pytest.raises(ValueError, match=cause):
        LinearRegression().fit(X * [1, scale], X[:, 1])


def test_an_alpha_for_each_target():
    X, y, _ = make_problem((60, 4), outputs=2)
    assert_allclose(Ridge([1, 30]).fit(X, y).coef_, theirs.Ridge(np.array([1, 30])).fit(X, y).coef_)


def test_positive_coefficients():
    X, y, _ = make_problem((80, 12))
    model = LinearRegression(positive=True, fit_intercept=False).fit(X, y[:, 0])
    assert_allclose(model.coef_, optimize.nnls(X, y[:, 0])[0], atol=1e-10)


@given(shapes, st.sampled_from([1, 0.1]), holders, st.sampled_from([1, 0.4, 0]), st.booleans(), st.booleans())
def test_elastic_net_meets_its_optimality_conditions(shape, density, hold, l1_ratio, fit_intercept, positive):
    X, y, weights = make_problem(shape, density)
    settings = {"alpha": 0.02, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept, "positive": positive}
    model = ElasticNet(**settings).fit(hold(X), y, weights)
    errors = (y[:, 0] - model.predict(X)) * weights / weights.sum()
    pulls, l1 = errors @ X - 0.02 * (1 - l1_ratio) * model.coef_, 0.02 * l1_ratio
    assert_allclose(pulls[model.coef_ != 0], l1 * np.sign(model.coef_[model.coef_ != 0]), atol=2e-5)
    assert (pulls if positive else abs(pulls)).max() <= l1 + 2e-5
    assert model.coef_.min() >= 0 or not positive
    assert abs(errors.sum()) < 2e-5 or not fit_intercept


@pytest.mark.parametrize("shape", [(200, 20), (40, 300)])
def test_lasso_matches_scikit_learn(shape):
    X, y, weights = make_problem(shape)
    ours, expected = (cls(0.05, tol=1e-12, max_iter=99_999).fit(X, y, weights) for cls in (Lasso, theirs.Lasso))
    assert_allclose(ours.coef_, expected.coef_, atol=1e-8)
    assert_array_equal(ours.coef_ == 0, expected.coef_ == 0)
    assert ours.dual_gap_ < 1e-10


def test_lasso_warns_when_cut_short_and_goes_on_from_a_warm_start(rng):
    X = rng.normal(size=(100, 1)) + 0.01 * rng.normal(size=(100, 30))
    y, model = X @ rng.normal(size=30), Lasso(1e-5, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert model.dual_gap_ > 1e-6
    assert model.set_params(max_iter=1000).fit(X, y).dual_gap_ < 1e-9
    assert model.fit(X, y).n_iter_ <= 2


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Lasso(0.01)], ids=str)
def test_results_are_float32_if_both_x_and_y_are(model):
    X, y, _ = make_problem((200, 4))
    X, y = (X + 1e6).astype(np.float32), y[:, 0].astype(np.float32)
    expected = model.fit(X.astype(float), y).predict(X)
    assert model.fit(X, y).coef_.dtype == model.predict(X).dtype == np.float32
    assert_allclose(model.predict(X), expected, atol=1e-5)
    assert_allclose(model.fit(X, y.astype(float) + 1e9).predict(X) - 1e9, expected, atol=1e-5)


def test_coefficients_too_large_for_float32_stay_float64():
    X = np.float32([[1], [2], [4]])
    assert LinearRegression().fit(X * 1e-25, X[:, 0] * 1e25).coef_ == pytest.approx(1e50)


def test_a_small_wide_lasso_converges_and_a_warm_start_then_needs_no_sweep():
    X, y, _ = make_problem((40, 200))
    model = Lasso(1e-3, warm_start=True).fit(X, y)
    assert model.dual_gap_ < 1e-12
    assert model.fit(X, y).n_iter_ == 0
    assert_allclose(model.set_params(alpha=1.01e-3).fit(X, y).coef_, Lasso(1.01e-3).fit(X, y).coef_, atol=1e-8)


@pytest.mark.native
@pytest.mark.parametrize("width", [1, 3, 4, 8, 9, 16, 21])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_predictions_are_the_product_in_any_layout(rng, width, dtype):
    X = (100 * rng.normal(size=(1100, width))).astype(dtype)
    model = LinearRegression().fit(X, rng.normal(size=len(X)))
    expected = X.astype(float) @ model.coef_ + model.intercept_
    for rows in (X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1]):
        np.testing.assert_allclose(model.predict(rows), expected, rtol=1e-12, atol=1e-14)


def test_repeated_sparse_entries_add_up_in_predictions(rng):
    model = LinearRegression().fit(rng.normal(size=(20, 3)), rng.normal(size=20))
    repeated = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), (1, 3))
    np.testing.assert_allclose(model.predict(repeated), model.predict([[2, 0, 5]]))
