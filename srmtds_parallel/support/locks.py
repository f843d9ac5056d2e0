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

from .signals import DeferredSignals

_locks: dict[int, Any] = {}  # By the owner's id.
_adding, _forking = threading.RLock(), threading.RLock()
_held_for_fork: list[Any] = []
_signals_during_wait: list[int] = []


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


def delaying_forks() -> Any:
    """A lock that keeps no other thread out. A child must not inherit a library's lock in use."""
    return lock_of(threading.current_thread())


def _before_fork() -> None:
    """Wait for the calls that are under way. A child has no thread that could finish them.

    A call may hold one lock and need another. So when a wait runs out, all are released, and the
    next attempt starts with the lock that was busy.
    """
    with DeferredSignals() as signals:
        _forking.acquire()
        _held_for_fork.append(_forking)
        first, seconds = list[Any](), 0.02
        while (busy := _take_all(first, seconds)) is not None:
            _release(keep=1)
            first, seconds = [busy], seconds * 1.5
        _signals_during_wait[:] = signals.take()


def _after_fork_in_parent() -> None:
    """Python ignores what a fork hook raises, so signals are sent again once the hooks are over."""
    numbers = list(_signals_during_wait)
    _release()
    for number in numbers:
        threading.Timer(0.02, os.kill, [os.getpid(), number]).start()


def _take_all(first: list[Any], seconds: float) -> Any:
    """Acquire every lock, or return the one that stayed busy."""
    for _ in range(2):  # The second round finds those that were added during the first.
        for lock in [*first, *list(_locks.values()), _adding]:
            if not lock.acquire(timeout=seconds):
                return lock
            _held_for_fork.append(lock)
    return None


def _release(keep: int = 0) -> None:
    for lock in [_held_for_fork.pop() for _ in range(len(_held_for_fork) - keep)]:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_release
    )
