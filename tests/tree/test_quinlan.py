import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fastml.tree import C45Classifier, ID3Classifier, entropy, export_text, gain_ratio, gini, information_gain
from tests.conftest import ROOT
from tests.reference import quinlan

pytestmark = pytest.mark.native
TENNIS = ROOT / "tests" / "data" / "play_tennis.csv"
SEEDS = pytest.mark.parametrize("seed", range(4))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_the_textbook_measures(read):
    table = read(TENNIS)
    assert (entropy(table["play"]), gini(table["play"])) == pytest.approx((0.9403, 0.4592), abs=1e-4)
    assert information_gain(table["outlook"], table["play"]) == pytest.approx(0.2467, abs=1e-4)
    assert gain_ratio(table["outlook"], table["play"]) == pytest.approx(0.1564, abs=1e-4)


def test_measures_at_the_edges():
    assert (entropy(["a"] * 3), gini([1]), gain_ratio([5, 5], [0, 1])) == (0, 0, 0)
    assert information_gain([None, np.nan, "x", "x"], [0, 0, 1, 1]) == pytest.approx(1)
    with pytest.raises(ValueError, match="inconsistent"):
        information_gain([1, 2, 3], [0, 1])


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])
def test_the_textbook_tree(cls):
    table = pd.read_csv(TENNIS)
    assert export_text(cls().fit(table.drop(columns="play"), table["play"])).splitlines() == [
        "|--- outlook = overcast",
        "|   |--- class: yes",
        "|--- outlook = rainy",
        "|   |--- windy = False",
        "|   |   |--- class: yes",
        "|   |--- windy = True",
        "|   |   |--- class: no",
        "|--- outlook = sunny",
        "|   |--- humidity = high",
        "|   |   |--- class: no",
        "|   |--- humidity = normal",
        "|   |   |--- class: yes",
    ]


def make_problem(seed, n_rows=400, *, numbers):
    """Three categorical columns and perhaps two numeric ones, with gaps, and as much again held out."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.integers(0, [3, 4, 5], (2 * n_rows, 3)), random.integers(0, 30, (2 * n_rows, 2))]) * 1.0
    y = np.digitize(X[:, 0] + X[:, 1] % 2 + X[:, 3] / 15 + random.normal(0, 0.5, len(X)), [2, 3])
    X = np.where(random.random(X.shape) < 0.08, np.nan, X)[:, : 5 if numbers else 3]
    frame = pd.DataFrame(X).astype(dict.fromkeys(range(3), "category"))
    return X, frame, y, random.uniform(0.7, 2, n_rows), slice(n_rows), slice(n_rows, None)


def grow_both(cls, seed, **parameters):
    X, frame, y, weights, train, held = make_problem(seed, numbers=cls is C45Classifier)
    model = cls(**parameters).fit(frame[train], y[train], weights)
    if cls is ID3Classifier:
        return model, quinlan.id3(X[train], y[train], weights, 3), X, frame, y, held
    return model, quinlan.c45(X[train], y[train], weights, 3, {0, 1, 2}), X, frame, y, held


def assert_same(model, root, X, frame):
    assert model.get_n_leaves() == root.n_leaves()
    assert_allclose(
        model.predict_proba(frame), quinlan.predict_proba(root, X, isinstance(model, C45Classifier)), atol=1e-12
    )


UNPRUNED = pytest.mark.parametrize(("cls", "parameters"), [(ID3Classifier, {}), (C45Classifier, {"confidence": None})])


@SEEDS
@UNPRUNED
def test_growth_equals_the_reference(cls, parameters, seed):
    model, root, X, frame, *_ = grow_both(cls, seed, **parameters)
    assert root.n_leaves() > 30
    assert_same(model, root, X, frame)


@SEEDS
@pytest.mark.parametrize("confidence", [0.25, 0.02])
def test_error_based_pruning_equals_the_reference(seed, confidence):
    model, root, X, frame, *_ = grow_both(C45Classifier, seed, confidence=confidence)
    quinlan.prune_by_confidence(root, confidence)
    assert_same(model, root, X, frame)


@SEEDS
@UNPRUNED
def test_reduced_error_pruning_equals_the_reference(cls, parameters, seed):
    model, root, X, frame, y, held = grow_both(cls, seed, **parameters)
    before = root.n_leaves()
    quinlan.prune_on(root, X[held], y[held], cls is C45Classifier)
    assert_same(model.prune(frame[held], y[held]), root, X, frame)
    assert root.n_leaves() < before == model.get_n_leaves()


@SEEDS
@UNPRUNED
def test_cost_complexity_pruning_equals_the_reference(cls, parameters, seed):
    model, root, X, frame, *_ = grow_both(cls, seed, ccp_alpha=0.006, **parameters)
    quinlan.prune_by_cost(root, 0.006)
    assert_same(model, root, X, frame)


@UNPRUNED
def test_limits_on_growth(cls, parameters):
    _, frame, y, *_ = make_problem(0, numbers=True)

    def grown(**limits):
        return cls(**parameters, **limits).fit(frame, y).tree_

    assert grown(max_depth=2).max_depth == 2
    assert 6 < grown(max_leaf_nodes=12).n_leaves <= 12
    assert grown(min_samples_leaf=15).n_node_samples.min() >= 15
    assert grown(min_weight_fraction_leaf=0.05).weighted_n_node_samples.min() >= 0.05 * len(y)
    tree = grown(min_samples_split=60)
    assert tree.n_node_samples[tree.feature >= 0].min() >= 60
    assert 1 < grown(min_impurity_decrease=0.02).n_leaves < grown(min_impurity_decrease=0.002).n_leaves


def test_id3_cuts_a_continuous_column_into_intervals():
    X = pd.DataFrame({"x": np.arange(90.0)})
    assert export_text(ID3Classifier(max_bins=3).fit(X, X["x"] // 30 == 1)).splitlines()[::2] == [
        "|--- x <= 29.50",
        "|--- 29.50 < x <= 59.50",
        "|--- x >  59.50",
    ]


def test_a_gap_passes_through_every_branch_of_c45():
    model = C45Classifier().fit([["a"]] * 30 + [["b"]] * 10, [0] * 30 + [1] * 10)
    assert_allclose(model.predict_proba([[None]]), [[0.75, 0.25]])
    assert model.decision_path([[None], ["b"]]).toarray().tolist() == [[1, 1, 1], [1, 0, 1]]
    assert model.apply([[None], ["b"]]).tolist() == [1, 2]
