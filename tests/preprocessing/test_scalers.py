import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as theirs
from sklearn.base import clone

from fastml.preprocessing import MinMaxScaler, StandardScaler

pytestmark = pytest.mark.native
SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    MinMaxScaler(),
    MinMaxScaler((-2, 5), clip=True),
]
each = pytest.mark.parametrize("scaler", SCALERS, ids=str)


def with_gaps(random, shape):
    X = random.normal(3, 2, shape)
    X[2:][random.random(X[2:].shape) < 0.1] = np.nan
    return X


@each
@given(st.sampled_from([2, 7, 600, 9000]), st.sampled_from([1, 3, 8, 37]), st.sampled_from("CF"), st.sampled_from("fd"))
def test_scalers_match_scikit_learn(scaler, n_rows, n_columns, order, dtype):
    random = np.random.default_rng(0)
    X, later = (np.asarray(with_gaps(random, (n_rows, n_columns)), dtype, order) for _ in range(2))
    ours = clone(scaler).fit(X)
    expected = getattr(theirs, type(scaler).__name__)(**scaler.get_params()).fit(X.astype(float))
    for name in (name for name, value in vars(expected).items() if name.endswith("_") and value is not None):
        assert_allclose(getattr(ours, name), getattr(expected, name), 1e-11)
    rounding = 1e-6 if dtype == "f" else 1e-11
    for method in ("transform", "inverse_transform"):
        found = getattr(ours, method)(later)
        assert found.dtype == dtype
        assert_allclose(found, getattr(expected, method)(later.astype(float)), rounding, 1e-12)


@each
def test_batches_add_up_to_the_whole(scaler, rng):
    X = with_gaps(rng, (500, 4))
    X[:100, 2] = np.nan
    batched = clone(scaler)
    for rows in np.split(X, [1, 100, 333]):
        batched.partial_fit(rows)
    with pytest.raises(ValueError, match="infinity"):
        batched.partial_fit(X * np.inf)
    assert_allclose(batched.transform(X), clone(scaler).fit(X).transform(X), atol=1e-13)
    assert_array_equal(batched.n_samples_seen_, clone(scaler).fit(X).n_samples_seen_)
    assert_array_equal(batched.fit(X[200:]).transform(X), clone(scaler).fit(X[200:]).transform(X))


@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array])
def test_weights_repeat_rows(hold, rng):
    X, weights = with_gaps(rng, (9000, 5)) * (rng.random((9000, 5)) < 0.3), rng.integers(0, 4, 9000)
    ours = StandardScaler(with_mean=False).fit(hold(X), sample_weight=weights)
    repeated = X.repeat(weights, axis=0)
    assert_allclose([ours.mean_, ours.var_], [np.nanmean(repeated, axis=0), np.nanvar(repeated, axis=0)], 1e-11)
    scaled = ours.transform(hold(X))
    assert type(scaled) is type(hold(X))
    assert_allclose(sparse.csr_array(scaled).toarray(), X / ours.scale_)
    assert_allclose(sparse.csr_array(ours.inverse_transform(scaled)).toarray(), X)


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
@pytest.mark.parametrize(("offset", "factor", "dtype"), [(2.0**40, 1, "f8"), (2.0**14, 1, "f4"), (0, 2.0**-90, "f8")])
def test_offset_and_scale_change_nothing(cls, offset, factor, dtype, rng):
    X = rng.integers(0, 60, (32_768, 3)).astype(dtype)
    assert_allclose(cls().fit_transform(X * factor + offset), cls().fit_transform(X), atol=1e-5)


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
def test_constant_and_missing_columns(cls):
    X = np.tile([[0.1, 0.3, np.nan], [0.1, 0.1 + 0.2, np.nan]], (5000, 1))
    assert_allclose(cls().fit_transform(X), X * 0, atol=1e-16)


def test_attributes_set_by_hand_are_used(rng):
    X, one_column = rng.normal(size=(20, 3)), MinMaxScaler()
    scaler = MinMaxScaler().fit(X)
    one_column.min_, one_column.scale_ = scaler.min_[1], scaler.scale_[1]
    assert_allclose(one_column.inverse_transform(scaler.transform(X)[:, [1]]), X[:, [1]])


def test_the_extremes_land_exactly_on_the_ends(rng):
    scaled = MinMaxScaler().fit_transform(rng.normal(size=(50, 200)) * 7 + 1e6)
    assert (set(scaled.min(axis=0)), set(scaled.max(axis=0))) == ({0}, {1})


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
def test_copy_false_overwrites_but_not_on_failure(cls, rng):
    X = rng.normal(size=(30, 2))
    scaler, expected = cls(copy=False).fit(X), cls().fit_transform(X)
    spoiled = np.vstack([X, [np.inf, 0]])
    with pytest.raises(ValueError, match="infinity"):
        scaler.transform(spoiled)
    assert_array_equal(spoiled[:-1], X)
    scaler.transform(X)
    assert_array_equal(X, expected)


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
@pytest.mark.parametrize(("kind", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output(cls, kind, frame):
    table = frame({"a": [1, 2, 4], "b": [0.5, None, 1.5]})
    scaler = cls().set_output(transform=kind)
    scaled = scaler.fit_transform(table)
    assert (type(scaled), list(scaled.columns)) == (frame, ["a", "b"])
    assert_allclose(scaler.inverse_transform(scaled.to_numpy()), table.to_numpy())


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("has_nulls", [False, True])
def test_a_polars_table_of_floats_is_read_like_its_array_and_left_unchanged(cls, dtype, has_nulls):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(50, 3)), dtype)
    table = pl.DataFrame(X.copy(order="F"))  # whose memory to_numpy shares
    if has_nulls:
        X[3, 1] = np.nan
        table = pl.concat([pl.DataFrame(part, nan_to_null=True) for part in (X[:20], X[20:])], rechunk=False)
    assert_array_equal(cls(copy=False).fit_transform(table), cls().fit_transform(X), strict=True)
    assert_array_equal(table.to_numpy(), X)


def test_accumulated_rounding_is_constant_but_a_tall_column_with_an_offset_is_not():
    steps = np.resize([-1.0, 1.0], (1000, 1))
    assert StandardScaler().fit(1 + 1e-14 * steps).scale_ == 1
    assert_allclose(StandardScaler().fit(1e9 + steps / 4, sample_weight=np.full(1000, 1e5)).scale_, 0.25)


@each
def test_float16_is_kept_unless_it_would_overflow(scaler):
    X = np.float16([[0], [1e-3], [2e-3]])
    scaled = clone(scaler).fit_transform(X)
    assert scaled.dtype == np.float16
    assert_allclose(scaled, clone(scaler).fit_transform(X.astype(float)), 1e-3)
    assert np.isfinite(clone(scaler).fit(X).transform(np.float16([[6e4]]))).all()
