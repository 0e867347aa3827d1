from uuid import uuid4

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

N_WORKERS = 3


@pytest.fixture(scope="package")
def cluster():
    with LocalCluster(
        n_workers=N_WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(N_WORKERS, timeout=120)
        yield client


@pytest.fixture
def place(client):
    """Makes a Dask array of the rows, cut at these places, whose chunks are dealt to the workers in turn."""

    def place(values, cuts, workers=range(N_WORKERS)):
        addresses, name, parts, graph = sorted(client.nthreads()), uuid4().hex, np.split(values, cuts), {}
        for index, part in enumerate(parts):
            key = (name, index, 0)[: 1 + values.ndim]
            graph |= client.scatter({key: part}, workers=[addresses[workers[index % len(workers)]]])
        return da.Array(graph, name, (tuple(map(len, parts)), *values.shape[1:]), meta=values[:0], shape=values.shape)

    return place
