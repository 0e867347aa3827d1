import copy
import json
import os
import pickle
import random as builtin_random
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastml.ensemble import XGBClassifier, XGBRegressor

VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
pytestmark = [
    pytest.mark.skipif(VERSION < (3, 1), reason="needs stored category names and a base_score for each output"),
    pytest.mark.filterwarnings("ignore:.*(deprecated|valid feature names)"),
]
SMALL = {"n_estimators": 5, "max_depth": 4, "n_jobs": 1}
RANDOM = np.random.default_rng(0)
FULL = RANDOM.normal(size=(400, 4))
SIGNAL = FULL[:, 0] + FULL[:, 1] * FULL[:, 2] + RANDOM.normal(0, 0.3, 400)
X = np.where(RANDOM.random(FULL.shape) < 0.15, np.nan, FULL)
Y = SIGNAL + 3 * np.isnan(X[:, 3])
THREE = np.digitize(Y, [-0.5, 1.5])
TASKS = {
    "binary": (XGBClassifier, {}, Y > 1),
    "softprob": (XGBClassifier, {}, THREE),
    "softmax": (XGBClassifier, {"objective": "multi:softmax"}, THREE),
    "squared": (XGBRegressor, {}, Y),
    "targets": (XGBRegressor, {}, np.c_[Y, 5 - SIGNAL]),
    "absolute": (XGBRegressor, {"objective": "reg:absoluteerror"}, Y),
    "huber": (XGBRegressor, {"objective": "reg:pseudohubererror", "huber_slope": 2.0}, Y),
    "quantile": (XGBRegressor, {"objective": "reg:quantileerror", "quantile_alpha": 0.75}, Y),
    "quantiles": (XGBRegressor, {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}, Y),
    "poisson": (XGBRegressor, {"objective": "count:poisson"}, THREE),
    "logistic": (XGBRegressor, {"objective": "reg:logistic"}, THREE / 2),
    "odds": (XGBRegressor, {"objective": "binary:logistic"}, THREE / 2),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def theirs(kind, **parameters):
    return getattr(xgboost, kind.__name__)(**SMALL | {"enable_categorical": True} | parameters)


def loaded(model, source):
    model.load_model(source)
    return model


def outputs(model, X, **options):
    return getattr(model, "predict_proba", model.predict)(X, **options)


def assert_agree(ours, other, X, **options):
    assert_allclose(outputs(ours, X, **options), outputs(other, X, **options), rtol=1e-5, atol=1e-5)
    margins = (model.predict(X, output_margin=True, **options) for model in (ours, other))
    assert_allclose(*margins, rtol=1e-5, atol=1e-5)


def check_export(model, X, path):
    model.save_model(path)
    other, again = loaded(theirs(type(model)), path), loaded(type(model)(), path)
    assert_agree(model, other, X)
    assert_array_equal(outputs(again, X), outputs(model, X))
    assert_array_equal(again.predict(X), model.predict(X))
    return other, again


def check_import(kind, other, X, path):
    other.save_model(path)
    model = loaded(kind(), path)
    assert_agree(model, other, X)
    assert_agree(pickle.loads(pickle.dumps(model)), other, X)
    model.save_model(path)
    assert_agree(loaded(kind(), path), other, X)
    assert_agree(model, loaded(theirs(kind), path), X)
    return model


def table(n_words=6, words=("b", "a", "", "Zed", "two words", 'q"\\')):
    random = np.random.default_rng(1)
    words = np.array([*words, *(f"w{index}" for index in range(n_words - len(words)))], object)
    word, number = random.integers(len(words), size=1500), random.integers(5, size=1500)
    frame = pd.DataFrame({"größe": random.normal(size=1500).astype("f4"), "flag": random.random(1500) < 0.5})
    frame["word"] = pd.Categorical.from_codes(np.where(random.random(1500) < 0.1, -1, word), words)
    frame["number"] = pd.Categorical.from_codes(np.where(random.random(1500) < 0.1, -1, number), [70, -3, 2**40, 0, 1])
    y = frame["größe"] + frame["flag"] + word % 3 + number % 2 + 9 * frame["number"].isna()
    return frame, y.to_numpy()


@pytest.mark.parametrize("task", TASKS)
def test_xgboost_runs_our_models(task, path):
    kind, parameters, y = TASKS[task]
    model = kind(**SMALL, **parameters).fit(X, y)
    other, again = check_export(model, X, path)
    assert_agree(model, other, X, iteration_range=(1, 3))
    assert_array_equal(model.apply(X), other.apply(X).reshape(len(X), -1))
    assert_allclose(model.feature_importances_, other.feature_importances_, rtol=1e-4)
    assert_array_equal(again.feature_importances_, model.feature_importances_)
    assert parameters.items() <= again.get_params().items()


@pytest.mark.parametrize("task", TASKS)
def test_we_run_xgboosts_models(task, path):
    kind, parameters, y = TASKS[task]
    other = theirs(kind, **parameters).fit(X, y)
    model = check_import(kind, other, X, path)
    assert_agree(model, other, X, iteration_range=(1, 3))
    assert_agree(loaded(kind(), other.get_booster().save_raw("json")), other, X)
    for measure in ("gain", "weight", "total_cover"):
        model.importance_type = other.importance_type = measure
        assert_allclose(model.feature_importances_, other.feature_importances_, rtol=1e-4)


@pytest.mark.parametrize(
    "parameters",
    [
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 90},
        {"tree_method": "exact", "gamma": 5, "enable_categorical": False},
        {"booster": "dart", "rate_drop": 0.5, "one_drop": 1},
        {"gamma": 1e9},
    ],
    ids=["lossguide", "pruned", "dropout", "leaves"],
)
def test_trees_grown_in_other_ways(parameters, path):
    check_import(XGBRegressor, theirs(XGBRegressor, **parameters).fit(X, Y), X, path)


@pytest.mark.parametrize("base_score", [1e-9, 0.3, 0.999])
def test_a_booster_loads_into_either_class(base_score, path):
    parameters = {"objective": "binary:logistic", "base_score": base_score, "nthread": 1}
    booster = xgboost.train(parameters, xgboost.DMatrix(X, Y > 1), 3)
    booster.save_model(path)
    for kind in (XGBClassifier, XGBRegressor):
        margins = loaded(kind(), path).predict(X, output_margin=True)
        assert_allclose(margins, booster.inplace_predict(X, predict_type="margin"), atol=1e-5)


def test_values_at_the_very_edge_of_a_split(path):
    x = np.array([-3e38, -1, -1e-45, 0, 1e-45, 0.1, 1, 1 + 2**-23, 2**24, 3e38, np.nan], "f4").repeat(3)[:, None]
    y, deep = np.arange(len(x)) // 3 % 4 + 9 * np.isnan(x[:, 0]), {"n_estimators": 20, "max_depth": 8}
    ours = XGBRegressor(**deep).fit(x, y)
    other = theirs(XGBRegressor, **deep).fit(x.clip(-1e38, 1e38), y)
    points = np.r_[x[:, 0], ours._trees.threshold.clip(-3e38, 3e38)].astype("f4")
    halves = [(points.astype(float) + np.nextafter(points, np.float32(side))) / 2 for side in (-np.inf, np.inf)]
    probes = np.concatenate([points, *halves, [np.finfo("f4").max, np.finfo("f4").min]])
    probes = np.r_[probes, np.nextafter(probes, np.inf), np.nextafter(probes, -np.inf)][:, None]
    check_export(ours, probes, path)
    check_import(XGBRegressor, other, probes, path)


def test_many_float64_values_are_cut_where_float32_can_tell_them_apart(path):
    x = np.random.default_rng(0).normal(20, 1, size=(50_000, 1))
    check_export(XGBRegressor(n_estimators=5, max_depth=8).fit(x, x[:, 0]), x, path)


def test_early_stopping(path):
    settings = SMALL | {"n_estimators": 60, "learning_rate": 1, "early_stopping_rounds": 3}
    data = {"X": X[:300], "y": THREE[:300], "eval_set": [(X[300:], THREE[300:])], "verbose": False}
    model = XGBClassifier(**settings).fit(**data)
    for copied in check_export(model, X, path):
        assert (copied.best_iteration, copied.best_score) == (model.best_iteration, model.best_score)
    assert_allclose(xgboost.Booster(model_file=path).inplace_predict(X), model.predict_proba(X), atol=1e-6)
    other = theirs(XGBClassifier, **settings).fit(**data)
    model = check_import(XGBClassifier, other, X, path)
    assert model.best_iteration == other.best_iteration < 50
    assert_agree(model, other, X, iteration_range=(0, other.best_iteration + 3))


@pytest.mark.parametrize("n_words", [6, 400], ids=["few", "pooled"])
def test_categories_in_both_directions(n_words, path):
    frame, y = table(n_words)
    frame["word"] = frame["word"].cat.remove_unused_categories()
    shuffled = frame.assign(word=frame["word"].cat.reorder_categories(frame["word"].cat.categories[::-1]))
    model = XGBRegressor(**SMALL, cat_smooth=0).fit(frame, y)
    _, again = check_export(model, shuffled, path)
    model.save_model(path, category_names=False)
    codes = frame.assign(
        **{name: pd.factorize(frame[name].astype(object), sort=True)[0] for name in ("word", "number")}
    )
    by_code = xgboost.Booster(model_file=path).inplace_predict(codes.replace(-1, np.nan).to_numpy(float))
    assert_allclose(by_code, model.predict(frame), atol=1e-5)
    assert_array_equal(loaded(XGBRegressor(), path).predict(shuffled), model.predict(frame))
    assert again.feature_names_in_.tolist() == list(frame)
    check_import(XGBClassifier, theirs(XGBClassifier).fit(frame, np.digitize(y, [1, 3])), shuffled, path)


def test_polars_and_names_beyond_ascii(path):
    frame, y = table(words=("é", "z", "日本", "A", "éa", "ß"))
    words = [word if isinstance(word, str) else None for word in frame["word"]]
    text = pl.DataFrame({"x": frame["größe"].to_numpy(), "word": words})
    polars = text.cast({"word": pl.Enum(list(frame["word"].cat.categories))})
    check_export(XGBRegressor(**SMALL).fit(text, y), polars, path)
    other = theirs(XGBRegressor).fit(polars, y)
    if VERSION >= (3, 4):
        assert_allclose(check_import(XGBRegressor, other, polars, path).predict(text), other.predict(polars), atol=1e-5)
    document = json.loads(other.get_booster().save_raw("json")) | {"version": [3, 2, 0]}
    with pytest.raises(ValueError, match="garbles"):
        XGBRegressor().load_model(json.dumps(document).encode())


@pytest.mark.parametrize("key", ["values", "utf8_bytes"])
def test_names_under_the_key_of_any_version(key):
    frame, y = table()
    other = theirs(XGBRegressor).fit(frame, y)
    document, model = json.loads(other.get_booster().save_raw("json")), XGBRegressor()
    for encoding in document["learner"]["gradient_booster"]["model"]["cats"]["enc"]:
        if "offsets" in encoding:
            encoding[key] = encoding.pop("values" if "values" in encoding else "utf8_bytes")
    model.load_model(json.dumps(document).encode())
    assert_agree(model, other, frame)


def test_unseen_categories_and_codes_in_an_imported_model(path):
    frame, y = table()
    other = theirs(XGBRegressor).fit(frame, y)
    model = check_import(XGBRegressor, other, frame, path)
    with pytest.warns(UserWarning, match="not seen"):
        unseen = model.predict(frame.assign(word=frame["word"].cat.rename_categories({"a": "new"})))
    assert_allclose(unseen, other.predict(frame.assign(word=frame["word"].mask(frame["word"] == "a"))), atol=1e-5)
    codes = frame.assign(**{name: frame[name].cat.codes.replace(-1, np.nan) for name in ("word", "number")})
    assert_agree(model, other, codes.to_numpy(float))
    with pytest.raises(ValueError, match="codes of its 5 categories"):
        model.predict(np.array([[0, 0, 0, 70]]))


def test_categories_without_names(path):
    codes = np.c_[np.arange(400) % 9, X[:, 0]]
    other = theirs(XGBRegressor, feature_types=["c", "q"]).fit(codes, Y + codes[:, 0] % 2)
    strange = np.c_[np.resize([-1, -0.5, 0, 1.7, 8, 9, 10, 64, 1e9, np.nan], 400), X[:, 0]]
    model = check_import(XGBRegressor, other, np.r_[codes, strange], path)
    assert_agree(model, other, sparse.csr_matrix(np.nan_to_num(codes)))
    with pytest.raises(ValueError, match="no names for the categories"):
        model.predict(pd.DataFrame({0: pd.Categorical([3, 4]), 1: [0.5, 1]}))


def test_each_model_keeps_its_rule_for_sparse_input(path):
    dense = np.where(abs(FULL) < 0.6, 0, FULL)
    matrix = sparse.csr_matrix(dense)
    matrix.data[::7] = 0  # stored zeros are zeros to both
    other = theirs(XGBRegressor).fit(matrix, Y)
    model = check_import(XGBRegressor, other, matrix, path)
    assert_agree(model, other, matrix.tocsc())
    assert_agree(model, other, dense)
    assert abs(model.predict(matrix) - model.predict(matrix.toarray())).max() > 0.1
    _, again = check_export(model.fit(matrix, Y), matrix.toarray(), path)
    assert_array_equal(again.predict(matrix), model.predict(matrix.toarray()))


@pytest.mark.parametrize(
    "labels", [["no", "sí", 'a"\\\b'], np.array(["a", "b", "c"], object), [True, False, True], np.int8([-1, 5, 9])]
)
def test_labels_survive(labels, path):
    model = XGBClassifier(**SMALL).fit(X, np.asarray(labels)[THREE])
    other, again = check_export(model, X, path)
    assert_array_equal(again.classes_, model.classes_, strict=True)
    assert_array_equal(model.classes_[other.predict(X)], model.predict(X))


def test_covers_give_xgboosts_shap_values(path):
    other = theirs(XGBRegressor).fit(X, Y)
    expected = other.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    assert_allclose(check_import(XGBRegressor, other, X, path).predict_contributions(X), expected, atol=1e-5)
    saved_again = xgboost.Booster(model_file=path)
    assert_allclose(saved_again.predict(xgboost.DMatrix(X), pred_contribs=True), expected, atol=1e-5)


def test_training_goes_on_from_a_file(path):
    frame, y = table(400)
    theirs(XGBRegressor).fit(frame, y).save_model(path)
    model = XGBRegressor(**SMALL).fit(frame, y, xgb_model=path)
    assert model.score(frame, y) > loaded(XGBRegressor(), path).score(frame, y)
    check_export(model, frame, path)


@pytest.mark.parametrize("task", ["binary", "softprob", "targets", "poisson"])
def test_linear_models_in_both_directions(task, path):
    kind, parameters, y = TASKS[task]
    parameters = parameters | {"booster": "gblinear", "n_estimators": 9, "n_jobs": 1}
    other = getattr(xgboost, kind.__name__)(**parameters).fit(X, y)
    assert_agree(check_import(kind, other, X, path), other, sparse.csr_matrix(np.nan_to_num(X)))
    check_export(kind(**parameters).fit(X, y), X, path)


def test_a_function_for_an_objective(path):
    model = XGBRegressor(**SMALL, objective=lambda y, scores: (scores - y, np.ones(len(y))))
    check_export(model.fit(X, Y), X, path)


def test_a_model_with_no_rounds(path):
    check_export(XGBRegressor(n_estimators=0).fit(X, Y), X, path)


@pytest.mark.parametrize(
    ("column", "y", "parameters", "message"),
    [
        (1e9 + FULL[:, 0], Y, {}, "'c' is split at .* float32"),
        (pd.date_range("2020", periods=400), Y, {}, "'c' holds dates"),
        (pd.Categorical(THREE / 2), Y, {}, "'c' has the category 0.5"),
        (THREE, Y + 1e9, {}, "lost in rounding"),
        (THREE, Y * 1e40, {}, "too large"),
        (THREE, Y, {"missing": 0}, "missing=0"),
        (THREE, Y > 1, {"objective": "reg:logistic", "base_score": 1e-9}, "too extreme"),
    ],
)
def test_what_the_format_cannot_hold(column, y, parameters, message, path):
    path.write_text("old")
    with pytest.raises(ValueError, match=message):
        XGBRegressor(**SMALL, **parameters).fit(pd.DataFrame({"c": column}), y).save_model(path)
    assert path.read_text() == "old"


def test_writing_is_atomic(path, monkeypatch):
    with pytest.raises(NotFittedError):
        XGBRegressor().save_model(path)
    model = XGBRegressor(**SMALL).fit(X, Y)
    with pytest.raises(ValueError, match="UBJSON"):
        model.save_model(path.with_suffix(".ubj"))
    path.touch(0o600)
    model.save_model(path)
    before = path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600

    def fill_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_disk)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        model.fit(X, -Y).save_model(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def assert_refused(text, message, kind=XGBRegressor):
    model = kind(n_estimators=1).fit(X, THREE)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.load_model(text)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("kind", "parameters", "y", "message"),
    [
        (XGBRegressor, {"objective": "reg:gamma"}, THREE + 1, "reg:gamma"),
        (XGBRegressor, {"num_parallel_tree": 2}, Y, "num_parallel_tree"),
        (XGBRegressor, {"multi_strategy": "multi_output_tree"}, np.c_[Y, Y], "multi_output_tree"),
        (XGBClassifier, {}, np.c_[Y > 0, Y > 1], "multi-label"),
        (XGBClassifier, {}, Y > 0, "Load it with XGBClassifier"),
    ],
)
def test_what_we_cannot_run(kind, parameters, y, message, path):
    theirs(kind, **parameters).fit(X, y).save_model(path)
    assert_refused(path, message)


@pytest.fixture(scope="module")
def booster():
    return theirs(XGBRegressor, n_estimators=2).fit(*table()).get_booster()


def test_files_that_are_not_json_models(booster):
    text = booster.save_raw("json")
    assert_refused(booster.save_raw("ubj"), "UBJSON")
    assert_refused(b'[{"nodeid": 0, "leaf": 1}]', "dump_model")
    assert_refused(text, "Load it with XGBRegressor", XGBClassifier)
    for broken in (b"", text[:-1], text[:500], b"[" * 100_000, pickle.dumps(booster)):
        assert_refused(broken, "cut short or is not JSON")


def places(value, trail=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key, (*trail, key)
            yield from places(value[key], (*trail, key))


@pytest.mark.parametrize(
    ("ending", "value", "message"),
    [
        (("left_children", 1), 0, "left_children is out of range"),
        (("left_children", 0), 10**6, "left_children is out of range"),
        (("left_children", 0), 1.0, "wrong type"),
        (("left_children", 0), 10**30, "wrong type or size"),
        (("right_children", 0), 1, "right child"),
        (("parents", 1), 1, "parents and children"),
        (("split_indices", 0), 4, "split_indices"),
        (("split_conditions", 14), float("nan"), "split_conditions"),
        (("sum_hessian",), [1.0], "wrong length"),
        (("categories", 0), 99, "no name"),
        (("categories_sizes", 0), 2**62, "categories_sizes"),
        (("num_nodes",), "2000000000", "wrong length"),
        (("learner_model_param", "num_feature"), "4000000000", "num_feature"),
        (("tree_info", 0), 1, "one tree for each output"),
        (("base_score",), "[1,2]", "base_score"),
        (("base_score",), "nan", "base_score"),
        (("attributes",), {"best_iteration": "2"}, "best_iteration"),
    ],
)
def test_damage_is_named(ending, value, message, booster):
    document = json.loads(booster.save_raw("json"))
    parent, key, _ = next(place for place in places(document) if place[2][-len(ending) :] == ending)
    parent[key] = value
    assert_refused(json.dumps(document).encode(), message)


ODD = [None, True, -1, 0, 1, 2, 3, 7, 2**31, 2**63 - 1, -(2**63), 10**400, 0.5, -1e300, float("nan"), float("inf")]
ODD += ["", "0", "1", "3", "-1", "9" * 30, "[]", "c", "U", "dart", "gblinear", [], [0], [[1]], ["a"], {}, {"a": 1}]


@pytest.mark.parametrize("source", ["theirs", "ours", "notes"])
def test_a_mutated_file_is_refused_or_gives_a_sound_model(source, path):
    frame, y = table()
    model = theirs(XGBClassifier) if source == "theirs" else XGBClassifier()
    model.set_params(n_estimators=1, max_depth=2).fit(frame, np.digitize(y, [1, 3])).save_model(path)
    random, text, rows, errors = builtin_random.Random(0), path.read_bytes(), frame[:60], []
    n_trials = 400
    for _ in range(n_trials):
        document = json.loads(text)
        attributes = document["learner"]["attributes"]
        target = json.loads(attributes["fastml"]) if source == "notes" else document
        parent, key, _ = random.choice(list(places(target)))
        if random.random() < 0.15:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(random.choice(ODD))
        if source == "notes":
            attributes["fastml"] = json.dumps(target)
        try:
            model = loaded(XGBClassifier(), json.dumps(document).encode())
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                probabilities = pickle.loads(pickle.dumps(model)).predict_proba(rows)
        except ValueError as error:
            errors.append(str(error))
        else:
            assert_allclose(probabilities.sum(axis=1), 1)
    assert n_trials / 2 < len(errors) < n_trials
    assert not [error for error in errors if not re.search("file|fastml|Column|feature names|XGBoost|attribute", error)]
