import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as theirs

from fastml.metrics import DistanceMetric, pairwise

OF_TWO_SETS = [name for name in pairwise.__all__ if not name.startswith("pairwise_")]


@pytest.mark.parametrize("name", OF_TWO_SETS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_each_function_agrees_with_scikit_learn(name, dtype, hold, rng):
    shape = (2, 40, 2 if "haversine" in name else 70)
    X, Y = (rng.random(shape) * (rng.random(shape) < 0.08)).astype(dtype)
    found = getattr(pairwise, name)(hold(X), hold(Y))
    assert found.dtype == dtype
    assert_allclose(found, getattr(theirs, name)(X.astype(float), Y.astype(float)), 2e-5, 1e-6)


@pytest.mark.parametrize("name", ["linear_kernel", "cosine_similarity"])
def test_products_can_stay_sparse(name, rng):
    X = sparse.csr_matrix(sparse.random_array((30, 50), density=0.05, rng=rng))
    found = getattr(pairwise, name)(X, dense_output=False)
    assert isinstance(found, sparse.csr_matrix)
    assert_allclose(found.toarray(), getattr(theirs, name)(X))


@pytest.mark.native
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_sparse_against_dense_rows_keeps_near_duplicates(metric, rng):
    X = sparse.random_array((45, 200), density=0.05, rng=rng, format="csr")
    Y = X[:19].toarray() + 1e-5 * rng.random((19, 200))
    expected = pairwise.pairwise_distances(X.toarray(), Y, metric)
    assert_allclose(pairwise.pairwise_distances(X, Y, metric), expected, 1e-9)
    assert_allclose(pairwise.pairwise_distances(Y, X, metric), expected.T, 1e-9)
    assert_array_equal(pairwise.pairwise_distances_argmin(X[:19], Y, metric=metric), np.arange(19))


@pytest.mark.parametrize("gap", [np.nan, -1])
def test_gaps_are_left_out_of_nan_euclidean(gap, rng):
    X = np.where(rng.random((50, 3)) < 0.4, gap, rng.integers(0, 9, (50, 3)))
    expected = theirs.nan_euclidean_distances(X, missing_values=gap)
    assert np.isnan(expected).any()
    far = np.where(gap == X, gap, X + 1e9)
    assert_allclose(pairwise.nan_euclidean_distances(far, missing_values=gap), expected)


def test_values_that_are_not_finite_pass_only_when_allowed():
    X = np.array([[0, np.nan], [1, 2], [1, 3]])
    assert_array_equal(
        pairwise.pairwise_distances(X, X[1:], "hamming", ensure_all_finite="allow-nan"), cdist(X, X[1:], "hamming")
    )
    assert pairwise.pairwise_distances(X, metric=lambda a, b: np.nansum(a * b), ensure_all_finite=False)[1, 2] == 7
    for metric in ("hamming", "nan_euclidean", np.dot):
        with pytest.raises(ValueError, match="infinity"):
            pairwise.pairwise_distances([[np.inf, 0]], metric=metric, ensure_all_finite="allow-nan")


@pytest.mark.parametrize("rows", [["a", "ab", "abc"], [[1], [1, 2], [1, 2, 3]], [{1}, {1, 2}, {1, 2, 3}]])
def test_a_function_takes_rows_of_anything(rows):
    found = pairwise.pairwise_distances(rows, rows[:2], lambda a, b: abs(len(a) - len(b)))
    assert found.tolist() == [[0, 1], [1, 0], [2, 1]]


def test_a_function_takes_tables():
    table = pd.DataFrame({"flag": [True, False], "size": [1.0, 2], "name": ["x", "y"]})
    assert pairwise.pairwise_distances(table, metric=lambda a, b: sum(a != b))[0, 1] == 3
    assert pairwise.pairwise_distances(table[["flag", "size"]], metric=lambda a, b: a.dtype == float).all()
    with pytest.raises(ValueError, match="same columns"):
        pairwise.pairwise_distances(table, table.iloc[:, ::-1], lambda a, b: 0)


def test_a_function_gets_booleans_as_they_are():
    assert_array_equal(pairwise.pairwise_kernels(np.eye(2, dtype=bool), metric=lambda a, b: sum(a & b)), np.eye(2))


@pytest.mark.parametrize("metric", ["cosine", "seuclidean", "nan_euclidean", np.dot])
def test_chunks_make_up_the_matrix(metric, rng):
    X = rng.random((30, 3))
    chunks = list(pairwise.pairwise_distances_chunked(X, metric=metric, working_memory=8 * 30 * 7 / 2**20))
    assert [len(chunk) for chunk in chunks] == [7, 7, 7, 7, 2]
    assert_allclose(np.vstack(chunks), pairwise.pairwise_distances(X, metric=metric))
    with pytest.raises(ValueError, match="1 items for a block of 30"):
        next(pairwise.pairwise_distances_chunked(X, reduce_func=lambda block, first: block[:1]))


def test_very_long_float32_rows_keep_their_distance():
    X = np.zeros((1, 1_000_000), np.float32)
    assert_allclose(pairwise.euclidean_distances(X, X + np.float32(0.1)), 100, 1e-6)


def test_a_distance_metric_measures_and_reduces(rng):
    X, metric = rng.random((9, 2)), DistanceMetric.get_metric("minkowski", p=3, w=[1, 2])
    distances = metric.pairwise(X)
    assert_allclose(distances, cdist(X, X, "minkowski", p=3, w=[1, 2]))
    assert_allclose(metric.dist_to_rdist(distances), distances**3)
    assert_allclose(metric.rdist_to_dist(distances**3), distances)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: pairwise.chi2_kernel(X, -X), "Y holds -"),
        (lambda X: pairwise.paired_distances(X, X[:1]), "partner"),
        (lambda X: pairwise.paired_distances(X, X, metric="hamming"), "hamming"),
        (lambda X: pairwise.euclidean_distances(X, Y_norm_squared=[1]), "Y_norm_squared"),
        (lambda X: pairwise.pairwise_distances(X, metric="seuclidean", V=[1]), "3 columns"),
        (lambda X: DistanceMetric.get_metric("minkowski", w=[1, -1]), "none negative"),
    ],
)
def test_mistakes_are_named(call, cause, rng):
    with pytest.raises(ValueError, match=cause):
        call(rng.random((20, 3)))
