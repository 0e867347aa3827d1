"""The report behind fastml.show_config()."""

import platform
from importlib.metadata import version

import fastml
from fastml import _native
from fastml._base.threads import count_threads
from fastml._native.common.team import HAS_OPENMP

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "narwhals", "threadpoolctl")


def describe() -> str:
    facts = {
        "fastml": fastml.__version__,
        "SIMD level": f"{_native.level} (available: {', '.join(_native.levels)})",
        "threads": count_threads(None) if HAS_OPENMP else "1 (single-threaded: built without OpenMP)",
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
    } | {library: version(library) for library in _LIBRARIES}
    return "\n".join(f"{name:<14} {value}" for name, value in facts.items())
