import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import entr, rel_entr
from sklearn import manifold as theirs
from sklearn.datasets import load_digits, make_blobs

from fastml._native.common.team import Team
from fastml._native.tsne.affinities import turn_into_affinities
from fastml._native.tsne.descent import Descent
from fastml._space.metric import Metric
from fastml._space.search import Searcher
from fastml.manifold import TSNE, trustworthiness
from fastml.manifold._affinities import joint_affinities
from fastml.neighbors import KNeighborsClassifier

pytestmark = pytest.mark.native
dimensions = pytest.mark.parametrize("n_components", [1, 2, 3])


def affinities_of(X, k, perplexity):
    return joint_affinities(Searcher(X, Metric("euclidean")), k, perplexity, None)


def divergence(P, Y):
    freedom = max(Y.shape[1] - 1, 1)
    W = (1 + cdist(Y, Y, "sqeuclidean") / freedom) ** (-(freedom + 1) / 2) - np.eye(len(Y))
    return rel_entr(P.toarray().astype(float), W / W.sum()).sum()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e4)])
def test_affinities_are_gaussian_with_the_perplexity_asked_for(scale, offset, rng):
    distances = np.sort(rng.random((50, 43)) ** rng.uniform(0.2, 6, (50, 1)), axis=1) * scale + offset
    found = distances.copy()
    turn_into_affinities(found, 12)
    assert_allclose([np.exp(entr(found).sum(axis=1)) / 12, found.sum(axis=1)], 1, rtol=1e-6)
    slopes = np.log(found[:, 8:11] / found[:, :1]) / (distances[:, 8:11] ** 2 - distances[:, :1] ** 2)
    assert_allclose(slopes / slopes[:, :1], 1, rtol=1e-3)


@dimensions
def test_the_gradient_matches_finite_differences(n_components, rng):
    P, Y = affinities_of(rng.normal(size=(45, 5)), 44, 8), rng.normal(size=(45, n_components)).astype("f4")
    value, gradient = Descent(Y, P, np.arange(45), Team(1)).gradient(0)
    steps = 1e-5 * np.eye(Y.size).reshape(-1, *Y.shape)
    assert value == pytest.approx(divergence(P, Y), rel=1e-5)
    assert_allclose(gradient.ravel(), [(divergence(P, Y + h) - divergence(P, Y - h)) / 2e-5 for h in steps], atol=1e-7)


@dimensions
@pytest.mark.parametrize(("angle", "error"), [(0.5, 0.03), (0.2, 0.005)])
def test_the_fast_repulsion_is_within_its_stated_error(n_components, angle, error):
    Y = make_blobs(4000, n_components, centers=12, cluster_std=4, center_box=(-50, 50), random_state=0)[0].astype("f4")
    descent = Descent(Y, sparse.csr_array((4000, 4000), dtype="f4"), np.arange(4000), Team(2))
    exact, fast = descent.gradient(0)[1], descent.gradient(angle)[1]
    assert 0 < np.linalg.norm(fast - exact) < error * np.linalg.norm(exact)


@dimensions
@pytest.mark.parametrize("method", ["exact", "barnes_hut"])
def test_the_reported_divergence_is_that_of_the_map(n_components, method):
    X = load_digits().data[:600]
    model = TSNE(n_components, method=method, max_iter=500).fit(X)
    P = affinities_of(X, 599 if method == "exact" else 91, 30)
    assert model.kl_divergence_ == pytest.approx(divergence(P, model.embedding_), abs=2e-3)
    assert trustworthiness(X, model.embedding_) > 0.97


def test_the_map_is_as_good_as_scikit_learns():
    X = load_digits().data[:520]
    P, (ours, expected) = (
        affinities_of(X, 91, 30),
        (cls(random_state=0).fit_transform(X) for cls in (TSNE, theirs.TSNE)),
    )
    assert divergence(P, ours) < 1.03 * divergence(P, expected)


def test_new_points_land_among_their_kind_each_on_its_own(monkeypatch):
    monkeypatch.setattr("fastml.manifold._schedule._FEWEST_REORDERED", 100)
    X, y = load_digits(return_X_y=True)
    model = TSNE().fit(X[::2])
    before, placed = model.embedding_.copy(), model.transform(X[1::2])
    assert KNeighborsClassifier().fit(before, y[::2]).score(placed, y[1::2]) > 0.96
    assert_array_equal(model.transform(X[1:8:2][::-1]), placed[:4][::-1])
    assert_array_equal([model.transform(X[::2]), model.embedding_], [before, before])


def test_precomputed_distances_and_a_given_start(rng):
    X, start = rng.integers(0, 50, (90, 4)), rng.normal(size=(80, 2))
    direct = TSNE(metric="manhattan", init=start, perplexity=9).fit(X[:80])
    known = TSNE(metric="precomputed", init=start, perplexity=9).fit(cdist(X[:80], X[:80], "cityblock"))
    assert_array_equal(known.transform(cdist(X, X[:80], "cityblock")), direct.transform(X))


@dimensions
@pytest.mark.parametrize(
    "X", [[[0], [1]], np.ones((700, 3)), np.eye(3).repeat(300, axis=0), np.arange(9.0)[:, None] * 1e100]
)
def test_degenerate_rows_give_a_finite_map(n_components, X):
    model = TSNE(n_components, perplexity=1.5, max_iter=300, random_state=0).fit(X)
    assert np.isfinite([*model.embedding_.ravel(), *model.transform(np.add(X, 1)).ravel(), model.kl_divergence_]).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"perplexity": 40}, "perplexity"),
        ({"metric": "precomputed"}, "random"),
        ({"init": np.zeros((3, 2))}, "shape"),
        ({"learning_rate": 1e30}, "learning_rate"),
    ],
)
def test_mistakes_are_named(settings, cause, rng):
    with pytest.raises(ValueError, match=cause):
        TSNE(**settings).fit(rng.random((40, 40)))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_trustworthiness_is_scikit_learns(metric, rng):
    X = rng.normal(size=(1200, 5))
    expected = theirs.trustworthiness(X, X[:, :2], n_neighbors=7, metric=metric)
    assert trustworthiness(X, X[:, :2], n_neighbors=7, metric=metric) == pytest.approx(expected, abs=1e-12)
