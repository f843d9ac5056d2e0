"""Kernels' machine code on disk: a file for each kernel and signature, and one for each unit.

numba's own cache misses a change to a callee in another file, and its index can pair a signature
with another's code when two processes compile at once. Here a file's path names everything that
its code depends on, so there is no index. Whatever goes wrong, such as a damaged file or a full
disk, costs only a compilation.
"""

import contextlib
import functools
import importlib.util
import os
import pickle
import re
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from . import target
from .digests import digest_of

# Code that writes machine code, and so is not covered by the digest of any function.
GENERATORS = ("_compile", "trees/simd")
_MOST_FOLDERS = 4  # Several installations, processors or settings may share a cache.
_MOST_IDLE_SECONDS = 14 * 86400

failed_writes: list[OSError] = []  # Of this process.


def _generators_source(package: Path) -> list[bytes]:
    paths = (path for folder in GENERATORS for path in sorted((package / folder).rglob("*.py")))
    return [path.read_bytes() for path in paths]


def _numba_version() -> bytes:
    """The file that states numba's version. Importing numba would take a fifth of a second."""
    spec = importlib.util.find_spec("numba")
    assert spec is not None and spec.origin is not None  # noqa: PT018
    return Path(spec.origin).with_name("_version.py").read_bytes()


@functools.cache
def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    sources = _generators_source(Path(__file__).parent.parent)
    versions = _numba_version(), llvmlite.__version__, np.__version__, sys.implementation.cache_tag
    settings = target.processor(), target.OPTIMISATION, target.BOUNDS_CHECKS, object.__basicsize__
    folder = Path(home, "srmtds-parallel", digest_of(sources, versions, settings))
    _mark_as_used(folder)
    return folder


def _mark_as_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


@functools.cache
def remove_old_code() -> None:
    """Remove what has not been used for long, and all but the latest few folders."""
    with contextlib.suppress(OSError):
        own, oldest = cache_folder(), time.time() - _MOST_IDLE_SECONDS
        others = (x for x in own.parent.iterdir() if re.fullmatch("[0-9a-f]{16}", x.name))
        latest = sorted(((x.stat().st_mtime, x) for x in others if x != own), reverse=True)
        for n_newer, (used, folder) in enumerate(latest, 1):
            if n_newer >= _MOST_FOLDERS or used < oldest:
                shutil.rmtree(folder, ignore_errors=True)
        for path in own.iterdir():
            if path.stat().st_mtime < oldest:
                path.unlink()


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
    """The cached code; None if its file is missing or damaged."""
    with contextlib.suppress(Exception):
        data = (path := cache_folder() / name).read_bytes()
        if data[:4] == _checksum(data[4:]):
            _mark_as_used(path)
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
