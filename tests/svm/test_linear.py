import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml.svm import LinearSVC
from tests.linear_model.test_logistic import make_problem

pytestmark = pytest.mark.native
KINDS = [("l2", "squared_hinge"), ("l2", "hinge"), ("l1", "squared_hinge")]


def objective(model, X, y, weights=1):
    signs = 2 * np.eye(len(model.classes_))[y][:, -len(model.coef_) :] - 1
    losses = np.maximum(1 - signs * model.decision_function(X).reshape(signs.shape), 0) ** (1 + (model.loss != "hinge"))
    coefs = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
    return model.C * (losses.T * weights).sum() + (abs(coefs).sum() if model.penalty == "l1" else coefs @ coefs / 2)


@pytest.mark.parametrize(("penalty", "loss"), KINDS)
@pytest.mark.parametrize(("shape", "density"), [((200, 5), 1), ((50, 700), 1), ((300, 900), 0.02)])
@pytest.mark.parametrize(("n_classes", "fit_intercept"), [(2, True), (3, False)])
def test_the_objective_is_scikit_learns_tightest(penalty, loss, shape, density, n_classes, fit_intercept):
    X, y, weights = make_problem(shape, n_classes, density)
    settings = {"C": 0.4, "fit_intercept": fit_intercept, "intercept_scaling": 2, "random_state": 0}
    expected = theirs.LinearSVC(penalty, loss, tol=1e-7, max_iter=999_999, **settings).fit(X, y, weights)
    for tol in (1e-4, 1e-9):
        ours = LinearSVC(penalty, loss, tol=tol, **settings).fit(sparse.csr_array(X), y, weights)
        assert objective(ours, X, y, weights) <= objective(expected, X, y, weights) * (1 + tol)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-3)


@pytest.mark.parametrize(("penalty", "loss"), KINDS)
@pytest.mark.parametrize(("shape", "density"), [((400, 6), 1), ((300, 900), 0.02)])
def test_the_optimality_conditions_hold_on_unscaled_columns(penalty, loss, shape, density):
    X, y, _ = make_problem(shape, 2, density)
    X[:, 0] *= 1e3
    X[:, 1] += 1e2
    model = LinearSVC(penalty, loss, tol=1e-10).fit(sparse.csr_array(X), y)
    rows, coefs = np.column_stack([X, np.ones(len(X))]) * (2 * y[:, None] - 1), np.append(model.coef_, model.intercept_)
    shortfalls, lengths = 1 - rows @ coefs, np.maximum(np.linalg.norm(rows, axis=0), 1)
    pulls = ((shortfalls > 1e-4) if loss == "hinge" else 2 * np.maximum(shortfalls, 0)) @ rows
    if loss == "hinge":  # rows on the margin pull with any strength from 0 to C
        edge = rows[abs(shortfalls) <= 1e-4]
        pulls += optimize.lsq_linear((edge / lengths).T, (coefs - pulls) / lengths, (0, 1), "bvls").x @ edge
    expected = coefs if penalty == "l2" else np.where(coefs == 0, pulls.clip(-1, 1), np.sign(coefs))
    assert_allclose(pulls / lengths, expected / lengths, atol=1e-4)


def test_l1_drops_a_column_whose_rows_have_all_left_the_margin():
    X, y = [[3, 0, 1], [2, 0, 0], [0, 0, 0], [3, 3, 0], [0, 0, 0], [1, 0, 0]], [0, 1, 0, 1, 0, 1]
    expected = theirs.LinearSVC("l1", C=10, tol=1e-8, max_iter=999_999, random_state=0).fit(X, y)
    assert_allclose(LinearSVC("l1", C=10).fit(X, y).coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize(("penalty", "loss"), KINDS)
@pytest.mark.parametrize(("shape", "density"), [((200, 5), 1), ((300, 900), 0.02)])
def test_stopping_short_warns(penalty, loss, shape, density):
    X, y, _ = make_problem(shape, 2, density)
    with pytest.warns(ConvergenceWarning):
        LinearSVC(penalty, loss, max_iter=1).fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(("shape", "density"), [((203, 6), 1), ((60, 300), 0.03)])
def test_crammer_singer_reaches_the_optimum(n_classes, shape, density):
    X, y, weights = make_problem(shape, n_classes, density)
    settings = {"multi_class": "crammer_singer", "C": 0.3, "tol": 1e-8}
    ours = LinearSVC(**settings).fit(sparse.csr_array(X), y, weights)
    expected = theirs.LinearSVC(**settings, max_iter=100_000, random_state=0).fit(X, y)
    assert_allclose(LinearSVC(**settings).fit(X, y).decision_function(X), expected.decision_function(X), atol=2e-3)
    doubled = LinearSVC(**settings).fit(np.vstack([X, X]), np.tile(y, 2), np.tile(weights / 2, 2))
    assert_allclose(ours.coef_, doubled.coef_, atol=1e-3)


@pytest.mark.parametrize(("shape", "n_classes"), [((300, 1000), 2), ((400, 130), 5)])
def test_a_nearly_hard_margin_takes_few_steps_on_correlated_columns(rng, shape, n_classes):
    X = 3 * rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1])) + rng.normal(size=shape)
    X[:, 0] *= 1e5 if n_classes == 2 else 1  # too long a column for the rows' span
    y = X[:, 1:9].sum(axis=1).argsort().argsort() * n_classes // len(X)
    model = LinearSVC(multi_class="ovr" if n_classes == 2 else "crammer_singer", max_iter=200).fit(X, y)
    assert model.score(X, y) == 1
    assert model.n_iter_ < (30 if n_classes == 2 else 120)


def test_an_offset_does_not_end_a_wide_fit_early(rng):
    X, y = rng.normal(size=(60, 900)) + 1e4, np.arange(60) % 2
    signs, rows = 2 * y - 1, np.column_stack([X, np.ones(60)])
    duals = np.linalg.solve(rows @ rows.T + np.eye(60) / 2, signs)
    assert (duals * signs > 0).all()  # so every row is short of its margin, and the optimum is a ridge's
    assert_allclose(LinearSVC().fit(X, y).coef_[0], duals @ X, atol=1e-5)
