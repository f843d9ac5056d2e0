"""Named tuples that kernels pass by reference.

numba passes each field of each array as an argument of its own: hundreds at every call of a step.
That code is slow to compile, and slow to run.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model


class ByReference(types.Type):  # type: ignore[misc]
    """The type of a pointer to a named tuple that stays the same while a kernel runs."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()  # A function's symbol has a serial number.


def as_passed(kind: Any) -> Any:
    return ByReference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


def read(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    """The value at `address`, as it is passed."""
    if isinstance(kind, types.BaseNamedTuple):
        return builder.bitcast(address, cgutils.voidptr_t)
    value = builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@register_model(ByReference)
class _ReferenceModel(models.OpaqueModel):  # type: ignore[misc]
    pass


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = ByReference

    def generic_resolve(self, reference: ByReference, name: str) -> Any:
        target = reference.target
        return as_passed(target[target.fields.index(name)]) if name in target.fields else None


@lower_getattr_generic(ByReference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, reference: ByReference, address: Any, name: str) -> Any:
    target, at = reference.target, reference.target.fields.index(name)
    offset = 0
    for item in list(target)[: at + 1]:
        own = context.get_value_type(item)
        offset += -offset % context.get_abi_alignment(own)
        start, offset = offset, offset + context.get_abi_sizeof(own)
    return read(context, builder, target[at], builder.gep(address, [cgutils.intp_t(start)]))
