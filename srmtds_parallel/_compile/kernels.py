"""What the decorators return. numba asks each for its `_numba_type_` when it meets one."""

import functools
import importlib
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import cache
from .digests import digest_of, digest_of_function
from .loader import Code, load
from .signatures import Signature, describe, signature_of


class Driver:
    """Our own way of driving numba, which uses its internals and so is proved before it is used.

    If it fails, kernels are ordinary `njit` functions. Those give the same results more slowly,
    and are compiled in every process.
    """

    building: ModuleType | None = None
    failure: str | None = None
    announce: Callable[[], object] | None = None  # Called once, if a kernel must be compiled.
    _lock = threading.RLock()

    @classmethod
    def works(cls) -> bool:
        with cls._lock:
            if cls.building is None and cls.failure is None:
                try:
                    cls.building = importlib.import_module(".building", __package__)
                    importlib.import_module(".probe", __package__).run()
                except BaseException as error:
                    cls.building = None
                    if not isinstance(error, Exception):  # Ctrl-C says nothing of the driver.
                        raise
                    cls.failure = f"{type(error).__name__}: {str(error).strip()[:80]}"
            return cls.building is not None


class Step:
    def __init__(self, function: Callable[..., Any], is_inline: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.is_inline = function, is_inline

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(digest_of_function(self.function), self.is_inline)

    def name_for(self, types: object) -> str:
        """The code's name in the cache, which is also its symbol."""
        return f"{self._prefix}-{digest_of(types)}"

    @property
    def _prefix(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}-{self.digest}"

    @functools.cached_property
    def _plain(self) -> Any:
        import numba

        return numba.njit(nogil=True, error_model="numpy")(self.function)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        if Driver.works():
            return importlib.import_module(".compiler", __package__).step_type(self)
        return self._plain._numba_type_


class Kernel(Step):
    """A compiled function, with code for each signature that it has been called with."""

    def __init__(self, function: Callable[..., Any], shares_steps: bool = False) -> None:
        super().__init__(function, is_inline=False)
        self.shares_steps = shares_steps
        self.signatures: dict[Signature, Code] = {}
        self._codes: tuple[Code, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        for code in self._codes:
            if (result := code(*arguments)) is not NotImplemented:
                return result
        return self.code_for(arguments)(*arguments)

    def frame_for(self, arguments: tuple[Any, ...]) -> bytes | None:
        """The call as a `Chain` keeps it. Plain numba has no such form."""
        for code in () if Driver.failure else self._codes:
            if isinstance(frame := code(*arguments, ...), bytes):
                return frame
        code = self.code_for(arguments)
        return None if Driver.failure else code(*arguments, ...)

    def code_for(self, arguments: tuple[Any, ...]) -> Code:
        """A function for arguments of these types. For any others it returns NotImplemented."""
        if (signature := signature_of(arguments)) not in self.signatures:
            self.signatures[signature] = self._code(signature)
            self._codes = tuple(self.signatures.values())
        return self.signatures[signature]

    def _code(self, signature: Signature) -> Code:
        name = self.name_for(describe(signature))
        if (files := cache.read(f"{name}.code")) is None:
            if announce := Driver.announce:
                Driver.announce = None
                announce()
            if not Driver.works() or Driver.building is None:
                return self._plain  # type: ignore[no-any-return]
            cache.remove_old_code()
            cache.write(f"{name}.code", files := Driver.building.build(self, signature, name))
        return load(files, signature)

    def is_compiled(self) -> bool:
        return bool(self.signatures) or cache.has_any(f"{self._prefix}-*.code")


class Intrinsic:
    """Stands for the numba intrinsic that `find` returns. `identity` tells it from others."""

    def __init__(self, find: Callable[[], Any], *identity: object) -> None:
        self._find, self.digest = find, digest_of(*identity)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        self._found = self._find()  # numba keeps only a weak reference.
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._found)
