import numpy as np
import pytest
from fastml._native.trees.bundles import plan_columns
from fastml._native.trees.codes import Codes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._base.tables import read_table
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml.tree._bins import find_bins

pytestmark = pytest.mark.native


def bins_of(X, max_bins=256, weights=None):
    table = Table(read_table(X).data, np.nan)
    return find_bins(table, np.zeros(table.n_columns, int), weights, max_bins, Team(2))


def cuts_of(values, max_bins=256, weights=None):
    return bins_of(np.reshape(values, (-1, 1)), max_bins, weights).cuts


def columns_of(X):
    return plan_columns(Codes(Table(read_table(X).data, np.nan), bins_of(X), Team(2)))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30), st.booleans())
def test_few_values_get_a_bin_each(values, with_neighbours):
    values = np.unique(values + (np.nextafter(values, 0).tolist() if with_neighbours else []))
    assert_array_equal(np.searchsorted(cuts_of(values), values), np.arange(len(values)))


@given(st.lists(st.floats(-1e30, 1e30).map(np.float32), min_size=2, max_size=30))
def test_a_value_and_its_float32_copy_share_a_bin(values):
    cuts = cuts_of(np.array(values, np.float64))
    probes = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    assert_array_equal(np.searchsorted(cuts, probes), np.searchsorted(cuts, probes.astype("f4").astype("f8")))


def test_a_rare_value_in_a_long_column_keeps_its_bin():
    values = np.zeros(1_000_000)
    values[123_457] = 1
    assert len(cuts_of(values)) == 1


@pytest.mark.parametrize("n_rows", [10_000, 400_000])
def test_many_values_fill_the_bins_evenly(rng, n_rows):
    values = np.sort(rng.lognormal(size=n_rows))
    counts = np.bincount(np.searchsorted(cuts_of(values, 50), values))
    assert counts == pytest.approx(np.full(50, n_rows / 50), rel=0.01)


def test_a_heavy_value_takes_one_bin_and_gaps_take_another(rng):
    values = np.where(rng.random(50_000) < 0.9, 0, rng.normal(size=50_000))
    assert len(cuts_of(values)) == 255
    assert len(cuts_of(np.append(values, np.nan))) == 254


def test_whole_weights_are_repeated_rows(rng):
    values, repeats = rng.normal(size=3000), rng.integers(1, 9, 3000)
    assert_array_equal(cuts_of(values, 32, repeats * 1.0), cuts_of(np.repeat(values, repeats), 32))


def test_sparse_and_dense_columns_get_the_same_cuts(rng):
    X = rng.normal(size=(200_000, 2)) * (rng.random((200_000, 2)) < [0.02, 0.7])
    X[5] = np.nan
    assert_array_equal(bins_of(sparse.csr_array(X)).cuts, bins_of(X).cuts)


def test_only_exclusive_columns_are_bundled(rng):
    first, second = np.eye(5)[rng.integers(0, 5, 2000)], np.eye(9)[rng.integers(0, 9, 2000)]
    dense, thin = columns_of(np.column_stack([first, second, rng.normal(size=2000), np.ones(2000)]))
    assert (sorted(map(sorted, dense)), thin) == ([list(range(5)), list(range(5, 14)), [14]], [])


def test_a_wide_sparse_matrix_stays_sparse(rng):
    dense, thin = columns_of(sparse.random_array((3000, 2000), density=0.02, rng=rng))
    assert len(dense) < 64
    assert len(thin) > 1800
