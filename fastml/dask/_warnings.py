"""Keeps the warnings of a fit on a worker, to be raised again where the user can see them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class _Recorder:
    """The warning filters belong to the whole process, so the last thread to leave restores them."""

    def __init__(self) -> None:
        self._lock, self._restore = threading.Lock(), ExitStack()
        self._by_thread: dict[int, list[tuple[str, type[Warning]]]] = {}

    @contextmanager
    def __call__(self) -> Iterator[list[tuple[str, type[Warning]]]]:
        with self._lock:
            if not self._by_thread:
                self._restore.enter_context(warnings.catch_warnings(action="always", category=UserWarning))
                self._show_others, warnings.showwarning = warnings.showwarning, self._show
            raised = self._by_thread[threading.get_ident()] = []
        try:
            yield raised
        finally:
            with self._lock:
                del self._by_thread[threading.get_ident()]
                if not self._by_thread:
                    self._restore.close()

    def _show(self, message: Warning | str, category: type[Warning], *place: Any, **named: Any) -> None:
        if (raised := self._by_thread.get(threading.get_ident())) is None:
            self._show_others(message, category, *place, **named)
        else:
            raised.append((str(message), category))


recorded_warnings = _Recorder()
