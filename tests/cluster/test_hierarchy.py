import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster as theirs

from fastml.cluster import AgglomerativeClustering, linkage
from fastml.neighbors import kneighbors_graph
from tests.reference.distances import sample

pytestmark = pytest.mark.native
methods = pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])


@methods
@given(
    st.sampled_from(["normal", "outliers", "tiny"]),
    st.sampled_from([(2, 3), (3, 1), (33, 2), (65, 70), (500, 1), (1500, 2), (1500, 3), (600, 9)]),
)
def test_without_ties_the_matrix_is_scipys(method, kind, shape):
    X = sample(np.random.default_rng(0), kind, *shape)
    assert_allclose(linkage(X, method), hierarchy.linkage(X, method), rtol=1e-8)


@methods
def test_other_forms_of_input(method, rng):
    X = rng.integers(0, 2**20, (500, 2)) / 2**10
    expected = hierarchy.linkage(X, method)
    for given_X in (pdist(X), X + 2**30, X.astype("f4")):
        assert_allclose(linkage(given_X, method), expected, rtol=1e-10)


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "cosine", "canberra", "precomputed"])
@pytest.mark.parametrize("width", [3, 12])
def test_metrics(method, metric, width, rng):
    X = rng.normal(size=(700, width))
    found = linkage(squareform(pdist(X)) if metric == "precomputed" else X, method, metric)
    assert_allclose(found, hierarchy.linkage(X, method, metric.replace("precomputed", "euclidean")), atol=1e-12)


@methods
@pytest.mark.parametrize("kind", ["ties", "tenths", "duplicates", "grid", "widening"])
@pytest.mark.parametrize("width", [2, 6])
def test_with_ties_every_merge_is_of_a_nearest_pair(method, kind, width, rng):
    X = {"grid": np.indices((25, 20)).reshape(2, -1).T * 1.0, "widening": np.arange(500.0)[:, None] ** 2}.get(kind)
    X = sample(rng, kind, 500, width) if X is None else X
    merges = linkage(X, method)
    assert hierarchy.is_valid_linkage(merges)
    between = np.full((2 * len(X),) * 2, np.inf)
    between[: len(X), : len(X)] = square = squareform(pdist(X))
    np.fill_diagonal(between, np.inf)
    sizes, alive = np.ones(len(between)), np.arange(len(between)) < len(X)
    for new, (a, b, height, _) in enumerate(merges, len(X)):
        a, b = int(a), int(b)
        assert (between[a, b], between[alive][:, alive].min()) == pytest.approx(
            (height, height), abs=1e-9 * square.max()
        )
        alive[[a, b]], sizes[new] = False, sizes[a] + sizes[b]
        to_a, to_b, others = between[a, alive], between[b, alive], sizes[alive]
        squares = (sizes[a] + others) * to_a**2 + (sizes[b] + others) * to_b**2 - others * height**2
        between[new, alive] = between[alive, new] = {
            "single": np.minimum(to_a, to_b),
            "complete": np.maximum(to_a, to_b),
            "average": (sizes[a] * to_a + sizes[b] * to_b) / sizes[new],
            "ward": np.sqrt(abs(squares) / (sizes[new] + others)),
        }[method]
        alive[new] = True


@pytest.mark.parametrize("method", ["ward", "single"])
def test_many_points_in_linear_memory_and_on_any_threads(method, rng):
    X = rng.normal(size=(100_000, 2)).round(2)
    merges = linkage(X, method)
    assert_array_equal(merges, linkage(X, method, n_jobs=1))
    assert (merges[:, 2] == 0).sum() == len(X) - len(np.unique(X + 0.0, axis=0))
    if method == "ward":
        assert (merges[:, 2] ** 2).sum() / 2 == pytest.approx(len(X) * X.var(axis=0).sum())


@methods
@pytest.mark.parametrize("cut", [{"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 0.9}])
@pytest.mark.parametrize("n_neighbours", [None, 8, 2])
@pytest.mark.filterwarnings("ignore:.*connect")
def test_the_estimator_is_scikit_learns(method, cut, n_neighbours, rng):
    X = rng.normal(size=(200, 3))
    settings = cut | {"linkage": method, "connectivity": n_neighbours and kneighbors_graph(X, n_neighbours)}
    ours = pickle.loads(pickle.dumps(AgglomerativeClustering(**settings).fit(X)))
    expected = theirs.AgglomerativeClustering(**settings, compute_distances=True, compute_full_tree=True).fit(X)
    assert_array_equal(ours.children_, np.sort(expected.children_, axis=1))
    assert_allclose(ours.distances_, expected.distances_)
    assert len(set(zip(ours.labels_, expected.labels_, strict=True))) == ours.n_clusters_ == expected.n_clusters_
    assert ours.n_connected_components_ == expected.n_connected_components_
    if method != "single" and not n_neighbours:
        assert_array_equal(ours.labels_, expected.labels_)


def test_a_matrix_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"4,000\.0 GB.*Ward"):
        AgglomerativeClustering(linkage="average").fit(np.zeros((1_000_000, 2)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"metric": "cosine"}, "euclidean"),
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": 21}, "more clusters than samples"),
        ({"connectivity": np.eye(3)}, "connectivity"),
        ({"linkage": "average", "metric": "precomputed"}, "square"),
        ({"memory": 3}, "memory"),
    ],
)
def test_mistakes_are_named(settings, cause, rng):
    with pytest.raises(ValueError, match=cause):
        AgglomerativeClustering(**settings).fit(rng.random((20, 3)))


def test_memory_keeps_the_merges_for_another_cut(tmp_path):
    X = np.random.default_rng(0).random((30, 2))
    for n_clusters, metric, stored in [(2, "euclidean", 1), (5, "euclidean", 1), (5, "cosine", 2)]:
        model = AgglomerativeClustering(n_clusters, linkage="average", metric=metric)
        assert_array_equal(model.fit_predict(X), model.set_params(memory=str(tmp_path)).fit_predict(X))
        assert len(list(tmp_path.rglob("output.pkl"))) == stored
