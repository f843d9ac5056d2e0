"""Warnings for the report. Each warning logged during a run is one, and is said once."""

import contextlib
import logging
from collections.abc import Iterator

from ..settings import Settings

log = logging.getLogger("srmtds")


@contextlib.contextmanager
def collect_warnings() -> Iterator[list[str]]:
    warnings: list[str] = []

    def is_news(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            if record.getMessage() in warnings:
                return False
            warnings.append(record.getMessage())
        return True

    log.addFilter(is_news)
    try:
        yield warnings
    finally:
        log.removeFilter(is_news)


def warn_of_idle_settings(settings: Settings) -> None:
    """Say which settings cannot act beside the others."""

    def idle(names: str, reason: str) -> None:
        for name in filter(settings.is_changed, names.split()):
            log.warning("--%s has no effect %s", name.replace("_", "-"), reason)

    if settings.list_length <= settings.n_min:
        idle("delta tau", "while every node is cut at its first check; raise --max-split-rows")
    if settings.test:
        idle("test_fraction max_test_rows", "beside --test")
    if settings.workers == 0:
        idle("max_restarts worker_timeout", "without worker processes")
