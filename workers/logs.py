"""Workers' log records, from their own sockets into a multiprocessing-logging handler.

Workers never touch the handler's queue: one that is killed while it holds the queue's lock would
block all the others.
"""

import logging
from collections.abc import Callable
from typing import Any

from .messages import Message

log = logging.getLogger("srmtds")


class Sender(logging.Handler):
    """The worker's side."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send({"log": self.format(record), "level": record.levelno})


class _ToLogger(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.handle(record)


class Receiver:
    """The coordinator's side. The handler's thread starts with the first record."""

    def __init__(self) -> None:
        self._handler: Any = None

    def receive(self, worker: int, message: Message) -> None:
        if self._handler is None:
            from multiprocessing_logging import MultiProcessingHandler

            self._handler = MultiProcessingHandler("srmtds-workers", sub_handler=_ToLogger())
        text = f"worker {worker}: {message['log']}"
        record = log.makeRecord(log.name, message["level"], "", 0, text, (), None)
        record.worker = worker
        self._handler.handle(record)

    def close(self) -> None:
        if self._handler is not None:
            self._handler.close()
