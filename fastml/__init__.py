"""Classical machine learning with scikit-learn's interface, on fast Cython cores."""

from importlib import import_module
from types import ModuleType

__version__ = "0.1.0"

_SUBMODULES = (
    "cluster",
    "decomposition",
    "ensemble",
    "imbalance",
    "impute",
    "linear_model",
    "manifold",
    "metrics",
    "neighbors",
    "preprocessing",
    "svm",
    "tree",
)


def show_config() -> None:
    """Print the instruction set in use, the number of threads and the versions of the libraries."""
    from fastml._base.config import describe

    print(describe())


def __getattr__(name: str) -> ModuleType:
    """Load submodules on first use, so that `import fastml` is instant."""
    if name in _SUBMODULES or name in ("dask", "plot"):  # unlisted, so that walking the package needs no extras
        return import_module(f"fastml.{name}")
    raise AttributeError(f"module 'fastml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", "show_config", *_SUBMODULES]
