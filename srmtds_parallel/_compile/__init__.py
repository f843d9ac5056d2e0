"""The decorators that compile kernels.

A `kernel` is called from Python and cached on disk. A `step` is called from kernels. Neither may
allocate: they are built without numba's reference counting, which would otherwise cost two atomic
operations for each array at each call.

Both use some of numba's internals. With a numba whose internals differ, they are ordinary `njit`
functions, which give the same answers more slowly and are compiled in every process.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

try:
    from . import dispatchers
except (ImportError, AttributeError):
    _HAS_INTERNALS = False
else:
    _HAS_INTERNALS = True

# For `numba.extending.overload`, so that an operator's implementation is built like a step.
OVERLOAD_OPTIONS = {"forceinline": True, "_nrt": False} if _HAS_INTERNALS else {}

F = TypeVar("F", bound=Callable[..., Any])


def _plain(function: F) -> F:
    return cast(F, numba.njit(nogil=True, error_model="numpy")(function))


def kernel(function: F) -> F:
    """Compile `function` at its first call, or load it from the cache."""
    return cast(F, dispatchers.Kernel.of(function)) if _HAS_INTERNALS else _plain(function)


def step(function: F) -> F:
    """Let kernels call `function`."""
    return cast(F, dispatchers.Step.of(function, False)) if _HAS_INTERNALS else _plain(function)


def inline(function: F) -> F:
    """A step that runs for every row, and so is merged into its caller."""
    return cast(F, dispatchers.Step.of(function, True)) if _HAS_INTERNALS else _plain(function)


def is_compiled(compiled: Any) -> bool:
    """Whether a kernel's first call will be quick."""
    return bool(compiled.signatures) or (_HAS_INTERNALS and compiled.is_cached())
