"""Calls that are recorded once, and repeated for each new row in the same arrays.

Finding a kernel's code by its arguments' types takes ten times as long as one row through a tree.
A recorded call has found it already.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol


class Run(Protocol):
    """Takes a function that works in place, and its arguments: `run_now`, or a `Recording`'s."""

    def __call__(self, function: Callable[..., object], /, *arguments: Any) -> None: ...


def run_now(function: Callable[..., object], /, *arguments: Any) -> None:
    function(*arguments)


class Recording:
    """It keeps the arguments alive, and is valid until their owner replaces one of them."""

    def __init__(self) -> None:
        self._calls: list[Callable[[], object]] = []

    def add(self, function: Callable[..., object], /, *arguments: Any) -> None:
        code_for = getattr(function, "code_for", None)
        code = code_for(arguments) if code_for else function
        self._calls.append(functools.partial(code, *arguments))

    def play(self) -> None:
        for call in self._calls:
            call()
