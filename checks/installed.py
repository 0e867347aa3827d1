"""Tries an installed fastml. installs.py runs this in each fresh environment, from a scratch folder."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml import _native, cluster, decomposition, ensemble, linear_model, manifold, neighbors, svm

ROOT = Path(__file__).resolve().parent.parent
INSTALLED = Path(fastml.__file__).parent


def check_files() -> None:
    assert not INSTALLED.is_relative_to(ROOT), "this is the checkout, not an installed copy"
    for file in [ROOT / "fastml/py.typed", *ROOT.glob("fastml/**/*.pyi")]:
        assert (INSTALLED / file.relative_to(ROOT / "fastml")).exists(), f"{file.name} was not installed"
    for source in ROOT.glob("csrc/*/*.pyx"):
        import_module(f"{_native.__name__}.{source.parent.name}.{source.stem}")


def check_readme_example() -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "plan": rng.choice(["free", "paid", None], 1000),
            "joined": pd.date_range("2020-01-01", periods=1000),
            "visits": rng.poisson(5, 1000),
        }
    )
    table["churned"] = (table["plan"] == "free") & (table["visits"] < 6)
    table.to_csv("customers.csv", index=False)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    exec(example, names := {})
    assert names["model"].score(names["X"], names["y"]) > 0.99


def check_other_families() -> None:
    X, y = make_blobs(300, n_features=20, centers=3, random_state=0)
    for model in (ensemble.RandomForestClassifier(10), linear_model.LogisticRegression(), svm.SVC()):
        assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95, model
    for model in (cluster.KMeans(3, random_state=0), cluster.DBSCAN(eps=9), cluster.AgglomerativeClustering(3)):
        assert adjusted_rand_score(y, model.fit_predict(X)) > 0.95, model
    for model in (decomposition.PCA(2), manifold.TSNE(random_state=0)):
        points = model.fit_transform(X)
        assert neighbors.KNeighborsClassifier().fit(points, y).score(points, y) > 0.95, model


if __name__ == "__main__":
    check_files()
    check_readme_example()
    check_other_families()
    fastml.show_config()
