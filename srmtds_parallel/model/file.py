"""The model file: one msgpack map with a format name, a version, a checksum and a body.

This module imports nothing heavy, so a run can read a model's settings before it starts workers.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from typing import Any

import msgpack

from ..errors import InputError, RunError

FORMAT, VERSION = "srmtds-model", 1
Body = dict[str, Any]

_START = msgpack.packb("format") + msgpack.packb(FORMAT)


def pack(body: Body) -> bytes:
    packed = msgpack.packb(body)
    checksum = hashlib.sha256(packed).digest()
    data: bytes = msgpack.packb(
        {"format": FORMAT, "version": VERSION, "sha256": checksum, "body": packed}
    )
    return data


@contextlib.contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Whatever goes wrong while a model is taken apart means that it is damaged."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{name} is damaged or cut short: {error}") from None


def unpack(data: bytes, name: str) -> Body:
    if not data[1:].startswith(_START):
        raise InputError(f"{name} is not a model saved by srmtds")
    with blamed_on(name):
        outer = msgpack.unpackb(data)
        is_newer = outer["version"] > VERSION
    if is_newer:
        raise InputError(
            f"{name} has format version {outer['version']}, and this release reads up to "
            f"{VERSION}. Upgrade srmtds-parallel"
        )
    with blamed_on(name):
        if outer["version"] != VERSION or hashlib.sha256(outer["body"]).digest() != outer["sha256"]:
            raise ValueError("its checksum does not match")
        return dict(msgpack.unpackb(outer["body"]))


def read(path: str) -> Body:
    try:
        with open(path, "rb") as file:
            start = file.read(1 + len(_START))  # A large file of another kind is not read in.
            return unpack(start + file.read() if start[1:] == _START else start, path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def check_writable(path: str) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"cannot write {path}: it is not a regular file")
    try:
        partial = _partial(path)
        open(partial, "wb").close()
        os.remove(partial)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _partial(path: str) -> str:
    """One fixed name, so that what a kill leaves is reused by the next save."""
    return os.path.realpath(path) + ".partial"


def write(path: str, body: Body) -> None:
    """Whatever happens, `path` is the old file or the new one, whole."""
    partial, data = _partial(path), pack(body)
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            os.chmod(partial, os.stat(path).st_mode)
        os.replace(partial, os.path.realpath(path))
    except OSError as error:
        with contextlib.suppress(OSError):
            os.remove(partial)
        kept = "; the file that was there is unchanged" * os.path.exists(path)
        raise RunError(f"cannot write {path}: {error.strerror}{kept}") from None
