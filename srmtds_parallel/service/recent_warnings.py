"""The service's latest warnings, for `/status`. Each also goes to the log, within a ration."""

import collections
import logging
import math
import threading
import time

from ..notices import Listener, Notices

_MOST_KEPT, _SECONDS_KEPT = 20, 3600.0
_MOST_LOGGED_A_MINUTE = 30


class RecentWarnings(Notices):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._lock, self._times = threading.Lock(), dict[str, float]()
        self._logged = collections.deque[float](maxlen=_MOST_LOGGED_A_MINUTE)

    @property
    def warnings(self) -> list[str]:
        """The last hour's warnings, the latest first."""
        with self._lock:
            since = time.monotonic() - _SECONDS_KEPT
            return [message for message, at in reversed(self._times.items()) if at > since]

    def warn(self, message: str) -> None:
        with self._lock:
            now, logged = time.monotonic(), self._logged
            is_new = self._times.pop(message, -math.inf) < now - _SECONDS_KEPT
            self._times[message] = now
            if len(self._times) > _MOST_KEPT:
                del self._times[next(iter(self._times))]
            if not is_new or (len(logged) == logged.maxlen and logged[0] > now - 60):
                return
            logged.append(now)
        self._listener(logging.WARNING, message)
