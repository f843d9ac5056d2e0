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


_IDLE_IN = {
    "srmtds": "drift ranges",
    "adaptive": "leaf height delta tau max_split_rows max_scan_period ranges",
    "vfdt": "leaf height max_split_rows max_scan_period drift ranges",
    "vfdtc": "height max_split_rows max_scan_period drift ranges",
    "rdt": "leaf delta tau max_split_rows max_scan_period drift",
}


def _idle(settings: Settings, names: str, reason: str) -> None:
    for name in filter(settings.is_changed, names.split()):
        log.warning(
            "--%s has no effect %s", name.replace("_", "-").replace("drift", "no-drift"), reason
        )


def warn_of_idle_evaluation(settings: Settings) -> None:
    if settings.prequential and settings.test:
        raise InputError("--prequential tests on the training rows, so it cannot go with --test")
    if settings.prequential or settings.test:
        _idle(settings, "test_fraction max_test_rows", "beside --test or --prequential")
    if not settings.prequential:
        if settings.curve or settings.label_delay:
            raise InputError("--curve and --label-delay need --prequential")
        _idle(settings, "curve_every", "without --prequential")


def warn_of_idle_settings(settings: Settings) -> None:
    """Warn of settings that cannot act beside the others, and refuse those that conflict."""
    warn_of_idle_evaluation(settings)
    _idle(settings, _IDLE_IN[settings.learner], f"on the learner {settings.learner}")
    if settings.learner == "srmtds" and settings.list_length <= settings.n_min:
        reason = "while every node is cut at its first check; raise --max-split-rows"
        _idle(settings, "delta tau", reason)
    if settings.learner.startswith("vfdt") and settings.trees > 1:
        log.warning(
            "a Hoeffding tree draws nothing at random, so all %d are the same", settings.trees
        )
    if settings.workers == 0:
        _idle(settings, "max_restarts worker_timeout", "without worker processes")
