import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

from fastml import tree as our_tree
from fastml.tree import DecisionTreeClassifier, export_text


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize(
    "options", [{}, {"max_depth": 1}, {"show_weights": True, "spacing": 2, "decimals": 3}], ids=str
)
def test_plain_numbers_read_as_in_scikit_learn(rng, name, options):
    X = rng.integers(0, 50, (500, 2))
    y = (X @ [1, 2] + rng.normal(0, 9, 500)) // 50 + 10
    ours, theirs = (
        module.export_text(getattr(module, name)(max_depth=4, min_samples_leaf=20).fit(X, y), **options)
        for module in (our_tree, sklearn_tree)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("values", "conditions"),
    [
        (pd.to_datetime(["2024-03-01", "2024-03-03"]), ["x <= 2024-03-02", "x >  2024-03-02"]),
        (pd.to_timedelta([10, 30], "min"), ["x <= 0:20:00", "x >  0:20:00"]),
        (pd.to_timedelta([-2, -1], "h"), ["x <= -1:30:00", "x >  -1:30:00"]),
        ([False, True], ["x = False", "x = True"]),
        ([1e-9, 3e-9], ["x <= 2.00e-09", "x >  2.00e-09"]),
        ([-1, 1], ["x <= 0.00", "x >  0.00"]),
        ([1, None], ["x is not missing", "x is missing"]),
        ([1, 5, None], ["x <= 3.00", "x >  3.00 or missing"]),
        (["$a", "b\nc", "東京"], ["x = $a", "x in {'b\\nc', 東京}"]),
    ],
)
def test_conditions_are_in_the_tables_own_terms(values, conditions):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), np.arange(len(values)) > 0)
    assert [line.removeprefix("|--- ") for line in export_text(model).splitlines()[::2]] == conditions


def test_given_names():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    text = export_text(model, feature_names=["size"], class_names=["small", "large"])
    assert text.splitlines()[:2] == ["|--- size <= 0.50", "|   |--- class: small"]
    with pytest.raises(ValueError, match="feature_names"):
        export_text(model, feature_names=["a", "b"])
