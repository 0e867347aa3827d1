"""Boosting on rows that are spread over peers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastml._base.peer_quantiles import shared_quantiles
from fastml._native.trees.refits import weighted_quantile
from fastml.ensemble import XGBClassifier, XGBRegressor
from tests.peers import fit_together, run_together

CUTS = [1, 200, 1100]


@pytest.fixture(scope="module")
def data():
    """Sorted by the target, so that peers lack classes and categories, and bundle their columns differently."""
    random = np.random.default_rng(0)
    numbers = random.integers(0, 90, (1500, 3)) / 7
    level = random.integers(0, 30, 1500)
    y = np.sin(numbers[:, 0]) + numbers[:, 1] / 5 + level % 3 + random.normal(size=1500) / 3
    frame = pd.DataFrame(numbers, columns=list("abc")).assign(
        level=[f"l{k}" for k in level],
        late=np.where(y > 2, level % 2, np.nan),
        note=np.where(y > 3, "high", None),
        **{f"flag{k}": (level == k) | ((y > 3) & (level == k + 1)) for k in range(20)},
    )
    order = y.argsort()
    return frame.iloc[order], y[order], random.uniform(0.5, 2, 1500)


def assert_same_trees(models, expected):
    for model in models:
        for name in ("feature", "threshold", "missing_left", "category_sets"):
            assert_array_equal(getattr(model._trees, name), getattr(expected._trees, name))
        assert_allclose(model._trees.value, expected._trees.value, atol=1e-10)
        assert_allclose(model._trees.base, expected._trees.base, atol=1e-10)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 9, "colsample_bytree": 0.8, "colsample_bynode": 0.8},
        {"grow_policy": "lossguide", "max_leaves": 9, "monotone_constraints": {"b": 1}},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.5], "max_depth": 3},
        {"objective": "reg:pseudohubererror", "huber_slope": 0.2, "max_depth": 3},
        {"objective": lambda y, raw: (raw - y, np.ones(len(y)))},
    ],
)
def test_regression_grows_the_same_trees(data, parameters):
    model = XGBRegressor(n_estimators=3, **parameters)
    assert_same_trees(fit_together(model, CUTS, *data), clone(model).fit(*data))


@pytest.mark.parametrize("edges", [[3], [1, 2, 3]])
def test_classification_grows_the_same_trees(data, edges):
    X, y, _ = data
    labels = np.array(list("zbac"))[np.digitize(y, edges)]
    model = XGBClassifier(n_estimators=4, class_weight="balanced")
    models, alone = fit_together(model, CUTS, X, labels), clone(model).fit(X, labels)
    assert_same_trees(models, alone)
    assert_array_equal(models[0].predict(X), alone.predict(X))


def test_sparse_rows_grow_the_same_trees(rng):
    X = sparse.random_array(
        (600, 80), density=0.03, rng=rng, format="csr", data_sampler=lambda size: rng.integers(-3, 4, size)
    )
    y = X @ rng.normal(size=80)
    assert_same_trees(
        fit_together(XGBRegressor(n_estimators=4), [5, 300], X, y), XGBRegressor(n_estimators=4).fit(X, y)
    )


@pytest.mark.parametrize("method", ["hist", "approx"])
def test_merged_summaries_give_even_bins(rng, method):
    x = np.sort(np.where(rng.random(30_000) < 0.3, 1, rng.lognormal(size=30_000)))
    model = XGBClassifier(n_estimators=1, max_depth=0, max_bin=16, min_child_weight=0, tree_method=method)
    model = fit_together(model, [10, 3000], x[:, None], rng.random(len(x)) < np.linspace(0, 1, len(x)))[0]
    sizes = np.bincount(np.searchsorted(np.sort(model._trees.threshold), x[x != 1]))
    assert sizes.max() < 2.2 * 21_000 / 15
    assert len(sizes) >= 14


@pytest.mark.parametrize("metrics", [["auc", "aucpr", "error", "rmse", "logloss"]])
def test_early_stopping_follows_all_the_held_out_rows(data, metrics):
    X, y, weights = data
    labels, model = y > 2, XGBClassifier(early_stopping_rounds=2, eval_metric=metrics, learning_rate=1)

    def fit(rows):
        train, test = rows[::2], rows[1::2]
        held = {"eval_set": [(X.iloc[test], labels[test])], "sample_weight_eval_set": [weights[test]]}
        return clone(model).fit(X.iloc[train], labels[train], **held)

    shares = np.split(np.arange(len(y)), [200, 1100])
    together, alone = run_together(lambda rank: fit(shares[rank]), 3)[0], fit(np.arange(len(y)))
    assert together.best_iteration == alone.best_iteration
    for name, values in alone.evals_result()["validation_0"].items():
        assert_allclose(together.evals_result()["validation_0"][name], values, atol=1e-4 if "auc" in name else 1e-10)


def test_shared_quantiles_are_exact(rng):
    groups = [
        (rng.normal(size=size).round(digits), rng.integers(1, 3, size) * 1.0)
        for size, digits in [(9000, 9), (500, 0), (2, 9)]
    ]
    for quantile in (0.01, 0.5):
        found = run_together(lambda rank: shared_quantiles([(v[rank::3], w[rank::3]) for v, w in groups], quantile), 3)  # noqa: B023
        assert_array_equal(found[1], [weighted_quantile(*group, quantile) for group in groups])


def test_what_peers_cannot_agree_on_is_refused(data):
    X, y, _ = data
    with pytest.raises(ValueError, match="A distributed fit needs"):
        fit_together(XGBRegressor(tree_method="exact"), CUTS, X, y)
    with pytest.raises(ValueError, match="'x' holds number and text in different partitions"):
        run_together(lambda rank: XGBRegressor().fit(pd.DataFrame({"x": [[1, 2], ["a", "b"]][rank]}), [1, 2]), 2)
