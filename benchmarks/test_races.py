"""Every contender of every race, as a pytest-benchmark case."""

import math
import operator
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pytest

from benchmarks import runner
from benchmarks.datasets import Split
from benchmarks.race import HANDICAPPED
from benchmarks.races import RACES
from benchmarks.report import Result, fastest_rival

SECONDS_EACH, MOST_RUNS = 2, 20
CLOSE, RERUNS = 1.5, 2
CASES = [(race.name, contender) for race in RACES.values() for contender in (*race.contenders, *HANDICAPPED)]
PROCESSES = get_context("forkserver")
PROCESSES.set_forkserver_preload(["benchmarks.runner"])  # which imports no contender but scikit-learn


@lru_cache(1)
def data_of(race: str, folder: Path | None) -> Split:
    return RACES[race].data.split(folder)


def time_in_own_process(race: str, contender: str, data: Split, record: Callable = operator.call) -> Result:
    """`record` makes the first run."""
    with ProcessPoolExecutor(1, PROCESSES) as process:
        try:
            process.submit(runner.prepare, race, contender, data).result()
        except ImportError as error:
            pytest.skip(f"{contender} is not usable here: {error}")
        runs = [record(lambda: process.submit(runner.run_once).result())]
        while len(runs) < MOST_RUNS and sum(seconds for seconds, _ in runs) < SECONDS_EACH:
            runs.append(process.submit(runner.run_once).result())
        quality, also = process.submit(runner.measure_quality).result()
    return Result(min(seconds for seconds, _ in runs), quality, max(memory for _, memory in runs), also)


def rerun_if_close(race: str, data: Split, results: dict[str, Result]) -> None:
    """A slow spell of the machine could decide such a race, so both sides run again in turn."""
    rival = fastest_rival(RACES[race], results)
    if rival and "fastml" in results and results[rival].seconds < CLOSE * results["fastml"].seconds:
        for contender in ("fastml", rival) * RERUNS:
            seconds = min(results[contender].seconds, time_in_own_process(race, contender, data).seconds)
            results[contender] = replace(results[contender], seconds=seconds)


@pytest.mark.parametrize(("race", "contender"), CASES)
def test_race(race: str, contender: str, benchmark: Any, results: dict, pytestconfig: pytest.Config) -> None:
    data, own = data_of(race, pytestconfig.getoption("data")), results.setdefault(race, {})
    if contender == HANDICAPPED[0]:  # every library has now run
        rerun_if_close(race, data, own)
    own[contender] = result = time_in_own_process(race, contender, data, benchmark.pedantic)
    benchmark.group = race
    benchmark.extra_info.update(vars(result))
    assert math.isfinite(result.quality)
