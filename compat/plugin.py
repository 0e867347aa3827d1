"""Keeps the tests whose source or id mentions a swapped name, and records how each one ends."""

import inspect
import re
from collections.abc import Callable, Generator
from functools import cache
from typing import Any

import pytest

from compat import swap

_NAMES = "|".join(swap.PAIRS)
_IN_SOURCE = re.compile(rf"\b({_NAMES})\b")
_IN_ID = re.compile(rf"(\b|_)({_NAMES})\b")  # as in [macro_f1_score]


class Recorder:
    def __init__(self) -> None:
        self.reports: dict[str, pytest.TestReport] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        with swap.swapped_everywhere():
            return (yield)

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items[:] = [item for item in items if _IN_ID.search(item.name) or _source_mentions(item.function)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.reports[report.nodeid] = report


@cache
def _source_mentions(function: Callable) -> bool:
    return bool(_IN_SOURCE.search(inspect.getsource(function)))
