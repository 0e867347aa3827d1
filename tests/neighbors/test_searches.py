import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs

from fastml.neighbors import BallTree, KDTree, NearestNeighbors, kneighbors_graph, radius_neighbors_graph
from tests.reference.distances import KINDS, METRICS, distances, nearest, sample

pytestmark = pytest.mark.native
ALGORITHMS = ["brute", "kd_tree", "ball_tree", "auto"]
BIT_FOR_BIT = ("euclidean", "sqeuclidean", "manhattan", "chebyshev")

problems = st.tuples(
    st.sampled_from(KINDS),
    st.sampled_from([1, 2, 7, 31, 33, 130, 200, 700]),
    st.sampled_from([1, 2, 3, 5, 8, 17, 60, 1000]),
    st.sampled_from(["f4", "f8"]),
    st.integers(0, 99),
)


def make_points(problem, metric):
    kind, n_rows, n_columns, dtype, seed = problem
    n_rows = min(n_rows, 140_000 // n_columns)
    X = sample(np.random.default_rng(seed), kind, n_rows + 13, 2 if metric == "haversine" else n_columns)
    X = (np.sin(X) if metric == "haversine" else X).astype(dtype)
    return X[:n_rows], X[n_rows - 1 :]


def every_way(X, queries, metric, options):
    for algorithm in ALGORITHMS:
        yield NearestNeighbors(algorithm=algorithm, metric=metric, p=None, metric_params=options).fit(X), queries
    yield (
        NearestNeighbors(metric=metric, p=None, metric_params=options).fit(sparse.csr_array(X)),
        sparse.csc_array(queries),
    )


@pytest.mark.parametrize(("metric", "options"), METRICS)
@given(problems, st.sampled_from([1, 2, 9, 16, 17, 140]))
def test_every_algorithm_equals_a_plain_search(metric, options, problem, k):
    X, queries = make_points(problem, metric)
    matrix, k = distances(queries, X, metric, **options), min(k, len(X))
    first, *others = [model.kneighbors(asked, k) for model, asked in every_way(X, queries, metric, options)]
    for other in others:
        assert_array_equal(other, first)
    if metric in BIT_FOR_BIT:
        assert_array_equal(first, nearest(matrix, k))
    rounding = {"rtol": 1e-12, "atol": 0 if metric == "minkowski" else 1e-13}
    assert_allclose(first[0], nearest(matrix, k)[0], **rounding)
    assert_allclose(first[0], np.take_along_axis(matrix, first[1], axis=1), **rounding)
    assert ((np.diff(first[0]) > 0) | ((np.diff(first[0]) == 0) & (np.diff(first[1]) > 0))).all()


@pytest.mark.parametrize(("metric", "options"), METRICS)
@given(problems, st.floats(0, 1))
def test_a_radius_cuts_the_full_ranking_and_includes_its_edge(metric, options, problem, share):
    X, queries = make_points(problem, metric)
    for model, asked in every_way(X, queries, metric, options):
        ranked, order = model.kneighbors(asked, len(X))
        radius = np.quantile(ranked, share, method="lower")
        for i, (found, rows) in enumerate(zip(*model.radius_neighbors(asked, radius), strict=True)):
            assert found.tolist() == ranked[i, ranked[i] <= radius].tolist()
            assert rows.tolist() == order[i, ranked[i] <= radius].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_columns", [2, 9])
def test_trees_with_many_branches_and_queries_in_many_batches(kind, n_columns, rng):
    X, queries = sample(rng, kind, 12_000, n_columns), sample(rng, kind, 700, n_columns)
    expected = nearest(distances(queries[::20], X), 7)
    first, *others = [NearestNeighbors(algorithm=algorithm).fit(X).kneighbors(queries, 7) for algorithm in ALGORITHMS]
    assert_array_equal([part[::20] for part in first], expected)
    assert_array_equal(others, [first] * len(others))


def test_a_lone_query_that_threads_share(rng):
    X = sample(rng, "ties", 30_000, 200)
    assert_array_equal(NearestNeighbors(algorithm="brute").fit(X).kneighbors(X[-1:]), nearest(distances(X[-1:], X), 5))


@pytest.mark.parametrize("kind", ["normal", "duplicates", "thin"])
@pytest.mark.parametrize("k", [3, 150])
def test_without_queries_a_row_is_not_its_own_neighbour(kind, k, rng):
    X = sample(rng, kind, 300, 30)
    matrix = distances(X, X) + np.diag(np.full(len(X), np.inf))
    for model, _ in every_way(X, X, "euclidean", {}):
        assert_array_equal(model.kneighbors(n_neighbors=k), nearest(matrix, k))
        assert_array_equal(model.radius_neighbors_graph(radius=7).toarray(), matrix <= 7)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_many_copies_of_few_values(algorithm, rng):
    X = rng.integers(0, 300, (300_000, 1)) * 1.0
    found, rows = NearestNeighbors(algorithm=algorithm).fit(X).kneighbors(X[:50], 3)
    assert not found.any()
    assert_array_equal(rows, [np.flatnonzero(value == X)[:3] for value in X[:50, 0]])


def test_points_that_each_split_only_peels():
    for X in (np.eye(300), 1.5 ** np.arange(800.0)[:, None]):
        assert_array_equal(KDTree(X).query(X[::9], 3), nearest(distances(X[::9], X), 3))


def test_a_high_power_neither_overflows_nor_underflows(rng):
    X = rng.normal(size=(200, 3))
    expected = NearestNeighbors(p=60).fit(X).kneighbors()
    for scale in (2.0**40, 2.0**-40):
        for model, _ in every_way(X * scale, X, "minkowski", {"p": 60}):
            assert_array_equal(model.kneighbors()[1], expected[1])
            assert_allclose(model.kneighbors()[0] / scale, expected[0], rtol=1e-12)


def test_cosine_ties_between_multiples_and_between_orthogonal_rows():
    X = np.array([[0, 0, 0], [0, 0, 7], [3, 9, 0], [0, 0, 2], [1, 3, 0], [7, 21, 0]])
    for model, asked in every_way(X, X[[4, 0]], "cosine", {}):
        found, rows = model.kneighbors(asked, 6)
        assert_array_equal(found, [[0, 0, 0, 1, 1, 1], [1] * 6])
        assert_array_equal(rows, [[2, 4, 5, 0, 1, 3], range(6)])


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("hamming", {}),
        ("minkowski", {"p": 1, "w": [1, 2, 3]}),
        (lambda a, b, cap: min(abs(a - b).sum(), cap), {"cap": 3}),
    ],
)
def test_foreign_and_precomputed_metrics(metric, options, rng, monkeypatch):
    monkeypatch.setattr("fastml._space.search._CELLS_AT_ONCE", 500)
    X = sample(rng, "ties", 60, 3)
    matrix = cdist(X, X, metric, **options)
    model = NearestNeighbors(metric=metric, p=None, metric_params=options).fit(X)
    known = NearestNeighbors(metric="precomputed").fit(matrix)
    assert_array_equal(model.kneighbors(X), nearest(matrix, 5))
    assert_array_equal(known.kneighbors(matrix), nearest(matrix, 5))
    assert_array_equal(known.kneighbors(), model.kneighbors())
    assert_array_equal(model.radius_neighbors_graph(X, 0.7).toarray(), matrix <= 0.7)


def test_a_sparse_graph_of_precomputed_distances(rng):
    X = rng.normal(size=(80, 4))
    model = NearestNeighbors(metric="precomputed").fit(kneighbors_graph(X, 7, mode="distance", include_self=True))
    assert_array_equal(model.kneighbors(n_neighbors=6), NearestNeighbors().fit(X).kneighbors(n_neighbors=6))
    with pytest.raises(ValueError, match="7 neighbors per sample are required"):
        model.kneighbors(n_neighbors=7)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_graphs_are_scikit_learns(mode, include_self, rng):
    X, settings = rng.normal(size=(90, 3)), {"mode": mode, "include_self": include_self, "p": 1}
    assert_allclose(kneighbors_graph(X, 4, **settings).toarray(), theirs.kneighbors_graph(X, 4, **settings).toarray())
    expected = theirs.radius_neighbors_graph(X, 1.2, **settings)
    assert_allclose(radius_neighbors_graph(X, 1.2, **settings).toarray(), expected.toarray())


@pytest.mark.parametrize("cls", [KDTree, BallTree])
def test_the_trees_on_their_own(cls, rng):
    X, queries, radii = rng.normal(size=(500, 3)), rng.normal(size=(40, 3)), rng.random(40)
    matrix = distances(queries, X, "manhattan")
    saved = pickle.dumps(cls(X, leaf_size=70, p=1))
    assert b"fastml.neighbors._" not in saved
    tree = pickle.loads(saved)
    assert_array_equal(tree.query(queries, 4), nearest(matrix, 4))
    assert_array_equal(tree.query_radius(queries, radii, count_only=True), (matrix <= radii[:, None]).sum(axis=1))
    assert_array_equal(tree.two_point_correlation(queries, [0.5, 1]), [(matrix <= r).sum() for r in (0.5, 1)])
    for i, (rows, found) in enumerate(zip(*tree.query_radius(queries, radii, return_distance=True), strict=True)):
        assert_array_equal(found, np.sort(matrix[i, matrix[i] <= radii[i]]))
        assert_array_equal(found, matrix[i, rows])


@pytest.mark.parametrize("cls", [KDTree, BallTree])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
def test_counting_takes_whole_nodes_only_when_they_are_within(cls, metric, rng):
    tree, radii = cls(X := sample(rng, "tenths", 3000, 2), metric=metric), rng.integers(0, 15, 60) / 10
    assert tree.query_radius(X[:60], radii, count_only=True).tolist() == list(
        map(len, tree.query_radius(X[:60], radii))
    )


def test_more_neighbours_than_memory_holds_are_refused(rng, monkeypatch):
    monkeypatch.setattr("fastml._space.search.memory_limit", lambda: 10**6)
    with pytest.raises(MemoryError, match="smaller radius"):
        NearestNeighbors().fit(rng.random((2000, 2))).radius_neighbors(radius=2)


def test_auto_goes_by_the_data_and_not_by_its_width(rng):
    flat = rng.normal(size=(30_000, 2)) @ rng.normal(size=(2, 40))
    kinds = [NearestNeighbors().fit(X)._points.searcher.index for X in (flat, rng.normal(size=(30_000, 12)))]
    assert [type(index).__name__ for index in kinds] == ["Tree", "Sieve"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: NearestNeighbors(metric="haversine").fit(X[:, :2] * 50), "radians"),
        (lambda X: NearestNeighbors(metric="haversine").fit(X[:, :2]).kneighbors([[48.9, 2.4]]), "radians"),
        (lambda X: NearestNeighbors(metric="haversine").fit(X), "2 columns"),
        (lambda X: NearestNeighbors(metric="precomputed").fit(X), "square"),
        (lambda X: NearestNeighbors(metric="precomputed").fit(-X[:3]), "Negative"),
        (lambda X: NearestNeighbors(metric="mahalanobis").fit(X), "VI"),
        (lambda X: NearestNeighbors(metric_params={"q": 1}).fit(X), "no use for.*'q'"),
        (lambda X: NearestNeighbors(metric=lambda a, b: np.nan).fit(X).kneighbors(), "nan as a distance"),
        (lambda X: NearestNeighbors().fit(X * 1e200), "Rescale"),
        (lambda X: NearestNeighbors().fit(X * 1e-200), "Rescale"),
        (lambda X: NearestNeighbors().fit(X).kneighbors(X, 21), "n_neighbors <= n_samples_fit"),
        (lambda X: NearestNeighbors().fit(X).kneighbors(None, 20), "n_neighbors < n_samples_fit"),
        (lambda X: NearestNeighbors().fit(X).kneighbors(X, 2.5), "n_neighbors"),
        (lambda X: NearestNeighbors().fit(X).radius_neighbors(X, -1), "negative"),
        (lambda X: KDTree(X).query(X, 21), "at most"),
        (lambda X: KDTree(X).query(X[:, :2]), "2 columns"),
        (lambda X: KDTree(X).query_radius(X, [1, 2]), "one for each"),
        (lambda X: KDTree(pd.DataFrame(X)).query(pd.DataFrame(X)[[1, 0, 2]]), "1 is where 0 was"),
    ],
)
def test_mistakes_are_named(call, cause, rng):
    with pytest.raises(ValueError, match=cause):
        call(rng.random((20, 3)))


@pytest.mark.parametrize("metric", [*BIT_FOR_BIT, "cosine"])
@pytest.mark.parametrize(("kind", "dtype"), [(kind, "f8") for kind in KINDS] + [(KINDS[0], "f4")])
def test_few_wide_rows_give_the_same_bits_as_a_tree(metric, kind, dtype, rng):
    X = sample(rng, kind, 50, 1031).astype(dtype)
    X[5], X[9] = X[3], 0
    scan, tree = (NearestNeighbors(algorithm=name, metric=metric).fit(X[:43]) for name in ("brute", "kd_tree"))
    assert type(scan._points.searcher.index).__name__ == "WideScan"
    for queries in (None, X[:7], X[40:], X):
        assert_array_equal(scan.kneighbors(queries, 11), expected := tree.kneighbors(queries, 11))
        for k in (1, 11):
            assert_array_equal(scan.kneighbors(queries, k, return_distance=False), expected[1][:, :k])
        for found, wanted in zip(
            *(model.radius_neighbors(queries, expected[0][:, -1]) for model in (scan, tree)), strict=True
        ):
            assert_array_equal(np.concatenate(found), np.concatenate(wanted))


def test_wide_rows_that_differ_only_by_rounding_keep_their_order_without_distances(rng):
    row = rng.normal(size=1500)
    model = NearestNeighbors(algorithm="brute").fit([rng.permutation(row) for _ in range(60)])
    for k in (1, 5, 60):
        assert_array_equal(model.kneighbors([0 * row], k, return_distance=False), model.kneighbors([0 * row], k)[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
@pytest.mark.parametrize("dtype", ["u1", ">i4", "i8"])
def test_integers_are_searched_as_floats_and_saved_at_their_own_size(metric, dtype, rng):
    X = rng.integers(0, 250, (400, 60)).astype(dtype)[::2, ::2]
    loaded = pickle.loads(pickle.dumps(NearestNeighbors(metric=metric).fit(X)))
    expected = NearestNeighbors(metric=metric).fit(X.astype(float))
    assert loaded._points.values.itemsize == X.itemsize
    for model in (loaded, NearestNeighbors(metric=metric).fit(X), NearestNeighbors(metric=metric).fit(loaded)):
        assert_array_equal(model.kneighbors(), expected.kneighbors())
        assert_array_equal(model.kneighbors(X[:9]), expected.kneighbors(X[:9]))


def test_long_lists_within_a_radius_are_whole_and_outlive_the_search(rng):
    X = sample(rng, "tenths", 2500, 2)
    matrix, radii = distances(X[:300], X), rng.choice([0, 0.5, np.inf], 300)
    model = NearestNeighbors().fit(X)
    found, rows = map(list, model.radius_neighbors(X[:300], radii))
    edges = model.radius_neighbors_graph(X[:300], radii, "distance")
    ranked, order = nearest(matrix, len(X))
    is_near = ranked <= radii[:, None]
    assert_array_equal([np.concatenate(found), edges.data], [ranked[is_near]] * 2)
    assert_array_equal([np.concatenate(rows), edges.indices], [order[is_near]] * 2)
    assert_array_equal(np.diff(edges.indptr), is_near.sum(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_radius_that_takes_in_most_points_gives_what_a_tree_does(metric, rng):
    X = rng.normal(size=(400, 6))
    brute, tree = (NearestNeighbors(algorithm=name, metric=metric).fit(X) for name in ("brute", "kd_tree"))
    radius = np.median(brute.kneighbors(n_neighbors=399)[0])
    edges, expected = (model.radius_neighbors_graph(None, radius, "distance") for model in (brute, tree))
    assert_array_equal([edges.data, edges.indices], [expected.data, expected.indices])
    assert_array_equal(np.concatenate(brute.radius_neighbors(None, radius, False)), expected.indices)
