"""From a function to its machine code. Importing this fails if numba's internals have changed.

numba would optimise each step and make machine code of it, and then do both again in each of its
callers. Here it only translates. LLVM then works once on each *unit*: a kernel or a step for some
types of arguments, with the inline steps that it calls. A caller knows a unit only by its symbol
and its annotated return type, so units can be compiled in any order, and by several processes.
"""

import functools
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import types
from numba.core import cgutils
from numba.core.codegen import CodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate

from .entry import add_entry, numba_type
from .loader import ENTRY, ObjectFile
from .references import ByReference, as_passed
from .signatures import Signature, as_writeable
from .target import BOUNDS_CHECKS, OPTIMISATION, new_machine

_FLAGS = {
    "nrt": False,
    "error_model": "numpy",
    "boundscheck": BOUNDS_CHECKS,
    "no_compile": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_UNUSED_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "inline_inlinables",
    "nopython_rewrites",
    "ir_legalization",  # It also inserts the ends of variables' lives, for reference counting.
}
_RETURNED = {type(None): types.none, int: types.int64, float: types.float64, bool: types.boolean}

for _flag in (*_FLAGS, "forceinline"):
    getattr(Flags, _flag)
_new_pass_builder = llvm.create_pass_builder


def _described(kind: Any) -> object:
    """A type's name lacks the fields of its named tuples."""
    if isinstance(kind, ByReference):
        return "reference", _described(kind.target)
    if isinstance(kind, types.BaseTuple):
        return getattr(kind, "fields", ()), list(map(_described, kind))
    return str(kind)


class Unit(NamedTuple):
    step: Any  # A `kernels.Step`.
    kinds: tuple[Any, ...]  # numba's types of the arguments.

    @staticmethod
    def of(kernel: Any, signature: Signature) -> "Unit":
        kinds = map(as_writeable, signature) if kernel.shares_steps else signature
        return Unit(kernel, tuple(as_passed(numba_type(kind)) for kind in kinds))

    @property
    def symbol(self) -> str:
        return str(self.step.name_for(list(map(_described, self.kinds))))

    @property
    def returned(self) -> Any:
        annotation = self.step.function.__annotations__["return"] or type(None)
        if items := typing.get_args(annotation):
            return types.BaseTuple.from_types([_RETURNED[item] for item in items])
        return _RETURNED[annotation]

    def call(self, context: Any, builder: Any, arguments: list[Any]) -> tuple[Any, Any]:
        """Write a call of this unit. Returns numba's status, and the result."""
        convention, returned = context.call_conv, self.returned
        shape = convention.get_function_type(returned, self.kinds)
        function = cgutils.get_or_insert_function(builder.module, shape, self.symbol)
        context.active_code_library.units.append(self)
        return tuple(convention.call_function(builder, function, returned, self.kinds, arguments))


class Compiled(NamedTuple):
    code: ObjectFile
    callees: list[Unit]


class _Library(CodeLibrary):  # type: ignore[misc]
    """A function's LLVM code as numba wrote it, with the libraries and units that it calls."""

    def __init__(self) -> None:
        super().__init__(cpu_target.target_context.codegen(), "unit")
        self.modules: list[Any] = []
        self.inlined: dict[Any, None] = {}
        self.units: list[Unit] = []

    def add_ir_module(self, ir_module: Any) -> None:
        self.modules.append(llvm.parse_assembly(str(ir_module)))

    def add_linking_library(self, library: Any) -> None:
        self.inlined[library] = None

    def finalize(self) -> None:
        pass

    get_function = get_llvm_str = get_asm_str = None


class _Pipeline(CompilerBase):  # type: ignore[misc]
    """numba's own, without the passes for what kernels never do."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


@functools.cache
def _translate(function: Callable[..., Any], kinds: tuple[Any, ...], returned: Any) -> Any:
    """Compile a function with numba. Without a `returned` type, it is inlined."""
    flags = Flags()
    for name, value in (_FLAGS | {"forceinline": returned is None}).items():
        setattr(flags, name, value)
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compile_extra(*contexts, function, kinds, returned, flags, {}, _Library(), _Pipeline)


def step_type(step: Any) -> Any:
    """A step's type, with all integers as int64, or numba would compile a copy for each width."""
    context, signatures = cpu_target.target_context, dict[tuple[Any, ...], Any]()

    def declare(kinds: tuple[Any, ...]) -> Any:
        unit = Unit(step, kinds)
        if step.is_inline:
            compiled = _translate(step.function, kinds, None)
            context.insert_user_function(unit, compiled.fndesc, [compiled.library])
            return compiled.signature

        def call(context: Any, builder: Any, _: Any, arguments: list[Any]) -> Any:
            status, result = unit.call(context, builder, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return result

        context.insert_func_defn([(call, unit, kinds)])
        return unit.returned(*kinds)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = step.function

        def generic(self, arguments: Any, _: Any) -> Any:
            kinds = tuple(
                types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
                for kind in arguments
            )
            if kinds not in signatures:
                signatures[kinds] = declare(kinds)
            return signatures[kinds]

        def get_impl_key(self, signature: Any) -> Unit:
            return Unit(step, signature.args)

    return types.Function(Template)


def compile_unit(unit: Unit) -> Compiled:
    with global_compiler_lock:
        translated = _translate(unit.step.function, unit.kinds, unit.returned)
        return _finish(
            translated.library, translated.fndesc.mangled_name, unit.symbol, OPTIMISATION
        )


def compile_entry(unit: Unit, signature: Signature) -> Compiled:
    with global_compiler_lock:
        library, context = _Library(), cpu_target.target_context
        context.refresh()
        with context.push_code_library(library):
            module = library.create_ir_module(ENTRY)
            add_entry(module, context, unit, signature)
        library.add_ir_module(module)
        return _finish(library, ENTRY, ENTRY, 0)  # It is mostly calls.


def _finish(root: _Library, name: str, symbol: str, level: int) -> Compiled:
    """Link and optimise a library, of which only the function `name` is exported."""
    whole, libraries = llvm.parse_assembly(str(root.create_ir_module(symbol))), [root]
    for library in libraries:
        for module in library.modules:
            whole.link_in(module, preserve=True)
        libraries += [x for x in library.inlined if isinstance(x, _Library) and x not in libraries]
    # numba's own come last, since the linker takes from them only what is called already.
    for library in {x: None for ours in libraries for x in ours.inlined if x not in libraries}:
        whole.link_in(library._get_module_for_linking(), preserve=True)
    for each in (*whole.functions, *whole.global_variables):
        if each.name == name:
            each.name = symbol
        elif not each.is_declaration:
            each.linkage = "internal"
    options, machine = llvm.create_pipeline_tuning_options(level), new_machine(level)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = _new_pass_builder(machine, options)
    builder.getModulePassManager().run(whole, builder)
    needs_numba = any(each.name.startswith(("numba", "NRT")) for each in whole.functions)
    callees = list(dict.fromkeys(unit for library in libraries for unit in library.units))
    return Compiled(ObjectFile(machine.emit_object(whole), needs_numba), callees)
