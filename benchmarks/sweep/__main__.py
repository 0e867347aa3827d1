"""python -m benchmarks.sweep [--busy] [--variants PATTERN] [--out cells.csv] [--write-docs] [SUBJECT ...]

A cell is one call of one subject on one table. It counts if the reference library can make that call.
"""

import argparse
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import TimeoutError as TooSlow
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from benchmarks.sweep import summary
from benchmarks.sweep.subjects import SUBJECTS, Settings
from benchmarks.sweep.timing import time_calls

SCORE_MARGIN = 0.03  # a rival whose score is further below the reference's did other work
PATIENCE = 4  # seconds, on top of three times the reference's, after which another rival is not the fastest
CLOSE, RERUNS = 1.5, 2  # a lead so small could be noise
Outcomes = dict[str, tuple[dict[str, float], float]]  # by library, fastml and the reference first: see time_calls
_processes: dict[str, tuple[Any, int]] = {}


@contextmanager
def _awake(library: str) -> Iterator[Any]:
    """A library's process is paused between its turns, or its threads would spin while the next one is timed."""
    if library not in _processes:
        process = get_context("spawn").Pool(1)
        _processes[library] = process, process.apply(os.getpid)
    process, pid = _processes[library]
    os.kill(pid, signal.SIGCONT)
    try:
        yield process
    finally:
        os.kill(pid, signal.SIGSTOP)


def _end(library: str) -> None:
    process, pid = _processes.pop(library)
    os.kill(pid, signal.SIGCONT)
    process.terminate()


def run(library: str, limit: float | None, *case: Any) -> Any:
    """None if a rival refuses, or is too slow."""
    try:
        with _awake(library) as process:
            return process.apply_async(time_calls, (library, *case)).get(limit)
    except TooSlow:
        _end(library)
    except Exception as error:
        if library == "fastml":
            print(f"FAILED: {SUBJECTS[case[0]].name} {case[1:3]}: {error!r}")
    return None


def run_all(index: int, *case: Any) -> Outcomes:
    """Empty unless both the reference and fastml ran."""
    (_, reference, *others), start = SUBJECTS[index].paths, perf_counter()
    reference_run, limit = run(reference, None, index, *case), PATIENCE + 3 * (perf_counter() - start)
    if not reference_run or not (our_run := run("fastml", None, index, *case)):
        return {}
    outcomes = {library: outcome for library in others if (outcome := run(library, limit, index, *case))}
    return {"fastml": our_run, reference: reference_run} | outcomes


def race(index: int, variant: str, settings: Settings, is_busy: bool) -> list[dict[str, Any]]:
    """A close race is run again, and every library keeps its best times."""
    outcomes = run_all(index, variant, settings, is_busy)
    name, case = SUBJECTS[index].name, ", ".join(f"{name}={value}" for name, value in settings.items()) or variant
    if outcomes and min(cell["over rival"] for cell in cells_of(outcomes)) < CLOSE:
        for _ in range(RERUNS):
            for library, (times, score) in run_all(index, variant, settings, is_busy).items():
                best = outcomes.setdefault(library, (times, score))[0]
                best |= {call: min(seconds, times[call]) for call, seconds in best.items()}
    return [{"subject": name, "case": case} | cell for cell in cells_of(outcomes)] if outcomes else []


def cells_of(outcomes: Outcomes) -> Iterator[dict[str, Any]]:
    (ours, our_score), (theirs, their_score), *_ = outcomes.values()
    least_score = their_score - SCORE_MARGIN * max(1, abs(their_score))
    rivals = {name: times for name, (times, score) in outcomes.items() if name != "fastml" and not score < least_score}
    for call, seconds in theirs.items():
        best, rival = min((times[call], name) for name, times in rivals.items() if call in times)
        yield {
            **{"call": call, "seconds": ours[call], "rival": rival},
            **{"over rival": best / ours[call], "over reference": seconds / ours[call]},
            **{"score": our_score, "reference score": their_score, "is worse": our_score < least_score},
        }


def sweep(names: list[str], pattern: str, is_busy: bool) -> Iterator[list[dict[str, Any]]]:
    try:
        for index, subject in enumerate(SUBJECTS):
            cases = [(variant, {}) for variant in subject.variants] + [("plain", other) for other in subject.others]
            if subject.name in (names or [subject.name]):
                chosen = [(variant, other) for variant, other in cases if re.search(pattern, str(other or variant))]
                yield [cell for variant, other in chosen for cell in race(index, variant, other, is_busy)]
    finally:
        for library in list(_processes):
            _end(library)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("subjects", nargs="*", help="names of classes or functions; by default, all")
    parser.add_argument("--variants", default="", help="only tables or parameters that match this pattern")
    parser.add_argument("--busy", action="store_true", help="for a busy machine: one thread, timed in CPU seconds")
    parser.add_argument("--out", type=Path, help="a CSV file for every cell")
    parser.add_argument("--write-docs", action="store_true", help="put the summary in docs/benchmarks.md")
    options, cells = parser.parse_args(), []
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow the rivals' BLAS
        os.environ.pop(name, None)
    for found in filter(None, sweep(options.subjects, options.variants, options.busy)):
        cells += found
        print(summary.one_line(pd.DataFrame(found)), flush=True)
        if options.out:
            pd.DataFrame(cells).to_csv(options.out, index=False)
    print(summary.markdown(pd.DataFrame(cells)))
    if options.write_docs:
        summary.write_docs(pd.DataFrame(cells))


if __name__ == "__main__":
    main()
