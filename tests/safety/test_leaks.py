"""Fits, finished or interrupted, give back all that they take."""

import ctypes
import gc
import itertools
import signal
import sys
from contextlib import suppress

import pytest
from sklearn.base import clone

from tests.safety.trials import FAMILIES, IS_SANITIZED, family, fit, fit_and_use

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not IS_SANITIZED, reason="AddressSanitizer counts the bytes")]
every_family = pytest.mark.parametrize("name", FAMILIES)
WARM_UPS = 100


def held():
    """(bytes from malloc and new, small Python objects)"""
    count_bytes = ctypes.CDLL(None)["__sanitizer_get_current_allocated_bytes"]
    count_bytes.restype = ctypes.c_size_t
    sys._clear_type_cache()
    gc.collect()
    return count_bytes(), sys.getallocatedblocks()


def growth(action, repeats):
    """Over the repeats, after some more that fill the caches."""
    for _ in range(WARM_UPS):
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


@pytest.fixture
def alarms():
    """Alarms act as Ctrl-C, and are counted. The collector is off, as Python drops an interrupt in its callbacks."""
    count = itertools.count()

    def ring(*where):
        next(count)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, ring)
    gc.disable()
    yield count
    gc.enable()
    signal.signal(signal.SIGALRM, previous)


@every_family
def test_a_hundred_interrupted_fits(name, rng, alarms):
    model, X, y = family(name, 20_000)

    def interrupt():
        with suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.001, 0.03), 10)  # repeats, so that a loss cannot hang
            while True:
                fit(clone(model), X, y)
        signal.setitimer(signal.ITIMER_REAL, 0)

    fit(*family(name, 24))
    n_bytes, n_objects = growth(interrupt, 100)
    assert next(alarms) == WARM_UPS + 100  # none was lost
    assert n_bytes < 16 * 1000
    assert n_objects < 100
