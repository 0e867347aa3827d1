"""Fits, finished or interrupted, give back all that they take."""

import ctypes
import gc
import signal
import sys
from contextlib import suppress

import pytest
from sklearn.base import clone

from tests.safety.trials import FAMILIES, IS_SANITIZED, family, fit, fit_and_use

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not IS_SANITIZED, reason="AddressSanitizer counts the bytes")]
every_family = pytest.mark.parametrize("name", FAMILIES)


def held():
    """(bytes from malloc and new, small Python objects)"""
    count_bytes = ctypes.CDLL(None)["__sanitizer_get_current_allocated_bytes"]
    count_bytes.restype = ctypes.c_size_t
    sys._clear_type_cache()
    gc.collect()
    return count_bytes(), sys.getallocatedblocks()


def growth(action, repeats):
    """Over the repeats, after a hundred more that fill the caches."""
    for _ in range(100):
        action()
    before = held()
    for _ in range(repeats):
        action()
    n_bytes, n_objects = (after - start for after, start in zip(held(), before, strict=True))
    print(f"{n_bytes} bytes and {n_objects} objects")
    return n_bytes, n_objects


@every_family
def test_a_thousand_fits(name):
    model, X, y = family(name, 24)
    references = sys.getrefcount(X), sys.getrefcount(y)
    n_bytes, n_objects = growth(lambda: fit_and_use(model, X, y), 1000)
    assert n_bytes < 16 * 1000  # less than the smallest object for each
    assert n_objects < 500
    assert (sys.getrefcount(X), sys.getrefcount(y)) == references


@every_family
def test_a_hundred_interrupted_fits(name, rng):
    model, X, y = family(name, 20_000)

    def interrupt():
        with suppress(KeyboardInterrupt):
            # It repeats, because Python drops an interrupt that lands in a finaliser or a callback of the collector.
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.001, 0.03), 10)
            while True:
                fit(clone(model), X, y)
        signal.setitimer(signal.ITIMER_REAL, 0)

    fit(*family(name, 24))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        n_bytes, n_objects = growth(interrupt, 100)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert n_bytes < 16 * 1000
    assert n_objects < 100
