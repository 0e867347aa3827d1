"""Compares a metric with scikit-learn's."""

import warnings

import numpy as np
from numpy.testing import assert_allclose
from sklearn import metrics as reference

from fastml import metrics

NAMES = np.array(["ant", "bee", "cat", "$d$", "eel"])


def assert_same(name, *args, **options):
    """The same value, and a warning just when scikit-learn warns."""
    results = []
    for library in (metrics, reference):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results.append((getattr(library, name)(*args, **options), bool(caught)))
    (ours, we_warned), (theirs, they_warned) = results
    assert we_warned == they_warned
    for mine, expected in zip(*(r if isinstance(r, tuple) else [r] for r in (ours, theirs)), strict=True):
        if expected is None or isinstance(expected, str):
            assert mine == expected
        else:
            assert np.shape(mine) == np.shape(expected)
            assert_allclose(mine, expected, rtol=1e-12, atol=1e-15)
