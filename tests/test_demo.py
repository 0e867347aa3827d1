import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.conftest import ROOT


def demo(*arguments):
    return subprocess.run([sys.executable, "-m", "examples.demo", *arguments], capture_output=True, text=True, cwd=ROOT)


@pytest.fixture
def houses(tmp_path, rng):
    table = pd.DataFrame({"area": rng.uniform(30, 200, 500), "town": rng.choice(["east", "west", None], 500)})
    table["price"] = (table["area"] * np.where(table["town"] == "east", 2, 1)).mask(table.index < 4)
    table.to_csv(tmp_path / "houses.csv", index=False)
    return str(tmp_path / "houses.csv")


def test_the_default_data():
    assert float(re.search(r"accuracy ([\d.]+)", demo().stdout)[1]) > 0.93


def test_a_users_file(houses):
    printed = demo("--data", houses, "--target", "price").stdout
    assert "leaving out 4 rows" in printed
    assert float(re.search(r"R² ([\d.]+)", printed)[1]) > 0.98


def test_a_wrong_target_lists_the_columns(houses):
    assert "['area', 'town', 'price']. Got 'cost'" in demo("--data", houses, "--target", "cost").stderr
