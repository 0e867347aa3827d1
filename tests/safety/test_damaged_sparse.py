"""SciPy builds a sparse matrix from any arrays. One whose indices are astray is refused before anything reads it."""

import numpy as np
import pytest
from scipy import sparse

from fastml import cluster, ensemble, manifold, metrics, neighbors, svm
from fastml.preprocessing import StandardScaler
from tests.discovery import make, public_classes
from tests.safety.trials import fit, labelled_problem, takes_sparse, uses

MODELS = [
    *(model for cls in public_classes() if takes_sparse(model := make(cls, n_estimators=2))),
    StandardScaler(with_mean=False),
    ensemble.BaggingClassifier(svm.LinearSVC(), n_estimators=2),
]


def damaged(X):
    for form, name, place, value in [
        ("csr", "indices", -1, X.shape[1]),
        ("csr", "indices", 0, -1),
        ("csr", "indptr", 1, 10**9),
        ("csr", "indptr", -1, 10**9),
        ("csc", "indices", -1, 10**9),
        ("coo", "row", 0, 10**9),
        ("bsr", "indices", 0, 10**6),
        ("lil", "rows", 0, [10**9] * np.count_nonzero(X[0])),
    ]:
        matrix = sparse.csr_array(X).asformat(form)
        getattr(matrix, name)[place] = value
        yield matrix
    short = sparse.csr_matrix(X)
    short.data = short.data[:3]
    yield short


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_estimators(model):
    X, y = labelled_problem(model, 40)
    fit(model, X, y)
    for matrix in damaged(X):
        for use in [lambda matrix=matrix: fit(model, matrix, y), *uses(model, matrix)]:
            with pytest.raises((ValueError, AttributeError), match=r"is damaged|has no attribute"):
                use()


@pytest.mark.parametrize(
    "call",
    [
        lambda bad, X: metrics.pairwise_distances(X, bad),
        lambda bad, X: metrics.pairwise_kernels(bad),
        lambda bad, X: metrics.pairwise_distances_argmin(bad, X),
        lambda bad, X: metrics.silhouette_score(bad, np.arange(12) % 2, sample_size=8),
        lambda bad, X: metrics.f1_score(bad, X, average="macro"),
        lambda bad, X: metrics.accuracy_score(X, bad),
        lambda bad, X: metrics.roc_auc_score(bad, X),
        lambda bad, X: manifold.trustworthiness(bad, X, n_neighbors=2),
        lambda bad, X: neighbors.kneighbors_graph(bad, 2),
        lambda bad, X: cluster.linkage(bad),
        lambda bad, X: cluster.KMeans(12, init=lambda *_, random_state: bad).fit(X),
        lambda bad, X: cluster.AgglomerativeClustering(connectivity=bad).fit(X),
        lambda bad, X: svm.SVR(kernel=lambda a, b: bad).fit(X, X[0]),
        lambda bad, X: ensemble.XGBRegressor().fit(X, X[0], eval_set=[(bad, X[0])]),
    ],
)
def test_functions_and_parameters(call, rng):
    X = (rng.random((12, 12)) < 0.5) * 1.0
    for matrix in damaged(X):
        with pytest.raises(ValueError, match="is damaged"):
            call(matrix, X)
