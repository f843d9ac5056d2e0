"""Gathering all the units of a kernel. Processes that need the same ones share the work."""

import contextlib
import gc
import time

from . import cache
from .compiler import Compiled, Unit, compile_entry, compile_unit
from .loader import ObjectFile
from .signatures import Signature

_PATIENCE_SECONDS = 20.0  # With another process that has claimed a unit. It may have been stopped.

_finished: dict[Unit, Compiled] = {}  # For a process that has no cache to write to.


def build(kernel: object, signature: Signature) -> list[ObjectFile]:
    root, collects = Unit.of(kernel, signature), gc.isenabled()
    gc.disable()  # Searching numba's many objects would take a fifth of the time.
    try:
        return [*_gather(root), compile_entry(root, signature).code]
    finally:
        if collects:
            gc.enable()


def _gather(root: Unit) -> list[ObjectFile]:
    found, pending, waited = dict[Unit, ObjectFile](), [root], 0.0
    while pending:
        for unit in pending:
            if compiled := _take(unit, insists=waited > _PATIENCE_SECONDS):
                found[unit] = compiled.code
                pending = [x for x in dict.fromkeys(pending + compiled.callees) if x not in found]
                break
        else:
            time.sleep(0.01)
            waited += 0.01
    return list(found.values())


def _take(unit: Unit, insists: bool) -> Compiled | None:
    """None if another process is compiling it."""
    if unit not in _finished:
        name = f"{unit.symbol}.unit"
        with contextlib.ExitStack() as stack:
            if (compiled := cache.read(name)) is None:
                if not stack.enter_context(cache.claim(name)) and not insists:
                    return None
                if (compiled := cache.read(name)) is None:
                    cache.write(name, compiled := compile_unit(unit))
        _finished[unit] = compiled
    return _finished[unit]
