import numpy as np
import pytest

import fastml.dask
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from tests.peers import fit_together


def test_each_worker_grows_its_share_of_the_trees_from_its_own_rows(place, rng):
    X = rng.normal(size=(1000, 3))
    model = fastml.dask.RandomForestRegressor(10, random_state=0).fit(place(X, [600, 900]), X[:, 0])
    assert [tree.tree_.weighted_n_node_samples[0] for tree in model.estimators_] == [600] * 6 + [300] * 3 + [100]
    first = RandomForestRegressor(6, random_state=0).fit(X[:600], X[:600, 0])
    np.testing.assert_array_equal(model.apply(X)[:, :6], first.apply(X))
    with pytest.raises(AttributeError, match="distributed"):
        _ = model.estimators_samples_


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample", {"a": 2, "c": 3}])
def test_a_class_that_one_peer_lacks(rng, class_weight):
    X = rng.normal(size=(900, 3))
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-1.5, 0])]
    X, y = (values[(y != "a") | (np.arange(900) > 300)] for values in (X, y))
    first, *others = fit_together(
        RandomForestClassifier(12, class_weight=class_weight, random_state=0), [200, 500], X, y
    )
    assert first.classes_.tolist() == ["a", "b", "c"]
    assert first.score(X, y) > 0.97
    for other in others:
        np.testing.assert_array_equal(other.predict_proba(X), first.predict_proba(X))


def test_sorted_rows_are_reported(place):
    X = np.arange(300.0)[:, None]
    with pytest.raises(ValueError, match=r"single value of y.*shuffle"):
        fastml.dask.RandomForestClassifier(6).fit(place(X, [100, 200]), X[:, 0] // 100)
    with pytest.warns(UserWarning, match="seem to be sorted"):
        fastml.dask.RandomForestRegressor(6).fit(place(X, [100, 200]), X[:, 0])
    with pytest.warns(UserWarning, match=r"never see the classes \[2\]"):
        fastml.dask.RandomForestClassifier(6).fit(place(X, [100, 200]), np.r_[2, 2, np.arange(298) % 2])


@pytest.mark.parametrize("parameters", [{"oob_score": True}, {"n_estimators": 2}])
def test_what_cannot_be_right_is_refused(place, rng, parameters):
    X = rng.normal(size=(90, 2))
    with pytest.raises(ValueError, match=next(iter(parameters))):
        fastml.dask.RandomForestRegressor(**parameters).fit(place(X, [30, 60]), X[:, 0])


def test_a_warm_start_adds_trees(place, rng):
    X = rng.normal(size=(300, 2))
    model = fastml.dask.RandomForestRegressor(3, warm_start=True).fit(place(X, [100, 200]), X[:, 0])
    before = model.apply(X)
    after = model.set_params(n_estimators=7).fit(place(X, [100, 200]), X[:, 0]).apply(X)
    assert after.shape == (300, 7)
    np.testing.assert_array_equal(after[:, :3], before)
