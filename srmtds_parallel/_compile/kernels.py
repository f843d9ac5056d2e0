"""What the decorators return. numba asks each for its `_numba_type_` when it meets one."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import cache
from .loader import Code, load
from .signatures import Signature, describe, signature_of


@functools.cache
def own_compiler() -> ModuleType | None:
    """None if numba's internals have changed.

    Kernels are then ordinary `njit` functions, which give the same answers more slowly and are
    compiled in every process.
    """
    try:
        from . import compiler
    except (ImportError, AttributeError):
        return None
    return compiler


class Step:
    def __init__(self, function: Callable[..., Any], is_inline: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.is_inline = function, is_inline

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @functools.cached_property
    def _plain(self) -> Any:
        import numba

        return numba.njit(nogil=True, error_model="numpy")(self.function)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        if compiler := own_compiler():
            return compiler.step_type(self)
        return self._plain._numba_type_


class Kernel(Step):
    """It has code for each signature that it has been called with."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, is_inline=False)
        self.signatures: dict[Signature, Code] = {}
        self._codes: tuple[Code, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        for code in self._codes:
            if (result := code(*arguments)) is not NotImplemented:
                return result
        return self.code_for(arguments)(*arguments)

    def code_for(self, arguments: tuple[Any, ...]) -> Code:
        """A function for arguments of these types. For any others it returns NotImplemented."""
        if (signature := signature_of(arguments)) not in self.signatures:
            self.signatures[signature] = self._code(signature)
            self._codes = tuple(self.signatures.values())
        return self.signatures[signature]

    def _code(self, signature: Signature) -> Code:
        name = cache.name_of(self.function, describe(signature))
        if (files := cache.read(f"{name}.code")) is None:
            if own_compiler() is None:
                return self._plain  # type: ignore[no-any-return]
            from .building import build

            cache.write(f"{name}.code", files := build(self, signature, name))
        return load(files, signature)

    def is_compiled(self) -> bool:
        return bool(self.signatures) or cache.has_any(f"{cache.prefix_of(self.function)}-*.code")


class Intrinsic:
    """Stands for the numba intrinsic that `find` returns."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        self._found = self._find()  # numba keeps only a weak reference.
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._found)
