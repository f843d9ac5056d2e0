"""Getting a run's kernels ready."""

import contextlib
import functools
import json
from collections.abc import Callable

from ..evaluation.warming import warm_up_scoring
from ..model import compilers, members, warming
from ..settings import Settings


def parts_of(reference: str, with_alarms: bool) -> list[Callable[[], None]]:
    """The members' kernels come last."""
    return [
        functools.partial(warming.warm_up_coordinator, reference),
        functools.partial(warm_up_scoring, members.settings_for(reference), with_alarms),
        functools.partial(members.warm_up, reference),
    ]


def help_to_compile(request: str) -> None:
    """The work of a process on a spare CPU."""
    number, (reference, with_alarms) = json.loads(request)
    for part in compilers.in_own_order(parts_of(reference, with_alarms), number):
        part()


def on_spare_cpus(
    settings: Settings, with_alarms: bool, n_compiling: int = 1
) -> contextlib.AbstractContextManager[None]:
    request = [settings.description.reference, with_alarms]
    return compilers.on_spare_cpus(f"{__name__}:help_to_compile", request, n_compiling)
