"""Times every call of one subject on one table. Each library does so in a process of its own."""

import inspect
import math
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits

from benchmarks.sweep.subjects import SUBJECTS, Settings, Subject
from benchmarks.sweep.tables import VARIANTS, Table, Variant, make_table

SECONDS_EACH, MOST_RUNS, WARM_RUN_UNDER = 0.02, 30, 0.15
METHODS = ("predict", "predict_proba", "transform", "kneighbors", "radius_neighbors")
Calls = Iterator[tuple[str, Callable[[], Any]]]


def time_calls(
    library: str, index: int, variant_name: str, settings: Settings, is_busy: bool
) -> tuple[dict[str, float], float]:
    """The seconds of each call, and the model's score on unseen rows if it has one."""
    warnings.simplefilter("ignore")
    subject, variant, seconds, score = SUBJECTS[index], VARIANTS[variant_name], {}, math.nan
    make, threads = resolve_name(subject.paths[library]), 1 if is_busy or variant.has_one_thread else None
    taken = _parameters(make)
    settings = subject.settings | settings | subject.own.get(library, {})
    settings |= {name: value for name, value in {"n_jobs": threads or -1, "random_state": 0}.items() if name in taken}
    with threadpool_limits(threads):
        for name, call in _calls(subject, variant, partial(make, **settings)):
            seconds[name], result = _best_time(call, time.process_time if is_busy else time.perf_counter)
            score = result if name == "score" else score
    return seconds, score


def _parameters(make: Any) -> Any:
    if hasattr(make, "get_params"):
        return make().get_params()
    return () if inspect.isclass(make) else inspect.signature(make).parameters


def _best_time(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    runs: list[float] = []
    while len(runs) < MOST_RUNS and sum(runs) < (SECONDS_EACH if len(runs) > 2 else WARM_RUN_UNDER):
        result = None  # the last result's memory is free again
        start = clock()
        result = call()
        runs.append(clock() - start)
    return min(runs), result


def _calls(subject: Subject, variant: Variant, make: Callable) -> Calls:
    with threadpool_limits(1):  # or BLAS's threads would still be spinning during the first calls
        table, unseen = make_table(variant, subject.rows, 1), make_table(variant, subject.rows, 2).head(subject.queries)
    weights = {"sample_weight": table.weights} if variant.is_weighted else {}
    if variant.is_searched:
        yield from _search_calls(make(), table)
    elif subject.arguments:
        yield "call", partial(make, *subject.arguments(table), **weights)
    elif subject.name.endswith("Tree"):
        yield "build", partial(make, table.X, **weights)
        yield "query", partial(make(table.X).query, unseen.X, 5)
    elif hasattr(model := make(), "fit_resample"):
        labels = np.where(np.arange(len(table.labels)) % 5, 0, table.labels)
        yield "fit_resample", partial(model.fit_resample, table.X, labels, **weights)
    else:
        yield "fit", partial(model.fit, table.X, _y(model, table), **weights)
        yield from _fitted_calls(model, unseen, variant == VARIANTS["plain"])


def _y(model: Any, table: Table) -> np.ndarray:
    return table.targets if is_regressor(model) else table.labels


def _search_calls(model: Any, table: Table) -> Calls:
    yield "fit", partial(GridSearchCV(model, [{}, {}], cv=3, error_score="raise").fit, table.X, _y(model, table))


def _fitted_calls(model: Any, unseen: Table, has_one_row: bool) -> Calls:
    methods = [name for name in METHODS if hasattr(model, name)]
    for name in methods:
        yield name, partial(getattr(model, name), unseen.X)
    if methods and has_one_row:
        yield f"{methods[0]}, one row", partial(getattr(model, methods[0]), _safe_indexing(unseen.X, [0]))
    if hasattr(model, "score"):
        yield "score", partial(model.score, unseen.X, _y(model, unseen))
