"""One lock for each public object, so that threads can share it and a fork copies it whole.

The locks are kept here and not in the objects, whose attributes scikit-learn and River inspect,
copy and pickle.
"""

# These two modules' fork hooks take locks that a learning thread may need. Hooks that are
# registered later run earlier, so importing them here makes ours run first.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import weakref
from typing import Any

_locks: dict[int, Any] = {}  # By the owner's id.
_adding, _forking = threading.RLock(), threading.RLock()
_held_for_fork: list[Any] = []


def lock_of(owner: object) -> Any:
    """A re-entrant lock, which lasts as long as `owner`."""
    try:
        return _locks[id(owner)]
    except KeyError:
        with _adding:
            if id(owner) not in _locks:
                weakref.finalize(owner, _locks.pop, id(owner), None).atexit = False
                _locks[id(owner)] = threading.RLock()
            return _locks[id(owner)]


def _hold(lock: Any) -> None:
    lock.acquire()
    _held_for_fork.append(lock)


def _before_fork() -> None:
    """Wait for the calls that are under way. A child has no thread that could finish them."""
    _hold(_forking)
    while True:
        _adding.acquire()
        held = set(_held_for_fork)
        if not (others := [lock for lock in list(_locks.values()) if lock not in held]):
            _held_for_fork.append(_adding)
            return
        _adding.release()  # The thread that we wait for may need it.
        for lock in others:
            _hold(lock)


def _after_fork() -> None:
    for lock in [_held_for_fork.pop() for _ in range(len(_held_for_fork))]:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
