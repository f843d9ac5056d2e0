"""Refusing settings that conflict, and warning of those that have no effect."""

from collections.abc import Iterable

from ...errors import InputError
from ...learners.hyperparameters import USED_BY_ALL, Hyperparameters
from ...notices import Notices
from ...settings import DECLARATIONS, Settings
from ...support import is_topic
from ...support.declarations import declarations_of


def _warn_of_unused(
    settings: Settings, names: Iterable[str], reason: str, notices: Notices
) -> None:
    for name in filter(settings.is_changed, names):
        notices.warn(f"{DECLARATIONS[name].changing_flag} has no effect {reason}")


def check_evaluation(settings: Settings, notices: Notices) -> None:
    if settings.prequential and settings.test:
        raise InputError("--prequential tests on the training rows, so it cannot go with --test")
    if settings.prequential or settings.test:
        names = ("test_fraction", "max_test_rows")
        _warn_of_unused(settings, names, "beside --test or --prequential", notices)
    is_tested = settings.prequential or settings.test or settings.test_fraction
    if settings.predictions and not is_tested:
        raise InputError("--predictions needs test rows, and --test-fraction 0 holds none out")
    if not settings.prequential:
        if settings.curve or settings.label_delay:
            raise InputError("--curve and --label-delay need --prequential")
        _warn_of_unused(settings, ["curve_every"], "without --prequential", notices)


def check_topics(paths: Iterable[str], settings: Settings, notices: Notices) -> None:
    if not any(map(is_topic, paths)):
        _warn_of_unused(settings, ["kafka_config", "until_end"], "without a topic", notices)


def check_task(settings: Settings) -> None:
    for name in ("positive", "interval"):
        if getattr(settings, name) is not None:
            settings.task_description.require(name)


def check_learner(settings: Settings, notices: Notices) -> None:
    """Check the settings that depend on the task and the learner."""
    check_task(settings)
    description, hyperparameters = settings.description, declarations_of(Hyperparameters)
    unused = [name for name in hyperparameters if name not in (*USED_BY_ALL, *description.uses)]
    _warn_of_unused(settings, unused, f"on the learner {description.name}", notices)
    changed = list(filter(settings.is_changed, hyperparameters))
    for warning in description.settings_warnings(settings, changed):
        notices.warn(warning)
    if settings.workers == 0:
        names = ("max_restarts", "worker_timeout")
        _warn_of_unused(settings, names, "without worker processes", notices)
