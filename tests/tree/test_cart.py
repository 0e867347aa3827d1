"""CART equals scikit-learn's tree wherever splits are not tied."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import tree as sklearn_tree

from fastml import tree as our_tree
from fastml.ensemble import RandomForestRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from tests.reference import quinlan

pytestmark = pytest.mark.native

# scikit-learn would split a pure node whose impurity is rounding error.
ALWAYS = {"min_samples_leaf": 10, "max_depth": 6, "min_impurity_decrease": 1e-9}
# (criterion, outputs, classes)
TASKS = [("gini", 1, 2), ("gini", 1, 5), ("gini", 2, 3), ("entropy", 1, 2), ("log_loss", 1, 11), ("entropy", 2, 3)]
TASKS += [(criterion, outputs, 0) for criterion in ("squared_error", "absolute_error", "poisson") for outputs in (1, 3)]


def make_problem(n_outputs, n_classes, n_rows=1500, seed=0):
    """Columns of many, some and few values. Weights that are all different keep splits from tying."""
    random = np.random.default_rng(seed)
    X = (random.normal(size=(n_rows, 4)) * [1e4, 1e3, 30, 1]).round()
    signal = X / X.std(axis=0) @ random.normal(size=(4, n_outputs)) + random.normal(size=(n_rows, n_outputs))
    y = np.exp(signal / 3) if not n_classes else (signal.argsort(0).argsort(0) * n_classes // n_rows)
    return X, y[:, 0] if n_outputs == 1 else y, random.uniform(0.5, 2, n_rows)


def fit_both(task, X, y, weights, **limits):
    name = "DecisionTreeClassifier" if task[2] else "DecisionTreeRegressor"
    return [
        getattr(module, name)(criterion=task[0], random_state=0, **limits).fit(X, y, weights)
        for module in (our_tree, sklearn_tree)
    ]


def assert_same_tree(ours, theirs, X):
    for name in ("children_left", "children_right", "feature", "n_node_samples", "n_classes", "max_depth", "n_leaves"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name)
    for name in ("value", "impurity", "weighted_n_node_samples"):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-10, err_msg=name)
    assert_allclose(ours.tree_.threshold, theirs.tree_.threshold, rtol=1e-7, atol=1e-30)  # theirs are float32 midpoints
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0


@pytest.mark.parametrize("task", TASKS, ids=str)
def test_each_criterion(task):
    X, y, weights = make_problem(*task[1:])
    assert_same_tree(
        *fit_both(task, X, y, weights, min_samples_leaf=12, min_samples_split=50, min_impurity_decrease=1e-9), X
    )


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"min_samples_split": 0.1},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.004},
        {"ccp_alpha": 0.004},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", [TASKS[0], TASKS[4], TASKS[6]], ids=str)
def test_each_limit(task, limits):
    X, y, weights = make_problem(*task[1:])
    assert_same_tree(*fit_both(task, X, y, weights, **ALWAYS | limits), X)


@pytest.mark.parametrize("task", [TASKS[1], TASKS[6]], ids=str)
def test_best_first_growth(task):
    X, y, weights = make_problem(*task[1:])
    ours, theirs = fit_both(task, X, y, weights, max_leaf_nodes=17)
    assert ours.get_n_leaves() == 17
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("task", [TASKS[0], TASKS[1], TASKS[3], TASKS[6], TASKS[7]], ids=str)
def test_gaps_learn_their_side(task, rng):
    X, y, weights = make_problem(*task[1:])
    X[(rng.random(X.shape) < 0.1) | (X > [1.5e4, 1e9, 50, 9])] = np.nan
    ours, theirs = fit_both(task, X, y, weights, **ALWAYS)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(np.sort(ours.tree_.impurity), np.sort(theirs.tree_.impurity), atol=1e-10)


@pytest.mark.parametrize("task", [TASKS[0], TASKS[4], TASKS[7], TASKS[8]], ids=str)
def test_thin_sparse_columns(task, rng):
    X = rng.integers(-20, 20, (3000, 30)) * (rng.random((3000, 30)) < 0.06) * 1.0
    signal = X @ rng.normal(size=(30, task[1])) + rng.normal(size=(3000, task[1]))
    y = (signal.argsort(0).argsort(0) * task[2] // 3000 if task[2] else signal).squeeze()
    X = sparse.csr_array(X)
    ours, theirs = fit_both(
        task, X, y, rng.uniform(0.5, 2, 3000), max_depth=7, min_samples_leaf=8, min_impurity_decrease=1e-9
    )
    assert_allclose(ours.predict(X), theirs.predict(X))


def make_wide_rows(rng, n_rows=300, n_columns=400):
    """Columns from full to empty, with ties, both signs and gaps. The last is stored in every row of one group."""
    X = rng.integers(-9, 12, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 2 / np.arange(1, n_columns + 1))
    X = np.where((X == 11) & (np.arange(n_columns) % 2 == 1), np.nan, X)
    X[: n_rows // 10, -1] = rng.integers(1, 3, n_rows // 10)
    return X, np.nansum(X[:, :50], axis=1) + 40 * (X[:, -1] > 0) + rng.normal(size=n_rows)


@pytest.mark.parametrize("options", [{}, {"splitter": "random"}, {"max_features": 30, "max_leaf_nodes": 90}], ids=str)
@pytest.mark.parametrize("task", [TASKS[0], TASKS[4], TASKS[6], TASKS[8]], ids=str)
def test_wide_sparse_rows_grow_the_tree_of_dense_ones(task, options, rng):
    X, y = make_wide_rows(rng)
    y, weights = y.argsort().argsort() * task[2] // len(y) if task[2] else y, rng.integers(1, 4, len(y))
    model = (DecisionTreeClassifier if task[2] else DecisionTreeRegressor)(criterion=task[0], random_state=0, **options)
    trees = [model.fit(rows, y, weights).tree_ for rows in (X, sparse.csr_array(X))]
    assert_array_equal(trees[0].feature, trees[1].feature)
    assert_array_equal(trees[0].threshold, trees[1].threshold)


def test_columns_that_a_sparse_node_lacks_use_up_its_draws():
    X = sparse.csr_array(([1.0] * 5, ([0, 1, 2, 0, 3], [0, 0, 0, 1, 2])), (40, 150))
    y = np.arange(40) < 3
    stumps = [DecisionTreeClassifier(max_features=30, max_depth=1, random_state=seed) for seed in range(300)]
    wins = sum(stump.fit(X, y).tree_.feature[0] == 0 for stump in stumps)
    chance = 30 / 150 + stats.hypergeom(150, 3, 30).pmf(0) / 3  # it is drawn, or is the first to vary after the draws
    assert stats.binomtest(wins, 300, chance).pvalue > 0.01


@pytest.mark.parametrize("max_features", [None, "sqrt"])
def test_sparse_trees_do_not_depend_on_threads(max_features, rng, monkeypatch):
    monkeypatch.setattr("fastml._base.threads._usable_cores", lambda: 2)
    X, y = sparse.random_array((2500, 2000), density=0.02, format="csr", rng=rng), rng.integers(0, 2, 2500)
    models = [DecisionTreeClassifier(max_features=max_features, n_jobs=n, random_state=0) for n in (1, 2)]
    assert_array_equal(*(model.fit(X, y).tree_.feature for model in models))


def test_a_large_tree_on_several_threads(monkeypatch):
    monkeypatch.setattr("fastml._base.threads._usable_cores", lambda: 3)
    X, y, weights = make_problem(1, 0, n_rows=60_000)
    ours = DecisionTreeRegressor(min_samples_leaf=100, n_jobs=3).fit(X, y, weights)
    assert_same_tree(ours, sklearn_tree.DecisionTreeRegressor(min_samples_leaf=100).fit(X, y, weights), X)


@given(seed=st.integers(0, 10**6), n_rows=st.integers(1, 400), spread=st.sampled_from([1, 1e-3, 1e-12]))
def test_a_full_tree_fits_any_distinct_rows(seed, n_rows, spread):
    random = np.random.default_rng(seed)
    X, y = 1 + spread * random.permutation(n_rows).reshape(-1, 1) * random.choice([-1, 1]), random.normal(size=n_rows)
    assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_splits_that_gain_nothing_still_solve_parity():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


def test_max_features_draws_at_each_node():
    X, y, _ = make_problem(1, 2)
    roots = [DecisionTreeClassifier(max_features=1, random_state=seed).fit(X, y).tree_.feature for seed in range(40)]
    assert {features[0] for features in roots} == {0, 1, 2, 3}
    assert set(roots[0]) == {-2, 0, 1, 2, 3}
    counts = [
        DecisionTreeClassifier(max_features=m).fit(np.tile(X, 5), y).max_features_ for m in ("sqrt", "log2", 0.5, 7)
    ]
    assert counts == [4, 4, 10, 7]


def test_max_bins_picks_the_column_coarsely_and_cuts_it_exactly():
    row = np.arange(1024.0)
    X, y = np.column_stack([row, (row > 350) ^ (row % 100 == 0)]), row > 350
    assert DecisionTreeClassifier(max_bins=4).fit(X[:, :1], y).tree_.threshold[0] == pytest.approx(350.5)
    assert [DecisionTreeClassifier(max_bins=bins).fit(X, y).tree_.feature[0] for bins in (4, None)] == [1, 0]


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
def test_one_split_finds_the_best_subset_of_categories(criterion, rng):
    codes = rng.integers(0, 7, 1000)
    y = rng.normal(size=7)[codes] + rng.normal(size=1000)
    y, cls = (y, DecisionTreeRegressor) if criterion == "squared_error" else (y > 0, DecisionTreeClassifier)

    def impurity(X):
        tree = cls(criterion=criterion, max_depth=1).fit(X, y).tree_
        return tree.impurity[1:] @ tree.weighted_n_node_samples[1:]

    best = min(
        impurity(np.isin(codes, subset)[:, None]) for size in (1, 2, 3) for subset in combinations(range(7), size)
    )
    assert impurity(pd.DataFrame({"c": pd.Categorical(np.where(codes == 3, np.nan, codes))})) == pytest.approx(best)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), DecisionTreeRegressor(criterion="absolute_error")])
def test_categories_decide_many_classes_and_medians(model):
    X, y = pd.DataFrame({"c": [f"c{code}" for code in range(40)] * 3}), np.arange(120) % 40 % 12
    assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize("task", [TASKS[1], TASKS[6], TASKS[8]], ids=str)
def test_the_cost_complexity_path(task):
    X, y, weights = make_problem(*task[1:])
    models = fit_both(task, X, y, weights, min_samples_leaf=20, min_impurity_decrease=1e-9)
    ours, theirs = (model.cost_complexity_pruning_path(X, y, weights) for model in models)
    assert_allclose([ours.ccp_alphas, ours.impurities], [theirs.ccp_alphas, theirs.impurities], atol=1e-12)
    leaves = [models[0].set_params(ccp_alpha=alpha).fit(X, y, weights).get_n_leaves() for alpha in ours.ccp_alphas]
    assert (np.diff(leaves) < 0).all()
    assert leaves[-1] == 1


def test_reduced_error_pruning_equals_the_reference():
    X, y, weights = make_problem(1, 3)
    model = DecisionTreeClassifier(random_state=0).fit(X[:1000], y[:1000], weights[:1000])
    root = quinlan.from_sklearn(model.tree_)
    quinlan.prune_on(root, X[1000:], y[1000:], spread=False)
    pruned = pickle.loads(pickle.dumps(model.prune(X[1000:], y[1000:])))
    assert pruned.get_n_leaves() == root.n_leaves() < model.get_n_leaves()
    assert_allclose(pruned.predict_proba(X), quinlan.predict_proba(root, X, spread=False))


def test_pruning_a_regression_tree_on_categories(rng):
    X = pd.DataFrame({"c": rng.choice(list("abcdef"), 900), "noise": rng.choice(list("uvwxyz"), 900)})
    y = X["c"].isin(["b", "e"]) * 3 + rng.normal(size=900)
    model = DecisionTreeRegressor().fit(X[:600], y[:600])
    pruned = model.prune(X[600:], y[600:])
    assert pruned.score(X[600:], y[600:]) > model.score(X[600:], y[600:])
    assert pruned.prune(X[600:], y[600:]).get_n_leaves() == pruned.get_n_leaves() < model.get_n_leaves()
    assert "c in {b, e}" in export_text(pruned)


def test_a_tree_100_000_levels_deep():
    """Growing one takes billions of steps, so this one is written by hand."""
    depth = 100_000
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    store, chain = model._trees, np.arange(depth + 1.0)
    feature = np.r_[0, np.tile([-1, 0], depth - 1), -1, -1]
    model._trees = store.of(
        **{name: getattr(store, name) for name in ("category_sets", "base", "n_categories")},
        roots=[0, len(feature)],
        feature=feature,
        threshold=chain[:-1] + 0.5,
        missing_left=np.zeros(depth),
        gain=np.ones(depth),
        value_row=chain,
        cover=np.ones(depth + 1),
        value=chain[:, None],
    )
    model._details = type(model._details)(np.ones(depth + 1), np.zeros(depth + 1), np.zeros((0, 1)))
    model = pickle.loads(pickle.dumps(model))
    assert model.get_depth() == model.tree_.max_depth == depth
    assert model.predict([[7], [depth]]).tolist() == [7, depth]
    assert model.decision_path([[depth]]).nnz == depth + 1
    assert model.prune([[depth]], [depth]).get_depth() > depth - 3
    assert f"truncated branch of depth {depth - 10}" in export_text(model)


def test_growing_a_chain_needs_no_stack(run_python):
    script = """
        import threading, numpy as np
        from fastml.tree import DecisionTreeClassifier

        X = np.arange(10_000).reshape(-1, 1)
        threading.stack_size(256 * 1024)
        threading.Thread(target=lambda: print(DecisionTreeClassifier(n_jobs=1).fit(X, X[:, 0] % 2).get_depth())).start()
    """
    assert run_python(script) == "9999"


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [(task[0], task[2]) for task in TASKS if task[1] == 1 and task[2] < 3]
)
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 12}])
def test_monotonic_constraints_give_scikit_learns_tree(criterion, n_classes, limits, rng):
    X = rng.random((600, 3)).astype("f4")
    y = np.exp(np.sin(6 * X).sum(axis=1) / 2 + X[:, 0] - X[:, 1] + rng.normal(0, 0.3, 600))
    y, weights = y > 1 if n_classes else y, rng.uniform(1, 2, 600)
    name, method = ("DecisionTreeClassifier", "predict_proba") if n_classes else ("DecisionTreeRegressor", "predict")
    settings = ALWAYS | limits | {"criterion": criterion, "monotonic_cst": [1, -1, 0], "max_depth": 4}
    ours, theirs = (getattr(module, name)(**settings).fit(X, y, weights) for module in (our_tree, sklearn_tree))
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-12)


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), DecisionTreeRegressor(ccp_alpha=1e-4), RandomForestRegressor(3, max_features=2)]
)
def test_monotonic_constraints_hold_on_a_raw_table_for_any_threads(model, rng, monkeypatch):
    monkeypatch.setattr("fastml._base.threads._usable_cores", lambda: 2)
    numbers = rng.random((20_000, 3))
    y = np.sin(9 * numbers).sum(axis=1) + numbers[:, 0] + rng.normal(size=len(numbers))
    X = pd.DataFrame(np.where(numbers < 0.1, np.nan, numbers), columns=["up", "down", "free"])
    X["kind"] = np.where(y > 1, "a", rng.choice(["a", "b", "c"], len(y)))
    model.set_params(monotonic_cst={"up": 1, "down": -1}, random_state=0)
    assert_array_equal(*(model.set_params(n_jobs=n_jobs).fit(X, y).predict(X) for n_jobs in (1, 2)))
    for column, sign in model.monotonic_cst.items():
        steps = sign * np.diff([model.predict(X[:300].assign(**{column: at})) for at in np.linspace(0, 1, 15)], axis=0)
        assert steps.min() >= 0
        assert steps.max() > 0


@pytest.mark.parametrize(
    ("constraints", "y", "cause"),
    [([1, 0], [0, 1, 2], "single output"), ([1], [0, 1, 1], "each of the 2"), ([0, 1], [0, 1, 1], "no order")],
)
def test_monotonic_constraints_that_mean_nothing_are_refused(constraints, y, cause):
    with pytest.raises(ValueError, match=f"monotonic_cst.*{cause}"):
        DecisionTreeClassifier(monotonic_cst=constraints).fit(pd.DataFrame({"n": [1, 2, 3], "c": list("abc")}), y)


def test_the_methods_of_tree_match_scikit_learns_and_outlive_a_refit(rng):
    X, y = rng.random((200, 2)).astype("f4"), rng.random(200)
    model = DecisionTreeRegressor(**ALWAYS).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    ours, theirs = model.tree_, sklearn_tree.DecisionTreeRegressor(**ALWAYS).fit(X, y).tree_
    model.fit(X, y[::-1])
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_array_equal(ours.compute_node_depths(), theirs.compute_node_depths())


@pytest.mark.parametrize("holder", [np.asarray, np.float32, pd.DataFrame])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_ranking_node_by_node_grows_the_same_tree(rng, holder, splitter):
    X = rng.integers(-50, 50, (150, 400)) / 4
    X[rng.random(X.shape) < 0.02 * (np.arange(400) % 2)] = np.nan
    y = np.nansum(X[:, :20], axis=1)
    model = DecisionTreeRegressor(splitter=splitter, max_features=9, max_leaf_nodes=60, random_state=0)
    expected = model.fit(sparse.csc_array(X), y).tree_  # a sparse matrix is always ranked first
    expected_text = export_text(model, feature_names=list(map(str, range(400))))
    assert_array_equal(model.fit(holder(X), y).tree_.threshold, expected.threshold)
    assert export_text(model, feature_names=list(map(str, range(400)))) == expected_text
    X[7, 300] = np.inf
    with pytest.raises(ValueError, match="300"):
        model.fit(holder(X), y)


def test_random_thresholds_are_spread_evenly_over_the_range():
    X, y = [[2.0], [3.0], [12.0]], [0, 1, 5]
    stumps = [DecisionTreeRegressor(splitter="random", max_depth=1, random_state=seed) for seed in range(200)]
    thresholds = [stump.fit(X, y).tree_.threshold[0] for stump in stumps]
    assert stats.kstest(thresholds, stats.uniform(2, 10).cdf).pvalue > 0.01


@pytest.mark.parametrize(("criterion", "n_outputs", "n_classes"), TASKS[1::2])
def test_random_splits_part_the_rows_as_they_predict(rng, criterion, n_outputs, n_classes):
    X = np.c_[rng.normal(size=(400, 2)), 1e9 + rng.random(400), rng.integers(0, 3, 400)]
    X[::5, 1] = np.nan
    y = rng.integers(1, 1 + (n_classes or 9), (400, n_outputs))
    cls = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = cls(criterion=criterion, splitter="random", random_state=0)
    assert_allclose(model.fit(X, y).predict(X).reshape(y.shape), y)
    tree = model.set_params(min_samples_leaf=5).fit(X, y).tree_
    assert_array_equal(model.decision_path(X).toarray().sum(axis=0), tree.n_node_samples)
    assert tree.n_node_samples.min() >= 5


def test_random_splits_do_not_depend_on_threads(rng):
    X = rng.normal(size=(20_000, 8))
    models = [DecisionTreeRegressor(splitter="random", max_depth=5, n_jobs=n, random_state=0) for n in (1, 2)]
    assert_array_equal(*(model.fit(X, X.sum(axis=1)).tree_.threshold for model in models))
