"""The clock by which rows expire. While the service runs, setting the system's does not move it.

Only the system's clock can tell how long the service was stopped. So the store keeps the *skew*:
how far that clock had come to be ahead of this one.
"""

import time


def _elapsed() -> float:
    """Seconds that nothing can set. On Linux they go on while the machine is suspended."""
    if hasattr(time, "CLOCK_BOOTTIME"):
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


class Clock:
    def __init__(self, skew: float, not_before: float) -> None:
        self._at_zero = max(time.time() - skew, not_before) - _elapsed()

    def now(self) -> float:
        return self._at_zero + _elapsed()

    @property
    def skew(self) -> float:
        return time.time() - self.now()
