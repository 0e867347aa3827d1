"""Boosting on two Dask workers of one thread, against two threads in one process and against xgboost.dask.

python -m benchmarks.distributed_boosting [--rows 5000000] [--repeats 3]
"""

import argparse
import pickle
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import dask.array as da
import numpy as np
import xgboost.dask
from distributed import Client, LocalCluster, wait
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from xgboost.collective import Config

import fastml.dask
from benchmarks.races.boosting import SETTINGS
from fastml import ensemble
from fastml._base.peers import Peers, among

N_TEST = 100_000


class Meter(Peers):
    """One of two peers with the same rows, which notes the bytes that it would send."""

    size = 2

    def __init__(self) -> None:
        self.sent: list[int] = []

    def combine(self, summary: Any, merge: Callable) -> Any:
        self.sent.append(len(pickle.dumps(summary, 5)))
        return merge([summary, summary])


def report_traffic(X: np.ndarray, y: np.ndarray) -> None:
    meters = {rounds: Meter() for rounds in (1, SETTINGS["n_estimators"])}
    for rounds, meter in meters.items():
        with among(meter):
            ensemble.XGBClassifier(**SETTINGS | {"n_estimators": rounds}).fit(X, y)
    first, whole = (np.array([len(meter.sent), sum(meter.sent)]) for meter in meters.values())
    each = (whole - first) / (SETTINGS["n_estimators"] - 1)
    for name, (trips, size) in {"for each tree": each, "before the first tree": first - each}.items():
        print(f"{name}: {trips:.1f} round trips, {size / 1e6:.2f} MB from each worker")


def report_time(name: str, fit: Callable, repeats: int, X_test: np.ndarray, y_test: np.ndarray) -> float:
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        model = fit()
        seconds.append(perf_counter() - start)
    is_rival = isinstance(model, xgboost.dask.DaskXGBClassifier)
    predicted = model.get_booster().inplace_predict(X_test) if is_rival else model.predict_proba(X_test)
    print(f"{name}: {min(seconds):.2f} s, log loss {log_loss(y_test, predicted):.4f}", flush=True)
    return min(seconds)


def spread(client: Client, values: np.ndarray) -> da.Array:
    """Half of the rows on each worker."""
    halves = zip(np.array_split(values, 2), client.nthreads(), strict=True)
    parts = [
        da.from_delayed(client.scatter(half, workers=[address], hash=False), half.shape, half.dtype).persist(
            workers=[address]
        )
        for half, address in halves
    ]
    whole = da.concatenate(parts).persist()
    wait(whole)
    return whole


def main(rows: int, repeats: int) -> None:
    X, y = make_classification(rows + N_TEST, 28, n_informative=20, n_clusters_per_class=8, flip_y=0.05, random_state=0)
    (X, X_test), (y, y_test) = (np.split(values, [rows]) for values in (np.ascontiguousarray(X, np.float32), y))
    race = partial(report_time, repeats=repeats, X_test=X_test, y_test=y_test)
    report_traffic(X[: rows // 2], y[: rows // 2])
    alone = race("fastml, two threads", partial(ensemble.XGBClassifier(**SETTINGS, n_jobs=2).fit, X, y))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        data = spread(client, X), spread(client, y)
        ours = race("fastml.dask", partial(fastml.dask.XGBClassifier(**SETTINGS).fit, *data))
        rival = xgboost.dask.DaskXGBClassifier(**SETTINGS, coll_cfg=Config(tracker_host_ip="127.0.0.1"))
        theirs = race("xgboost.dask", partial(rival.fit, *data))
    print(f"fastml.dask takes {ours / alone:.2f}x the time of two threads, and {ours / theirs:.2f}x xgboost.dask's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
