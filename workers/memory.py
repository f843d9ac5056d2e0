"""The psutil backstop: a worker's own measure of its memory, whatever its job believes."""

import ctypes
import os
import time
from typing import Any

from .job import Job

# For scratch arrays and the allocator's slack, and for the copies of a batch of 32 MB that a worker
# makes while it catches up after a death.
MARGIN = (64 + 3 * 32) * 2**20
_FURTHER = 8 * 2**20  # Freed memory seldom leaves the process, so only new growth counts again.
_SECONDS_APART = 0.02  # Where the check only notes the peak. It costs as much as a few rows do.


def return_freed_memory() -> None:
    """Give the system the pages that glibc would keep, such as those of a snapshot's copies."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MemoryMonitor:
    """The limit on growth is twice the allowance, since a snapshot is packed, plus `margin`."""

    def __init__(self, job: Job, margin: int, may_shrink: bool) -> None:
        self._job, self._may_shrink = job, may_shrink
        self._process: Any = None
        self.peak = self._start = self._measure() if may_shrink else 0
        self._margin = margin
        self.pressure, self._next_check = False, 0.0

    def _measure(self) -> int:
        if not self._process or self._process.pid != os.getpid():  # The caller may have forked.
            import psutil  # A job that only answers from its own process never comes here.

            self._process = psutil.Process()
        info = self._process.memory_info()
        return int(info.rss - getattr(info, "shared", 0))  # Leaves out the ring and libraries.

    def check(self, surely: bool = False) -> str | None:
        """Measure the process, and return a warning if it has passed its limit."""
        if not (self._may_shrink or surely):
            if time.monotonic() < self._next_check:
                return None
            self._next_check = time.monotonic() + _SECONDS_APART
        now = self._measure()
        self.peak = max(self.peak, now)
        growth = now - self._start
        # In a process that does other work too, growth says nothing about the job.
        if growth <= 2 * self._job.allowance + self._margin or not self._may_shrink:
            return None
        self._job.shrink()
        self.pressure, self._margin = True, growth + _FURTHER - 2 * self._job.allowance
        return (
            f"the process has grown by {growth >> 20} MB, more than its limit; it has freed some, "
            "so this run's results may not repeat"
        )
