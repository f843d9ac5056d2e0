"""The processor and the settings that kernels are compiled for. They are numba's own variables."""

import functools
import os
from typing import Any

import llvmlite.binding as llvm


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


# Kernels cannot run as Python, so NUMBA_DISABLE_JIT gives them bounds checks instead.
BOUNDS_CHECKS = _is_set("NUMBA_BOUNDSCHECK") or _is_set("NUMBA_DISABLE_JIT")
OPTIMISATION = {"0": 0, "1": 1, "2": 2}.get(os.environ.get("NUMBA_OPT", ""), 3)


@functools.cache
def processor() -> tuple[str, str, str]:
    """LLVM's names for the system, the processor and its features."""
    asked = os.environ.get("NUMBA_CPU_NAME")
    name = asked or llvm.get_host_cpu_name()  # "generic" too, for a processor newer than LLVM.
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if asked == "generic" else None)
    if features is None:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every processor.
            features = ""
        if os.environ.get("NUMBA_ENABLE_AVX") == "0":
            features = features.replace("+avx", "-avx")
    return llvm.get_process_triple(), name, features


def vector_bytes() -> int:
    """The size of the widest registers for small integers."""
    features = processor()[2].split(",")
    return 64 if "+avx512bw" in features else 32 if "+avx2" in features else 16


def lookup_bytes() -> int:
    """The size of the largest table in a register from which bytes can be picked at once."""
    return 64 if "+avx512vbmi" in processor()[2].split(",") else min(vector_bytes(), 32)


def new_machine(optimisation: int = 0) -> Any:
    """LLVM's target machine, for code that may be loaded at any address."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(name, features, optimisation, jit=True)
