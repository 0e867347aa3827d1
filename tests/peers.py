"""Fits on several peers at once, as threads, to test the seam without a cluster."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, BrokenBarrierError

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from fastml._base.peers import Peers, among


class Thread(Peers):
    def __init__(self, rank, barrier, board):
        self.rank, self.size, self.barrier, self.board = rank, barrier.parties, barrier, board

    def combine(self, summary, merge):
        self.board[self.rank] = pickle.dumps(summary)
        self.barrier.wait(20)
        posted = [pickle.loads(entry) for entry in self.board]
        self.barrier.wait(20)
        return merge(posted)


def run_together(work, size):
    """[work(rank) for each rank], among peers."""
    barrier, board = Barrier(size), [None] * size

    def run(rank):
        try:
            with among(Thread(rank, barrier, board)):
                return work(rank)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    futures.sort(key=lambda future: isinstance(future.exception(), BrokenBarrierError | None))  # the cause comes first
    return [future.result() for future in futures]


def fit_together(model, cuts, *arrays):
    """Each peer's fitted copy of the model, with the rows of X, y and the weights cut at these places."""
    shares = np.split(np.arange(arrays[0].shape[0]), cuts)
    return run_together(lambda rank: clone(model).fit(*(_safe_indexing(a, shares[rank]) for a in arrays)), len(shares))
