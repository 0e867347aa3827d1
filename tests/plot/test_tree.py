import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier as TheirTree

from fastml.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier, XGBRegressor
from fastml.plot import plot_tree
from fastml.tree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, export_text


def captions(ax):
    return [text.get_text() for text in ax.texts]


@pytest.fixture
def table(rng):
    X = pd.DataFrame({"size": rng.normal(size=300), "town": rng.choice(["a", "b", "c", None], 300)})
    return X, np.where((X["size"] > 0.5) | (X["town"] == "b"), "yes", "no")


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_the_boxes_hold_the_rules_of_export_text(cls, table, ax):
    tree = cls(max_depth=2).fit(*table)
    assert plot_tree(tree, max_depth=None, max_branches=None, node_ids=True, precision=2, ax=ax) is ax
    boxes = sorted(captions(ax), key=lambda text: int(re.search(r"#(\d+)", text)[1]))
    rules = [" ".join(line.split("--- ")[1].split()) for line in export_text(tree).splitlines() if "class:" not in line]
    assert [box.split("\nclass")[0].replace("\n", " ") for box in boxes[1:]] == rules
    assert [int(re.search(r"(\d+) row", box)[1]) for box in boxes] == tree.tree_.n_node_samples.tolist()


@pytest.mark.parametrize("own_figure", [True, False])
def test_a_deep_tree_is_cut_short_and_its_boxes_stay_apart(own_figure, rng, ax):
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a long name, " * 12, "$x_$"])
    tree = DecisionTreeRegressor().fit(X, X.sum(axis=1))
    ax = plot_tree(tree, ax=None if own_figure else ax)
    ax.figure.draw_without_rendering()
    frames = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(frames, 2))
    assert all(ax.figure.bbox.contains(*corner) for frame in frames for corner in frame.corners())
    assert sum(map(int, re.findall(r"(\d+) leaves", " ".join(captions(ax))))) == tree.get_n_leaves()


def test_a_wide_split_shows_its_heaviest_branches(ax):
    towns = np.repeat(np.arange(30), np.arange(1, 31))
    plot_tree(ID3Classifier().fit(pd.DataFrame({"town": towns.astype(str)}), towns % 2), max_branches=2, ax=ax)
    assert {text.split("\n")[0] for text in captions(ax)[1:]} == {"town = 28", "town = 29", "… 28 more"}


def test_a_boosted_trees_leaves_are_what_it_adds(table, ax):
    X, y = table
    model = XGBRegressor(n_estimators=3, max_depth=2).fit(X, (y == "yes") * 10.0)
    added = model.predict(X, iteration_range=(0, 3)) - model.predict(X, iteration_range=(0, 2))
    text = " ".join(captions(plot_tree(model, 2, precision=5, ax=ax)))
    shown = sorted(map(float, re.findall(r"leaf: (\S+)", text)))
    assert shown == pytest.approx(np.unique(added.round(5)), abs=2e-5)
    assert "town" in text


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3),
        AdaBoostClassifier(n_estimators=3),
        AdaBoostClassifier(C45Classifier(), n_estimators=3),
        BaggingClassifier(n_estimators=3, max_features=2),
        BaggingClassifier(C45Classifier(), n_estimators=3, max_features=2),
    ],
)
def test_a_member_speaks_of_the_ensembles_columns_and_classes(model, rng, ax):
    X = np.c_[np.zeros((100, 2)), rng.normal(size=100)]
    model.set_params(random_state=0).fit(X, np.where(X[:, 2] > 0, "up", "down"))
    index = next(index for index, member in enumerate(model.estimators_) if member.get_depth())
    assert re.match(r"feature_2 > \S+\nclass: up", captions(plot_tree(model, index, ax=ax))[2])
    renamed = plot_tree(model, index, feature_names=list("abc"), class_names=["D", "U"], ax=ax)
    assert re.match(r"c > \S+\nclass: U", captions(renamed)[-1])


def test_a_lone_leaf_with_impurity_and_proportion(ax):
    plot_tree(DecisionTreeClassifier().fit([[0]] * 4, [0, 1, 1, 1]), impurity=True, proportion=True, ax=ax)
    assert captions(ax) == ["class: 1 (75%)\n100.0% of rows, impurity 0.375"]


def test_what_is_refused(table):
    forest = RandomForestClassifier(2).fit(*table)
    for index in (None, 2):
        with pytest.raises(ValueError, match="from 0 to 1"):
            plot_tree(forest, index)
    with pytest.raises(ValueError, match="feature_names must have 2"):
        plot_tree(forest, 0, feature_names=["a"])
    with pytest.raises(ValueError, match="'label' parameter"):
        plot_tree(forest, 0, label="root")
    with pytest.raises(TypeError, match="one of fastml's trees"):
        plot_tree(TheirTree().fit([[0], [1]], [0, 1]))
    with pytest.raises(ValueError, match="not fitted"):
        plot_tree(ID3Classifier())
