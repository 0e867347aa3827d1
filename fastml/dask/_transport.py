"""Peers on Dask workers. Each runs one long task, and hears from the others through an actor on its own worker."""

import pickle
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from copy import deepcopy
from functools import partial
from operator import iadd, or_
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Actor, Client, get_worker, secede

from fastml._base.peers import Peers, add_up, among
from fastml._base.warnings import warn
from fastml.dask._warnings import recorded_warnings

_PATIENCE = 0.2  # seconds between looks at whether there is still a reason to wait


def run_together(client: Client, work: Callable[[Any], Any], shares: dict[str, Any]) -> Any:
    """Call work(share) among peers, on the worker at each address. Returns what the first one does."""
    name, tasks = uuid4().hex, []
    keys = {address: f"fastml-mailbox-{name}-{rank}" for rank, address in enumerate(shares)}
    mailboxes = [client.submit(Mailbox, len(keys), actor=True, workers=[at], key=key) for at, key in keys.items()]
    # Not as dependencies: when one fails, Dask fails the tasks that need it without telling their workers.
    take_part = partial(_take_part, work, keys)
    with futures.ThreadPoolExecutor(1) as pool:
        gather = partial(_gather_while_alive, client, pool, set(shares), mailboxes)
        try:
            gather(mailboxes)
            for rank, (address, share) in enumerate(shares.items()):
                tasks.append(client.submit(take_part, rank, share, workers=[address], key=(f"fastml-fit-{name}", rank)))
            results, raised = zip(*gather(tasks), strict=True)
        finally:
            client.cancel(tasks + mailboxes, force=True)
    for message, category in dict.fromkeys(warning for warnings in raised for warning in warnings):
        warn(message, category)
    return results[0]


def _gather_while_alive(client: Client, pool: futures.Executor, addresses: set[str], actors: list, tasks: list) -> list:
    """A plain gather would wait for ever on a task that is pinned to a dead worker."""
    outcome = pool.submit(client.gather, tasks)
    while not (is_done := futures.wait([outcome], _PATIENCE).done) or outcome.exception():
        if not client.nthreads().keys() >= addresses or {actor.status for actor in actors} - {"pending", "finished"}:
            raise lost_worker()
        if is_done:
            break
    return outcome.result()


def lost_worker() -> RuntimeError:
    return RuntimeError("A Dask worker that held some of the rows was lost, so the fit has stopped. Fit again.")


class Mailbox:
    def __init__(self, n_peers: int) -> None:
        self.letters_from: list[SimpleQueue[tuple[str, Any]]] = [SimpleQueue() for _ in range(n_peers)]

    async def post(self, sender: int, step: str, summary: Any) -> None:
        self.letters_from[sender].put((step, summary))


class _OnWorkers(Peers):
    """Combines by recursive doubling: in each round, a peer swaps all that it knows with one that knows none of it."""

    def __init__(self, keys: dict[str, str], rank: int) -> None:
        self.rank, self.size, self.n_steps = rank, len(keys), 0
        self.worker = get_worker()
        self.task = self.worker.state.tasks[self.worker.get_current_task()]
        self.mailboxes = [Actor(Mailbox, address, key) for address, key in keys.items()]
        self.letters_from = self.worker.state.actors[keys[self.worker.address]].letters_from

    def combine(self, summary: Any, merge: Callable) -> Any:
        step = self._next_step(getattr(merge, "func", merge))
        if merge is add_up:
            return self._join_all(step, summary, lambda mine, theirs: add_up([mine, theirs]))
        pickles = self._join_all(step, {self.rank: pickle.dumps(summary, 5)}, or_)
        return merge([pickle.loads(pickles[rank]) for rank in range(self.size)])

    def sum_in_place(self, summary: np.ndarray) -> None:
        summary[...] = self._join_all(self._next_step(iadd), summary, iadd)

    def _next_step(self, merge: Callable) -> str:
        self._check_wanted()
        self.n_steps += 1
        return f"step {self.n_steps} ({getattr(merge, '__qualname__', type(merge).__qualname__)})"

    def _join_all(self, step: str, known: Any, join: Callable) -> Any:
        """Peers past the last power of two stand aside, and each has a proxy among the others."""
        n_rounds = self.size.bit_length() - 1
        twin = self.rank ^ (1 << n_rounds)
        if twin < self.rank:
            self._send(twin, step, known)
            return self._receive(twin, step)
        if twin < self.size:
            known = join(known, self._receive(twin, step))
        for partner in (self.rank ^ (1 << bit) for bit in range(n_rounds)):
            self._send(partner, step, known)
            known = join(known, self._receive(partner, step))
        if twin < self.size:
            self._send(twin, step, known)
        return known

    def _send(self, rank: int, step: str, known: Any) -> None:
        if self.worker.address.startswith("inproc"):  # which hands over the object itself
            known = deepcopy(known)
        receipt = self.mailboxes[rank].post(self.rank, step, known)
        try:
            self._wait(partial(receipt.result, _PATIENCE))
        except OSError as error:
            raise lost_worker() from error

    def _receive(self, rank: int, step: str) -> Any:
        their_step, known = self._wait(partial(self.letters_from[rank].get, timeout=_PATIENCE))
        if their_step != step:
            raise RuntimeError(
                f"The workers are out of step: one is at {step}, and another at {their_step}. One may have "
                "restarted, or their partitions or versions of fastml may differ in kind."
            )
        return known

    def _wait(self, attempt: Callable[[], Any]) -> Any:
        while True:
            with suppress(Empty, TimeoutError):
                return attempt()
            self._check_wanted()

    def _check_wanted(self) -> None:
        """Dask marks a task that its client has cancelled or dropped, but cannot stop its thread."""
        if self.task.state not in ("executing", "long-running") or self.worker.status.name.startswith("clos"):
            raise RuntimeError("The fit was cancelled, or its worker is closing.")


def _take_part(work: Callable[[Any], Any], keys: dict[str, str], rank: int, share: Any) -> tuple[Any, list]:
    others = _OnWorkers(keys, rank)
    secede()  # or two fits could each hold a worker's only thread, and wait for the other's
    with recorded_warnings() as raised, among(others):
        result = work(share)
        others.combine(None, _finish)
    return None if rank else result, raised


def _finish(summaries: list[None]) -> None:
    """A last step, so that no peer ends while another waits for it."""
