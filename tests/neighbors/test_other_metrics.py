import pickle

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import fastml.metrics
from fastml.manifold import TSNE
from fastml.metrics import pairwise_distances
from fastml.neighbors import BallTree, KDTree, KNeighborsRegressor, NearestNeighbors, kneighbors_graph

WITH_OPTIONS = [
    ("seuclidean", {"V": np.array([1.0, 3, 9, 2])}),
    ("mahalanobis", {"VI": np.eye(4) + 0.9}),
    ("minkowski", {"p": 3, "w": np.array([1.0, 0, 2, 5])}),
]
BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath"]


@pytest.mark.native
@pytest.mark.parametrize("algorithm", ["brute", "ball_tree"])
@pytest.mark.parametrize(
    ("metric", "options"), WITH_OPTIONS + [(name, {}) for name in ["canberra", "braycurtis", "hamming", *BOOLEAN]]
)
def test_boxes_miss_nothing_and_keep_ties_in_order(metric, options, algorithm, rng):
    X = rng.random((1500, 10)) < 0.5 if metric in BOOLEAN else rng.integers(-4, 9, (1500, 4)) + 1e9 * bool(options)
    X[:, 0] = abs(X[:, 0]) + True
    queries, matrix = X[:30], pairwise_distances(X[:30], X, metric, **options)
    assert_allclose(matrix, cdist(queries, X, metric, **options), 1e-12)
    model = NearestNeighbors(algorithm=algorithm, metric=metric, p=None, metric_params=options).fit(X)
    for k in (7, 1400):
        distances, rows = model.kneighbors(queries, k)
        assert_array_equal(rows, matrix.argsort(kind="stable")[:, :k])
        assert_array_equal(distances, np.sort(matrix)[:, :k])
    found = model.radius_neighbors(queries, radius := distances[0, 20], return_distance=False)
    assert_array_equal([len(some) for some in found], (matrix <= radius).sum(axis=1))


@pytest.mark.native
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_dense_queries_among_sparse_points(metric, rng):
    X, queries = sparse.random_array((300, 90), density=0.04, rng=rng), rng.random((21, 90), np.float32)
    found, expected = (NearestNeighbors(metric=metric).fit(rows).kneighbors(queries) for rows in (X, X.toarray()))
    assert_array_equal(found, expected)


def test_rows_with_no_column_in_common_are_farthest():
    model = KNeighborsRegressor(2, metric="nan_euclidean", weights="distance").fit([[np.nan, 1], [0, np.nan]], [1, 3])
    distances, rows = pickle.loads(pickle.dumps(model)).kneighbors([[2, np.nan]])
    assert (distances.tolist(), rows.tolist()) == ([[8**0.5, np.inf]], [[1, 0]])
    assert model.predict([[2, np.nan], [np.nan, np.nan]]).tolist() == [3, 2]
    with pytest.raises(ValueError, match="shares a column"):
        TSNE(perplexity=1, metric="nan_euclidean", init="random").fit([[np.nan, 1], [0, np.nan], [1, 1]])


@pytest.mark.parametrize("library", [fastml.metrics, sklearn.metrics])
@pytest.mark.parametrize(
    ("metric", "options"), [*WITH_OPTIONS, ("minkowski", {"p": 3}), ("l1", {}), ("pyfunc", {"func": np.dot})]
)
def test_a_metric_object_stands_for_its_name(library, metric, options, rng):
    X, given = rng.random((20, 4)), library.DistanceMetric.get_metric(metric, **options)
    assert_allclose(BallTree(X, metric=given).query(X, 3), BallTree(X, metric=metric, **options).query(X, 3))


@pytest.mark.parametrize("hold", [KDTree, BallTree, lambda X: NearestNeighbors().fit(X)])
def test_a_model_or_tree_stands_for_its_points(hold, rng):
    X, y = rng.random((20, 3)), rng.random(20)
    assert_array_equal(KNeighborsRegressor().fit(hold(X), y).predict(X), KNeighborsRegressor().fit(X, y).predict(X))
    assert not (kneighbors_graph(hold(X), 2, include_self=True) != kneighbors_graph(X, 2, include_self=True)).nnz
    with pytest.raises(ValueError, match="another metric"):
        NearestNeighbors(p=1).fit(hold(X))


def test_a_second_p_is_pointed_out():
    with pytest.warns(SyntaxWarning, match="p=3"):
        NearestNeighbors(metric_params={"p": 3}).fit([[0]])
