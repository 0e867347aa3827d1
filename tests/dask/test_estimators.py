import gc
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import futures_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastml.dask
from fastml.dask._estimators import _LAZY
from tests.discovery import make, output, problem

CLASSES = [getattr(fastml.dask, name) for name in fastml.dask.__all__]
EXACT = [cls for cls in CLASSES if "Forest" not in cls.__name__]
UNEVEN = [0, 7, 7, 150, 151, 330]


def pair(cls, **parameters):
    """With a start that does not depend on who holds the rows."""
    model = make(cls, n_clusters=3, init=np.eye(3, 5) * 10, tol=1e-10, **parameters)
    return model, model.to_local()


def weighted(model, weights):
    return {} if isinstance(model, fastml.dask.PCA) else {"sample_weight": weights}


def assert_same(model, local, X):
    if has_trees := hasattr(model, "apply"):
        assert_array_equal(model.apply(X), local.apply(X))
    assert_allclose(output(model, X), output(local, X), rtol=0, atol=1e-12 if has_trees else 1e-7)


@pytest.mark.parametrize("cls", EXACT)
def test_matches_one_machine_on_sorted_rows_in_uneven_partitions(place, rng, cls):
    model, local = pair(cls)
    X, y = problem(model, 400)
    X, y, weights = X[y.argsort()], np.sort(y), rng.integers(0, 4, 400)
    weights[:7] = 0
    model.fit(place(X, UNEVEN), da.from_array(y, 90), **weighted(model, weights))
    assert_same(model, local.fit(X, y, **weighted(model, weights)), X)
    assert model.get_params().keys() == local.get_params().keys()
    assert model.n_jobs is None


@pytest.mark.parametrize("cls", CLASSES)
def test_without_a_client_fits_predicts_and_scores(rng, cls):
    model, local = pair(cls)
    X, y = problem(model, 400)
    kept, weights = (X[:, 2] > 3) & (np.arange(400) // 100 != 1), rng.integers(0, 3, 400)
    unknown, X, y = da.from_array(X, (100, 2))[da.from_array(kept, 100)], X[kept], y[kept]
    assert_same(model.fit(unknown, da.from_array(y, 70)), local.fit(X, y), X)
    for method in [name for name in _LAZY if hasattr(model, name)]:
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
            lazy = getattr(model, method)(unknown)
        expected = getattr(local, method)(X)
        assert (lazy.npartitions, lazy.dtype, lazy.shape[1:]) == (4, expected.dtype, expected.shape[1:])
        assert_allclose(lazy.compute(), expected, atol=1e-10)
    weights = weighted(model, weights[kept])
    assert model.score(unknown, da.from_array(y, 70), **weights) == pytest.approx(local.score(X, y, **weights), 1e-12)


@pytest.mark.parametrize("cls", [fastml.dask.XGBClassifier, fastml.dask.RandomForestClassifier])
def test_tables_with_categories_that_some_partitions_lack(client, rng, cls):
    table = pd.DataFrame({"size": rng.integers(0, 9, 600), "colour": rng.choice(["red", "green", "blue"], 600)})
    table["kind"] = pd.Series(rng.choice(["b", "c", None], 600)).where(table.index < 550, "a")
    table["y"] = np.where((table["size"] > 4) ^ (table.colour == "red"), "yes", "no")
    lazy = dd.from_pandas(table, npartitions=6).astype({"kind": "category"})
    lazy, table = lazy[lazy["size"] > 0], table[table["size"] > 0]
    model, local = pair(cls, n_estimators=20)
    model.fit(lazy.drop(columns="y"), lazy.y)
    assert_array_equal(model.predict(lazy.drop(columns="y")).compute(), table.y)
    assert model.score(lazy.drop(columns="y"), lazy.y) == 1
    assert model.feature_names_in_.tolist() == ["size", "colour", "kind"]
    if cls is fastml.dask.XGBClassifier:
        assert_same(model, local.fit(table.drop(columns="y"), table.y), table.drop(columns="y"))


@pytest.mark.parametrize("holders", [[0], [2], [0, 1, 2]])
def test_early_stopping_wherever_the_evaluation_rows_are(place, rng, holders):
    model, local = pair(fastml.dask.XGBRegressor, n_estimators=40, learning_rate=0.8, early_stopping_rounds=2)
    (X, y), (X_eval, y_eval) = problem(model, 300), problem(model, 60, seed=1)
    margin, extras = rng.normal(size=300), {"sample_weight_eval_set": [np.r_[rng.integers(0, 3, 59), 0]]}
    model.fit(
        place(X, [100], [0, 1]),
        y,
        base_margin=da.from_array(margin, 70),
        eval_set=[(place(X_eval, [20, 30], holders), y_eval)],
        **extras,
    )
    local.fit(X, y, base_margin=margin, eval_set=[(X_eval, y_eval)], **extras)
    assert model.best_iteration == local.best_iteration < 30
    assert_allclose(model.evals_result_["validation_0"]["rmse"], local.evals_result_["validation_0"]["rmse"])
    lazy = model.predict(da.from_array(X, (80, 5)), base_margin=da.from_array(margin, 70))
    assert_array_equal(lazy.compute(), local.predict(X, base_margin=margin))


def test_boosting_continues_from_a_file(place, tmp_path):
    model, local = pair(fastml.dask.XGBRegressor)
    X, y = problem(model)
    local.fit(X, y).save_model(path := tmp_path / "model.json")
    assert_same(model.fit(place(X, [50, 90]), y, xgb_model=path), local.fit(X, y, xgb_model=path), X)


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_kmeans_labels_every_row_and_saves_none(place, rng, seed):
    X = rng.normal(size=(300, 2)) + np.repeat([0, 50, 100], 100)[:, None]
    model = fastml.dask.KMeans(3, random_state=seed)
    labels = model.fit_predict(place(X, [100, 200])).compute()
    assert sorted(labels[::100]) == [0, 1, 2]
    assert_array_equal(labels, np.repeat(labels[::100], 100))
    assert model.random_state is seed
    assert not hasattr(model.to_local(), "labels_")
    assert not hasattr(pickle.loads(pickle.dumps(model)), "labels_")


def test_a_prediction_keeps_its_persisted_input(client, rng):
    X = rng.normal(size=(60, 2))
    model = fastml.dask.PCA().fit(X)
    lazy = model.transform((da.from_array(X, (20, 2)) + 0).persist())
    gc.collect()
    assert len(futures_of(lazy)) == 3
    assert_allclose(lazy.compute(), model.transform(X))


def test_a_pipeline_stays_lazy(place):
    pipeline = make_pipeline(fastml.dask.PCA(3), fastml.dask.LinearRegression())
    X, y = problem(pipeline)
    lazy = pipeline.fit(place(X, [50, 90]), y).predict(place(X, [70]))
    assert_allclose(lazy.compute(), clone(pipeline).fit(X, y).predict(X), atol=1e-9)


def test_sparse_blocks_and_several_targets(client):
    model, local = pair(fastml.dask.XGBRegressor)
    X, y = problem(model)
    lazy, y = da.from_array(X, (40, 5)).map_blocks(sparse.csr_matrix), np.c_[y, np.full(len(y), 0.1)]
    assert_same(model.fit(lazy, y), local.fit(X, y), X)
    assert model.score(lazy, y) == pytest.approx(local.score(X, y))


def test_bad_input_names_its_cause(place):
    model = fastml.dask.LinearRegression()
    X, y = problem(model)
    with pytest.raises(NotFittedError):
        model.predict(place(X, [50]))
    with pytest.raises(ValueError, match="200 rows, and y has 199"):
        model.fit(place(X, [50]), place(y[1:], [50]))
    with pytest.raises(ValueError, match="no rows"):
        model.fit(place(X[:0], [0]), y[:0])
    with pytest.raises(ValueError, match="zero for every row"):
        model.fit(place(X, [50]), y, 0 * y)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(place(X, [50, 90]), y)


def test_local_models_load_without_dask(run_python, place, tmp_path):
    models = [make(cls) for cls in CLASSES]
    for model in models:
        X, y = problem(model)
        model.fit(place(X, [70, 140]), y > 0 if is_classifier(model) else y)
    (tmp_path / "models").write_bytes(pickle.dumps([model.to_local() for model in models]))
    printed = run_python(f"""
        import pickle, sys
        sys.modules["dask"] = sys.modules["distributed"] = None
        import fastml
        print([model.n_features_in_ for model in pickle.load(open({str(tmp_path / "models")!r}, "rb"))])
        try:
            fastml.dask
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith(f"{[5] * 8}\nfastml.dask needs dask and distributed")
