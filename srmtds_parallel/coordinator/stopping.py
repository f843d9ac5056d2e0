"""Signals. The first asks a run to finish with what it has; a second ends it at once."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..support.signals import SavedHandler


class Stop:
    def __init__(self) -> None:
        self.signal: int | None = None
        self.has_work_to_keep = False  # Until then, the first signal ends the run at once too.
        self._time = 0.0

    def request(self, number: int) -> None:
        self.signal, self._time = number, time.monotonic()

    def is_overdue(self, since: float, grace: float) -> bool:
        """Whether work that began at `since` has had `grace` seconds since the signal."""
        return self.signal is not None and time.monotonic() > max(since, self._time) + grace

    @contextlib.contextmanager
    def on(self, numbers: list[int], abort: Callable[[int], Any]) -> Iterator["Stop"]:
        """Catch these signals, where Python allows that. `abort` must not return."""

        def handle(number: int, _: Any) -> None:
            if self.signal is not None or not self.has_work_to_keep:
                abort(number)
            self.request(number)

        is_main = threading.current_thread() is threading.main_thread()
        # A handler that was not set from Python shows as None, and could not be put back.
        numbers = [n for n in numbers if is_main and signal.getsignal(n) is not None]
        previous = [SavedHandler(number) for number in numbers]
        try:
            for number in numbers:
                signal.signal(number, handle)
            yield self
        finally:
            for saved in previous:
                saved.restore()
