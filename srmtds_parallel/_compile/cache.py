"""Kernels' machine code on disk: one file for each kernel and signature.

numba's own cache misses a change to a callee in another file, and its index can pair a signature
with another's code when two processes compile at once. Here a file's path names everything that
its code depends on, so there is no index.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

# Kernels cannot run as Python, so NUMBA_DISABLE_JIT gives them bounds checks instead.
BOUNDS_CHECKS = bool(numba.config.BOUNDSCHECK or numba.config.DISABLE_JIT)

# A step that is called from another file must be in one of these folders.
HASHED_FOLDERS = ("_compile", "trees", "combiners", "learners", "encoders")


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def source_digest(package: Path) -> str:
    """Changes with any kernel source in `package`, however deep it lies."""
    digest = hashlib.sha256()
    for folder in HASHED_FOLDERS:
        for source in sorted((package / folder).rglob("*.py")):
            digest.update(source.relative_to(package).as_posix().encode() + source.read_bytes())
    return digest.hexdigest()


def _target() -> tuple[object, ...]:
    """The compiler, its settings and the processor."""
    llvm, config = llvmlite.binding, numba.config
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every processor.
        features = ""
    return (
        (numba.__version__, llvmlite.__version__, np.__version__, sys.implementation.cache_tag),
        (config.CPU_NAME, config.CPU_FEATURES, config.ENABLE_AVX, int(config.OPT), BOUNDS_CHECKS),
        (llvm.get_process_triple(), llvm.get_host_cpu_name(), features),
    )


@functools.cache
def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    sources = source_digest(Path(__file__).parent.parent)
    return Path(home, "srmtds-parallel", digest_of(sources, _target()))


class KernelCache(NullCache):  # type: ignore[misc]
    """Whatever goes wrong here, such as a damaged file or a full disk, costs only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._name = function, f"{function.__module__}.{function.__qualname__}"

    @functools.cached_property
    def _prefix(self) -> str:
        own_source = Path(inspect.getfile(self._function)).read_bytes()
        return f"{self._name}-{digest_of(own_source)}"

    def _path(self, sig: Any) -> Path:
        return cache_folder() / f"{self._prefix}-{digest_of(sig)}.code"

    def has(self, sig: Any) -> bool:
        with contextlib.suppress(OSError):
            return self._path(sig).exists()
        return False

    def has_files(self) -> bool:
        with contextlib.suppress(OSError):
            return any(cache_folder().glob(f"{self._prefix}-*.code"))
        return False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            data = self._path(sig).read_bytes()
            if data[:4] == _checksum(data[4:]):
                return CompileResult._rebuild(target_context, *pickle.loads(data[4:]))
        return None

    def save_overload(self, sig: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            # Code that holds pointers into this process cannot run in another.
            if not result.library.has_dynamic_globals:
                _replace(self._path(sig), dumps(result._reduce()))


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        partial.write_bytes(_checksum(data) + data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
