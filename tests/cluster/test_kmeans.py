import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster as theirs
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from fastml.cluster import KMeans, choose_k, kmeans_plusplus
from tests.reference.distances import sample

pytestmark = pytest.mark.native


def lloyd(X, centres, weights, steps):
    """None if a cluster empties."""
    origin = X[0]
    for _ in range(steps):
        labels = cdist(X, centres).argmin(axis=1)
        if len(set(labels)) < len(centres):
            return None
        centres = origin + [np.average(X[labels == k] - origin, 0, weights[labels == k]) for k in range(len(centres))]
    return centres


@given(
    st.sampled_from(["normal", "outliers", "far clusters", "offset", "tiny"]),
    st.sampled_from([(9, 2), (65, 1), (300, 3), (3000, 16), (5000, 2), (200, 301)]),
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from([0, 1, 12]),
)
def test_from_one_start_it_is_lloyds_algorithm(kind, shape, k, weight_decades):
    random = np.random.default_rng(0)
    X, weights, k = sample(random, kind, *shape), 10 ** (weight_decades * random.random(shape[0])), min(k, shape[0])
    model = KMeans(k, init=X[:k], tol=0, max_iter=30).fit(X, sample_weight=weights)
    distances, scale = cdist(X, model.cluster_centers_), np.quantile(abs(X - X[0]).max(axis=1), 0.8)
    if (expected := lloyd(X, X[:k], weights, 30)) is not None:
        assert_allclose(model.cluster_centers_, expected, rtol=1e-12, atol=1e-10 * scale)
    for labels in (model.labels_, model.predict(X), model.predict(X[:5])):
        assert_array_equal(labels, distances.argmin(axis=1)[: len(labels)])
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], distances.min(axis=1) ** 2 @ weights)
    assert_allclose(model.transform(X), distances)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_matrix, np.float32])
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_results_are_scikit_learns(hold, tol, rng):
    X = rng.normal(size=(900, 60)).astype("f4") * (rng.random((900, 60)) < 0.08).astype(float)
    X[:, 0] += 50
    start = X[:6] + 0.01 * rng.normal(size=(6, 60))
    ours, expected = KMeans(6, init=start, tol=tol).fit(hold(X)), theirs.KMeans(6, init=start, tol=tol).fit(X)
    for name in ("cluster_centers_", "labels_", "inertia_", "n_iter_"):
        assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-9)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_empty_clusters_take_the_farthest_points(hold):
    X = np.pad([[0], [1], [2], [10], [30.0]], [(0, 0), (0, 20)])
    model = KMeans(3, init=X[[0, 0, 0]] + [[0], [99], [999]]).fit(hold(X))
    assert_allclose(model.cluster_centers_[:, 0], [1, 30, 10])


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("X", [[[0], [0], [1], [1]], [[0.1], [0.7]] * 300])
def test_more_clusters_than_distinct_points(init, X):
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(3, init=init, random_state=0).fit(X)
    assert model.inertia_ < 1e-24
    assert model.n_iter_ < 10


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_seeds_are_drawn_by_weighted_squared_distance(hold):
    X, weights = np.pad([[0], [1], [3.0]], [(0, 0), (0, 20)]), np.array([1e9, 3, 1])
    seeds = [
        kmeans_plusplus(hold(X), 2, sample_weight=weights, n_local_trials=1, random_state=s)[1] for s in range(400)
    ]
    assert np.mean(seeds, axis=0) == pytest.approx([0, 1.75], abs=0.07)


def test_greedy_seeds_find_every_blob():
    X, y = make_blobs(9000, 8, centers=40, cluster_std=0.05, random_state=0)
    centres, rows = kmeans_plusplus(X + 1e9, 40, random_state=0)
    assert len(set(y[rows])) == 40
    assert_array_equal(centres, X[rows] + 1e9)


def test_more_starts_keep_the_best(rng):
    X = rng.random((400, 2))
    inertias = [KMeans(12, init="random", n_init=n_init, random_state=0).fit(X).inertia_ for n_init in (1, 3, 30)]
    assert inertias[0] >= inertias[1] >= inertias[2] < inertias[0]


@pytest.mark.parametrize("n_blobs", [3, 5, 8])
def test_choose_k(n_blobs):
    X, _ = make_blobs(3000, 6, centers=n_blobs, random_state=0)
    choice = choose_k(X, range(1, 12), random_state=0, sample_size=500)
    assert (choice.best_k, choice.elbow) == (n_blobs, n_blobs)
    assert choice.inertia[0] == pytest.approx(len(X) * X.var(axis=0).sum())
    assert np.isnan(choice.silhouette).tolist() == [True] + [False] * 10


def test_float32_centres_cost_the_distances_no_digits():
    X = np.random.default_rng(0).normal(1e6, 1, (200, 2)).astype(np.float32)
    model = KMeans(5, random_state=0).fit(X)
    assert model.cluster_centers_.dtype == np.float32
    assert_allclose((model.transform(X).min(axis=1) ** 2).sum(), model.inertia_, 1e-5)


@pytest.mark.native
@pytest.mark.parametrize("k", [1, 3, 9, 40, 140])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_new_rows_go_to_the_first_of_their_nearest_centres(rng, k, dtype):
    X = rng.integers(0, 6, (1001, 5)).astype(dtype)  # many ties
    model = KMeans(k, max_iter=1, random_state=0).fit(X)
    model.cluster_centers_ = X[:k]
    squares = ((X[:, None].astype(float) - X[:k]) ** 2).sum(axis=2)
    np.testing.assert_array_equal(model.predict(X), squares.argmin(axis=1))
    np.testing.assert_allclose(model.transform(X), np.sqrt(squares), rtol=np.finfo(dtype).eps)
    assert model.score(X) == -squares.min(axis=1).sum()
    X[-1, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)
