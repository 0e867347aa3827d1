import re
import runpy
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from tests.conftest import ROOT


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a script as the command line would, checks that it drew its picture, and returns what it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "--output", str(tmp_path), *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert pyplot.imread(tmp_path / f"{name}.png").std() > 0.05
        return capsys.readouterr().out

    pyplot.switch_backend("agg")
    yield run
    pyplot.close("all")


@pytest.fixture
def table(tmp_path, rng):
    group = rng.choice(3, 300, p=[0.45, 0.45, 0.1])
    table = pd.DataFrame(10 * np.eye(3)[group] + rng.normal(size=(300, 3)), columns=["a", "b", "$c$"])
    table["kind"] = np.where(group == 2, "odd", "usual")
    table.loc[0, ["a", "kind"]] = None
    table.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_a_tuned_threshold_finds_more_frauds(example):
    plain, _, tuned = map(float, re.findall(r"F1 ([\d.]+)", example("imbalanced_table")))
    assert tuned > max(plain, 0.4)


def test_the_saved_model_finds_a_users_rare_class(example, table, tmp_path):
    assert "of 299 rows are odd" in example("imbalanced_table", "--data", table, "--target", "kind")
    X = pd.read_csv(table).dropna()
    is_odd = X.pop("kind") == "odd"
    assert np.mean(joblib.load(tmp_path / "model.joblib").predict(X) == is_odd) > 0.98


def test_digits(example):
    assert float(re.search(r"accuracy ([\d.]+)", example("digits"))[1]) > 0.97


def test_exploring_finds_a_users_groups(example, table):
    assert "best with 3 clusters" in example("explore", "--data", table)
