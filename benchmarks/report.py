"""The table of results, for the terminal and for docs/benchmarks.md."""

import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from benchmarks import chart
from benchmarks.race import AT_AVX2, ON_ONE_THREAD, Race

HEADINGS = [
    *("Race", "Work", "fastml, s", "Fastest rival, s", "Ratio", "Goal", "At AVX2", "Over one thread"),
    *("Quality (reference)", "Peak MB (rival)"),
]
RIVALS = ["scikit-learn", *Path(__file__).with_name("rivals.txt").read_text().split()]


@dataclass(frozen=True)
class Result:
    seconds: float
    quality: float
    megabytes: float
    also: float


def fastest_rival(race: Race, results: dict[str, Result]) -> str:
    """Among those whose quality is near enough to the reference's. Empty if none ran."""
    reference = results.get(list(race.contenders)[1])
    worst = reference.quality * (1 + 4 * race.margin) if reference else float("inf")
    rivals = [name for name in list(race.contenders)[1:] if name in results and results[name].quality <= worst]
    return min(rivals, key=lambda rival: results[rival].seconds, default="")


def summarise(race: Race, results: dict[str, Result], *, stand_in: bool) -> list[str]:
    ours, reference = results["fastml"], results.get(list(race.contenders)[1])
    rival = results.get(name := fastest_rival(race, results))
    return [
        race.name,
        race.work + " (generated stand-in)" * stand_in,
        f"{ours.seconds:.3g}",
        f"{name} {rival.seconds:.3g}" if rival else "none ran",
        _ratio(rival, ours),
        f"{race.goal}x" + " MISSED" * bool(rival and rival.seconds / ours.seconds < race.goal),
        _ratio(rival, results.get(AT_AVX2)),
        _ratio(results.get(ON_ONE_THREAD), ours),
        _quality(race, ours, reference),
        f"{ours.megabytes:.0f}" + (f" ({rival.megabytes:.0f})" if rival else ""),
    ]


def _ratio(slower: Result | None, faster: Result | None) -> str:
    return f"{slower.seconds / faster.seconds:.2f}x" if slower and faster else ""


def _quality(race: Race, ours: Result, reference: Result | None) -> str:
    text = f"{race.quality.name} {ours.quality:.4g}"
    if reference:
        text += f" ({reference.quality:.4g})" + " WORSE" * (ours.quality > reference.quality * (1 + race.margin))
    if race.also:
        text += f"; {race.also.name} {ours.also:.4g}" + (f" ({reference.also:.4g})" if reference else "")
    return text


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def describe_machine(cpu: str) -> str:
    from fastml import _native
    from fastml._base.threads import count_threads

    installed = {distribution.name for distribution in metadata.distributions()}
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in RIVALS if name in installed)
    return f"Measured on {cpu}, {count_threads(None)} threads, SIMD level {_native.level}, against {versions}."


def write_races(rows: list[list[str]], machine: str) -> None:
    write_section("results", f"{machine}\n\n{markdown(HEADINGS, merged('results', rows))}")
    chart.write(chart.PAGE)


def merged(section: str, rows: list[list[str]]) -> list[list[str]]:
    """These races' rows, among the section's rows for races that did not run."""
    table = _around(section)[1].splitlines()
    old = [[cell.strip() for cell in line.strip("|").split("|")] for line in table if line.startswith("|")]
    return list({row[0]: row for row in old[2:] + rows}.values())


def write_section(name: str, text: str) -> None:
    before, _, after = _around(name)
    chart.PAGE.write_text(f"{before}<!-- {name} -->\n{text}\n<!-- end of {name} -->{after}")


def _around(name: str) -> list[str]:
    """The page before, between and after a section's markers."""
    return re.split(f"<!-- (?:end of )?{name} -->", chart.PAGE.read_text())
