"""Runs an ordinary estimator's own `fit` on every worker that holds rows."""

from copy import copy
from functools import partial
from typing import Any

import dask
from distributed import default_client, get_worker

from fastml._base.peers import peers
from fastml.dask._partitions import Rows, join
from fastml.dask._predicting import Sealed
from fastml.dask._shares import share_out
from fastml.dask._transport import run_together


def fit_where_rows_are(model: Any, training: Rows, evaluations: list[Rows], options: dict[str, Any]) -> Any:
    """A fitted copy of the model."""
    client = _current_client()
    if client is None or not dask.is_dask_collection(training["X"]):
        return _fit(copy(model), [_computed(rows) for rows in (training, *evaluations)], options)
    shares = share_out(client, training, evaluations)
    return run_together(client, partial(_fit_share, Sealed((model, options))), shares).model


def _current_client() -> Any:
    try:
        return default_client()
    except ValueError:
        return None


def _computed(rows: Rows) -> Rows:
    return {name: values.compute() if dask.is_dask_collection(values) else values for name, values in rows.items()}


def _fit_share(order: Sealed, share: list[list[Rows]]) -> Sealed:
    model, options = map(copy, order.model)
    if model.n_jobs in (None, 0, -1):  # a nanny sets OMP_NUM_THREADS=1, whatever the worker's threads
        model.n_jobs = get_worker().state.nthreads
    if peers().rank and hasattr(model, "verbose"):  # one progress bar is enough
        model.verbose, options = False, options | ({"verbose": False} if "verbose" in options else {})
    _fit(model, [{name: join([block[name] for block in blocks]) for name in blocks[0]} for blocks in share], options)
    vars(model).pop("labels_", None)  # of this worker's rows alone
    return Sealed(model)


def _fit(model: Any, sets: list[Rows], options: dict[str, Any]) -> Any:
    training, *evaluations = sets
    if evaluations:
        options = options | {
            "eval_set": [(rows["X"], rows.get("y")) for rows in evaluations],
            "sample_weight_eval_set": [rows.get("sample_weight") for rows in evaluations],
            "base_margin_eval_set": [rows.get("base_margin") for rows in evaluations],
        }
    return model.fit(**{"y": None} | training, **options)
