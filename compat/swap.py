"""Puts fastml's public classes and functions in the place of scikit-learn's."""

import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import fastml
from fastml.metrics import pairwise

FAMILIES = [name for name in fastml._SUBMODULES if name not in ("imbalance", "impute")]  # they share no name with it

# All of scikit-learn loads before the swap, so that its other estimators keep their own parts.
for _package in pkgutil.iter_modules(import_module("sklearn").__path__, "sklearn."):
    if _package.name.split(".")[1] not in ("conftest", "tests") and "._" not in _package.name:
        import_module(_package.name)

PAIRS = {
    name: (getattr(sys.modules[f"sklearn.{family}"], name), getattr(getattr(fastml, family), name))
    for family in FAMILIES
    for name in getattr(fastml, family).__all__
    if name in sys.modules[f"sklearn.{family}"].__all__
} | {
    name: (getattr(sys.modules["sklearn.metrics.pairwise"], name), getattr(pairwise, name)) for name in pairwise.__all__
}


def swap_public_names() -> None:
    _swap(sys.modules[f"sklearn.{family}"] for family in FAMILIES)


@contextmanager
def swapped_everywhere() -> Iterator[None]:
    """For importing a test file, which may take a public name from the module that defines it."""
    swapped = _swap(module for name, module in list(sys.modules.items()) if name.startswith("sklearn."))
    try:
        yield
    finally:
        for module, name in swapped:
            setattr(module, name, PAIRS[name][0])


def _swap(modules: Iterable[ModuleType]) -> list[tuple[ModuleType, str]]:
    places = [(module, name) for module in modules for name in PAIRS if vars(module).get(name) is PAIRS[name][0]]
    for module, name in places:
        setattr(module, name, PAIRS[name][1])
    return places
