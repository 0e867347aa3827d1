"""Saved state with any one thing wrong is refused, or else is harmless: native code never follows it astray."""

import gzip
import pickle

import numpy as np
import pytest
from scipy import sparse

from fastml import cluster, decomposition, ensemble, linear_model, svm
from tests.discovery import make, problem
from tests.safety.trials import may_raise, quick_and_thorough, uses
from tests.saved.record import FOLDER

FILES = sorted(FOLDER.glob("format-*/*.pickle.gz"))


def load(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))[:2]


def restored(model, state):
    fresh = object.__new__(type(model))
    fresh.__setstate__(state)
    return fresh


def with_item(array, place, value):
    changed = array.copy()
    changed.flat[place] = value
    return changed


def damaged_arrays(array):
    yield from (array[:0], array[:-1], np.concatenate([array, array]), array[::-1], array[None])
    if array.ndim == 2:
        yield from (
            array[:, :0],
            array[:, :-1].copy(),
            np.hstack([array, array]),
            np.asfortranarray(array),
            array.ravel(),
        )
    if array.size and array.dtype.kind in "iu":
        wide = array.astype(np.int64)
        yield from (array.astype(float), array.astype(np.int8), 0 * array, with_item(wide, -1, 2**40))
        yield from (with_item(array, place, np.iinfo(array.dtype).max) for place in (0, array.size // 2))
        yield from (with_item(wide, array.size // 2, value).astype(array.dtype) for value in (-2, wide.max() + 1))
    if array.size and array.dtype.kind == "f":
        yield from (array.astype("f2"), array.astype("f4" if array.itemsize == 8 else "f8"), -array, 0 * array)
        yield from (with_item(array, array.size // 2, value) for value in (np.nan, np.inf, np.finfo(array.dtype).max))


def damaged(value):
    """Versions of a value in which one thing, at any depth, is changed."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            if key != "n_iter_":  # more is only slower
                yield from (value | {key: version} for version in damaged(item))
    elif isinstance(value, list | tuple):
        yield from (value[:-1], value + value)
        for index, item in enumerate(value[:3]):
            yield from (type(value)([*value[:index], version, *value[index + 1 :]]) for version in damaged(item))
    elif isinstance(value, np.ndarray):
        yield from damaged_arrays(value)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | np.integer):
        yield from (-1, 0, value - 1, value + 1, 2**40)
    elif isinstance(value, float):
        yield from (-1.0, 0.0, np.nan, np.inf)
    elif isinstance(value, str):
        yield from ("number", "codes", "precomputed", "haversine")


@quick_and_thorough("most", 8, None)
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name[:-10])
def test_damage_is_refused_or_harmless(path, most, rng):
    model, X = load(path)
    with np.errstate(all="ignore"):
        states, many = list(damaged(model.__getstate__())), np.tile(X, (25, 1))
    for index in rng.permutation(len(states))[:most]:
        loaded = None
        with may_raise(ValueError, MemoryError):
            loaded = restored(model, states[index])
        for use in uses(loaded, many if index % 2 else X):  # many rows take other kernels
            with may_raise(Exception):
                use()
    assert isinstance(restored(model, model.__getstate__()), type(model))


@pytest.mark.parametrize(
    ("name", "keys", "spoil"),
    [
        ("C45Classifier", ["_nodes", "feature"], lambda feature: with_item(feature, 0, 4)),
        ("C45Classifier", ["_nodes", "n_children"], lambda counts: np.roll(counts, 1)),
        ("ID3Classifier", ["_branching", "starts"], lambda starts: starts + 1),
        ("DecisionTreeClassifier", ["_trees", "n_columns"], lambda count: count + 1),
        ("DecisionTreeClassifier", ["_schema", "kinds"], lambda kinds: {}),
        ("RandomForestRegressor", ["_details", "impurity"], lambda impurity: impurity[1:]),
        ("RandomForestRegressor", ["_draws", "chances"], lambda chances: np.ones(3)),
        ("XGBRegressor", ["_default_trees"], lambda count: count + 1),
        ("XGBClassifier-linear", ["_coefficients"], lambda coefficients: coefficients[1:]),
        ("ForestImputer", ["_donors", "leaves"], lambda leaves: leaves + 1000),
        ("SVC", ["_expansion", "coefs"], lambda coefs: coefs[:, 1:]),
        ("SVR", ["_expansion", "points"], lambda points: points[:, 1:].copy()),
        ("KNeighborsClassifier", ["_labels"], lambda labels: labels + 1),
        ("KNeighborsClassifier-sparse", ["_points", "values", "shape"], lambda shape: (shape[0], 2)),
        ("KNeighborsRegressor", ["_targets"], lambda targets: targets[1:]),
        ("KDTree", ["_points", "leaf_size"], lambda size: 0),
        ("DBSCAN", ["n_features_in_"], lambda count: count + 1),
        ("TSNE", ["_map", "positions"], lambda positions: positions[1:]),
    ],
)
def test_the_error_says_that_the_model_is_damaged(name, keys, spoil):
    model, _ = load(FOLDER / "format-1" / f"{name}.pickle.gz")
    holder = state = model.__getstate__()
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = spoil(holder[keys[-1]])
    with pytest.raises(ValueError, match=f"saved {type(model).__name__} is damaged"):
        restored(model, state)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(X * (X > 18))], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("cls", "name", "spoil"),
    [
        (linear_model.Ridge, "coef_", np.s_[1:]),
        (linear_model.LogisticRegression, "coef_", np.s_[:, 1:]),
        (cluster.KMeans, "cluster_centers_", np.s_[:, 1:]),
        (cluster.KMeans, "cluster_centers_", np.s_[:0]),
        (decomposition.PCA, "mean_", np.s_[1:]),
        (svm.SVC, "classes_", np.s_[[0, 1, 2, 2]]),
    ],
)
def test_a_fitted_attribute_set_to_the_wrong_shape_is_refused(cls, name, spoil, form):
    model = make(cls)
    X, y = problem(model, n_rows=300)
    setattr(model, name, getattr(model.fit(X, y), name)[spoil])
    with pytest.raises(ValueError, match=r"do not fit|shape"):
        next(uses(model, form(X)))()


def test_starting_scores_for_too_few_rows_are_refused():
    model = make(ensemble.GradientBoostingRegressor, init=linear_model.Ridge())
    X, y = problem(model)
    model.fit(X, y).init_.predict = lambda X: np.zeros(3)
    with pytest.raises(ValueError, match="do not fit the rows"):
        model.predict(X)
