import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml._native.common.team import Team
from fastml._native.linear.losses import Logistic, SmoothHinge, Softmax
from fastml.linear_model import LogisticRegression

pytestmark = pytest.mark.native


def make_problem(shape, n_classes, density=1.0):
    random = np.random.default_rng(0)
    X = random.normal(0.5, 1, shape) * (random.random(shape) < density)
    scores = X[:, :4] @ random.normal(size=(min(4, shape[1]), n_classes)) + random.gumbel(size=(shape[0], n_classes))
    return X, np.append(range(n_classes), scores.argmax(axis=1)[n_classes:]), random.uniform(0.2, 3, shape[0])


def worst_violation(model, X, y, weights):
    """Of the optimality conditions, for columns of length one."""
    errors = (np.eye(len(model.classes_))[y] - model.predict_proba(X)).T[-len(model.coef_) :] * weights
    pulls, l1 = errors @ X - (1 - model.l1_ratio) * model.coef_ / model.C, model.l1_ratio / model.C
    excess = np.where(model.coef_ == 0, np.maximum(abs(pulls) - l1, 0), abs(pulls - l1 * np.sign(model.coef_)))
    of_intercepts = abs(errors.sum(axis=1)).max() / len(X) ** 0.5 * model.fit_intercept
    return max((excess / np.maximum(np.linalg.norm(X, axis=0), 1e-9)).max(), of_intercepts)


@given(
    st.sampled_from([(12, 1), (100, 7), (5000, 9), (60, 700), (900, 230)]),
    st.sampled_from([2, 3, 9]),
    st.sampled_from([(1, np.asarray), (1, np.asfortranarray), (0.05, sparse.csr_array)]),
    st.sampled_from([0, 0.5, 1]),
    st.booleans(),
)
def test_the_optimality_conditions_hold(shape, n_classes, form, l1_ratio, fit_intercept):
    X, y, weights = make_problem(shape, n_classes, form[0])
    model = LogisticRegression(C=0.7, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-9)
    assert worst_violation(model.fit(form[1](X), y, weights), X, y, weights) < 1e-5


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (np.inf, 0), (0.1, 0.5)])
def test_the_default_fit_is_scikit_learns_tightest(n_classes, C, l1_ratio):
    X, y, weights = make_problem((300, 6), n_classes)
    ours = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y, weights)
    expected = theirs.LogisticRegression(
        C=C, l1_ratio=l1_ratio, solver="saga", tol=1e-11, max_iter=9999, random_state=0
    )
    expected.fit(X, y, weights)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-5, strict=True)
    assert_allclose(ours.intercept_, expected.intercept_, atol=1e-5, strict=True)
    assert_allclose(ours.predict_log_proba(X), expected.predict_log_proba(X), atol=1e-4)


@pytest.mark.parametrize(("shape", "density"), [((500, 6), 1), ((1500, 650), 1), ((1000, 900), 0.02)])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unscaled_columns_reach_the_optimum_by_default(shape, density, n_classes, l1_ratio):
    X, y, _ = make_problem(shape, n_classes, density)
    X[:, 0] *= 1e4
    shifted = X + 1e4 * (np.arange(shape[1]) == 1)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(sparse.csr_array(shifted), y)
    tight = LogisticRegression(l1_ratio=l1_ratio, tol=1e-10).fit(sparse.csr_array(X), y)
    assert worst_violation(tight, X, y, 1) < 1e-5
    assert_allclose(model.predict_proba(shifted), tight.predict_proba(X), atol=1e-3)


def test_stopping_short_warns_and_a_warm_start_goes_on():
    X, y, _ = make_problem((300, 6), 3)
    model = LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X, y)
    assert_allclose(model.set_params(max_iter=50).fit(X, y).coef_, LogisticRegression().fit(X, y).coef_, atol=1e-6)
    assert model.fit(X, y).n_iter_ == [1]
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :3], y)


def test_separable_classes_have_no_unpenalised_optimum():
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert model.predict([[1.4], [1.6]]).tolist() == [0, 1]


@pytest.mark.parametrize("outputs", [1, 4])
def test_losses_and_their_derivatives(outputs, rng):
    margins, weights, labels = rng.normal(size=(outputs, 21)) * 3, rng.random(21), rng.integers(0, max(2, outputs), 21)
    signs = 2.0 * labels - 1
    if outputs > 1:
        cases = {Softmax(labels * 1.0, weights): np.log(np.exp(margins).sum(axis=0)) - margins[labels, range(21)]}
    else:
        cases = {
            Logistic(signs, weights): np.logaddexp(0, -signs * margins[0]),
            SmoothHinge(signs, weights, None, 2, np.inf): np.maximum(1 - signs * margins[0], 0) ** 2,
        }
    move = rng.normal(size=margins.shape)
    for loss, expected in cases.items():
        residuals, roots = np.empty((2, 3, *margins.shape))
        values = [
            loss.evaluate(margins + step * move, residuals[i], roots[i], Team(1))
            for i, step in enumerate([0, 1e-6, -1e-6])
        ]
        assert values[0] == pytest.approx(expected @ weights, rel=1e-14)
        assert (values[1] - values[2]) / 2e-6 == pytest.approx((residuals[0] * move).sum(), rel=1e-6)
        bent = roots[0] * (roots[0].sum(axis=0) * move - (outputs > 1) * (roots[0] * move).sum(axis=0))
        assert_allclose((residuals[1] - residuals[2]) / 2e-6, bent, atol=1e-8)


def test_float32_results_are_rounded_only_at_the_end():
    X, y, _ = make_problem((300, 4), 3)
    X = (X + 1e6).astype(np.float32)
    single, double = (LogisticRegression().fit(rows, y) for rows in (X, X.astype(float)))
    assert single.coef_.dtype == single.intercept_.dtype == single.predict_proba(X).dtype == np.float32
    assert_allclose(single.predict_proba(X), double.predict_proba(X), atol=1e-6)
    single.coef_[:], single.intercept_[:] = 0, 0
    assert_allclose(single.predict_proba(X), 1 / 3, 1e-6)


@pytest.mark.parametrize("dtype", "fd")
def test_sparse_coefficients_predict_the_same(dtype):
    X, y, _ = make_problem((100, 20), 3)
    model = LogisticRegression(l1_ratio=1, C=0.2, warm_start=True).fit(X.astype(dtype), y)
    expected, count = model.decision_function(X), np.count_nonzero(model.coef_)
    assert model.sparsify().coef_.nnz == count < 30
    assert_allclose(model.decision_function(X), expected)
    assert_allclose(X @ model.densify().coef_.T + model.intercept_, expected)
    assert model.sparsify().fit(X, y).n_iter_ == 1


def test_no_steps_learn_nothing():
    X, y, _ = make_problem((50, 3), 3)
    with pytest.warns(ConvergenceWarning):
        assert_allclose(LogisticRegression(max_iter=0).fit(X, y).predict_proba(X), 1 / 3)


def test_rare_columns_take_few_steps(rng):
    """The sample that gives the start misses most of them, so their rows begin confidently wrong."""
    X, flags = rng.normal(size=(21_000, 2)), rng.random((21_000, 12)) < 4e-4
    y = (X @ rng.normal(size=(2, 4)) * 8 + rng.gumbel(size=(len(X), 4))).argmax(axis=1)
    y = np.where(flags.any(axis=1), (y + 1) % 4, y)
    X = np.hstack([X, 50 * flags])
    model = LogisticRegression(tol=1e-9).fit(X, y)
    assert worst_violation(model, X, y, 1) < 1e-5
    assert LogisticRegression().fit(X, y).n_iter_ <= 14


@pytest.mark.parametrize("n_rows", [1, 8, 43])
def test_predictions_take_the_first_of_the_highest_scores(rng, n_rows):
    model, X = LogisticRegression().fit(np.eye(5), range(5)), rng.integers(3, size=(n_rows, 5))
    model.coef_, model.intercept_ = np.eye(5), np.zeros(5)
    assert model.predict(X).tolist() == X.argmax(axis=1).tolist()
