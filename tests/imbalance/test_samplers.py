import datetime as dt
from decimal import Decimal

import imblearn.over_sampling
import imblearn.under_sampling
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._base.tables import read_table
from fastml.imbalance import SMOTE, RandomOverSampler, RandomUnderSampler
from fastml.imbalance._likeness import nearest_mixed
from fastml.linear_model import LogisticRegression
from fastml.neighbors import NearestNeighbors

N = 120
X = np.random.default_rng(0).normal(size=(N, 4))
Y = np.random.default_rng(1).permutation(np.repeat([0, 1, 2], [80, 28, 12]))
SAMPLERS = [SMOTE(random_state=0), RandomOverSampler(random_state=0), RandomUnderSampler(random_state=0)]
every = pytest.mark.parametrize("sampler", [*SAMPLERS, RandomOverSampler(random_state=0, shrinkage=1)], ids=repr)
OVER = ["auto", "all", "minority", "not minority", "not majority", 0.8, {2: 30, 1: 28}, lambda y: {1: len(y)}]
UNDER = ["auto", "all", "majority", "not minority", "not majority", 0.8, {0: 30, 2: 0}]


@pytest.mark.parametrize(
    ("cls", "options"),
    [(cls, {"sampling_strategy": strategy}) for cls in (SMOTE, RandomOverSampler) for strategy in OVER]
    + [(RandomUnderSampler, {"sampling_strategy": strategy}) for strategy in UNDER]
    + [(RandomUnderSampler, {"replacement": True}), (RandomOverSampler, {"shrinkage": {1: 0.5, 2: 2}})]
    + [(SMOTE, {"k_neighbors": k}) for k in (1, NearestNeighbors(n_neighbors=4, metric="manhattan"))],
)
def test_a_seed_gives_the_rows_of_imbalanced_learn(cls, options):
    y = np.minimum(Y, 1) if options.get("sampling_strategy") == 0.8 else Y
    module = imblearn.under_sampling if cls is RandomUnderSampler else imblearn.over_sampling
    ours, theirs = (kind(random_state=3, **options) for kind in (cls, getattr(module, cls.__name__)))
    for found, expected in zip(ours.fit_resample(X, y), theirs.fit_resample(X, y), strict=True):
        assert_allclose(found, expected, atol=1e-12)
    assert {name for name in vars(theirs) if name.endswith("_")} <= vars(ours).keys()
    assert ours.sampling_strategy_ == theirs.sampling_strategy_
    if cls is not SMOTE:
        assert_array_equal(ours.sample_indices_, theirs.sample_indices_)


@every
def test_in_a_pipeline_only_the_fit_is_resampled(sampler):
    pipeline = make_pipeline(sampler, LogisticRegression()).fit(X, Y)
    assert_array_equal(
        pipeline.predict_proba(X), LogisticRegression().fit(*sampler.fit_resample(X, Y)).predict_proba(X)
    )


def raw_frame():
    random = np.random.default_rng(0)
    whole, words = random.integers(0, 50, N), random.choice(["007", "NA", "é"], N)
    frame = pd.DataFrame(
        {
            "float": X[:, 0],
            "single": X[:, 1].astype("f4"),
            "byte": whole.astype("u1"),
            "nullable": pd.array(whole, "Int16"),
            "flag": whole > 20,
            "maybe": pd.array(whole > 30, "boolean"),
            "text": words,
            "category": pd.Categorical(words, ["é", "unused", "NA", "007"], ordered=True),
            "when": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(whole, "D"),
            "day": [dt.date(2020, 1, 1 + int(number) % 28) for number in whole],
            "price": [Decimal(int(number)) / 4 for number in whole],
            "nothing": np.nan,
        }
    ).set_axis(np.arange(N)[::-1] * 2)
    for name in ("float", "nullable", "maybe", "text", "category", "when"):
        frame[name] = frame[name].mask(random.random(N) < 0.2)
    return frame


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


@every
@pytest.mark.parametrize(
    "convert", [lambda frame: frame, lambda frame: frame.astype(object), pl.from_pandas, as_arrow], ids=list("abcd")
)
def test_raw_tables_keep_their_types_values_and_gaps(sampler, convert):
    frame = raw_frame()
    table = convert(frame)
    result, y = sampler.fit_resample(table, Y)
    assert type(result) is type(table)
    assert result.dtypes.equals(table.dtypes) if isinstance(table, pd.DataFrame) else result.schema == table.schema
    assert len(set(np.bincount(y))) == 1
    pd.testing.assert_frame_equal(frame, raw_frame())
    result, table = (part if isinstance(part, pd.DataFrame) else part.to_pandas() for part in (result, table))
    assert_array_equal(result.isna(), frame.isna().iloc[sampler.sample_indices_])
    for name in ("flag", "maybe", "text", "category", "when", "day", "price"):
        assert set(result[name].dropna()) <= set(table[name].dropna())
    assert set(result["byte"]) | set(result["nullable"].dropna()) <= set(range(50))
    if len(result) > N:
        pd.testing.assert_frame_equal(result[:N], table.reset_index(drop=True))


def test_pandas_and_polars_give_the_same_rows():
    frame = raw_frame().drop(columns=["day", "price", "category"])
    first, second = (SMOTE(random_state=0).fit_resample(table, Y)[0] for table in (frame, pl.from_pandas(frame)))
    assert pl.from_pandas(first).equals(second)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("holder", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame])
def test_integers_are_rounded_not_truncated(dtype, holder):
    whole = (X * 30).clip(-100, 100).astype(int)
    whole = (whole if dtype[0] == "i" else whole > 0 if dtype == "?" else whole + 100).astype(dtype)
    result = SMOTE(random_state=0).fit_resample(holder(whole), Y)[0]
    result = result.toarray() if sparse.issparse(result) else np.asarray(result)
    assert result.dtype == dtype
    assert_array_equal(result, SMOTE(random_state=0).fit_resample(whole.astype(float), Y)[0].round())


def test_a_table_of_numbers_of_several_types():
    frame = pd.DataFrame({"a": X[:, 0], "b": (X[:, 1] * 9).astype("i2"), "c": X[:, 2] > 0})
    result, expected = (SAMPLERS[0].fit_resample(table, Y)[0] for table in (frame, frame.astype(float)))
    pd.testing.assert_frame_equal(result, expected.round({"b": 0, "c": 0}).astype(frame.dtypes))


def test_integers_beyond_a_floats_precision_stay_exact():
    top = np.iinfo(np.int64).max
    whole = np.column_stack([np.full(N, top), np.arange(N)])
    for table in (whole, pd.DataFrame(whole).assign(x=0.5)):
        assert set(pd.DataFrame(SMOTE().fit_resample(table, Y)[0])[0]) == {top}


def test_categories_are_voted_on_and_gaps_do_not_vote():
    colours = ["red", "blue", "blue", "blue", None, None, None, None] + ["green"] * 50
    frame = pd.DataFrame({"x": np.arange(58.0), "colour": colours})
    sampler = SMOTE(k_neighbors=7, random_state=0)
    new = sampler.fit_resample(frame, np.arange(58) < 8)[0]["colour"][58:]
    assert new.fillna("gap").tolist() == np.where(sampler.sample_indices_[58:] < 4, "blue", "gap").tolist()


@pytest.mark.native
def test_distances_leave_gaps_out_and_count_any_two_categories_alike():
    random = np.random.default_rng(0)
    numbers = np.where(random.random(X.shape) < 0.3, np.nan, X)
    numbers[0], codes = np.nan, np.where(np.arange(N) % 7, random.integers(0, 9, N), np.nan)
    frame = pd.DataFrame(numbers).assign(code=pd.Categorical(codes))
    mismatches = np.sign(codes[:, None] - codes) * np.median(np.nanstd(numbers, axis=0))
    terms = np.dstack([numbers[:, None] - numbers, mismatches]) ** 2
    distances = np.ma.masked_invalid(terms).mean(axis=2).filled(1e300) + np.diag(np.full(N, np.inf))
    assert_array_equal(nearest_mixed(read_table(frame), 5, None), distances.argsort(axis=1, kind="stable")[:, :5])


@every
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, np.ndarray.tolist, np.ma.masked_invalid])
@pytest.mark.parametrize("gap", [0, np.nan])
def test_other_holders_give_the_rows_of_an_array(sampler, form, gap):
    thin = np.where(X > 1.5, gap, np.where(X > 0, 0, X))
    result = sampler.fit_resample(form(thin), Y)[0]
    assert type(result) is type(form(thin))
    dense = result.toarray() if sparse.issparse(result) else np.ma.filled(result, np.nan)
    assert_allclose(dense, sampler.fit_resample(thin, Y)[0], atol=1e-12)


def test_thin_unsorted_rows_give_the_rows_of_an_array():
    thin = sparse.random_array((N, 300), density=0.05, format="csr", rng=0)[:, ::-1]
    assert not thin.has_sorted_indices
    assert_array_equal(*(sparse.csr_array(SAMPLERS[0].fit_resample(x, Y)[0]).toarray() for x in (thin, thin.toarray())))
    assert not thin.has_sorted_indices


def test_an_array_of_objects_keeps_each_columns_type():
    rows = [[index, index / 2, "ab"[index % 2], index > 60] for index in range(N)]
    result = SMOTE().fit_resample(np.array(rows, object), Y)[0]
    assert {tuple(map(type, row)) for row in result} == {(int, float, str, bool)}


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
@pytest.mark.parametrize("names", [["yes", "no"], [2, 1], [True, False]], ids=str)
@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pd.Categorical, pd.DataFrame, pl.Series, pa.array])
def test_labels_come_back_as_they_came(sampler, names, holder):
    y = holder([names[int(label > 0)] for label in Y])
    result = sampler.fit_resample(X, y)[1]
    assert type(result) is type(y)
    assert getattr(result, "dtype", None) == getattr(y, "dtype", None)
    assert_array_equal(result, np.asarray(y)[sampler.sample_indices_])
    assert np.mean(np.asarray(result) == names[0]) == 0.5


def test_one_hot_labels():
    assert SMOTE().fit_resample(X, np.eye(3, dtype=int)[Y])[1].sum(axis=0).tolist() == [80, 80, 80]


def test_threads_change_nothing():
    random = np.random.default_rng(0)
    wide, y = random.normal(size=(6000, 200)), random.random(6000) < 0.05
    assert_array_equal(*(SMOTE(random_state=0, n_jobs=n_jobs).fit_resample(wide, y)[0] for n_jobs in (1, 2)))


@pytest.mark.parametrize(
    ("sampler", "rows", "y", "cause"),
    [
        (SMOTE(k_neighbors=12), X, Y, "Class 2 has 12 row.*k_neighbors"),
        (SMOTE(k_neighbors=NearestNeighbors()), raw_frame(), Y, "k_neighbors must be a number"),
        (SMOTE(), raw_frame().assign(far=np.inf), Y, "infinity in column 'far'"),
        (SMOTE(), X, Y * 0, "one class"),
        (SMOTE(), X, Y[1:], "inconsistent"),
        (SMOTE(), X, np.where(Y, Y, np.nan), "NaN"),
        (SMOTE(), X, X[:, 0], "continuous"),
        (SMOTE(), X, X > 0, "one label for each row"),
        (SMOTE(sampling_strategy=0.5), X, Y, "only for 2 classes"),
        (SMOTE(sampling_strategy="majority"), X, Y, "sampling_strategy"),
        (SMOTE(sampling_strategy={"1": 50}), X, Y, "not among the classes"),
        (RandomOverSampler(sampling_strategy={1: 5}), X, Y, "only add"),
        (RandomOverSampler(shrinkage={1: 1}), X, Y, r"shrinkage\[2\]"),
        (RandomUnderSampler(sampling_strategy={1: 50}), X, Y, "only remove"),
        (RandomUnderSampler(), X + np.inf, Y, "infinity"),
    ],
)
def test_bad_input_is_refused(sampler, rows, y, cause):
    with pytest.raises(ValueError, match=cause):
        sampler.fit_resample(rows, y)
