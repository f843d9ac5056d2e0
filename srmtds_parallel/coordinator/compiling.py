"""Getting a run's kernels ready."""

import contextlib
import functools
import json
from collections.abc import Callable

from ..evaluation.warming import warm_up_scoring
from ..model import members, warming
from ..settings import Settings


def parts_of(reference: str, with_alarms: bool) -> list[Callable[[], None]]:
    """The members' kernels come last."""
    return [
        functools.partial(warming.warm_up_coordinator, reference),
        functools.partial(warm_up_scoring, members.settings_for(reference), with_alarms),
        functools.partial(members.warm_up, reference),
    ]


def help_to_compile(request: str) -> None:
    """A helping process's work. Each starts with another part, since a small kernel is one step."""
    number, (reference, with_alarms) = json.loads(request)
    parts = parts_of(reference, with_alarms)
    first = -number % len(parts)
    for part in parts[first:] + parts[:first]:
        part()


def helped(
    settings: Settings, with_alarms: bool, n_compiling: int = 1
) -> contextlib.AbstractContextManager[None]:
    request = [settings.description.reference, with_alarms]
    return warming.helped(f"{__name__}:help_to_compile", request, n_compiling)
