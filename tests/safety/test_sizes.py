"""Sizes past 32-bit indices work, or are refused at once. Broadcast and empty inputs cost no memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastml import cluster, ensemble, linear_model, metrics, neighbors
from fastml.preprocessing import MinMaxScaler
from tests.discovery import make, public_classes
from tests.safety.trials import fit, labelled_problem, uses

every = pytest.mark.parametrize("cls", public_classes(), ids=lambda cls: cls.__name__)


def ones(*shape, dtype=float):
    return np.broadcast_to(np.ones((), dtype), shape)


def too_large(size):
    entries = sparse.csr_array((40, 5))
    entries.data, entries.indices, entries.indptr = ones(size), ones(size, dtype=int), np.arange(41) * size // 40
    return [ones(size, 5), ones(40, size), sparse.coo_array((size, 5)), sparse.csr_array((40, size)), entries]


@every
def test_too_many_rows_columns_or_entries_are_refused(cls):
    model = make(cls, n_estimators=2)
    X, y = labelled_problem(model, 40)
    fit(model, X, y)
    for X in too_large(2**31) + too_large(2**32):
        for use in [lambda X=X: fit(model, X, y if X.shape[0] == 40 else ones(X.shape[0])), *uses(model, X)]:
            with pytest.raises((ValueError, AttributeError), match=r"the limit is 2,147,483,647|has no attribute"):
                use()


@pytest.mark.parametrize("size", [2**31, 2**32])
@pytest.mark.parametrize(
    "score",
    [
        metrics.accuracy_score,
        metrics.adjusted_rand_score,
        metrics.confusion_matrix,
        metrics.log_loss,
        metrics.r2_score,
        metrics.roc_auc_score,
        metrics.roc_curve,
    ],
)
def test_too_many_rows_to_score_are_refused(score, size):
    with pytest.raises(ValueError, match="the limit is 2,147,483,647"):
        score(ones(size), ones(size))


@pytest.mark.parametrize(
    "call",
    [
        lambda: linear_model.Ridge().fit(ones(2**22, 2**22), ones(2**22)),
        lambda: cluster.KMeans().fit(ones(2**22, 2**22, dtype="u1")),
        lambda: metrics.pairwise_distances(sparse.csr_array((2**21, 3))),
    ],
)
def test_a_copy_that_cannot_fit_is_refused(call):
    with pytest.raises(MemoryError):
        call()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "model",
    [
        make(ensemble.XGBRegressor, n_estimators=1),
        make(ensemble.GradientBoostingRegressor, n_estimators=1),
        make(ensemble.RandomForestRegressor, n_estimators=1, bootstrap=False),
        linear_model.Ridge(),
        linear_model.Lasso(alpha=1e-3),
        neighbors.KNeighborsRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_sparse_matrix_of_over_four_billion_cells(model):
    size = 2**16 + 100
    rows = np.arange(size - 5000, size)
    X = sparse.csr_array((np.ones(len(rows)), (rows, np.full(len(rows), size - 1))), (size, size))
    y = X.sum(axis=1)
    first, last = model.fit(X, y).predict(X[[0, size - 1]])
    assert last - first > 0.25


@pytest.mark.thorough
def test_a_dense_array_of_over_four_billion_cells():
    X = np.zeros((2**22 + 1, 2**10), np.float32)  # pages that are only read take no memory
    X[-1, -1] = 3
    assert MinMaxScaler().fit(X).data_max_[-1] == 3
    model = linear_model.LinearRegression(fit_intercept=False).fit(X[-2:], [0, 6])
    assert_allclose(model.predict(X)[-2:], [0, 6], atol=1e-5)
