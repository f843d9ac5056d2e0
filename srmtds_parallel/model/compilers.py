"""Processes that compile kernels beside this one, on the CPUs that would else be idle."""

import contextlib
import contextvars
import json
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from .._compile import cache
from ..support import layer, usable_cpus

T = TypeVar("T")
_MOST_PROCESSES = 8  # Each takes a second and 200 MB to start, and a kernel has only so many steps.

_has_others = contextvars.ContextVar("has_others", default=False)


@contextlib.contextmanager
def on_spare_cpus(entry: str, request: Any, n_compiling: int = 1) -> Iterator[None]:
    """Start a process for each CPU beyond the `n_compiling` that are at work, this one among them.

    Each calls the `module:function` at `entry`, with its number and the `request` as JSON. It asks
    for the same kernels as this process, and takes the steps that no other has begun.
    """
    may_share = sys.platform == "linux" and not _has_others.get() and cache.is_writable()
    with contextlib.ExitStack() as stack:
        for number in range(n_compiling, min(usable_cpus(), _MOST_PROCESSES) if may_share else 0):
            with contextlib.suppress(OSError):
                stack.callback(layer.ForkServer(entry, json.dumps([number, request])).close)
        yield


@contextlib.contextmanager
def no_more() -> Iterator[None]:
    """Start no compiling processes: the caller has started them, or is one."""
    token = _has_others.set(True)
    try:
        yield
    finally:
        _has_others.reset(token)


def in_own_order(parts: list[T], number: int) -> list[T]:
    """Each process starts with another part, since a small kernel is one step."""
    first = -number % len(parts)
    return parts[first:] + parts[:first]
