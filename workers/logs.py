"""Workers' log records. Each travels on its worker's own connection, and is logged again here."""

import logging
from collections.abc import Callable

from .messages import Message

log = logging.getLogger("srmtds.workers")


class Sender(logging.Handler):
    """The worker's side of logging, which sends records to the coordinator."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send({"log": self.format(record), "level": record.levelno})


def log_received(worker: int, message: Message) -> None:
    """Log a record that a worker has sent."""
    log.log(message["level"], "worker %d: %s", worker, message["log"], extra={"worker": worker})
