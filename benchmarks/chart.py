"""Draws docs/benchmarks.svg from the table of races in docs/benchmarks.md."""

import math
import re
from html import escape
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
MET, MISSED, SLOWER, INK = "#2b78c2", "#e08a00", "#d1242f", "#1f2328"
PANEL, NAMES, BARS, ROW, TOP = 440, 140, 240, 16, 76  # in pixels


class Bar(NamedTuple):
    name: str
    ratio: float
    goal: float
    missed: bool


class Scale(NamedTuple):
    low: float
    high: float

    def __call__(self, ratio: float) -> int:
        return NAMES + round(BARS * math.log(ratio / self.low, self.high / self.low))


def read_bars(page: str) -> list[Bar]:
    """The races in the first table that has a Ratio column, except those in which no rival ran."""
    table = re.search(r"^\|.*\| *Ratio *\|.*\n(\|.*\n)+", page, re.MULTILINE)[0]
    headings, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    races = [dict(zip(headings, row, strict=True)) for row in rows]
    return [
        Bar(race["Race"], _number(race["Ratio"]), _number(race["Goal"]), "MISSED" in race["Goal"])
        for race in races
        if race["Ratio"]
    ]


def draw(bars: list[Bar]) -> str:
    """Two panels on one scale. The background is opaque, so that a dark page cannot hide the text."""
    values = [value for bar in bars for value in (bar.ratio, bar.goal)]
    scale, half = Scale(min(1, *values) / 1.25, max(2, *values)), math.ceil(len(bars) / 2)
    height = TOP + ROW * half + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL}" height="{height}" '
        f'viewBox="0 0 {2 * PANEL} {height}" font-family="sans-serif" font-size="11" fill="{INK}">',
        _box(0, 0, 2 * PANEL, height, "#fff"),
        '<text x="12" y="22" font-size="14">Times as fast as the fastest rival, on a log scale</text>',
    ]
    legend = {"goal met": MET, "goal missed": MISSED, "slower than the rival": SLOWER, "goal": INK}
    for x, (label, colour) in zip((12, 100, 204, 356), legend.items(), strict=True):
        lines.append(_box(x, 33, 2 if colour == INK else 10, 10, colour) + _text(x + 14, 42, label))
    for x, part in ((0, bars[:half]), (PANEL, bars[half:])):
        lines += [f'<g transform="translate({x} {TOP})">', *_grid(scale, ROW * len(part))]
        lines += [*(_row(bar, ROW * index, scale) for index, bar in enumerate(part)), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def write(page: Path) -> None:
    page.with_suffix(".svg").write_text(draw(read_bars(page.read_text("utf-8"))), "utf-8")


def _grid(scale: Scale, height: int) -> list[str]:
    return [
        _box(scale(tick), -4, 1, height + 4, "#d0d7de") + _text(scale(tick), -8, f"{tick}x", "middle")
        for tick in (0.1, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000)
        if scale.low <= tick <= scale.high
    ]


def _row(bar: Bar, y: int, scale: Scale) -> str:
    """A bar starts at 1, so a loss points left."""
    left, right = sorted((scale(1), scale(bar.ratio)))
    return (
        _text(NAMES - 4, y + 11, bar.name, "end")
        + _box(left, y + 2, max(right - left, 1), 10, SLOWER if bar.ratio < 1 else MISSED if bar.missed else MET)
        + _box(scale(bar.goal) - 1, y, 2, 14, INK)
        + _text(max(right, scale(bar.goal)) + 5, y + 11, f"{bar.ratio:.3g}x" + " missed" * bar.missed)
    )


def _number(cell: str) -> float:
    return float(cell.partition("x")[0])


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


if __name__ == "__main__":
    write(PAGE)
