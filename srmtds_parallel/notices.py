"""What the user should know of a job. Notices are handed down to whatever has something to say.

Only the command line and the public functions connect them to logging, so a report's warnings never
depend on logging's settings.
"""

import logging
from collections.abc import Callable

Listener = Callable[[int, str], None]  # Takes a logging level and a message.
_MOST_REMEMBERED = 200


class Notices:
    """Keeps each warning once, for the report. Threads may share it."""

    def __init__(self, listener: Listener = lambda level, message: None) -> None:
        self._listener, self._warnings = listener, dict[str, object]()

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def warn(self, message: str) -> None:
        if self._warnings.setdefault(message, mark := object()) is mark:
            self._listener(logging.WARNING, message)

    def inform(self, message: str) -> None:
        """Log what matters only while the job runs, and keep it out of the report."""
        self._listener(logging.INFO, message)


class UnkeptNotices(Notices):
    """Notices that are not kept, for a model, which makes no report and may live for ever."""

    def warn(self, message: str) -> None:
        self._listener(logging.WARNING, message)


class UnrepeatedNotices(UnkeptNotices):
    """For rows that come one at a time: a warning is not given again while it is among the last."""

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings = dict.fromkeys([*list(self._warnings)[-_MOST_REMEMBERED:], message])
            super().warn(message)


def to_log(level: int, message: str) -> None:
    logging.getLogger("srmtds").log(level, "%s", message)
