import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as theirs
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

from fastml.svm import SVC, SVR
from tests.linear_model.test_logistic import make_problem

pytestmark = pytest.mark.native
KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "linear"},
    {"kernel": "poly", "coef0": 1},
    {"kernel": "sigmoid", "gamma": 1e-3},
]
FORMS = [((150, 4), 1, np.asarray), ((150, 90), 1, np.asfortranarray), ((150, 60), 0.06, sparse.csr_matrix)]


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("shape", "density", "hold"), FORMS)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_svc_matches_scikit_learn(kernel, shape, density, hold, n_classes):
    X, y, weights = make_problem(shape, n_classes, density)
    settings = kernel | {"tol": 1e-8, "class_weight": {0: 2}}
    ours, expected = SVC(**settings).fit(hold(X), y, weights), theirs.SVC(**settings).fit(X, y, weights)
    for queries in (X[:3] + 0.1, X + 0.1):
        assert_array_equal(ours.predict(hold(queries)), expected.predict(queries))
        for form in ("ovo", "ovr"):
            ours.decision_function_shape = expected.decision_function_shape = form
            assert_allclose(ours.decision_function(queries), expected.decision_function(queries), atol=1e-3)
    if density == 1:  # equal rows could share their coefficients in any way
        for name in ["support_", "n_support_", "support_vectors_", "class_weight_", "intercept_", "dual_coef_"]:
            assert_allclose(dense(getattr(ours, name)), getattr(expected, name), atol=5e-3, err_msg=name)
    if kernel["kernel"] == "linear":
        assert_allclose(dense(ours.coef_), expected.coef_, atol=1e-4)
        assert_allclose(ours.margin_, np.squeeze(2 / np.linalg.norm(dense(ours.coef_), axis=1)))


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("shape", "density", "hold"), FORMS)
def test_svr_matches_scikit_learn(kernel, shape, density, hold):
    X, labels, weights = make_problem(shape, 5, density)
    y = X[:, 0] + labels + weights
    ours, expected = SVR(tol=1e-8, **kernel).fit(hold(X), y, weights), theirs.SVR(tol=1e-8, **kernel).fit(X, y, weights)
    assert_allclose(ours.predict(X), expected.predict(X), atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_few_long_rows_match_scikit_learn(kernel, n_classes):
    X, y, _ = make_problem((60, 1030), n_classes)
    ours, expected = (make(kernel=kernel, tol=1e-8).fit(X, y) for make in (SVC, theirs.SVC))
    assert_allclose(ours.decision_function(X + 0.1), expected.decision_function(X + 0.1), atol=1e-5)


def test_float32_rows_lose_nothing_to_an_offset():
    X, y, _ = make_problem((1100, 4), 2)
    X = (X + 1e4).astype(np.float32)
    shifted, centred = (SVC(gamma=0.3).fit(rows, y).decision_function(rows) for rows in (X, X - 1e4))
    assert_allclose(shifted, centred, atol=1e-9)


def assert_optimal(model, X, targets, lows, highs, epsilon=0):
    coefs = np.zeros(len(targets))
    coefs[model.support_] = model.dual_coef_[0]
    errors = targets - (model.predict(X) if epsilon else model.decision_function(X))
    assert ((lows <= coefs) & (coefs <= highs)).all()
    assert abs(coefs.sum()) < 1e-8
    assert (errors - np.where(coefs >= 0, epsilon, -epsilon))[coefs < highs].max() < 1.2 * model.tol
    assert (errors - np.where(coefs > 0, epsilon, -epsilon))[coefs > lows].min() > -1.2 * model.tol


@pytest.mark.parametrize("width", [5, 90])
@pytest.mark.parametrize("settings", [{}, {"shrinking": False}, {"cache_size": 0.5}, {"kernel": "poly"}], ids=str)
def test_the_optimality_conditions_hold_over_many_working_sets(width, settings):
    X, y, weights = make_problem((2500, width), 2)
    assert_optimal(SVC(**settings).fit(X, y, weights), X, 2.0 * y - 1, (y - 1) * weights, y * weights)
    assert_optimal(SVR(**settings).fit(X, X[:, 0] + y, weights), X, X[:, 0] + y, -weights, weights, 0.1)


def test_unscaled_columns_converge_with_a_linear_kernel():
    X, y = load_breast_cancer(return_X_y=True)
    assert_optimal(SVC(kernel="linear").fit(X, y), X, 2.0 * y - 1, y - 1, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_offset_changes_nothing(kernel):
    X, y, _ = make_problem((1500, 3), 2)
    plain, shifted = (SVC(kernel=kernel, gamma=0.5).fit(X + by, y).decision_function(X + by) for by in (0, 1e8))
    assert_allclose(shifted, plain, atol=1e-2)


@pytest.mark.parametrize("cls", [SVC, SVR])
def test_precomputed_and_callable_kernels_with_weightless_rows(cls):
    X, y, weights = make_problem((120, 4), 3)
    weights[::3] = 0
    models = [cls(kernel=kernel, gamma=0.25, tol=1e-9) for kernel in ("rbf", "precomputed", rbf_kernel)]
    inputs = [X, rbf_kernel(X), X]
    for model, given in zip(models, inputs, strict=True):
        assert_allclose(model.fit(given, y, weights).predict(given), models[0].predict(X), atol=1e-6)
        assert_array_equal(model.support_, models[0].support_)
    assert weights[models[0].support_].all()
    assert_array_equal(models[0].support_vectors_, X[models[0].support_])


def test_the_textbook_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose([*model.coef_[0], *model.intercept_, model.margin_], [0.5, 0.5, -2, 8**0.5])
    assert model.support_.tolist() == [2, 0]


@pytest.mark.parametrize("gap", [0.5, 1e-3])
def test_a_narrow_hard_margin_is_found(gap, rng):
    X = rng.normal(size=(2000, 5))
    y = (X[:, 0] > 0) * 1
    X[:, 0] += gap * y
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert model.margin_ >= gap
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    ("kernel", "X", "y"),
    [
        ("linear", [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
        ("linear", [[0], [1], [1], [2]], [0, 0, 1, 1]),
        ("rbf", [[0], [1], [1], [2]], [0, 0, 1, 1]),
        ("rbf", [[1], [1]], [0, 1]),
        ("linear", *make_problem((3000, 20), 2)[:2]),
        ("poly", *make_problem((3000, 3), 3)[:2]),
        ("rbf", *make_problem((2000, 2), 2)[:2]),
    ],
)
def test_a_hard_margin_that_cannot_exist_is_refused(kernel, X, y):
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_a_kernel_that_is_mostly_rounding_ends(gamma):
    assert SVC(kernel="poly", degree=2, gamma=gamma).fit([[1, 99999], [2, 99999]], [0, 1]).n_iter_[0] < 1e6


@pytest.mark.parametrize("cls", [SVC, SVR])
def test_stopping_short_warns(cls):
    with pytest.warns(ConvergenceWarning):
        model = cls(max_iter=3).fit(*make_problem((100, 4), 2))
    assert (model.fit_status_, np.max(model.n_iter_)) == (1, 3)


@pytest.mark.parametrize("weights", [[0.5, 0.5], [0.9, 0.1], [0.6, 0.2, 0.1, 0.1]])
def test_probabilities_are_calibrated_and_agree_with_predict(weights):
    X, y = make_classification(
        6000, 8, n_informative=5, n_classes=len(weights), weights=weights, flip_y=0.1, random_state=0
    )
    model = SVC(probability=True, random_state=0).fit(X[:1000], y[:1000])
    found, truth = model.predict_proba(X[1000:]), np.eye(len(weights))[y[1000:]]
    assert_array_equal(found.argmax(axis=1), model.predict(X[1000:]))
    assert_allclose(found.sum(axis=1), 1)
    bands = np.digitize(found, [0.1, 0.3, 0.7, 0.9]).ravel()
    assert abs(np.bincount(bands, (found - truth).ravel())).sum() / len(found) < 0.08
    assert log_loss(truth, found) < 0.8 * log_loss(truth, 0 * truth + truth.mean(axis=0))


def test_probabilities_from_a_row_of_each_class():
    model = SVC(probability=True).fit([[0], [1], [2]], list("abc"))
    assert model.predict_proba([[0], [1], [2]]).argmax(axis=1).tolist() == [0, 1, 2]
    assert not hasattr(SVC(), "predict_proba")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda a, b: a}, "shape"),
        ({"kernel": lambda a, b: a @ b.T * np.nan}, "not finite"),
        ({"kernel": "poly", "degree": 400, "gamma": 50}, "not finite"),
    ],
)
def test_mistakes_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(**settings).fit(*make_problem((50, 4), 2))


@pytest.mark.parametrize("cls", [SVC, SVR])
def test_values_whose_squares_overflow_are_refused(cls, rng):
    with pytest.raises(ValueError, match="too large"):
        cls().fit(1e300 * rng.random((10, 2)), np.arange(10) % 2)


@pytest.mark.parametrize("machine", [SVC, SVR])
def test_coefficients_are_sparse_if_x_is(machine):
    X, y, _ = make_problem((60, 30), 3, 0.1)
    plain, compressed = (machine(kernel="linear", tol=1e-8).fit(rows, y) for rows in (X, sparse.csr_array(X)))
    assert_allclose(compressed.coef_.toarray(), plain.coef_, atol=1e-5)
    assert compressed.dual_coef_.toarray().shape[1] == len(compressed.support_)


def test_a_hard_tube_holds_every_row_or_is_refused():
    X, _, y = make_problem((700, 12), 2)
    assert abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() < 0.1 + 1e-3
    with pytest.raises(ValueError, match="within epsilon"):
        SVR(C=np.inf, kernel="linear").fit(X, y)
