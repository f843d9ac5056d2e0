"""How kernels are compiled and where the machine code is kept.

A `kernel` is called from Python and cached on disk. A `step` is called from kernels. Neither may
allocate: they are built without numba's reference counting, which would otherwise cost two atomic
operations for each array at each call.
"""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _cache_folder() -> Path:
    """A folder named after all kernel sources: numba misses changes to a callee in another file."""
    package = Path(__file__).parent
    digest = hashlib.sha256(numba.__version__.encode())
    for source in [Path(__file__), *sorted(package.glob("trees/*.py"))]:
        digest.update(source.read_bytes())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "srmtds-parallel", digest.hexdigest()[:16])


_FOLDER = _cache_folder()


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache whose damage or full disk costs a compilation rather than the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # The public method would first import all of numba's compiler, and with it scipy.
            return self._load_overload(sig, target_context)
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile `function` at its first call, or load it from the cache."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # numba reads this setting here and never again, so the user's own functions are unaffected.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_FOLDER)
    try:
        with contextlib.suppress(RuntimeError):  # No folder is writable: compile every time.
            dispatcher._cache = _Cache(function)
    finally:
        numba.config.CACHE_DIR = users_folder
    return cast(F, dispatcher)


class _Step(CPUDispatcher):  # type: ignore[misc]
    """Takes every integer as int64. numba would compile a copy for each width and each constant."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        widened = [
            numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)
            for kind in args
        ]
        return super().get_call_template(tuple(widened), kws)

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)  # No wrapper for Python is built: that takes time to compile.


def _step(function: F, forceinline: bool) -> F:
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": forceinline}
    return cast(F, _Step(function, targetoptions=_OPTIONS | options))


def step(function: F) -> F:
    """Let kernels call `function`."""
    return _step(function, forceinline=False)


def inline(function: F) -> F:
    """A step that runs for every row, and so is merged into its caller."""
    return _step(function, forceinline=True)


def is_cached(compiled: Any) -> bool:
    """Whether a kernel's first call will be quick."""
    index = getattr(compiled._cache, "_cache_file", None)
    return bool(compiled.signatures) or (index is not None and os.path.exists(index._index_path))
