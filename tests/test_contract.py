"""What every estimator promises."""

import copy
import datetime as dt
import inspect
import io
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from fastml import ensemble, linear_model, tree
from tests.discovery import having, make, output, problem, public_classes, rows_for_threads

NAMES = list("abcde")

every = having(lambda model: True)
supervised = having(lambda model: get_tags(model).target_tags.required)
classifiers = having(is_classifier)
weighted = having(lambda model: "sample_weight" in inspect.signature(model.fit).parameters)


def fitted(cls, **overrides):
    model = make(cls, **overrides)
    X, y = problem(model)
    return model.fit(X, y), X, y


def expected_failures(model):
    if getattr(model, "bootstrap", False) or type(model).__name__ in ("AdaBoostRegressor", "KMeans"):
        reason = "a random sample of weighted rows equals one of repeated rows only on average"
        return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    if type(model).__name__ in ("SVC", "SVR"):
        reason = "the two fits agree only within tol, and gamma='scale' does not depend on the weights"
        return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    wrapper = {"check_complex_data": "complex labels are refused before the inner estimator can refuse X"}
    if type(model).__name__ == "ResampledClassifier":
        reason = "a sampler counts rows, not their weights"
        return wrapper | {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    if sklearn.__version__.startswith("1.6.") and type(model).__name__ == "StandardScaler":
        return {"check_sample_weight_equivalence_on_sparse_data": "this version's check ignores the sparse tag"}
    if type(model).__name__ == "ThresholdClassifier":
        if sklearn.__version__.startswith("1.6."):
            reason = "this version's check makes the two targets binary in different ways"
            wrapper |= {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
        return wrapper | {"check_classifiers_train": "the predicted class need not be the likelier one"}
    return {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([make(cls) for cls in public_classes()], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    if isinstance(estimator, ensemble.AdaBoostRegressor) and "check_sample_weight_equivalence" in repr(check):
        # Deeper trees learn these few rows by heart from any resample, and would hide the difference.
        estimator = clone(estimator).set_params(estimator=tree.DecisionTreeRegressor(max_depth=1))
    check(estimator)


@every
def test_scikit_learn_column_name_checks(cls):
    check_dataframe_column_names_consistency(cls.__name__, make(cls))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    copied = np.ndarray(X.shape, X.dtype, np.zeros(X.nbytes + 1, np.uint8), offset=1)
    copied[:] = X
    return copied


ARRAY_FORMS = {
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.array,
} | {
    dtype: lambda X, dtype=dtype: X.astype(dtype)
    for dtype in ["f2", "f4", "g", ">f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "O"]
}
TABLE_FORMS = {
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas-mixed": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "Float32", "c": "uint8"}),
    "pandas-arrow": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row"),
    "pyarrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
}


@every
@pytest.mark.parametrize("form", ARRAY_FORMS | TABLE_FORMS)
def test_every_container_gives_the_same_model_and_is_left_unchanged(cls, form):
    model, X, y = fitted(cls)
    held = (ARRAY_FORMS | TABLE_FORMS)[form](X)
    found, expected = output(clone(model).fit(held, y), held), output(model, X)
    keeps_float16 = form == "f2" and cls.__name__.endswith("Scaler")
    assert_allclose(found, expected.astype("f2") if keeps_float16 else expected, rtol=1e-6)
    assert_array_equal(np.asarray(held, float), X)


@every
def test_memory_mapped_input(cls, tmp_path):
    model, X, y = fitted(cls)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(output(clone(model).fit(mapped, y), mapped), output(model, X))


def scrambled(X):
    """Unsorted 64-bit indices, every entry stored as two halves, and zeros stored too."""
    columns = np.tile(np.arange(X.shape[1])[::-1], 2)
    matrix = sparse.csr_array(X.shape)
    matrix.data = (X[:, columns] / 2).ravel()
    matrix.indices = np.tile(columns, len(X)).astype(np.int64)
    matrix.indptr = np.arange(len(X) + 1, dtype=np.int64) * len(columns)
    matrix.has_canonical_format = matrix.has_sorted_indices = False
    return matrix


@having(lambda model: get_tags(model).input_tags.sparse)
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array, scrambled])
def test_sparse_input_is_its_dense_self(cls, form):
    model = make(cls)
    X, y = problem(model)
    X = np.where(X < 9, 0, X - 12)
    held = form(X)
    stored = held.nnz
    expected = output(clone(model).fit(X, y), X)
    assert_allclose(output(model.fit(held, y), held), expected, rtol=1e-9)
    assert_allclose(output(model, X), expected, rtol=1e-9)
    assert held.nnz == stored


@every
@pytest.mark.parametrize("names", [NAMES, [0, 1, 2, 3, 4]])
def test_reordered_columns_are_named_in_an_error(cls, names):
    model = make(cls)
    X, y = problem(model)
    frame = pd.DataFrame(X, columns=names)
    model.fit(frame, y)
    with pytest.raises(ValueError, match=f"{names[1]} is where {names[0]} was"):
        output(model, frame[[names[1], names[0], *names[2:]]])


@every
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_constant_and_duplicated_columns(cls):
    model = make(cls)
    X, y = problem(model)
    X = np.column_stack([X, X[:, 0], np.ones(len(X))])
    assert np.isfinite(output(model.fit(X, y), X)).all()
    assert np.isfinite(output(model.fit(np.ones_like(X), y), X)).all()


@classifiers
@pytest.mark.parametrize("names", [["yes", "no"], [2, 1], [True, False], [-1.0, 7.0]], ids=str)
@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_labels_of_any_type(cls, names, holder):
    X, y = problem(make(cls))
    labels = [names[int(label > 0)] for label in y]
    model = make(cls).fit(X, holder(labels))
    assert model.classes_.tolist() == sorted(names)
    assert model.score(X, labels) > 0.85
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))


@weighted
def test_zero_weight_is_dropping_the_row(cls):
    model = make(cls)
    X, y = problem(model)
    kept = (np.arange(len(y)) % 3 > 0) & (y != 1)  # for a classifier, that is one whole class of three
    expected = output(clone(model).fit(X[kept], y[kept]), X)
    assert_allclose(output(model.fit(X, y, sample_weight=kept * 1.0), X), expected, rtol=1e-9)


@having(lambda model: "class_weight" in model.get_params())
def test_class_weight_is_a_weight_on_each_row(cls):
    X, y = problem(make(cls))
    for class_weight, factors in [({0: 3, 2: 0.5}, [3, 1, 0.5]), ("balanced", len(y) / 3 / np.bincount(y))]:
        expected = make(cls).fit(X, y, sample_weight=np.take(factors, y))
        assert_allclose(output(make(cls, class_weight=class_weight).fit(X, y), X), output(expected, X), rtol=1e-9)
    with pytest.raises(ValueError, match="class_weight names"):
        make(cls, class_weight={"0": 2}).fit(X, y)


def with_value(values, value):
    values = values.astype(float)
    values.flat[-1] = value
    return values


@every
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X: with_value(X, np.inf), "infinity"),
        (lambda X: with_value(X, -np.inf).astype("f4"), "infinity"),
        (lambda X: X[:0], "0 sample"),
        (lambda X: X[:, 0], "2D"),
        (lambda X: X + 1j, "Complex"),
    ],
)
def test_bad_rows_are_refused_at_fit_and_predict(cls, spoil, cause):
    model, X, y = fitted(cls)
    with pytest.raises(ValueError, match=cause):
        output(model, spoil(X))
    with pytest.raises(ValueError, match=cause):
        clone(model).fit(spoil(X), y[: len(spoil(X))])


@having(lambda model: not get_tags(model).input_tags.allow_nan)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("value", "cause"),
    [("red", "Column 'b'.*text.*Encode"), (dt.date(2020, 1, 1), "Column 'b'.*date"), (None, "'b'.*Fill")],
)
def test_a_model_that_needs_numbers_names_the_column_and_a_remedy(cls, frame, value, cause):
    X, y = problem(make(cls))
    with pytest.raises(ValueError, match=cause):
        make(cls).fit(frame({"a": X[:, 0], "b": [value] * len(X)}), y)


@supervised
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda y: with_value(y, np.nan), "y contains NaN"),
        (lambda y: [*y[1:].tolist(), None], "y contains NaN"),
        (lambda y: with_value(y, np.inf), "y contains infinity"),
        (lambda y: y[1:], "inconsistent"),
    ],
)
def test_bad_targets_are_refused(cls, spoil, cause):
    X, y = problem(make(cls))
    with pytest.raises(ValueError, match=cause):
        make(cls).fit(X, spoil(y))


@weighted
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (with_value(np.ones(200), -1), "negative"),
        (with_value(np.ones(200), np.nan), "NaN"),
        (with_value(np.ones(200), np.inf), "infinity"),
        (np.zeros(200), "zero"),
        (np.ones(199), "inconsistent"),
    ],
)
def test_bad_weights_are_refused(cls, weights, cause):
    with pytest.raises(ValueError, match=cause):
        make(cls).fit(*problem(make(cls)), sample_weight=weights)


@every
def test_every_parameter_is_checked_by_name(cls):
    X, y = problem(make(cls))
    for name in make(cls).get_params(deep=False):
        with pytest.raises(ValueError, match=name):
            make(cls).set_params(**{name: object()}).fit(X, y)


@every
def test_every_parameter_is_documented(cls):
    assert [name for name in make(cls).get_params(deep=False) if name not in cls.__doc__] == []


@every
def test_a_failed_fit_changes_nothing(cls):
    model, X, y = fitted(cls)
    before, fresh = output(model, X), make(cls)
    for failing in (model, fresh):
        with pytest.raises(ValueError, match="infinity"):
            failing.fit(with_value(X[:, :3], np.inf), y)
    assert_array_equal(output(model, X), before)
    assert vars(fresh).keys() == vars(make(cls)).keys()
    with pytest.raises(NotFittedError):
        output(fresh, X)


@every
def test_a_second_fit_forgets_the_first(cls):
    model, X, y = fitted(cls)
    refitted = make(cls).fit(pd.DataFrame(X[:, :2], columns=["p", "q"]), y).fit(X, y)
    assert vars(refitted).keys() == vars(model).keys()
    assert_array_equal(output(refitted, X), output(model, X))


@pytest.mark.native
@having(lambda model: "n_jobs" in model.get_params())
def test_any_number_of_threads_gives_the_same_bits(cls, monkeypatch):
    monkeypatch.setattr("fastml._base.threads._usable_cores", lambda: 5)
    X, y = problem(make(cls), n_rows=rows_for_threads(make(cls)), n_columns=8)
    X += np.random.default_rng(0).random(X.shape)
    one, *others = [output(make(cls, n_jobs=n_jobs, n_estimators=4).fit(X, y), X) for n_jobs in (1, 2, 5)]
    for other in others:
        assert_array_equal(other, one)


@every
def test_concurrent_predictions(cls):
    model, X, _ = fitted(cls)
    batches = [np.tile(X, (repeats, 1)) for repeats in range(1, 60, 4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: output(model, rows), batches))
    for rows, result in zip(batches, results, strict=True):
        assert_array_equal(result, output(model, rows))


@having(lambda model: "verbose" in model.get_params())
def test_a_progress_bar_shows_only_under_verbose(cls, capsys):
    fitted(cls)
    assert capsys.readouterr() == ("", "")
    fitted(cls, verbose=True)
    assert "100%" in capsys.readouterr().err


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(model):
    saved = skops.io.dumps(model)
    return skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))


@every
@pytest.mark.parametrize(
    "reload", [lambda m: pickle.loads(pickle.dumps(m)), copy.deepcopy, through_joblib, through_skops]
)
def test_saving_keeps_the_model(cls, reload):
    model, X, _ = fitted(cls)
    expected = output(model, X)
    assert_array_equal(output(reload(model), X), expected)


@every
def test_saved_state_names_only_public_classes(cls):
    model, X, _ = fitted(cls)
    output(model, X)
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(model)) if isinstance(word, str)]
    modules = {word for word in words if word.startswith("fastml")}
    assert cls.__module__ in modules
    assert [module for module in modules if "._" in module] == []


@every
def test_state_from_a_later_format_is_refused(cls):
    state = fitted(cls)[0].__getstate__()
    state["_fastml_format"] += 1
    with pytest.raises(ValueError, match="Upgrade fastml"):
        cls().__setstate__(state)


@having(lambda model: hasattr(type(model), "estimators_"))
def test_an_ensemble_is_a_sequence_of_its_members(cls):
    model, X, _ = fitted(cls)
    assert make(cls)
    assert len(model) == len(list(model)) == len(model.estimators_)
    assert_array_equal(np.ravel(model[-1])[0].predict(X), np.ravel(model.estimators_[-1])[0].predict(X))


@pytest.mark.parametrize(
    ("kind", "parameter", "advice"),
    [
        (linear_model.LogisticRegression, "penalty", "l1_ratio"),
        (ensemble.XGBRegressor, "eta", "learning_rate"),
        (ensemble.GradientBoostingClassifier, "criterion", "Leave it out"),
    ],
)
def test_a_parameter_known_from_elsewhere_says_what_to_write(kind, parameter, advice):
    with pytest.raises(TypeError, match=f"{parameter}.*{advice}"):
        kind(**{parameter: 1})
