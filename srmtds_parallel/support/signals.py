"""Replacing signal handlers for a while, and holding signals back while a model is being changed.

A signal handler that raises, as Ctrl-C's does, can do so between any two bytecodes. So handlers are
replaced by one that only takes a note, and are called later, where the model is whole.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which is slow.
import ctypes
import sys
import threading
from types import FrameType
from typing import Any, Self

_NUMBERS = sorted(_signal.valid_signals())
_Action = ctypes.c_uint64 * 32  # Room for any system's `struct sigaction`.
_sigaction: Any = (lambda *_: 0) if sys.platform == "win32" else ctypes.PyDLL(None).sigaction


class SavedHandler:
    """A signal's handler as Python knows it, and as the system does.

    The two differ once a library such as polars or faulthandler has put its own in front, and
    `signal.signal` alone would remove that for good.
    """

    def __init__(self, number: int) -> None:
        self.number, self.handler, self._action = number, _signal.getsignal(number), _Action()
        _sigaction(number, None, self._action)

    def restore(self) -> None:
        try:
            _signal.signal(self.number, self.handler)
        finally:
            _sigaction(self.number, self._action, None)


class DeferredSignals:
    """A context that holds signals back. Outside the main thread it does nothing."""

    def __init__(self) -> None:
        self._saved: dict[int, SavedHandler] = {}
        self._arrived: dict[int, FrameType | None] = {}
        self._is_over = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            try:
                for number, handler in zip(_NUMBERS, map(_signal.getsignal, _NUMBERS), strict=True):
                    if callable(handler):
                        self._saved[number] = SavedHandler(number)
                        _signal.signal(number, self._take_note)
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        try:
            for number in self._saved:
                self._restore(number)
        finally:
            self._deliver_all()

    def deliver(self) -> None:
        """Call the handlers of the signals that have arrived. Later ones are still held back."""
        for number in list(self._arrived):
            self._saved[number].handler(number, self._arrived.pop(number))

    def take(self) -> list[int]:
        """The signals that have arrived, for a caller that will send them again."""
        arrived, self._arrived = self._arrived, {}
        return list(arrived)

    def _deliver_all(self) -> None:
        """Deliver the held signals, even after a handler that raises."""
        if self._arrived:
            try:
                self.deliver()
            finally:
                self._deliver_all()

    def _take_note(self, number: int, frame: FrameType | None) -> None:
        if self._is_over:  # Another signal has cut `__exit__` short.
            self._restore(number)
            self._saved[number].handler(number, frame)
        else:
            self._arrived[number] = frame

    def _restore(self, number: int) -> None:
        if _signal.getsignal(number) == self._take_note:  # A handler may have set another.
            self._saved[number].restore()
