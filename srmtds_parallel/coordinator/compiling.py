"""Getting a learner's kernels ready. What must be compiled is shared among a process for each CPU.

All those processes ask for the same kernels, and each takes the steps that no other has begun.
"""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterator

from .. import _layer
from .._compile import cache
from .._cpus import usable_cpus
from ..evaluation.warming import warm_up_scoring
from ..model import members, warming
from ..settings import Settings
from ..trees.core.layout import Layout

_MOST_PROCESSES = 8  # Each takes a second and 200 MB to start, and a kernel has only so many steps.


def is_compiled(settings: Settings) -> bool:
    return settings.description.learner()(settings, Layout.empty()).is_compiled()


def parts_of(reference: str, with_alarms: bool) -> list[Callable[[], None]]:
    """The members' kernels come last."""
    return [
        functools.partial(warming.warm_up_coordinator, reference),
        functools.partial(warm_up_scoring, members.settings_for(reference), with_alarms),
        functools.partial(members.warm_up, reference),
    ]


def help_to_compile(request: str) -> None:
    """A helping process's work. Each starts with another part, since a small kernel is one step."""
    reference, with_alarms, number = json.loads(request)
    parts = parts_of(reference, with_alarms)
    first = -number % len(parts)
    for part in parts[first:] + parts[:first]:
        part()


@contextlib.contextmanager
def helped(settings: Settings, with_alarms: bool, n_compiling: int = 1) -> Iterator[None]:
    """`n_compiling` processes are at work already, this one among them."""
    may_share = sys.platform == "linux" and cache.is_writable()
    with contextlib.ExitStack() as stack:
        for number in range(n_compiling, min(usable_cpus(), _MOST_PROCESSES) if may_share else 0):
            request = json.dumps([settings.description.reference, with_alarms, number])
            with contextlib.suppress(OSError):
                stack.callback(_layer.ForkServer(f"{__name__}:help_to_compile", request).close)
        yield
