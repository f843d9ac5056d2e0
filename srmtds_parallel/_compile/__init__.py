"""The decorators that compile kernels.

A `kernel` is called from Python and cached on disk. A `step` is called from kernels. Neither may
allocate: they are built without numba's reference counting, which would otherwise cost two atomic
operations for each array at each call. Each returns what it is annotated to: None, an int, a float
or a bool, and a step also a tuple of these. Of a named tuple they may use only the fields.

numba is imported only to compile. Cached code runs without it, which halves a command's start-up.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from .kernels import Driver, Intrinsic, Kernel, Step
from .target import BOUNDS_CHECKS, lookup_bytes, vector_bytes

# Kernels may choose their way by this, as long as every way gives the same result.
VECTOR_BYTES, LOOKUP_BYTES = vector_bytes(), lookup_bytes()
Call = Callable[[], object]  # A function with its arguments. It fills arrays among those.
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` at its first call, or load it from the cache."""
    return cast(F, Kernel(function))


def reading_kernel(function: F) -> F:
    """A kernel that reads read-only arrays with the same steps as others use on writeable ones.

    Those steps are then compiled once. With bounds checks on they are not shared, and so the
    compiler proves that nothing read-only is written.
    """
    return cast(F, Kernel(function, shares_steps=not BOUNDS_CHECKS))


def step(function: F) -> F:
    """Let kernels call `function`. It is compiled apart, and so has the registers to itself."""
    return cast(F, Step(function, is_inline=False))


def inline(function: F) -> F:
    """A step that runs for every row, and so is merged into its caller."""
    return cast(F, Step(function, is_inline=True))


def intrinsics(module: str, *names: str) -> list[Any]:
    """Stand-ins for a module's numba intrinsics. It is imported when one of them is compiled."""

    def find(name: str) -> Any:
        return getattr(importlib.import_module(module), name)

    return [Intrinsic(functools.partial(find, name), module, name) for name in names]


def is_compiled(compiled: Any) -> bool:
    """Whether a kernel's first call will be quick."""
    return bool(compiled.is_compiled())


@contextlib.contextmanager
def announcing(announce: Call) -> Iterator[None]:
    """Within this, the first kernel that is not in the cache makes the call."""
    Driver.announce = announce
    try:
        yield
    finally:
        Driver.announce = None


def run_all(calls: Iterable[Call]) -> None:
    for call in calls:
        call()


def fallback_warning() -> str | None:
    """A warning if this process has had to compile with plain numba."""
    return Driver.failure and (
        f"this version of numba does not suit our compiler ({Driver.failure}), so plain numba is "
        "used: the results are the same, but every run compiles again, and is slower. "
        "Install the versions of numba and llvmlite that this package asks for"
    )
