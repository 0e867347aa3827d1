from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.ensemble import XGBClassifier, XGBRegressor

pytestmark = pytest.mark.native
STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}


def as_frame(codes):
    return pd.DataFrame({"c": pd.Categorical(codes)})


@pytest.mark.parametrize("seed", range(5))
def test_one_split_finds_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 8, 2000)
    y = random.normal(size=8)[codes] + random.normal(0, 0.1, 2000)
    frame = as_frame(np.where(codes == 7, np.nan, codes))
    error = np.sum((XGBRegressor(**STUMP, cat_smooth=0).fit(frame, y).predict(frame) - y) ** 2)
    sides = [np.isin(codes, subset) for size in range(1, 5) for subset in combinations(range(8), size)]
    assert error == pytest.approx(min(y[side].var() * side.sum() + y[~side].var() * (~side).sum() for side in sides))


@pytest.mark.parametrize(("limit", "size"), [({}, 6), ({"max_cat_threshold": 2}, 2), ({"max_cat_to_onehot": 13}, 1)])
def test_limits_on_the_categories_split_off(limit, size):
    codes = np.arange(1200) % 12
    leaves = XGBRegressor(**STUMP, **limit).fit(as_frame(codes), codes % 2).apply(as_frame(range(12)))
    assert np.unique(leaves, return_counts=True)[1].min() == size


def test_a_small_table_still_learns_its_categories():
    codes = np.arange(80) % 10
    assert XGBClassifier().fit(as_frame(codes), codes % 3 == 0).score(as_frame(codes), codes % 3 == 0) == 1


def test_smoothing_keeps_rare_categories_from_overfitting(rng):
    n = 6000
    frame = as_frame(rng.permutation(n) % 250).assign(x=rng.normal(size=n))
    y = frame["x"] + rng.normal(size=n)
    smoothed, raw = (
        XGBRegressor(n_estimators=30, **settings).fit(frame[:3000], y[:3000]).score(frame[3000:], y[3000:])
        for settings in ({}, {"cat_smooth": 0})
    )
    assert smoothed > raw + 0.03


def test_rare_categories_share_a_bin_until_max_bin_makes_room(rng):
    codes = np.repeat(np.arange(400), np.where(np.arange(400) < 254, 40, 30))
    y, everyone = (codes % 2) * 1.0, as_frame(range(400))
    pooled = XGBRegressor().fit(as_frame(codes), y).predict(everyone)
    assert_array_equal(pooled[:254].round(), np.arange(254) % 2)
    assert_allclose(pooled[254:], 0.5, atol=0.05)
    assert_allclose(XGBRegressor(max_bin=512).fit(as_frame(codes), y).predict(everyone), np.arange(400) % 2, atol=0.05)


def test_refusals_name_the_column():
    frame, y = as_frame(list("ab") * 5), range(10)
    with pytest.raises(ValueError, match="'c' holds categories"):
        XGBRegressor(enable_categorical=False).fit(frame, y)
    with pytest.raises(ValueError, match=r"cannot apply to \['c'\]"):
        XGBRegressor(monotone_constraints=[1]).fit(frame, y)
