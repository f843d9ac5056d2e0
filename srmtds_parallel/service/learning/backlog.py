"""The entries of the log that the answers do not yet reflect."""

import collections
import threading
import time

from ..settings import MAX_QUEUED_CELLS

_BEHIND_SECONDS = 2.0


class Backlog:
    """Threads may share it."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows, self._lock = most_rows, threading.Lock()
        self._entries = collections.deque[tuple[int, int, int, float]]()
        self.n_rows = self._n_cells = self._position = 0

    def add(self, number: int, n_rows: int, n_columns: int) -> None:
        with self._lock:
            if number > self._position:  # The worker may have been quicker.
                self._entries.append((number, n_rows, n_rows * n_columns, time.monotonic()))
                self.n_rows += n_rows
                self._n_cells += n_rows * n_columns

    def advance(self, position: int) -> None:
        with self._lock:
            self._position = position
            while self._entries and self._entries[0][0] <= position:
                _, n_rows, n_cells, _ = self._entries.popleft()
                self.n_rows -= n_rows
                self._n_cells -= n_cells

    @property
    def lag(self) -> float:
        """Seconds that the oldest entry has waited."""
        with self._lock:
            return time.monotonic() - self._entries[0][-1] if self._entries else 0.0

    @property
    def is_full(self) -> bool:
        return self.n_rows >= self._most_rows or self._n_cells >= MAX_QUEUED_CELLS

    @property
    def is_behind(self) -> bool:
        return self.is_full or self.lag > _BEHIND_SECONDS
