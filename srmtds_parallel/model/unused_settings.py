"""Warning of settings that have no effect, on the command line and in Python alike."""

from collections.abc import Iterable

from ..errors import InputError
from ..learners.hyperparameters import (
    LEAST_MEMORY_FOR_FITS,
    OF_REGRESSION,
    USED_BY_ALL,
    Hyperparameters,
)
from ..notices import Notices
from ..settings import DECLARATIONS, NO_TIME, Settings
from ..support.declarations import declarations_of


def warn_of_unused(settings: Settings, names: Iterable[str], reason: str, notices: Notices) -> None:
    for name in filter(settings.is_changed, names):
        notices.warn(f"{DECLARATIONS[name].changing_flag} has no effect {reason}")


def warn_of_hyperparameters(settings: Settings, notices: Notices) -> None:
    description, hyperparameters = settings.description, declarations_of(Hyperparameters)
    unused = [name for name in hyperparameters if name not in (*USED_BY_ALL, *description.uses)]
    for name in unused:
        users = [x.name for x in settings.task_description.learners.values() if name in x.uses]
        hint = (
            f"; --learner {users[0]} uses it"
            if users and "learner" not in settings.explicit
            else ""
        )
        warn_of_unused(settings, [name], f"on the learner {description.name}{hint}", notices)
    changed = list(filter(settings.is_changed, hyperparameters))
    for warning in description.settings_warnings(settings, changed):
        notices.warn(warning)


def check_history(settings: Settings, notices: Notices) -> None:
    """Refuse entities that can have no history."""
    if not settings.description.reads_events:
        warn_of_unused(settings, ["entity"], f"with the learner {settings.learner}", notices)
    elif (settings.entity or settings.horizon) and (
        not settings.history or settings.shuffle or settings.time == NO_TIME
    ):
        flag = "--horizon" if settings.horizon else "--entity"
        other = "--shuffle" if settings.shuffle else "--time none"
        other = other if settings.history else "--no-history"
        raise InputError(f"{flag} keeps a history in order of time, so it cannot go with {other}")
    if settings.max_memory < LEAST_MEMORY_FOR_FITS and any(map(settings.is_changed, OF_REGRESSION)):
        raise InputError("--horizon, --loss and --quantiles need a --max-memory of at least 1MB")
