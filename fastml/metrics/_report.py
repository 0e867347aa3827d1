"""The classification report."""

from typing import Any

import numpy as np

from fastml._base.parameters import ArrayLike, Count, checks_options
from fastml.metrics._counts import Outcomes
from fastml.metrics._rates import PRECISION, RECALL, Average, Labels, Scorer, ZeroDivision, f_rate

_HEADINGS = ("precision", "recall", "f1-score", "support")
Line = tuple[str, list[float]]


@checks_options
def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Labels = None,
    target_names: ArrayLike | None = None,
    sample_weight: Any = None,
    digits: Count = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> Any:
    """A table of each label's precision, recall, F1 and support, with their averages. As text, or as a dict.

    `target_names` stand for the labels. The other options are those of `precision_recall_fscore_support`.
    """
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    counts = outcomes.by_label()
    each = Scorer(outcomes, counts, labels, None, None, zero_division)
    names = [str(name) for name in (each.counts.labels if target_names is None else np.asarray(target_names))]
    if len(names) != len(each.counts.labels):
        raise ValueError(
            f"Number of classes, {len(each.counts.labels)}, does not match size of target_names, {len(names)}. "
            "Say which classes they name with `labels`."
        )
    columns = [column.tolist() for column in (*_rates(each, may_warn=True), each.counts.true)]
    lines = [(name, list(row)) for name, row in zip(names, zip(*columns, strict=True), strict=True)]

    is_accuracy = not outcomes.is_multilabel and set(counts.labels.tolist()) <= set(each.counts.labels.tolist())
    averages: list[Average] = ["micro", "macro", "weighted", "samples"]
    support, summary = each.counts.true.sum().item(), []
    for average in averages[: 3 + outcomes.is_multilabel]:
        rates = _rates(Scorer(outcomes, counts, labels, None, average, zero_division), may_warn=average == "samples")
        is_one_number = is_accuracy and average == "micro"
        summary.append(("accuracy", [rates[2], support]) if is_one_number else (f"{average} avg", [*rates, support]))
    return _as_dict(lines + summary) if output_dict else _as_text(lines, summary, digits)


def _rates(scorer: Scorer, may_warn: bool) -> list[Any]:
    return [scorer.score(rate, may_warn) for rate in (PRECISION, RECALL, f_rate(1))]


def _as_dict(lines: list[Line]) -> dict[str, Any]:
    report = {
        name: dict(zip(_HEADINGS, map(float, row), strict=True)) if len(row) == len(_HEADINGS) else row[0]
        for name, row in lines
    }
    if len(report) < len(lines):
        raise ValueError(f"The report's lines {[name for name, _ in lines]} repeat a name. Pass other target_names.")
    return report


def _as_text(lines: list[Line], summary: list[Line], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in lines + summary))

    def aligned(name: str, cells: list[str]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in [""] * (4 - len(cells)) + cells) + "\n"

    def block(some: list[Line]) -> str:
        return "".join(aligned(name, [f"{v:.{digits}f}" for v in row[:-1]] + [str(row[-1])]) for name, row in some)

    return "\n".join([aligned("", list(_HEADINGS)), block(lines), block(summary)])
