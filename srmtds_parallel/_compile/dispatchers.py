"""numba's dispatchers, adapted for kernels. Importing this fails if its internals have changed."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba._dispatcher import compute_fingerprint
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUTargetOptions
from numba.core.registry import CPUDispatcher

from .._signals import DeferredSignals
from .cache import BOUNDS_CHECKS, KernelCache, digest_of

_OPTIONS = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "boundscheck": BOUNDS_CHECKS,
}

for _option in (*_OPTIONS, "no_cpython_wrapper", "forceinline"):
    getattr(CPUTargetOptions, _option)
_compile, _call_template = CPUDispatcher.compile, CPUDispatcher.get_call_template


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def compile(self, sig: Any) -> Any:
        """Compile under a name that includes the signature, even with NUMBA_DISABLE_JIT set.

        numba's symbols name a record type by a number that differs between processes. Code that
        two processes cached for two learners could so share a symbol, and one would run as both.
        """
        with global_compiler_lock:
            name, is_disabled = self.py_func.__qualname__, numba.config.DISABLE_JIT
            try:
                self.py_func.__qualname__, numba.config.DISABLE_JIT = f"{name}_{digest_of(sig)}", 0
                return _compile(self, sig)
            finally:
                self.py_func.__qualname__, numba.config.DISABLE_JIT = name, is_disabled


class Kernel(_Dispatcher):
    _codes: dict[bytes, Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Kernel":
        dispatcher = cls(function, targetoptions=_OPTIONS | {"nogil": True})
        dispatcher._cache, dispatcher._codes = KernelCache(function), {}
        return dispatcher

    def code_for(self, arguments: tuple[Any, ...]) -> Any:
        """A function that takes only arguments of these types, and does not check that."""
        if (types := compute_fingerprint(arguments)) not in self._codes:
            self._codes[types] = self.compile(tuple(map(self.typeof_pyval, arguments)))
        return self._codes[types]

    def compile(self, sig: Any) -> Any:
        """Cached code that is half loaded, and then loaded again, crashes the process.

        So signals wait for a load. A compilation is too long for that, and is safe to repeat.
        """
        with DeferredSignals() if self._cache.has(sig) else contextlib.nullcontext():
            return super().compile(sig)

    def is_cached(self) -> bool:
        return bool(self._cache.has_files())


class Step(_Dispatcher):
    """Takes every integer as int64. numba would compile a copy for each width and each constant."""

    @classmethod
    def of(cls, function: Callable[..., Any], forceinline: bool) -> "Step":
        options = {"no_cpython_wrapper": True, "forceinline": forceinline}
        return cls(function, targetoptions=_OPTIONS | options)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        widened = [
            numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)
            for kind in args
        ]
        return _call_template(self, tuple(widened), kws)

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)  # No wrapper for Python is built: that takes time to compile.
