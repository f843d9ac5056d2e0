"""Loading kernels ahead of their use, so that no measured time includes that."""

import contextlib
import contextvars
import functools
import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _layer
from .._compile import cache
from .._cpus import usable_cpus
from ..encoders.identifier_watch import Watch
from ..encoders.target_screen import TargetScreen
from ..settings import Settings
from ..trees.binning.binner import Binner
from ..trees.core.layout import Layout
from .members import encode_blank_rows, settings_for, warm_up

_MOST_PROCESSES = 8  # Each takes a second and 200 MB to start, and a kernel has only so many steps.

_has_help = contextvars.ContextVar("has_help", default=False)


@functools.cache
def warm_up_coordinator(reference: str) -> None:
    """The kernels that run once for all members of the learner with this `reference`."""
    binner, values, labels = Binner(), np.zeros((1, 1)), np.zeros(1, np.int32)
    binner.add_attributes([False])
    binner.advance(values, labels, slice(0, 1))
    encode_blank_rows(reference)
    settings = settings_for(reference)
    learner = settings.description.learner()(settings, binner.layout)
    combiner = learner.new_combiner()
    answers = np.ones((settings.trees, 1, learner.answer_width), np.float32)
    combiner.combine(answers)
    combiner.settled(answers)
    if combiner.learns and not settings.is_regression:
        combiner.update(answers, labels, np.zeros(1, np.uint16))
    if settings.description.reads_events:
        Watch.empty().with_columns([True]).observe(values, labels, slice(0, 1), 0)
    if settings.is_regression:
        TargetScreen.empty(1).screen(np.zeros(1), np.zeros(1, np.uint16))


def is_compiled(settings: Settings) -> bool:
    return settings.description.learner()(settings, Layout.empty()).is_compiled()


@contextlib.contextmanager
def helped(entry: str, request: Any, n_compiling: int = 1) -> Iterator[None]:
    """Start a process for each CPU beyond the `n_compiling` that are at work, this one among them.

    Each calls the `module:function` at `entry`, with its number and the `request` as JSON. It asks
    for the same kernels as this process, and takes the steps that no other has begun.
    """
    may_share = sys.platform == "linux" and not _has_help.get() and cache.is_writable()
    with contextlib.ExitStack() as stack:
        for number in range(n_compiling, min(usable_cpus(), _MOST_PROCESSES) if may_share else 0):
            with contextlib.suppress(OSError):
                stack.callback(_layer.ForkServer(entry, json.dumps([number, request])).close)
        yield


@contextlib.contextmanager
def without_help() -> Iterator[None]:
    """For a caller that has started its own helpers, or is one."""
    token = _has_help.set(True)
    try:
        yield
    finally:
        _has_help.reset(token)


def help_with_members(request: str) -> None:
    warm_up(*json.loads(request)[1])


def warm_up_model(settings: Settings, learns: bool = True) -> None:
    """For members in this process."""
    request = [settings.description.reference, learns]
    with contextlib.ExitStack() as stack:
        if not is_compiled(settings):
            stack.enter_context(helped(f"{__name__}:help_with_members", request))
        warm_up_coordinator(settings.description.reference)
        warm_up(settings.description.reference, learns)
