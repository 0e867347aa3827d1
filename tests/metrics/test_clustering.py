import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as theirs

from fastml.metrics import adjusted_rand_score, silhouette_samples, silhouette_score

pytestmark = pytest.mark.native


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "canberra"])
@given(st.sampled_from([3, 50, 2300]), st.sampled_from([2, 5, 40]), st.sampled_from([np.asarray, sparse.csr_array]))
def test_silhouettes_are_scikit_learns(metric, n_rows, n_labels, hold):
    random = np.random.default_rng(0)
    X, labels = random.normal(size=(n_rows, 3)), np.append([0, 0, 1], random.integers(0, n_labels, n_rows - 3))
    matrix = cdist(X, X, metric) * (1 - np.eye(n_rows))
    expected = theirs.silhouette_samples(matrix, labels, metric="precomputed")
    assert_allclose(silhouette_samples(hold(X), labels.astype(str), metric=metric), expected, atol=1e-12)
    assert silhouette_score(matrix, labels, metric="precomputed") == pytest.approx(expected.mean())


def test_a_sample_estimates_the_score(rng):
    labels = rng.integers(0, 3, 4000)
    X = rng.normal(size=(4000, 2)) + 4 * labels[:, None]
    sampled = silhouette_score(X, labels, sample_size=800, random_state=0)
    assert 0 < abs(sampled - silhouette_score(X, labels)) < 0.02
    with pytest.raises(ValueError, match="Number of labels is 1"):
        silhouette_score(X, labels * 0)


@given(st.lists(st.tuples(st.integers(-1, 5), st.sampled_from("abcdefgh")), max_size=30))
def test_the_adjusted_rand_score_is_scikit_learns(pairs):
    first, second = [a for a, _ in pairs], [b for _, b in pairs]
    assert adjusted_rand_score(first, second) == pytest.approx(theirs.adjusted_rand_score(first, second))


def test_silhouettes_of_sparse_precomputed_distances(rng):
    X, labels = rng.integers(3, size=(50, 2)), rng.integers(3, size=50)
    distances = sparse.csc_array(cdist(X, X))
    assert_allclose(silhouette_samples(distances, labels, metric="precomputed"), theirs.silhouette_samples(X, labels))


def test_fractions_can_name_clusters():
    with pytest.warns(UserWarning, match="fractions"):
        assert adjusted_rand_score([0.5, 0.5, 0.7, 0.1], [1, 1, 0, 2]) == 1
