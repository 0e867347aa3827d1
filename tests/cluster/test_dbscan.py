import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import cluster as theirs

from fastml.cluster import DBSCAN, k_distances
from fastml.neighbors import NearestNeighbors, radius_neighbors_graph
from tests.reference.distances import KINDS, METRICS, distances, sample

pytestmark = pytest.mark.native


@pytest.mark.parametrize(("metric", "options"), METRICS)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([(2, 1), (40, 2), (400, 1), (400, 2), (400, 3), (200, 20)]),
    st.sampled_from([0.003, 0.01, 0.03, 0.4]),
    st.sampled_from([1, 2, 5, 40]),
    st.booleans(),
)
def test_labels_are_scikit_learns_on_the_same_distances(metric, options, kind, shape, share, min_samples, is_weighted):
    random = np.random.default_rng(0)
    X = np.sin(sample(random, kind, shape[0], 2)) if metric == "haversine" else sample(random, kind, *shape)
    weights = random.integers(1, 4, len(X)) if is_weighted else None
    matrix = (
        NearestNeighbors(metric=metric, metric_params=options).fit(X).kneighbors_graph(None, len(X) - 1, "distance")
    )
    eps = np.quantile(matrix.data, share, method="lower") or 1e-40
    expected = theirs.DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit(matrix.toarray(), None, weights)
    for algorithm, held in [("kd_tree", X), ("brute", X), ("auto", sparse.csr_array(X))]:
        model = DBSCAN(eps, min_samples=min_samples, metric=metric, metric_params=options, algorithm=algorithm)
        assert_array_equal(model.fit(held, None, weights).labels_, expected.labels_)
        assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)


@pytest.mark.parametrize(("eps", "leaf_size"), [(0.02, 30), (0.06, 100), (0.3, 30)])
def test_many_branches(eps, leaf_size, rng):
    X = rng.normal(size=(20_000, 2)) + rng.integers(0, 3, (20_000, 2)) * 5
    assert_array_equal(DBSCAN(eps, leaf_size=leaf_size).fit_predict(X), theirs.DBSCAN(eps).fit_predict(X))


def test_dense_blobs_whose_neighbour_lists_would_fill_20_gb(rng):
    blobs = np.arange(12).repeat(15_000)
    assert_array_equal(
        DBSCAN(4, min_samples=10).fit_predict(rng.normal(size=(len(blobs), 2)) + 30 * blobs[:, None]), blobs
    )


def test_every_form_of_distances_and_predict(rng):
    X, new = rng.normal(size=(300, 2)), rng.normal(size=(100, 2)) * 2
    model, to_new = DBSCAN(0.25).fit(X), distances(new, X)
    to_cores = to_new[:, model.core_sample_indices_]
    expected = np.where(to_cores.min(axis=1) <= 0.25, model.labels_[model.core_sample_indices_][to_cores.argmin(1)], -1)
    for metric, given_X, given_new in [
        ("euclidean", X, new),
        (lambda a, b: np.hypot(*(a - b)), X, new),
        ("precomputed", distances(X, X), to_new),
        ("precomputed", radius_neighbors_graph(X, 0.5, mode="distance"), sparse.csr_array(to_new * (to_new < 1))),
    ]:
        other = DBSCAN(0.25, metric=metric).fit(given_X)
        assert_array_equal(other.labels_, model.labels_)
        assert_array_equal(other.predict(given_new), expected)


def test_a_weightless_row_links_nothing_but_is_labelled():
    labels = DBSCAN(1, min_samples=2).fit_predict([[0], [1], [2], [3], [4]], sample_weight=[1, 1, 0, 1, 1])
    assert labels.tolist() == [0, 0, 0, 1, 1]


def test_k_distances_count_the_core_points(rng):
    X = rng.normal(size=(200, 3))
    assert len(DBSCAN(k_distances(X, 6)[149], min_samples=6).fit(X).core_sample_indices_) == 150
