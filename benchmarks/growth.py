"""How our time and memory grow when a race has ten times its rows.

    python -m benchmarks.growth [--data FOLDER] [--write-docs] [RACE ...]

Each run is alone in a process, on one thread, and is timed by its CPU seconds. The extra rows are copies, with a
little noise on any dense floats. A factor is flagged when it is over twice what the algorithm predicts.
"""

import argparse
import gc
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from benchmarks import report, runner
from benchmarks.races import RACES

FACTOR, NOISE, SLACK, FREE_MEGABYTES = 10, 0.05, 2, 8
HEADINGS = ["Race", "s", "s, enlarged", "Factor (predicted)", "MB", "MB, enlarged", "Factor (predicted)"]
# Every pair of rows is measured. Other races are linear, up to a logarithm.
QUADRATIC = (
    "knn-16d",
    "knn-images",
    "pairwise",
    "silhouette",
    "dbscan-16d",
    "average",
    "svc-",
    "svr",
    "smote-",
    "tsne-images",
)
# These hold a matrix of pairs, or a bounded cache of one.
QUADRATIC_MEMORY = ("pairwise", "average", "svc-multiclass")


def enlarged(X: Any) -> Any:
    rows = np.tile(np.arange(X.shape[0]), FACTOR)
    if isinstance(X, pd.DataFrame):
        return X.iloc[rows]
    X = X[rows]
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        sample, random = np.sort(X[:10_000], axis=0), np.random.default_rng(0)
        scale = NOISE * sample.std(axis=0) * (np.count_nonzero(np.diff(sample, axis=0), axis=0) > 1)  # flags stay flags
        for block in np.array_split(X, 1 + X.size // 2**20):
            block += scale * random.standard_normal(block.shape, X.dtype)
    return X


def measure(name: str, folder: Path | None, is_large: bool) -> tuple[float, float]:
    """CPU seconds and peak extra megabytes."""
    race = RACES[name]
    model, data = race.contenders["fastml"](), race.data.split(folder)
    if race.untimed:
        race.untimed(model, data)
    if is_large:
        labels = {part: np.tile(getattr(data, part), FACTOR) for part in ("y", "y_test")}
        data = replace(data, X=enlarged(data.X), X_test=enlarged(data.X_test), **labels)
    gc.disable()
    before, start = runner.reset_peak(), time.process_time()
    race.timed(model, data)
    return time.process_time() - start, runner.peak_megabytes() - before


def compare(name: str, folder: Path | None) -> list[str]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        seconds, megabytes = process.submit(measure, name, folder, False).result()
        try:
            more_seconds, more_megabytes = process.submit(measure, name, folder, True).result()
        except MemoryError:
            return [name, f"{seconds:.3g}", "refused at once", "", f"{megabytes:.0f}", "", ""]
    time_factor = factor(more_seconds / seconds, name.startswith(QUADRATIC))
    memory_factor = factor(more_megabytes / max(megabytes, FREE_MEGABYTES), name.startswith(QUADRATIC_MEMORY))
    times = [f"{seconds:.3g}", f"{more_seconds:.3g}", time_factor]
    return [name, *times, f"{megabytes:.0f}", f"{more_megabytes:.0f}", memory_factor]


def factor(measured: float, is_quadratic: bool) -> str:
    predicted = FACTOR ** (1 + is_quadratic)
    return f"{measured:.1f} ({predicted})" + " HIGH" * (measured > SLACK * predicted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=[name for name in RACES if "one-row" not in name])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--write-docs", action="store_true", help="put the table in docs/benchmarks.md")
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    rows = [compare(name, arguments.data) for name in tqdm(arguments.races)]
    print(report.markdown(HEADINGS, rows))
    if arguments.write_docs:
        report.write_section("growth", report.markdown(HEADINGS, report.merged("growth", rows)))


if __name__ == "__main__":
    main()
