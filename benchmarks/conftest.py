import os
from pathlib import Path
from typing import Any

import pytest
from pytest_benchmark.plugin import get_cpu_info

from benchmarks import report
from benchmarks.races import RACES

RESULTS = pytest.StashKey[dict[str, dict[str, report.Result]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--data", type=Path, help="the folder of real data sets; without it, stand-ins are generated")
    parser.addoption("--write-docs", action="store_true", help="put the results in docs/benchmarks.md")


def pytest_configure(config: pytest.Config) -> None:
    folder = config.getoption("data")
    if folder and not folder.is_dir():
        raise pytest.UsageError(f"--data {folder} is not a folder")
    config.stash[RESULTS] = {}
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow the rivals' BLAS
        os.environ.pop(name, None)


@pytest.fixture
def results(pytestconfig: pytest.Config) -> dict[str, dict[str, report.Result]]:
    return pytestconfig.stash[RESULTS]


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    rows = []
    for name, results in config.stash[RESULTS].items():
        terminalreporter.section(name)
        for contender, result in results.items():
            terminalreporter.line(
                f"{contender:<20} {result.seconds:9.4f} s {result.quality:12.6g} {result.megabytes:7.0f} MB"
                + f" {result.also:10.4g}" * bool(result.also)
            )
        if "fastml" in results:
            race = RACES[name]
            rows.append(report.summarise(race, results, stand_in=race.data.is_stand_in(config.getoption("data"))))
    if rows:
        machine = report.describe_machine(get_cpu_info().get("brand_raw", "an unknown CPU"))
        terminalreporter.section("races")
        terminalreporter.line(f"{machine}\n{report.markdown(report.HEADINGS, rows)}")
        if config.getoption("write_docs"):
            report.write_races(rows, machine)
