"""Gathering all the units of a kernel. Processes that need the same ones share the work."""

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

from . import cache
from .compiler import Compiled, Unit, compile_entry, compile_unit
from .loader import ObjectFile
from .signatures import Signature

_PATIENCE_SECONDS = 20.0  # With another process that has claimed a unit. It may have been stopped.

_finished: dict[str, Compiled] = {}  # For a process that has no cache to write to.


def build(kernel: Any, signature: Signature, name: str) -> list[ObjectFile]:
    root, collects = Unit.of(kernel, signature), gc.isenabled()
    gc.disable()  # Searching numba's many objects would take a fifth of the time.
    try:
        return _gather(_jobs([root]) | {name: functools.partial(compile_entry, root, signature)})
    finally:
        if collects:
            gc.enable()


def _jobs(units: list[Unit]) -> dict[str, Callable[[], Compiled]]:
    return {unit.symbol: functools.partial(compile_unit, unit) for unit in units}


def _gather(jobs: dict[str, Callable[[], Compiled]]) -> list[ObjectFile]:
    found, waited = dict[str, ObjectFile](), 0.0
    while pending := [name for name in jobs if name not in found]:
        for name in pending:
            if compiled := _take(f"{name}.unit", jobs[name], insists=waited > _PATIENCE_SECONDS):
                found[name], jobs = compiled.code, jobs | _jobs(compiled.callees)
                break
        else:
            time.sleep(0.01)
            waited += 0.01
    return list(found.values())


def _take(name: str, compile_it: Callable[[], Compiled], insists: bool) -> Compiled | None:
    """The cached or newly compiled code; None if another process is compiling it."""
    if (compiled := _finished.get(name) or cache.read(name)) is None:
        with cache.claim(name) as is_ours:
            if not (is_ours or insists):
                return None
            if (compiled := cache.read(name)) is None:  # The other may just have finished.
                compiled = _finished[name] = compile_it()
                cache.write(name, compiled)
    return compiled
