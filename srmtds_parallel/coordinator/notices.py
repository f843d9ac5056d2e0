"""Warnings for the report. Each warning logged during a run is one, and is said once."""

import contextlib
import logging
from collections.abc import Iterator

from ..errors import InputError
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
    """Warn of settings that cannot act beside the others, and refuse those that conflict."""

    def idle(names: str, reason: str) -> None:
        for name in filter(settings.is_changed, names.split()):
            flag = name.replace("_", "-").replace("drift", "no-drift")
            log.warning("--%s has no effect %s", flag, reason)

    if settings.learner == "adaptive":
        idle("leaf height delta tau max_split_rows max_scan_period", "on the adaptive learner")
    else:
        idle("drift", "except on the adaptive learner")
    if settings.prequential and settings.test:
        raise InputError(
            "--prequential tests on the training rows, so it cannot be used with --test"
        )
    if settings.prequential:
        idle("test_fraction max_test_rows", "beside --prequential")
    elif settings.curve or settings.label_delay:
        raise InputError("--curve and --label-delay need --prequential")
    else:
        idle("curve_every", "without --prequential")
    if settings.learner == "srmtds" and settings.list_length <= settings.n_min:
        idle("delta tau", "while every node is cut at its first check; raise --max-split-rows")
    if settings.test:
        idle("test_fraction max_test_rows", "beside --test")
    if settings.workers == 0:
        idle("max_restarts worker_timeout", "without worker processes")
