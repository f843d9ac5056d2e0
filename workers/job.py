"""What a pool runs. The work is divided into numbered *members*, and each worker owns a range."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy.typing as npt

Array = npt.NDArray[Any]


class WorkerError(RuntimeError):
    """A worker failed, and cannot or may not be replaced."""


class WorkItem(NamedTuple):
    """One piece of work, which every worker gets."""

    mode: str
    arrays: Mapping[str, Array] = {}  # Views will do: they arrive contiguous.
    details: Any = None  # Anything that msgpack can carry.
    output_shape: tuple[int, int] | None = None  # Of the array that each member fills.
    changes_state: bool = False
    # The shapes and dtypes of more arrays, which follow from those. Where workers share memory,
    # `fill` is given the places of both kinds, and writes them once. Elsewhere they are left out.
    derived: Mapping[str, tuple[tuple[int, ...], Any]] = {}
    fill: Callable[[Mapping[str, Array]], None] | None = None
    output_dtype: str = "<f4"

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


class Job(Protocol):
    @property
    def allowance(self) -> int:
        """The bytes that its members may take together."""

    def __init__(self, spec: Any, members: range) -> None: ...

    def handle(self, item: WorkItem, outputs: Array | None) -> Any:
        """Do an item, fill `outputs` (members, *output_shape) if given, and reply briefly."""

    def shrink(self) -> None:
        """Give up memory."""

    def snapshot(self, copies: bool) -> list[Any]:
        """The whole state of each member, in types that msgpack can carry.

        Unless it `copies`, that may share their memory: it is packed before the next item.
        """

    def restore(self, states: list[Any]) -> None: ...


def resolve(reference: str) -> Any:
    """The class or function that `module:name` refers to. This is how one crosses processes."""
    module, name = reference.split(":")
    return getattr(importlib.import_module(module), name)
