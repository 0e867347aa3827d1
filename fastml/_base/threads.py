"""How many threads a call may use."""

import os
import threading
from functools import cache, cached_property
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from fastml._native.common.team import HAS_OPENMP, Team, openmp_thread_limit

# Inner-loop steps that make another thread worth waking.
_STEPS_PER_THREAD = 20_000

_in_forked_child = False


def _note_fork() -> None:
    global _in_forked_child
    _in_forked_child = True


os.register_at_fork(after_in_child=_note_fork)


@cache
def _cores_in_quota() -> int:
    """joblib reads the container's CPU quota, which is too slow to repeat for each call."""
    return joblib.cpu_count()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return min(_cores_in_quota(), len(os.sched_getaffinity(0)))
    return _cores_in_quota()


def count_threads(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, and so on."""
    if not HAS_OPENMP or _in_forked_child:  # GNU OpenMP would wait for ever on threads that a child does not have
        return 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _usable_cores())  # more threads than cores would only wait for each other
    # OpenMP's limit reflects OMP_NUM_THREADS, which joblib sets in its workers, and threadpoolctl.
    available = min(_usable_cores(), openmp_thread_limit())
    return max(1, available + 1 + int(n_jobs or -1))


def team_for(n_jobs: int | None, steps: float) -> Team:
    """Threads for work whose typical parallel loop takes this many inner steps."""
    useful = int(steps / _STEPS_PER_THREAD)
    return Team(min(count_threads(n_jobs), useful) if useful > 1 else 1)


class _SerialBlas:
    """BLAS's threads and OpenMP's spin against each other, so small factorisations between our loops run on one.

    The setting belongs to the whole process, so the last thread to leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> list[Any]:
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [library.num_threads for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in zip(self._libraries, self._before, strict=True):
                    library.set_num_threads(count)


serial_blas = _SerialBlas()
