"""Holding signals back while a model is being changed.

A signal handler that raises, as Ctrl-C's does, can do so between any two bytecodes. So handlers are
replaced by one that only takes a note, and are called later, where the model is whole.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at 50 times the cost.
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

_NUMBERS = sorted(_signal.valid_signals())


class DeferredSignals:
    """A context. In any thread but the main one, where no handler runs, it does nothing."""

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
        self._arrived: dict[int, FrameType | None] = {}
        self._is_over = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            try:
                for number, handler in zip(_NUMBERS, map(_signal.getsignal, _NUMBERS), strict=True):
                    if callable(handler):
                        self._handlers[number] = handler
                        _signal.signal(number, self._take_note)
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        try:
            for number in self._handlers:
                self._restore(number)
        finally:
            self._deliver_all()

    def deliver(self) -> None:
        """Call the handlers of the signals that have arrived. Later ones are still held back."""
        for number in list(self._arrived):
            self._handlers[number](number, self._arrived.pop(number))

    def _deliver_all(self) -> None:
        """Even after a handler that raises."""
        if self._arrived:
            try:
                self.deliver()
            finally:
                self._deliver_all()

    def _take_note(self, number: int, frame: FrameType | None) -> None:
        if self._is_over:  # Another signal has cut `__exit__` short.
            self._restore(number)
            self._handlers[number](number, frame)
        else:
            self._arrived[number] = frame

    def _restore(self, number: int) -> None:
        if _signal.getsignal(number) == self._take_note:  # A handler may have set another.
            _signal.signal(number, self._handlers[number])
