"""python -m compat [family ...]"""

import os
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import chdir
from pathlib import Path

import pytest
import sklearn

from compat import swap
from compat.known import REASONS, Allowance, read_allowances, short_name
from compat.plugin import Recorder

TARGET = 0.9
_COLUMNS = ("passed", "failed", *REASONS, "unlisted", "skipped")
Reports = dict[str, pytest.TestReport]


def run_tests(families: list[str]) -> Reports:
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    swap.swap_public_names()
    root, recorder = Path(sklearn.__file__).parent, Recorder()
    options = ["-c", os.devnull, f"--rootdir={root}", "-pno:cacheprovider", "-q", "--tb=no", "--no-summary"]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        status = pytest.main([*options, *(str(root / family) for family in families)], [recorder])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"The tests did not run to the end: {status!r}.")
    return recorder.reports


def give_reasons(reports: Reports, allowances: list[Allowance]) -> dict[str, str]:
    """A reason for each failure. Those of a test beyond its listed number of cases are "unlisted"."""
    left = defaultdict(list)
    for reason, test, cases in allowances:
        left[test] += [reason] * cases
    failures = [node_id for node_id, report in reports.items() if report.failed]
    return {node_id: (left[short_name(node_id)] or ["unlisted"]).pop() for node_id in failures}


def count_by_family(reports: Reports, reasons: dict[str, str]) -> dict[str, Counter]:
    counts = defaultdict(Counter)
    for node_id, report in reports.items():
        counts[node_id.partition("/")[0]].update([report.outcome, reasons.get(node_id)])
    return counts | {"all": sum(counts.values(), Counter())}


def share_passed(counts: Counter) -> float:
    return counts["passed"] / (counts["passed"] + counts["failed"])


def main(families: list[str]) -> None:
    allowances = read_allowances()
    reports = run_tests(families)
    reasons = give_reasons(reports, allowances)
    table = count_by_family(reports, reasons)
    for node_id in (node_id for node_id, reason in reasons.items() if reason == "unlisted"):
        print(f"Unlisted: {node_id}\n    {reports[node_id].longreprtext.strip()[:300]}")
    print(f"\nscikit-learn {sklearn.__version__:8}share", *(f"{column:>10}" for column in _COLUMNS))
    for family, counts in table.items():
        print(f"{family:20}{share_passed(counts):6.1%}", *(f"{counts[column]:10}" for column in _COLUMNS))
    if table["all"]["unlisted"]:
        sys.exit("Fix the unlisted failures, or give each its reason in compat/known_failures.toml.")
    if families == swap.FAMILIES and share_passed(table["all"]) < TARGET:
        sys.exit(f"Fewer than {TARGET:.0%} of the tests pass.")


if __name__ == "__main__":
    main(sys.argv[1:] or swap.FAMILIES)
