"""Letting a prediction go first, before the threads that learn and report.

Each of a prediction's kernels lets go of Python's lock, and a busy thread takes it every time. That
would make a prediction ten times as slow. So those threads look, at each of their own calls,
whether a prediction has begun, and if so sleep until it is likely to be over.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_PAUSE_SECONDS = 0.001


class Priority:
    def __init__(self, needed: threading.Lock) -> None:
        """Requests need that lock, so no thread pauses while it is held."""
        self._is_held = needed.locked
        self.urgent: object = None  # The request that is under way. Only the event loop sets it.

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """Pause this thread for requests, but only once for each, so that it always gets on."""
        passed = None

        def look(frame: Any, event: str, argument: Any) -> None:
            nonlocal passed
            if self.urgent is not None and self.urgent is not passed and not self._is_held():
                passed = self.urgent
                time.sleep(_PAUSE_SECONDS)

        before = sys.getprofile()
        sys.setprofile(look)
        try:
            yield
        finally:
            sys.setprofile(before)
