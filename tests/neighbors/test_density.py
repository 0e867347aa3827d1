import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import neighbors as theirs

from fastml.neighbors import BallTree, KDTree

KERNELS = ["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_weighted_density_matches_scikit_learn(kernel, metric, rng):
    X, queries, weights = rng.random((300, 3)), rng.random((40, 3)), rng.random(300)
    expected = theirs.KDTree(X, 300, metric, weights).kernel_density(queries, 0.4, kernel)
    assert_allclose(BallTree(X, 30, metric, weights).kernel_density(queries, 0.4, kernel), expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_in_the_plane_has_an_integral_of_one(kernel):
    radii = (np.arange(3000) + 0.5) / 200
    heights = KDTree([[0, 0]]).kernel_density(np.column_stack([radii, 0 * radii]), 0.5, kernel)
    assert_allclose(2 * np.pi * radii @ heights / 200, 1, rtol=1e-4)


def test_the_log_density_far_away_does_not_underflow():
    tree = KDTree([[0.0]])
    assert_allclose(tree.kernel_density([[100]], 1, return_log=True), -5000 - np.log(2 * np.pi) / 2)
    assert tree.kernel_density([[1]], 1, "tophat", return_log=True) == -np.inf
