"""Fits on rows spread over peers, against the same fits on one machine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from tests.linear_model.test_regression import NIST
from tests.peers import fit_together, run_together

CUTS = [1, 4, 25]
LEARNED = (
    "coef_",
    "intercept_",
    "rank_",
    "components_",
    "explained_variance_",
    "mean_",
    "cluster_centers_",
    "inertia_",
)


def table(kind):
    random = np.random.default_rng(0)
    shape = {"wide": (40, 600), "short": (40, 60), "tall": (21_000, 5), "broad": (1500, 230)}.get(kind, (300, 8))
    X = random.normal(size=shape)
    if kind.startswith("sparse"):
        shape = (300, 1300) if kind == "sparse wide" else (300, 30)
        X = random.normal(size=shape) * (random.random(shape) < 0.05)
        X[:, 0] = random.normal(size=300) + (1e6 if kind == "sparse" else 0)
    signal = (X - X.mean(axis=0))[:, :3].sum(axis=1) + random.normal(size=len(X))
    if kind == "offset":
        X[:, 0], X[:, 1], X[:, 2] = X[:, 0] + 1e9, X[:, 1] * 1e4, 0.1
    elif kind in ("dependent", "nearly dependent"):
        X[:, 7] = X[:, 0] + (kind != "dependent") * 1e-6 * X[:, 7]
    elif kind == "float32":
        X = (X + 1e4).astype(np.float32)
    return (
        sparse.csr_array(X) if kind.startswith("sparse") else X,
        signal,
        random.integers(0, 4, len(X)) + (np.arange(len(X)) < 4),
    )


def assert_same(models, alone, tolerance):
    for name in filter(vars(alone).__contains__, LEARNED):
        expected = getattr(alone, name)
        assert_allclose(getattr(models[0], name), expected, tolerance, tolerance * np.abs(expected).max(), err_msg=name)
        for model in models[1:]:
            assert_array_equal(getattr(model, name), getattr(models[0], name))


def check(model, *arrays, tolerance=1e-9):
    models, alone = fit_together(model, CUTS, *arrays), clone(model).fit(*arrays)
    assert_same(models, alone, tolerance)
    return models, alone


KINDS = ["plain", "offset", "dependent", "float32", "short", "wide", "sparse"]


@pytest.mark.parametrize("kind", [*KINDS, "nearly dependent", "sparse wide"])
@pytest.mark.parametrize("model", [LinearRegression(tol=1e-10), Ridge(tol=1e-10)], ids=repr)
def test_least_squares(kind, model):
    X, y, weights = table(kind)
    tolerance = 1e-7 if kind in ("nearly dependent", "sparse wide") else 1e-9
    check(model, X, y, tolerance=tolerance)
    check(model, X, np.column_stack([y, y**2]), weights, tolerance=tolerance)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_answers(name):
    case = NIST[name]
    X = np.hstack([np.array(case["X"], float) ** power for power in range(1, case["degree"] + 1)])
    model = fit_together(LinearRegression(fit_intercept=case["intercept"]), [1, 2], X, np.array(case["y"]))[0]
    assert_allclose([model.intercept_] * case["intercept"] + [*model.coef_], case["certified_coef"], rtol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "short"])
@pytest.mark.parametrize("model", [LinearRegression(fit_intercept=False), Ridge(positive=True), Lasso(0.1)], ids=repr)
def test_options_of_least_squares(kind, model):
    check(model, *table(kind))


@pytest.mark.parametrize("kind", ["plain", "offset", "float32", "short", "sparse", "tall", "broad"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic(kind, n_classes):
    X, signal, weights = table(kind)
    y = np.array(["a", "b", "c"])[np.digitize(signal, [-1, 1][: n_classes - 1])]
    models, _ = check(LogisticRegression(class_weight="balanced"), X, y, weights, tolerance=1e-8)
    assert models[0].classes_.tolist() == ["a", "b", "c"][:n_classes]


@pytest.mark.parametrize(("kind", "l1_ratio"), [("plain", 1), ("sparse", 0.5), ("sparse wide", 0), ("short", 1)])
def test_logistic_penalties(kind, l1_ratio):
    X, signal, _ = table(kind)
    check(LogisticRegression(l1_ratio=l1_ratio, tol=1e-12), X, signal > 0, tolerance=1e-6)


def test_l1_on_more_coefficients_than_one_machine_puts_in_a_matrix():
    X, signal, _ = table("sparse wide")
    check(LogisticRegression(l1_ratio=1, tol=1e-12), X[:, :300], signal > 0, tolerance=1e-6)


@pytest.mark.parametrize("kind", [*KINDS, "sparse wide"])
def test_pca(kind):
    check(PCA(1 if kind == "offset" else 4), table(kind)[0], tolerance=1e-8)


def test_pca_resolves_small_variances():
    models, alone = check(PCA(), table("nearly dependent")[0], tolerance=1e-7)
    assert_allclose(models[0].explained_variance_, alone.explained_variance_, 1e-7)


def test_pca_of_large_sparse_rows_without_a_seed():
    check(PCA(3), sparse.random_array((600, 700), density=0.02, format="csr", rng=0), tolerance=1e-7)


@pytest.mark.parametrize("kind", ["plain", "offset", "float32", "sparse"])
@pytest.mark.parametrize("has_empty", [False, True])
def test_kmeans_from_given_centres(kind, has_empty):
    X, _, weights = table(kind)
    centres = sparse.csr_array(X)[30:36].toarray()
    centres[4:] += 1e6 * has_empty
    models, alone = check(KMeans(6, init=centres), X, weights, weights)  # y is ignored
    assert_array_equal(np.concatenate([model.labels_ for model in models]), alone.labels_)
    assert models[0].n_iter_ == alone.n_iter_


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_kmeans_seeds_every_blob_however_they_are_spread(container):
    X, y = make_blobs([3000] * 5 + [3], 4, cluster_std=0.01, random_state=0, shuffle=False)
    X = container(np.pad(X[::-1], [(0, 0), (0, 20)]))
    for seed in range(3):
        models = fit_together(KMeans(6, random_state=seed), [1, 3, 5000], X)
        assert models[0].inertia_ == pytest.approx(len(y) * 4e-4, rel=0.05)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_kmeans_peers_agree_without_a_seed(init):
    models = fit_together(KMeans(5, init=init, n_init=2), CUTS, X := table("plain")[0])
    assert_same(models, models[0], 0)
    assert models[0].inertia_ == pytest.approx(-models[0].score(X))


def test_kmeans_with_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert fit_together(KMeans(3), [1, 2], np.array([[0], [0], [1], [1]]))[0].inertia_ == 0


@pytest.mark.parametrize(
    "model", [LinearRegression(), LogisticRegression(), PCA(3), KMeans(3, init=np.eye(3, 8))], ids=type
)
def test_peers_may_differ_in_dtype_and_storage(model):
    X, signal, _ = table("plain")
    X, y = np.round(10 * X) * (abs(X) > 1.2), (signal > 0) * 1
    parts = [X[:100].astype(np.float32), X[100:200].astype(int), sparse.csc_array(X[200:])]
    models = run_together(lambda rank: clone(model).fit(parts[rank], y.reshape(3, -1)[rank]), 3)
    assert_same(models, clone(model).fit(X, y), 1e-9)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(), PCA(), KMeans()], ids=type)
def test_a_gap_on_one_peer_is_named(model):
    X, signal, _ = table("plain")
    X[200, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN .* column 3"):
        fit_together(model, CUTS, X, signal > 0)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LogisticRegression(l1_ratio=1), "l1_ratio"),
        (LinearRegression(positive=True), "positive"),
        (KMeans(init=max), "init"),
    ],
)
def test_what_needs_all_the_rows_in_one_place_is_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        fit_together(model, CUTS, sparse.eye_array(40, 3001, format="csr"), np.arange(40) % 2)
