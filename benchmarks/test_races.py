"""Every contender of every race, as a pytest-benchmark case."""

import math
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import pytest

from benchmarks import runner
from benchmarks.races import RACES
from benchmarks.report import Result

SECONDS_EACH, MOST_RUNS = 4, 20
CASES = [(race.name, contender) for race in RACES.values() for contender in race.contenders]


@pytest.mark.parametrize(("race", "contender"), CASES)
def test_race(race: str, contender: str, benchmark: Any, results: dict, pytestconfig: pytest.Config) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        try:
            process.submit(runner.prepare, race, contender, pytestconfig.getoption("data")).result()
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
