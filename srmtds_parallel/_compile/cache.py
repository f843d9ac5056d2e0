"""Kernels' machine code on disk: a file for each kernel and signature, and one for each unit.

numba's own cache misses a change to a callee in another file, and its index can pair a signature
with another's code when two processes compile at once. Here a file's path names everything that
its code depends on, so there is no index. Whatever goes wrong, such as a damaged file or a full
disk, costs only a compilation.
"""

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from . import target

# A step that is called from another file must be in one of these folders.
HASHED_FOLDERS = ("_compile", "trees", "combiners", "learners", "encoders")

failed_writes: list[OSError] = []  # Of this process.


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def source_digest(package: Path) -> str:
    """Changes with any kernel source in `package`, however deep it lies."""
    digest = hashlib.sha256()
    for folder in HASHED_FOLDERS:
        for parent, folders, names in os.walk(package / folder):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(os.path.join(parent, name), "rb", 0) as source:
                    digest.update(name.encode() + source.read())
    return digest.hexdigest()


def _numba_version() -> bytes:
    """The file that states it. Importing numba would take a fifth of a second."""
    spec = importlib.util.find_spec("numba")
    assert spec is not None and spec.origin is not None  # noqa: PT018
    return Path(spec.origin).with_name("_version.py").read_bytes()


@functools.cache
def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    sources = source_digest(Path(__file__).parent.parent)
    versions = _numba_version(), llvmlite.__version__, np.__version__, sys.implementation.cache_tag
    settings = target.processor(), target.OPTIMISATION, target.BOUNDS_CHECKS, object.__basicsize__
    return Path(home, "srmtds-parallel", digest_of(sources, versions, settings))


@functools.cache
def _own_source(path: str) -> str:
    with contextlib.suppress(OSError):
        return digest_of(Path(path).read_bytes())
    return os.urandom(8).hex()  # Code that was typed in is like no other.


def prefix_of(function: Callable[..., Any]) -> str:
    code = function.__code__
    source = digest_of(_own_source(code.co_filename), code.co_firstlineno)
    return f"{function.__module__}.{function.__name__}-{source}"


def name_of(function: Callable[..., Any], types: object) -> str:
    return f"{prefix_of(function)}-{digest_of(types)}"


def is_writable() -> bool:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(cache_folder(), os.W_OK)


def has_any(pattern: str) -> bool:
    with contextlib.suppress(OSError):
        return any(cache_folder().glob(pattern))
    return False


def read(name: str) -> Any:
    """None if the file is missing or damaged."""
    with contextlib.suppress(Exception):
        data = (cache_folder() / name).read_bytes()
        if data[:4] == _checksum(data[4:]):
            return pickle.loads(data[4:])
    return None


def write(name: str, item: object) -> None:
    with contextlib.suppress(Exception):
        data, path = pickle.dumps(item), cache_folder() / name
        partial = path.with_suffix(f".{os.urandom(8).hex()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(_checksum(data) + data)
            partial.replace(path)
        except OSError as error:
            failed_writes.append(error.with_traceback(None))
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def claim(name: str) -> Iterator[bool]:
    """Whether this process should make the file: not while another one has a claim to it."""
    with contextlib.ExitStack() as stack:
        is_free = True
        with contextlib.suppress(OSError, ImportError):
            import fcntl

            cache_folder().mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(open(path := cache_folder() / f"{name}.lock", "wb"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                stack.callback(path.unlink, missing_ok=True)
            except BlockingIOError:
                is_free = False
        yield is_free


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
