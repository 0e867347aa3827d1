"""The table of results, for the terminal and for docs/benchmarks.md."""

from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from benchmarks import chart
from benchmarks.race import Race

HEADINGS = ["Race", "Work", "fastml, s", "Fastest rival, s", "Ratio", "Goal", "Quality (reference)", "Peak MB (rival)"]
START, END = "<!-- results -->", "<!-- end of results -->"
RIVALS = ["scikit-learn", *Path(__file__).with_name("rivals.txt").read_text().split()]


@dataclass(frozen=True)
class Result:
    seconds: float
    quality: float
    megabytes: float
    also: float


def summarise(race: Race, results: dict[str, Result], *, stand_in: bool) -> list[str]:
    ours = results["fastml"]
    reference = results.get(list(race.contenders)[1])
    worst = reference.quality * (1 + 4 * race.margin) if reference else float("inf")
    rivals = {name: result for name, result in results.items() if name != "fastml" and result.quality <= worst}
    row = [race.name, race.work + " (generated stand-in)" * stand_in, f"{ours.seconds:.3g}"]
    quality = f"{race.quality.name} {ours.quality:.4g}"
    if reference:
        quality += f" ({reference.quality:.4g})" + " WORSE" * (ours.quality > reference.quality * (1 + race.margin))
    if race.also:
        quality += f"; {race.also.name} {ours.also:.4g}" + (f" ({reference.also:.4g})" if reference else "")
    if not rivals:
        return [*row, "none ran", "", f"{race.goal}x", quality, f"{ours.megabytes:.0f}"]
    name = min(rivals, key=lambda rival: rivals[rival].seconds)
    ratio = rivals[name].seconds / ours.seconds
    return [
        *row,
        f"{name} {rivals[name].seconds:.3g}",
        f"{ratio:.2f}x",
        f"{race.goal}x" + " MISSED" * (ratio < race.goal),
        quality,
        f"{ours.megabytes:.0f} ({rivals[name].megabytes:.0f})",
    ]


def markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    lines = [HEADINGS, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def describe_machine(cpu: str) -> str:
    from fastml import _native
    from fastml._base.threads import count_threads

    installed = {distribution.name for distribution in metadata.distributions()}
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in RIVALS if name in installed)
    return f"Measured on {cpu}, {count_threads(None)} threads, SIMD level {_native.level}, against {versions}."


def write_docs(path: Path, rows: list[list[str]], machine: str) -> None:
    """Replace these races' rows between the page's markers, and keep those of races that did not run."""
    before, _, rest = path.read_text().partition(START)
    table, _, after = rest.partition(END)
    old = [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines() if line.startswith("|")]
    merged = {row[0]: row for row in old[2:] + rows}
    path.write_text(f"{before}{START}\n{machine}\n\n{markdown(list(merged.values()))}\n{END}{after}")
    chart.write(path)
