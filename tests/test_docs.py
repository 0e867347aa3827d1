"""The manual's examples run, its links lead somewhere, and its generated parts are up to date."""

import re
from functools import partial
from textwrap import dedent
from xml.etree import ElementTree

import distributed
import pandas as pd
import pytest
from matplotlib import pyplot

from benchmarks import chart
from docs import api
from tests.conftest import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page):
    """Each Python block, padded so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    blocks = [block for block in FENCED.finditer(text) if block[2] in ("python", "py")]
    return ["\n" * text.count("\n", 0, block.start(3)) + dedent(block[3]) for block in blocks]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each relative link."""
    targets = [target.partition("#") for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, rng):
    """Holds only the README's table. Plots need no screen, and clusters open no dashboard."""
    table = pd.DataFrame({"plan": rng.choice(["basic", "plus", None], 200), "spend": rng.random(200)})
    table.assign(churned=table["spend"] < 0.3).to_csv(tmp_path / "customers.csv", index=False)
    monkeypatch.chdir(tmp_path)
    local = partial(distributed.LocalCluster, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    monkeypatch.setattr(distributed, "LocalCluster", local)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@each([page for page in PAGES if examples(page)])
@pytest.mark.usefixtures("readers_folder")
def test_examples_run(page):
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page, "exec"), names)


@each(PAGES)
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {page.resolve() for page in DOCS.glob("*.md") if page != index} <= {target for target, _ in links(index)}


def test_every_public_name_has_a_docstring():
    members = {f"{module.__name__}.{name}": getattr(module, name) for module in api.MODULES for name in module.__all__}
    assert [name for name, member in members.items() if not api.docstring(member)] == []


def test_the_api_reference_is_up_to_date():
    assert api.PAGE.read_text("utf-8").splitlines() == api.render().splitlines(), "Run `make docs`."


def test_the_chart_is_up_to_date():
    drawn = chart.draw(chart.read_bars(chart.PAGE.read_text("utf-8")))
    assert (DOCS / "benchmarks.svg").read_text("utf-8") == drawn, "Run `make docs`."


def test_the_chart_finds_columns_by_heading_and_points_a_loss_left():
    bars = chart.read_bars(
        "| Goal | AVX2 | Ratio | Race |\n|---|---|---|---|\n"
        "| 2x | 9x | 4.00x | won |\n| 2x MISSED | 9x | 0.25x | lost |\n| 2x | | | alone |\n"
    )
    assert bars == [("won", 4, 2, False), ("lost", 0.25, 2, True)]
    boxes = {box.get("fill"): box for box in ElementTree.fromstring(chart.draw(bars)).findall("{*}g/{*}rect")}
    won, lost = boxes[chart.MET], boxes[chart.SLOWER]
    assert int(lost.get("x")) + int(lost.get("width")) == int(won.get("x"))
    assert int(lost.get("width")) == pytest.approx(int(won.get("width")), abs=1)
