"""Refusing settings that conflict, and warning of those that have no effect."""

from collections.abc import Iterable

from ...errors import InputError
from ...model.unused_settings import warn_of_hyperparameters, warn_of_unused
from ...notices import Notices
from ...settings import Settings
from ...support import is_topic


def check_evaluation(settings: Settings, notices: Notices) -> None:
    if settings.prequential and settings.test:
        raise InputError("--prequential tests on the training rows, so it cannot go with --test")
    if settings.prequential or settings.test:
        names = ("test_fraction", "max_test_rows")
        warn_of_unused(settings, names, "beside --test or --prequential", notices)
    is_tested = settings.prequential or settings.test or settings.test_fraction
    if settings.predictions and not is_tested:
        raise InputError("--predictions needs test rows, and --test-fraction 0 holds none out")
    if not settings.prequential:
        if settings.curve or settings.label_delay:
            raise InputError("--curve and --label-delay need --prequential")
        warn_of_unused(settings, ["curve_every"], "without --prequential", notices)


def check_topics(paths: Iterable[str], settings: Settings, notices: Notices) -> None:
    if not any(map(is_topic, paths)):
        warn_of_unused(settings, ["kafka_config", "until_end"], "without a topic", notices)


def check_task(settings: Settings) -> None:
    for name in ("positive", "interval"):
        if getattr(settings, name) is not None:
            settings.task_description.require(name)


def check_learner(settings: Settings, notices: Notices) -> None:
    """Check the settings that depend on the task and the learner."""
    check_task(settings)
    warn_of_hyperparameters(settings, notices)
    if settings.workers == 0:
        names = ("max_restarts", "worker_timeout")
        warn_of_unused(settings, names, "without worker processes", notices)
