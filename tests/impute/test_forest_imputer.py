import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.ensemble import RandomForestClassifier
from fastml.impute import ForestImputer

QUICK = {"n_estimators": 30, "n_iter": 2, "random_state": 0}


@pytest.fixture
def related(rng):
    """Columns that share one cause, the same with gaps, and a target."""
    cause = rng.normal(size=(1500, 1))
    full = cause + rng.normal(0, 0.2, (1500, 5))
    return full, np.where(rng.random(full.shape) < 0.15, np.nan, full), cause[:, 0]


def test_no_iterations_is_the_median_or_mode():
    frame = pd.DataFrame({"n": [1, 2, 9, None], "c": ["b", None, "a", "b"], "flag": [1, 1, 0, None]})
    filled = ForestImputer(n_iter=0).fit_transform(frame, [0, 1, 0, 1])
    assert filled.to_dict("list") == {"n": [1, 2, 9, 2], "c": ["b", "b", "a", "b"], "flag": [1, 1, 0, 1]}


@pytest.mark.parametrize("target", [lambda y: y, lambda y: np.digitize(y, [-1, 0, 1]), lambda y: None])
def test_fills_beat_the_median_at_fit_and_on_new_rows(related, target):
    full, gappy, y = related
    errors = []
    for imputer in (ForestImputer(**QUICK), ForestImputer(n_iter=0)):
        filled = np.vstack([imputer.fit_transform(gappy[:1000], target(y[:1000])), imputer.transform(gappy[1000:])])
        assert_array_equal(filled[~np.isnan(gappy)], full[~np.isnan(gappy)])
        errors.append([np.square(part).mean() for part in np.split(filled - full, [1000])])
    assert (np.divide(*errors) < 0.5).all()
    assert np.isnan(gappy).any()


def test_a_fill_is_the_mean_weighted_by_out_of_bag_proximity(related):
    _, gappy, y = related
    imputer = ForestImputer(**QUICK | {"n_iter": 1})
    filled = imputer.fit_transform(gappy, y)
    leaves = imputer.forest_.apply(np.where(np.isnan(gappy), np.nanmedian(gappy, axis=0), gappy))
    is_out = np.column_stack([~np.isin(np.arange(len(y)), rows) for rows in imputer.forest_.estimators_samples_])
    for row, column in np.argwhere(np.isnan(gappy))[:40]:
        proximity = ((leaves == leaves[row]) & is_out[row]).sum(axis=1) * ~np.isnan(gappy[:, column])
        assert filled[row, column] == pytest.approx(np.average(np.nan_to_num(gappy[:, column]), weights=proximity))


def test_random_labels_leave_no_trace(rng):
    X, y = np.where(rng.random((3000, 6)) < 0.4, np.nan, rng.normal(size=(3000, 6))), rng.integers(0, 2, 3000)
    imputer = ForestImputer(n_estimators=50, min_samples_leaf=1, random_state=0)
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(
        imputer.fit_transform(X[:2000], y[:2000]), y[:2000]
    )
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.035)
    assert forest.score(imputer.transform(X[2000:]), y[2000:]) == pytest.approx(0.5, abs=0.05)


def test_new_rows_are_filled_independently(related):
    full, gappy, y = related
    imputer = ForestImputer(**QUICK).fit(full[:1000], y[:1000])
    assert_allclose(
        np.vstack([imputer.transform(row[None]) for row in gappy[1000:1020]]), imputer.transform(gappy[1000:])[:20]
    )


@pytest.fixture
def mixed(rng):
    """Every column follows from the group, and a row has at most one gap."""
    group = rng.integers(0, 2, 400)
    full = pd.DataFrame(
        {
            "group": group,
            "text": np.where(group, "yes", "no"),
            "band": pd.Categorical(np.where(group, "high", "low")),
            "count": pd.array(group * 7, "Int32"),
            "size": (group * 2.5).astype("f4"),
            "flag": pd.array(group > 0, "boolean"),
            "day": (pd.Timestamp("2024-05-01", tz="Europe/Oslo") + pd.to_timedelta(group, "D")).as_unit("ms"),
            "wait": pd.to_timedelta(group * 90, "s").as_unit("us"),
        },
        index=np.arange(400)[::-1],
    )
    return full, full.mask(rng.integers(1, 12, (400, 1)) == np.arange(8)), group


def to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"text": object, "flag": object}),
        lambda frame: to_arrow(frame.drop(columns="band")).to_pandas(types_mapper=pd.ArrowDtype),
        lambda frame: frame.assign(band=pd.cut(frame["size"], [-1, 1, 3])),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"band": pl.Enum(["low", "high"]), "day": pl.Date}),
        to_arrow,
    ],
)
def test_the_table_comes_back_in_its_own_kind_and_types(mixed, hold):
    full, gappy, y = mixed
    imputer, expected = ForestImputer(**QUICK), hold(full)
    for filled in (imputer.fit_transform(hold(gappy), y), imputer.transform(hold(gappy))):
        if isinstance(expected, pd.DataFrame):
            pd.testing.assert_frame_equal(filled, expected)
        elif isinstance(expected, pl.DataFrame):
            assert (filled.schema, filled.rows()) == (expected.schema, expected.rows())
        else:
            assert (filled.schema.types, filled.to_pylist()) == (expected.schema.types, expected.to_pylist())


@pytest.mark.parametrize("hold", [lambda frame: frame, pl.from_pandas, to_arrow])
def test_one_row_keeps_its_types_though_a_column_is_all_gaps(mixed, hold):
    full, gappy, y = mixed
    imputer = ForestImputer(**QUICK).fit(gappy, y)
    for row in gappy.isna().to_numpy().argmax(axis=0):
        filled, expected = imputer.transform(hold(gappy.iloc[[row]])), hold(full.iloc[[row]])
        assert filled.equals(expected) if hold is not to_arrow else filled.to_pylist() == expected.to_pylist()


def test_a_single_row_of_gaps_and_an_unseen_category(mixed):
    _, gappy, y = mixed
    imputer = ForestImputer(**QUICK).fit(gappy[["group", "text", "size"]], y)
    for frame in (pd.DataFrame, pl.DataFrame):
        filled = imputer.transform(frame({"group": [1], "text": [None], "size": [None]}))
        assert filled.to_numpy().tolist() == [[1, "yes", 2.5]]
    with pytest.warns(UserWarning, match="not seen"):
        assert imputer.transform(pd.DataFrame({"group": [1], "text": ["new"], "size": [np.nan]}))["text"][0] == "new"


@pytest.mark.parametrize("supervised", [True, False])
def test_a_sparse_matrix_stays_sparse(related, supervised):
    _, gappy, y = related
    gappy = np.where(gappy < 0, 0, gappy)
    filled = ForestImputer(**QUICK).fit_transform(sparse.csr_matrix(gappy), y if supervised else None)
    assert isinstance(filled, sparse.csr_matrix)
    assert not np.isnan(filled.data).any()
    if supervised:
        assert_allclose(filled.toarray(), ForestImputer(**QUICK).fit_transform(gappy, y))
