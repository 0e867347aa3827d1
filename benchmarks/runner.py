"""Runs inside one contender's own process, so that no two libraries share threads or memory."""

import ctypes
import gc
import os
import re
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split
from benchmarks.race import AT_AVX2, HANDICAPPED, ON_ONE_THREAD
from benchmarks.races import RACES

_current: dict[str, Any] = {}


def prepare(race_name: str, contender: str, data: Split) -> None:
    """Raises ImportError where the library is not installed."""
    warnings.simplefilter("ignore")
    if contender == AT_AVX2:
        os.environ["FASTML_SIMD"] = "avx2"
    race = RACES[race_name]
    make = race.contenders["fastml" if contender in HANDICAPPED else contender]
    try:
        model = make()
    except TypeError as error:  # it was written for another version of scikit-learn
        raise ImportError(error) from error
    _current.update(race=race, make=make, model=model, data=data)
    if race.untimed:
        race.untimed(model, data)
    if contender == ON_ONE_THREAD:
        threadpool_limits(1)


def run_once() -> tuple[float, float]:
    """Seconds, and peak extra megabytes (on Linux)."""
    race = _current["race"]
    if not race.untimed:
        _current["model"] = _current["make"]()
    before = reset_peak()
    start = time.perf_counter()
    race.timed(_current["model"], _current["data"])
    return time.perf_counter() - start, peak_megabytes() - before


def measure_quality() -> list[float]:
    qualities = (_current["race"].quality, _current["race"].also)
    return [float(quality.measure(_current["model"], _current["data"])) if quality else 0 for quality in qualities]


def peak_megabytes() -> float:
    return _megabytes("VmHWM")


def reset_peak() -> float:
    gc.collect()
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # memory freed earlier must not hide new use
        Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")


def _megabytes(field: str) -> float:
    if sys.platform != "linux":
        return float("nan")
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
