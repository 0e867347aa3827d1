import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as theirs
from sklearn.exceptions import DataConversionWarning

from fastml.metrics import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    pairwise_kernels,
)
from tests.reference.distances import KINDS, METRICS, distances, sample

pytestmark = pytest.mark.native
sizes = st.sampled_from([1, 5, 6, 7, 33, 64, 65, 200])
widths = st.sampled_from([1, 2, 3, 16, 50, 1000])
dtypes = st.sampled_from(["f4", "f8"])
holders = st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])


@pytest.mark.parametrize(("metric", "options"), METRICS)
@given(st.sampled_from(KINDS), sizes, sizes | st.none(), widths, dtypes, holders, holders)
def test_distances_equal_their_definitions(metric, options, kind, n_rows, n_points, width, dtype, hold, hold_points):
    random, width = np.random.default_rng(0), 2 if metric == "haversine" else min(width, 30_000 // n_rows)
    X, Y = (sample(random, kind, count or 1, width) for count in (n_rows, n_points))
    X, Y = ((np.sin(rows) if metric == "haversine" else rows).astype(dtype) for rows in (X, Y))
    found = pairwise_distances(hold(X), n_points and hold_points(Y), metric, **options)
    expected = distances(X, Y if n_points else X, metric, **options)
    if not n_points:
        np.fill_diagonal(expected, 0)
        assert_array_equal(found, found.T)
    rounding = 2e-5 if dtype == "f4" else 1e-11
    assert found.dtype == dtype
    assert_allclose(found, expected.astype(dtype), rounding, rounding if metric in ("cosine", "haversine") else 0)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("linear", {}),
        ("poly", {}),
        ("polynomial", {"degree": 2.5, "coef0": 90, "gamma": 0.1}),
        ("rbf", {}),
        ("rbf", {"gamma": 30}),
        ("laplacian", {}),
        ("sigmoid", {}),
        ("sigmoid", {"gamma": 0.02, "coef0": 0}),
        ("cosine", {}),
    ],
)
@given(st.sampled_from(["normal", "thin"]), sizes, sizes | st.none(), widths, dtypes, holders)
def test_kernels_match_scikit_learn(metric, options, kind, n_rows, n_points, width, dtype, hold):
    random = np.random.default_rng(0)
    X, Y = (sample(random, kind, count or 1, min(width, 70)).astype(dtype) for count in (n_rows, n_points))
    expected = theirs.pairwise_kernels(X.astype(float), n_points and Y.astype(float), metric, **options)
    found = pairwise_kernels(hold(X), n_points and hold(Y), metric, **options)
    rounding = 1e-5 if dtype == "f4" else 1e-12
    assert found.dtype == dtype
    assert_allclose(found, expected, rounding, rounding * max(1, abs(expected).max()))


def test_small_values_of_kernels_keep_their_digits():
    x = np.geomspace(1e-12, 30, 400)[:, None]
    for dtype, rounding in (("f8", 2e-14), ("f4", 1e-6)):
        held, one = x.astype(dtype), np.ones((1, 1), dtype)
        assert_allclose(pairwise_kernels(held, one, "sigmoid", coef0=0), np.tanh(held.astype(float)), rounding)
        assert_allclose(pairwise_kernels(held, one * 0, "laplacian"), np.exp(-held.astype(float)), rounding)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_near_duplicates_keep_their_distance(hold):
    X = np.zeros((2, 40), "f4")
    X[:, 0] = 10_000, 10_001
    assert_array_equal(pairwise_distances(hold(X)), [[0, 1], [1, 0]])
    Y = np.pad([[1, 0], [1, 1e-9]], [(0, 0), (0, 38)])
    assert pairwise_distances(hold(Y), metric="cosine")[0, 1] == pytest.approx(5e-19, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "metric", ["hamming", "seuclidean", "mahalanobis", "correlation", lambda a, b: abs(a - b).max()]
)
def test_foreign_metrics(metric, rng):
    X = rng.normal(size=(20, 4)).round(1)
    assert_allclose(pairwise_distances(X, metric=metric), theirs.pairwise_distances(X, metric=metric), atol=1e-14)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_argmin_takes_the_first_of_the_nearest(axis, metric, rng):
    X, Y = sample(rng, "ties", 600, 3), sample(rng, "ties", 45, 3)
    matrix = distances(X, Y, metric)
    rows, found = pairwise_distances_argmin_min(X, Y, axis=axis, metric=metric)
    assert_array_equal([rows, found], [matrix.argmin(axis), matrix.min(axis)])
    assert_array_equal(pairwise_distances_argmin(X, Y, axis=axis, metric=metric), rows)


def test_a_matrix_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*blocks"):
        pairwise_distances(np.zeros((1_000_000, 1)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: pairwise_distances(X, X[:, :2]), "Incompatible dimension"),
        (lambda X: pairwise_distances(X, X * [1, np.nan, 1]), "Y contains NaN.*column 1"),
        (lambda X: pairwise_distances(pd.DataFrame(X), pd.DataFrame(X)[[1, 0, 2]]), "1 is where 0 was"),
        (lambda X: pairwise_distances(X, metric="nearby"), "metric"),
        (lambda X: pairwise_distances(X, p=3), "no use for"),
        (lambda X: pairwise_distances(X, ensure_all_finite="no"), "ensure_all_finite"),
        (lambda X: pairwise_distances(X[:, :2] * 90, metric="haversine"), "radians"),
        (lambda X: pairwise_kernels(X, metric="rbf", degree=2), "no use for.*degree"),
        (lambda X: pairwise_kernels(X, metric="rbf", gamma=-1), "gamma"),
    ],
)
def test_mistakes_are_named(call, cause, rng):
    with pytest.raises(ValueError, match=cause):
        call(rng.random((20, 3)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize(("dtype", "rounding"), [("f4", 2e-5), ("f8", 1e-11)])
def test_wide_rows_even_where_they_share_memory(metric, dtype, rounding, rng):
    X = rng.normal(size=(203, 1031)).astype(dtype)
    expected = cdist(X, X, metric.replace("manhattan", "cityblock"))
    for rows, columns in [np.s_[:, :], np.s_[:9, :], np.s_[:, :9], np.s_[1:, :130]]:
        assert_allclose(pairwise_distances(X[rows], X[columns], metric), expected[rows, columns], rounding, 1e-14)
    assert_allclose(found := pairwise_distances(X, metric=metric), expected, rounding, 1e-14)
    assert_array_equal(found, found.T)


def test_correlation_is_undefined_only_for_a_constant_row(rng):
    X = rng.normal(size=(20, 7)) + 1e3
    X[3] = 2
    assert_allclose(pairwise_distances(X[:8], X[2:], "correlation"), cdist(X[:8], X[2:], "correlation"), atol=1e-12)


@pytest.mark.parametrize("metric", ["jaccard", "dice", "yule"])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_a_boolean_metric_warns_of_other_values(metric, hold):
    counts = np.array([[0, 2, 1, 0], [1, 0, 1, 0], [0, 0, -1, 0.5]])
    expected = pairwise_distances(hold(counts != 0), hold(1.0 * (counts != 0)), metric)
    with pytest.warns(DataConversionWarning, match="Y has values other than 0 and 1.*read as true or false"):
        assert_array_equal(pairwise_distances(hold(counts != 0), hold(counts), metric), expected)
    with pytest.warns(DataConversionWarning, match=metric):
        pairwise_distances_argmin(hold(counts), hold(counts != 0), metric=metric)
