import _thread
import os
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from distributed import Client, get_worker

import fastml.dask
from fastml import ensemble
from fastml._base import peers as seam
from fastml._base.warnings import warn
from fastml.dask._transport import run_together


def together(client, work):
    return run_together(client, work, {address: rank for rank, address in enumerate(sorted(client.nthreads()))})


def count_fits():
    stacks = [traceback.extract_stack(frame) for frame in sys._current_frames().values()]
    return sum(call.name == "_take_part" for stack in stacks for call in stack)


def wait_for_fits(client, count):
    deadline = time.monotonic() + 20
    while set(client.run(count_fits, on_error="ignore").values()) != {count}:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def for_ever(rank):
    while True:
        seam.peers().sum(1)


def test_peers_combine_in_order_of_rank(client):
    def work(rank):
        return seam.peers().gather((seam.peers().rank, rank)), seam.peers().gather(
            seam.peers().sum(np.full(100_000, rank)).sum()
        )

    assert together(client, work) == ([(0, 0), (1, 1), (2, 2)], [300_000] * 3)


def test_six_peers_in_one_process_all_get_every_sum():
    def work(rank):
        powers = np.full(10, 2.0**rank)
        seam.peers().sum_in_place(powers)
        return seam.peers().gather((seam.peers().rank, set(powers), seam.peers().sum((1, rank))))

    with Client(n_workers=6, processes=False, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        assert together(client, work) == [(rank, {63}, (6, 15)) for rank in range(6)]


@pytest.mark.parametrize("culprit", [0, 2])
def test_an_error_on_one_worker_is_raised_and_frees_the_rest(client, culprit):
    def work(rank):
        seam.peers().sum(1)
        return 1 / (rank - culprit), seam.peers().sum(1)

    with pytest.raises(ZeroDivisionError):
        together(client, work)
    wait_for_fits(client, 0)


@pytest.mark.parametrize("work", [lambda rank: rank and seam.peers().sum(1), lambda rank: rank or seam.peers().sum(1)])
def test_peers_out_of_step_are_an_error(client, work):
    with pytest.raises(RuntimeError, match="out of step"):
        together(client, work)


def test_warnings_reach_the_client_once(client):
    with pytest.warns(UserWarning, match="mind") as caught:
        together(client, lambda rank: rank and warn("mind the gap"))
    assert len(caught) == 1


def test_two_fits_share_workers_of_one_thread(client):
    def work(rank):
        return sum(seam.peers().sum(rank) for _ in range(10))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(together, [client] * 2, [work] * 2)) == [30, 30]


def test_an_interrupt_frees_the_workers(client):
    threading.Thread(target=lambda: (wait_for_fits(client, 1), _thread.interrupt_main())).start()
    with pytest.raises(KeyboardInterrupt):
        together(client, for_ever)
    wait_for_fits(client, 0)


def test_a_dropped_client_frees_the_workers(client, cluster):
    with ThreadPoolExecutor(1) as pool:
        with Client(cluster, set_as_default=False) as other:
            fit = pool.submit(together, other, for_ever)
            wait_for_fits(client, 1)
        assert fit.exception(60) is not None
    wait_for_fits(client, 0)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_worker_killed_mid_fit_is_a_clear_error(client, place, rng, victim):
    X, rounds = rng.integers(0, 9, (300, 3)).astype(float), []
    address = sorted(client.nthreads())[victim]

    def objective(y, scores):
        rounds.append(None)
        if len(rounds) == 3 and get_worker().address == address:
            os.kill(os.getpid(), signal.SIGKILL)
        return scores - y, np.ones(len(y))

    model = fastml.dask.XGBRegressor(n_estimators=10, objective=objective)
    with pytest.raises(RuntimeError, match=r"worker .* was lost"):
        model.fit(place(X, [100, 200]), X[:, 0])
    assert not hasattr(model, "n_features_in_")
    wait_for_fits(client, 0)
    model.set_params(objective="reg:squarederror").fit(da.from_array(X, (50, 3)), X[:, 0])
    np.testing.assert_allclose(model.predict(X), ensemble.XGBRegressor(n_estimators=10).fit(X, X[:, 0]).predict(X))
