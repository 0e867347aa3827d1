"""Peers on Dask workers. Each runs one long task. The first merges the summaries, which reach it through an actor."""

import asyncio
import pickle
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import sleep
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from distributed import Actor, Client, get_worker, secede

from fastml._base.peers import Peers, add_up, among
from fastml._base.warnings import warn
from fastml.dask._warnings import recorded_warnings

Parcel = bytes | np.ndarray
_PATIENCE = 0.2  # seconds between looks at whether there is still a reason to wait


def run_together(client: Client, work: Callable[[Any], Any], shares: dict[str, Any]) -> Any:
    """Call work(share) among peers, on the worker at each address. Returns what the first one does."""
    addresses, name = list(shares), uuid4().hex
    mailbox = client.submit(Mailbox, actor=True, workers=addresses[:1], key=f"fastml-mailbox-{name}")
    # Not as a dependency: when one fails, Dask fails the tasks that need it without telling their workers.
    take_part, tasks = partial(_take_part, work, addresses[0], mailbox.key, len(shares)), []
    with futures.ThreadPoolExecutor(1) as pool:
        gather = partial(_gather_while_alive, client, pool, set(addresses), mailbox)
        try:
            gather([mailbox])
            for rank, (address, share) in enumerate(shares.items()):
                tasks.append(client.submit(take_part, rank, share, workers=[address], key=(f"fastml-fit-{name}", rank)))
            results, raised = zip(*gather(tasks), strict=True)
        finally:
            client.cancel([*tasks, mailbox], force=True)
    for message, category in dict.fromkeys(warning for warnings in raised for warning in warnings):
        warn(message, category)
    return results[0]


def _gather_while_alive(client: Client, pool: futures.Executor, addresses: set[str], mailbox: Any, tasks: list) -> list:
    """A plain gather would wait for ever on a task that is pinned to a dead worker."""
    outcome = pool.submit(client.gather, tasks)
    while not (is_done := futures.wait([outcome], _PATIENCE).done) or outcome.exception():
        if not client.nthreads().keys() >= addresses or mailbox.status not in ("pending", "finished"):
            raise lost_worker()
        if is_done:
            break
    return outcome.result()


def lost_worker() -> RuntimeError:
    return RuntimeError("A Dask worker that held some of the rows was lost, so the fit has stopped. Fit again.")


def _pack(value: Any, merge: Callable) -> Parcel:
    """Histograms go without a copy. Anything else is pickled now, since the fit may go on to change it."""
    return value if merge is add_up and isinstance(value, np.ndarray) else pickle.dumps(value, 5)


def _unpack(parcel: Parcel) -> Any:
    return np.require(parcel, requirements="A") if isinstance(parcel, np.ndarray) else pickle.loads(parcel)


class _Letter(NamedTuple):
    rank: int
    step: str
    summary: Parcel
    reply: futures.Future


class Mailbox:
    """An actor on the first peer's worker."""

    def __init__(self) -> None:
        self.letters: SimpleQueue[_Letter] = SimpleQueue()
        self.unanswered: set[futures.Future] = set()
        self.is_closed = False

    async def ask(self, rank: int, step: str, summary: Parcel) -> Parcel | None:
        """The first peer's reply, or None once it has stopped."""
        reply: futures.Future = futures.Future()
        self.unanswered.add(reply)
        try:
            self.letters.put(_Letter(rank, step, summary, reply))
            return None if self.is_closed else await asyncio.wrap_future(reply)
        finally:
            self.unanswered.discard(reply)

    def close(self) -> None:
        self.is_closed = True
        for reply in self.unanswered.copy():
            if not reply.done():
                reply.set_result(None)


class _OnWorker(Peers):
    def __init__(self, mailbox: Any, rank: int, size: int) -> None:
        self.mailbox, self.rank, self.size, self.n_steps = mailbox, rank, size, 0
        worker = get_worker()
        self.task = worker.state.tasks[worker.get_current_task()]

    def next_step(self, merge: Callable) -> str:
        self.check_wanted()
        self.n_steps += 1
        merge = getattr(merge, "func", merge)
        return f"step {self.n_steps} ({getattr(merge, '__qualname__', type(merge).__qualname__)})"

    def check_wanted(self) -> None:
        """Dask marks a task that its client has cancelled or dropped, but cannot stop its thread."""
        if self.task.state not in ("executing", "long-running") or get_worker().status.name.startswith("clos"):
            raise RuntimeError("The fit was cancelled, or its worker is closing.")

    def close(self) -> None:
        pass


class _Hub(_OnWorker):
    def combine(self, summary: Any, merge: Callable) -> Any:
        step = self.next_step(merge)
        letters = sorted(self._receive(step) for _ in range(self.size - 1))
        combined = merge([summary, *(_unpack(letter.summary) for letter in letters)])
        answer = _pack(combined, merge) if letters else None
        if isinstance(answer, np.ndarray):
            combined.flags.writeable = False  # it is still being sent
        for letter in letters:
            letter.reply.set_result(answer)
        return combined

    def _receive(self, step: str) -> _Letter:
        while True:
            with suppress(Empty):
                letter = self.mailbox.letters.get(timeout=_PATIENCE)
                if letter.step != step:
                    raise RuntimeError(
                        f"The workers are out of step: one is at {step}, and another at {letter.step}. One may have "
                        "restarted, or their partitions or versions of fastml may differ in kind."
                    )
                return letter
            self.check_wanted()

    def close(self) -> None:
        self.mailbox.close()


class _Spoke(_OnWorker):
    def combine(self, summary: Any, merge: Callable) -> Any:
        answer = self._await(self.mailbox.ask(self.rank, self.next_step(merge), _pack(summary, merge)))
        while answer is None:  # the hub has failed, and its error must be the one that reaches the client
            sleep(_PATIENCE)
            self.check_wanted()
        return _unpack(answer)

    def _await(self, reply: Any) -> Parcel | None:
        while True:
            try:
                return reply.result(_PATIENCE)
            except TimeoutError:
                self.check_wanted()
            except OSError as error:
                raise lost_worker() from error


def _take_part(work: Callable[[Any], Any], hub: str, key: str, size: int, rank: int, share: Any) -> tuple[Any, list]:
    others = _Spoke(Actor(Mailbox, hub, key), rank, size) if rank else _Hub(get_worker().state.actors[key], rank, size)
    secede()  # or two fits could each hold a worker's only thread, and wait for the other's
    try:
        with recorded_warnings() as raised, among(others):
            result = work(share)
            others.combine(None, _finish)
    finally:
        others.close()
    return None if rank else result, raised


def _finish(summaries: list[None]) -> None:
    """A last step, so that no peer ends while another waits for it."""
