"""Every contender of every race, as a pytest-benchmark case."""

import math
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pytest

from benchmarks import runner
from benchmarks.datasets import Split
from benchmarks.race import HANDICAPPED
from benchmarks.races import RACES
from benchmarks.report import Result

SECONDS_EACH, MOST_RUNS = 2, 20
CASES = [(race.name, contender) for race in RACES.values() for contender in (*race.contenders, *HANDICAPPED)]
PROCESSES = get_context("forkserver")
PROCESSES.set_forkserver_preload(["benchmarks.runner"])  # which imports no contender but scikit-learn


@lru_cache(1)
def data_of(race: str, folder: Path | None) -> Split:
    return RACES[race].data.split(folder)


@pytest.mark.parametrize(("race", "contender"), CASES)
def test_race(race: str, contender: str, benchmark: Any, results: dict, pytestconfig: pytest.Config) -> None:
    with ProcessPoolExecutor(1, PROCESSES) as process:
        try:
            process.submit(runner.prepare, race, contender, data_of(race, pytestconfig.getoption("data"))).result()
        except ImportError as error:
            pytest.skip(f"{contender} is not usable here: {error}")
        runs = [benchmark.pedantic(lambda: process.submit(runner.run_once).result())]
        while len(runs) < MOST_RUNS and sum(seconds for seconds, _ in runs) < SECONDS_EACH:
            runs.append(process.submit(runner.run_once).result())
        quality, also = process.submit(runner.measure_quality).result()

    result = Result(min(seconds for seconds, _ in runs), quality, max(memory for _, memory in runs), also)
    benchmark.group = race
    benchmark.extra_info.update(vars(result))
    results.setdefault(race, {})[contender] = result
    assert math.isfinite(result.quality)
