"""What the sweep found, worst first."""

import pandas as pd
from scipy.stats import gmean

from benchmarks import report

N_WORST = 10


def one_line(cells: pd.DataFrame) -> str:
    worst = cells.loc[cells["over rival"].idxmin()]
    return (
        f"{worst['subject']:<32}{len(cells):4} cells {gmean(cells['over rival']):6.1f}x, at worst "
        f"{worst['over rival']:.2f}x {worst['rival']} ({worst['call']}; {worst['case']})"
    )


def markdown(cells: pd.DataFrame) -> str:
    totals = (
        f"Over {len(cells):,} cells, fastml's speed has a geometric mean of {gmean(cells['over rival']):.1f}x the "
        f"fastest rival's and {gmean(cells['over reference']):.1f}x the reference's.\n"
        f"It is slower than the fastest rival in {(cells['over rival'] < 1).sum()}, and slower than the reference in "
        f"{(cells['over reference'] < 1).sum()}. The worst cells are:"
    )
    worst = [_describe(cell) for _, cell in cells.nsmallest(N_WORST, "over rival").iterrows()]
    subjects = [
        [str(name), str(len(own)), f"{gmean(own['over rival']):.1f}x"]
        + [f"{own[column].min():.2f}x" for column in ("over rival", "over reference")]
        for name, own in cells.groupby("subject", sort=False)
    ]
    tables = (
        report.markdown(["Subject", "Case", "Call", "fastml, s", "Over the fastest", "Over the reference"], worst),
        report.markdown(["Subject", "Cells", "Mean over the fastest", "Worst", "Worst over the reference"], subjects),
    )
    return "\n\n".join([totals, *tables])


def _describe(cell: pd.Series) -> list[str]:
    ratios = f"{cell['over rival']:.2f}x {cell['rival']}", f"{cell['over reference']:.2f}x"
    return [cell["subject"], cell["case"], cell["call"], f"{cell['seconds']:.2g}", *ratios]


def write_docs(cells: pd.DataFrame) -> None:
    report.write_section("sweep", markdown(cells))
