"""Tree models take tables as users hold them."""

import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from tests.discovery import make, output, public_classes

TREE_MODELS = [cls for cls in public_classes() if get_tags(cls()).input_tags.allow_nan and hasattr(cls, "predict")]


@pytest.fixture(params=TREE_MODELS, ids=lambda cls: cls.__name__)
def model(request):
    return make(request.param, n_estimators=20)


def target_for(model, signal):
    return signal > np.median(signal) if is_classifier(model) else signal


@pytest.fixture
def table(rng):
    """A CSV file's worth of mixed columns, each with gaps, and a signal that depends on all of them."""
    n = 600
    frame = pd.DataFrame(
        {
            "city": rng.choice(["Oslo", "Lima", "Pune", "Köln", "東京"], n),
            "count": rng.integers(0, 9, n),
            "member": rng.random(n) < 0.5,
            "seen": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 50, n) * 1234567, "ms"),
            "waited": pd.to_timedelta(rng.integers(0, 20, n), "min"),
        }
    )
    signal = frame["city"].isin(["Oslo", "東京"]) + frame["count"] / 8 + frame["member"]
    signal += frame["seen"].rank() / n + frame["waited"].rank() / n + rng.normal(0, 0.01, n)
    return frame.convert_dtypes().mask(rng.random(frame.shape) < 0.05), signal.to_numpy(float)


def with_objects(frame, gap):
    return frame.astype(object).where(frame.notna(), gap)


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


HOLDERS = {
    "numpy dtypes": lambda frame: frame.astype({"count": float, "member": float, "city": object}),
    "None": lambda frame: with_objects(frame, None),
    "NaN": lambda frame: with_objects(frame, np.nan),
    "NA": lambda frame: with_objects(frame, pd.NA),
    "NaT": lambda frame: with_objects(frame, pd.NaT),
    "categorical": lambda frame: frame.astype(
        {"city": pd.CategoricalDtype(["x", "Pune", "東京", "Oslo", "Lima", "Köln"])}
    ),
    "other units": lambda frame: frame.astype({"seen": "datetime64[ms]", "waited": "timedelta64[ns]"}),
    "time zone": lambda frame: frame.assign(seen=frame["seen"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "arrow-backed": lambda frame: as_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "pyarrow": as_arrow,
    "pyarrow dictionary": lambda frame: as_arrow(frame.astype({"city": "category"})),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical, "count": pl.Decimal(9, 2)}),
    "polars time zone": lambda frame: pl.from_pandas(frame).with_columns(pl.col("seen").dt.convert_time_zone("EST")),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_way_to_hold_a_table_means_the_same(model, table, holder):
    frame, signal = table
    y, held = target_for(model, signal), HOLDERS[holder](frame)
    expected = output(model.fit(frame, y), frame)
    assert model.score(frame, y) > 0.75
    assert_array_equal(output(model, held), expected)
    assert_array_equal(output(model.fit(held, y), frame), expected)


def test_nested_lists_keep_numbers_and_text_apart(model, table):
    frame, signal = table
    y, rows = target_for(model, signal), with_objects(frame[["city", "count"]], None).to_numpy().tolist()
    expected = output(model.fit(frame[["city", "count"]], y), frame[["city", "count"]])
    assert_array_equal(output(model.fit(rows, y), rows), expected)


def test_a_csv_file_read_by_pandas_or_polars(model, table):
    frame, signal = table
    text = frame.drop(columns=["seen", "waited"]).to_csv(index=False)
    by_pandas, by_polars = pd.read_csv(io.StringIO(text)), pl.read_csv(io.StringIO(text))
    model = pickle.loads(pickle.dumps(model.fit(by_pandas, target_for(model, signal))))
    assert_array_equal(output(model, by_polars), output(model, by_pandas))


def test_rows_predict_the_same_alone(model, table):
    """A single row has its own categories, and its gaps have no dtype."""
    frame, signal = table
    expected = output(model.fit(frame, target_for(model, signal)), frame)
    records = with_objects(frame, None).to_dict("records")
    for row in [0, 1, 2, *frame.isna().to_numpy().argmax(axis=0)]:
        assert_allclose(output(model, pd.DataFrame([records[row]]))[0], expected[row], rtol=1e-12)
        assert_allclose(output(model, pl.DataFrame([records[row]]))[0], expected[row], rtol=1e-12)


@pytest.mark.parametrize(
    "levels", [list("abc"), [30, 10, 20], pd.interval_range(0, 3)], ids=["text", "int", "interval"]
)
def test_categories_are_matched_by_value(model, levels):
    frame = pd.DataFrame({"c": pd.Categorical.from_codes([0, 1, 2] * 40, levels)})
    expected = output(model.fit(frame, [0, 1, 2] * 40), frame)[2]
    assert_allclose(output(model, pd.DataFrame({"c": pd.Categorical([levels[2]])}))[0], expected, rtol=1e-12)
    plain = levels[2] if isinstance(levels, list) else str(levels[2])
    assert_allclose(output(model, pd.DataFrame({"c": [plain]}))[0], expected, rtol=1e-12)


def test_an_unseen_category_is_missing_with_one_warning(model, table):
    frame, signal = table
    model.fit(frame, target_for(model, signal))
    with pytest.warns(UserWarning, match="'city'.*not seen") as warned:
        unseen = output(model, frame.assign(city=["Rome", "Kyiv"] * 300))
    assert len(warned) == 1
    assert_array_equal(unseen, output(model, frame.assign(city=None)))


def test_a_wholly_missing_column(model, table):
    frame, signal = table
    frame = frame.assign(nothing=None, blank=np.nan)
    expected = output(model.fit(frame, target_for(model, signal)), frame)
    assert_array_equal(output(model, frame.assign(nothing="text", blank=3.0)), expected)


def test_thousands_of_distinct_strings_do_not_wreck_accuracy(model, rng):
    n = 12_000
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    y = target_for(model, (frame["a"] + np.sin(2 * frame["b"]) + rng.normal(0, 0.5, n)).to_numpy())
    noisy = frame.assign(tail=[f"N{number}" for number in rng.permutation(n) % 2000])
    train = ~noisy["tail"].duplicated() | (rng.random(n) < 0.7)
    plain, burdened = (model.fit(X[train], y[train]).score(X[~train], y[~train]) for X in (frame, noisy))
    assert burdened > plain - 0.02


@pytest.mark.parametrize("cls", [cls for cls in TREE_MODELS if "max_categories" in cls().get_params()])
def test_thousands_of_categories_that_matter_are_told_apart(cls):
    codes = np.arange(24_000) % 3000
    X, y = pd.DataFrame({"zip": pd.Categorical(codes)}), codes % 2
    assert make(cls).fit(X, y).score(X, y) > 0.99
    assert make(cls, max_categories=100).fit(X, y).score(X, y) < 0.6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": "seven"}, "'count' held numbers at fit, but now holds text"),
        ({"seen": "2024-03-01"}, "'seen' held dates at fit, but now holds text"),
        ({"seen": 1.7e9}, "'seen' held dates at fit, but now holds numbers"),
        ({"city": 3}, "'city' held categories such as"),
        ({"count": np.inf}, "infinity, in column 'count'"),
        ({"count": [1, "?"] * 300}, "'count' mixes number such as 1 and text such as '\\?'"),
        ({"count": [[1]] * 600}, "'count'"),
    ],
)
def test_a_changed_column_is_named(model, table, change, message):
    frame, signal = table
    model.fit(frame, target_for(model, signal))
    with pytest.raises((ValueError, TypeError), match=message):
        output(model, frame.assign(**change))


def test_numbers_read_as_text_are_pointed_out(model):
    frame = pd.DataFrame({"price": [*map(str, range(199)), "n/a"]})
    with pytest.warns(UserWarning, match="'price' holds numbers as text, perhaps because of 'n/a'"):
        model.fit(frame, [0, 1] * 100)


def test_python_dates_times_and_decimals_are_ordered(model):
    steps = np.arange(0, 200, 2)
    for convert in (
        lambda n: dt.date(2020, 1, 1) + dt.timedelta(n),
        lambda n: dt.time(n // 60, n % 60),
        lambda n: pd.Period("2020-01") + n,
        Decimal,
    ):
        model.fit([[convert(int(step))] for step in steps], steps >= 100)
        assert_allclose(model.predict([[convert(31)], [convert(171)]]).astype(float), [0, 1], atol=0.01)


@pytest.mark.native
@pytest.mark.parametrize("move", [lambda X: X + 1e9, lambda X: X * 1e-9, lambda X: X * 1e200, lambda X: X + 1.7e9])
def test_offsets_and_scales_of_x_change_nothing(model, rng, move):
    X = rng.integers(0, 60, (1500, 3)).astype(float)
    y = target_for(model, np.sin(X[:, 0] / 5) + X[:, 1] / 60)
    expected = model.fit(X, y).score(X, y)
    assert model.fit(move(X), y).score(move(X), y) == pytest.approx(expected, abs=1e-3)


@pytest.mark.native
@pytest.mark.parametrize("cls", [cls for cls in TREE_MODELS if is_regressor(cls())])
@pytest.mark.parametrize("move", [lambda y: y + 1e9, lambda y: y * 1e-9, lambda y: y * 1e30])
def test_offsets_and_scales_of_y_change_nothing(cls, rng, move):
    X = rng.normal(size=(1500, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    expected = make(cls).fit(X, y).score(X, y)
    assert make(cls).fit(X, move(y)).score(X, move(y)) == pytest.approx(expected, abs=2e-3)


@pytest.mark.native
def test_float32_and_float64_rows_agree(model, rng):
    X = rng.normal(size=(2000, 3))
    model.fit(X, target_for(model, X.sum(axis=1)))
    assert_array_equal(output(model, X.astype("f4")), output(model, X))
