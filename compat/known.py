"""Reads known_failures.toml."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parent
REASONS = ("wording", "difference", "private", "deprecated", "random")
_DOCUMENTED = ("wording", "difference")


class Allowance(NamedTuple):
    reason: str
    test: str  # as short_name gives it
    cases: int


def short_name(node_id: str) -> str:
    """svm/tests/test_sparse.py::test_svc[linear] is svm/sparse:svc."""
    return re.sub(r"tests/test_(\w+)\.py::(?:test_)?", r"\1:", node_id.partition("[")[0])


def read_allowances() -> list[Allowance]:
    listed = tomllib.loads((_FOLDER / "known_failures.toml").read_text())
    differences = " ".join((_FOLDER.parent / "docs/differences.md").read_text().split())
    if strays := [quote for reason in _DOCUMENTED for quote in listed[reason] if quote not in differences]:
        raise SystemExit(f"known_failures.toml quotes lines that docs/differences.md lacks: {strays}")
    return [found for reason in REASONS for text in listed[reason].values() for found in _parse(reason, text)]


def _parse(reason: str, text: str) -> list[Allowance]:
    allowances, file = [], ""
    for word in text.split():
        if word.endswith(":"):
            file = word
        else:
            name, _, cases = word.partition("*")
            allowances.append(Allowance(reason, file + name, int(cases or 1)))
    return allowances
