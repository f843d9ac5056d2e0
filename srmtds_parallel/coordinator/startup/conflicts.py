"""Refusing settings that conflict, and warning of those that have no effect."""

from collections.abc import Iterable

from ...errors import InputError
from ...model.unused_settings import check_history, warn_of_hyperparameters, warn_of_unused
from ...notices import Notices
from ...settings import DECLARATIONS, Settings
from ...support import is_topic
from ...support.values import Duration


def check_evaluation(settings: Settings, notices: Notices) -> None:
    _check_labels(settings, notices)
    if settings.prequential and (settings.test or settings.split):
        flags = ("prequential", "label_delay", "label_time", "labels", "predictions")
        changed = (DECLARATIONS[name].flag for name in flags if settings.is_changed(name))
        flag = "--horizon" if settings.horizon else next(changed)
        other = "--test" if settings.test else "--split"
        raise InputError(f"{flag} tests on the training rows, so it cannot go with {other}")
    if settings.test and settings.split:
        raise InputError("--split holds rows out, so it cannot go with --test")
    if settings.prequential or settings.test:
        names: tuple[str, ...] = ("test_fraction", "max_test_rows")
        warn_of_unused(settings, names, "beside --test or --prequential", notices)
    is_tested = settings.prequential or settings.test or settings.test_fraction
    if settings.predictions and not is_tested:
        raise InputError("--predictions needs test rows, and --test-fraction 0 holds none out")
    if not settings.prequential:
        if settings.curve:
            raise InputError("--curve needs --prequential")
        names = ("curve_every", "label_order")
        warn_of_unused(settings, names, "without --prequential", notices)


def _check_labels(settings: Settings, notices: Notices) -> None:
    delay, ttl = settings.label_delay, settings.ttl
    if settings.labels and settings.id is None:
        raise InputError("--labels needs --id, the column that both the rows and the labels have")
    if settings.shuffle and (settings.needs_time or (settings.labels and settings.prequential)):
        raise InputError("--shuffle would undo the order of time that the other flags rely on")
    if (settings.label_time or settings.horizon) and delay and isinstance(delay, int):
        other = "--label-time" if settings.label_time else "--horizon"
        raise InputError(f"beside {other}, --label-delay must be a duration, such as 7d")
    if (
        settings.label_ttl
        and isinstance(delay, str)
        and ttl
        and Duration.of(delay).seconds > ttl.seconds
    ):
        raise InputError(f"no label would come within --label-ttl, as --label-delay is {delay}")
    if not settings.prequential or not settings.joins_labels:
        why = "unless labels come late by --labels, --label-time or --label-default"
        warn_of_unused(settings, ["label_ttl"], why, notices)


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
    check_history(settings, notices)
    if settings.workers == 0:
        names = ("max_restarts", "worker_timeout")
        warn_of_unused(settings, names, "without worker processes", notices)
