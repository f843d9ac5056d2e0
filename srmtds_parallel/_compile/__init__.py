"""The decorators that compile kernels.

A `kernel` is called from Python and cached on disk. A `step` is called from kernels. Neither may
allocate: they are built without numba's reference counting, which would otherwise cost two atomic
operations for each array at each call. Each returns what it is annotated to: None, an int, a float
or a bool, and a step also a tuple of these. Of a named tuple they may use only the fields.

numba is imported only to compile. Cached code runs without it, which halves a command's start-up.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .kernels import Intrinsic, Kernel, Step
from .target import vector_bytes

# Kernels may choose their way by this, as long as every way gives the same result.
VECTOR_BYTES = vector_bytes()
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` at its first call, or load it from the cache."""
    return cast(F, Kernel(function))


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

    return [Intrinsic(functools.partial(find, name)) for name in names]


def is_compiled(compiled: Any) -> bool:
    """Whether a kernel's first call will be quick."""
    return bool(compiled.is_compiled())
