import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition as theirs

from fastml.decomposition import PCA

pytestmark = pytest.mark.native
ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
]


def with_spectrum(random, shape, values):
    """Centred rows with just these singular values."""
    left = np.linalg.qr(np.column_stack([np.ones(shape[0]), random.normal(size=(shape[0], len(values)))]))[0][:, 1:]
    return left * values @ np.linalg.qr(random.normal(size=(shape[1], len(values))))[0].T


@pytest.mark.parametrize("shape", [(300, 7), (300, 70), (30, 200)])
@pytest.mark.parametrize("n_components", [1, 5, 0.6])
@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize("whiten", [False, True])
def test_results_are_scikit_learns(shape, n_components, hold, whiten, rng):
    X, new = rng.normal(2, 1, (2, *shape)) * (rng.random((2, *shape)) < 0.2)
    ours = PCA(n_components, whiten=whiten).fit(hold(X))
    expected = theirs.PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-10, strict=True)
    scores = expected.transform(new)
    assert_allclose(ours.transform(hold(new)), scores, atol=1e-10)
    assert_allclose(ours.inverse_transform(scores), expected.inverse_transform(scores), atol=1e-10)
    plain = theirs.PCA(n_components, svd_solver="full").fit(X)
    assert_allclose(ours.score_samples(hold(new)), plain.score_samples(new))
    assert_allclose(
        [ours.get_covariance(), ours.get_precision()], [plain.get_covariance(), plain.get_precision()], atol=1e-10
    )


@pytest.mark.parametrize("shape", [(500, 12), (500, 60), (40, 300)])
def test_components_too_small_for_a_covariance_matrix(shape, rng):
    values = np.geomspace(1, 1e-10, min(shape) - 1)
    model = PCA().fit(with_spectrum(rng, shape, values))
    assert_allclose(model.singular_values_[:-1], values, rtol=1e-4)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(shape)), atol=1e-10)


def hard_rows(kind, width, random):
    if kind == "one-hot":  # every variance is the same
        return np.tile(np.eye(width), (3, 1))
    X = random.normal(size=(3 * width, width))
    return {
        "normal": X,
        "graded": X * np.geomspace(1, 1e-40, width),
        "constant columns": X * (np.arange(width) % 3 == 1),
        "repeated columns": X[:, np.arange(width) % (width // 4)],
    }[kind]


@pytest.mark.parametrize("kind", ["normal", "one-hot", "graded", "constant columns", "repeated columns"])
@pytest.mark.parametrize(("width", "count"), [(7, 1), (32, 4), (33, 5), (131, 3), (131, 17), (300, 36)])
@pytest.mark.parametrize(("dtype", "error"), [("f8", 1e-12), ("f4", 1e-5)])
def test_a_few_components_are_eigenvectors_of_the_covariance(kind, width, count, dtype, error, rng):
    X = hard_rows(kind, width, rng).astype(dtype)
    model, covariance = PCA(count).fit(X), np.cov(X.T)
    vectors, values = model.components_, np.linalg.eigvalsh(covariance)[::-1][:count]
    assert_allclose(model.explained_variance_, values, atol=error * values[0], rtol=0)
    assert_allclose(vectors @ covariance, vectors * values[:, None], atol=error * values[0], rtol=0)
    assert_allclose(vectors @ vectors.T, np.eye(count), atol=error, rtol=0)
    assert_allclose(model.transform(X), (X - X.mean(axis=0, dtype=float)) @ vectors.T, atol=10 * error, rtol=0)


@pytest.mark.parametrize("most_serial", [0, 1200])
def test_equal_variances_lose_no_component(most_serial, monkeypatch):
    monkeypatch.setattr("fastml.decomposition._spectrum._MOST_SERIAL", most_serial)
    for width in range(20, 60):
        variances = PCA(2).fit(np.tile(np.eye(width), (3, 1))).explained_variance_
        assert_allclose(variances, np.full(2, 3 / (3 * width - 1)), strict=True)


@pytest.mark.parametrize(("width", "smallest"), [(5, 0.1), (200, 0.1), (200, 1e-4)])
def test_float32_far_from_the_origin(width, smallest, rng):
    X = (with_spectrum(rng, (4000, width), np.geomspace(1, smallest, 5) * 6e3) + 1e4).astype("f4")
    expected = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:5] ** 2 / 3999
    model = PCA(5).fit(X)
    assert_allclose(model.explained_variance_, expected, rtol=1e-4)
    assert model.transform(X).dtype == "f4"
    assert_allclose(model.transform(X).var(axis=0, ddof=1, dtype=float), expected, rtol=1e-3)


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_large_sparse_rows(shape, rng):
    X = sparse.random_array(shape, density=0.02, rng=rng)
    ours, expected = PCA(6, random_state=0).fit(X), PCA(6).fit(X.toarray())
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-8)


def test_the_randomised_method(rng, monkeypatch):
    monkeypatch.setattr("fastml.decomposition._pca._MOST_IN_GRAM", 100)
    values = 1 / np.arange(1, 150)
    X = with_spectrum(rng, (300, 200), values) + 5
    assert_allclose(PCA(8, random_state=0).fit(X).singular_values_, values[:8], rtol=1e-4)
    assert_allclose(PCA(8, svd_solver="full").fit(X).singular_values_, values[:8], rtol=1e-11)


def test_whitening_does_not_magnify_rounding(rng):
    X = np.eye(4)[rng.integers(0, 4, 200)]
    assert_allclose(PCA(whiten=True).fit_transform(X).std(axis=0, ddof=1), [1, 1, 1, 0])


@pytest.mark.parametrize(("n_components", "cause"), [(4, "at most"), ("most", "n_components"), (1.0, "n_components")])
def test_mistakes_are_named(n_components, cause, rng):
    with pytest.raises(ValueError, match=cause):
        PCA(n_components).fit(rng.random((20, 3)))


@pytest.mark.parametrize("seed", range(6))
def test_mle_finds_scikit_learns_number_of_components_at_any_scale(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(60, 12)) * np.maximum(1, random.uniform(-2, 4, 12))
    expected = theirs.PCA("mle").fit(X).n_components_
    assert [PCA("mle").fit(X * scale).n_components_ for scale in (1, 1e-20)] == [expected] * 2
    assert PCA("mle").fit(X[:, :3] @ random.normal(size=(3, 9))).n_components_ == 3
    with pytest.raises(ValueError, match="as many rows"):
        PCA("mle").fit(X.T)


def test_float32_attributes_cost_the_scores_no_digits():
    X = np.random.default_rng(0).normal(1e6, 1, (200, 5)).astype(np.float32)
    single = PCA(3, whiten=True).fit(X)
    assert {getattr(single, name).dtype for name in ATTRIBUTES} == {np.dtype(np.float32)}
    assert_allclose(single.transform(X), PCA(3, whiten=True).fit_transform(X.astype(float)), atol=1e-5)


def test_no_components_leave_a_round_gaussian():
    X = np.random.default_rng(0).normal(3, [1, 2, 3], (50, 3))
    model = PCA(0, whiten=True).fit(X)
    assert model.transform(X).shape == (50, 0)
    assert_allclose(model.score_samples(X), theirs.PCA(0).fit(X).score_samples(X))


def test_arpack_keeps_one_component_fewer():
    assert PCA(svd_solver="arpack").fit_transform(np.random.default_rng(0).random((9, 4))).shape == (9, 3)
