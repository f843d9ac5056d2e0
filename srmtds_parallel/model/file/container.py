"""The outside of a model file: one msgpack map with a format, a version, a checksum and a body.

Every version starts with the same two entries, so any release can name a newer file's version.
"""

import contextlib
import hashlib
import importlib
import io
from collections.abc import Iterator
from typing import IO, Any

import msgpack

from ...errors import InputError, explain
from ...support import refuse_url
from .parts import NewerFileError, in_parts

FORMAT, VERSION = "srmtds-model", 4
Body = dict[str, Any]

_START = msgpack.packb("format") + msgpack.packb(FORMAT)  # After the map's own first byte.
_UPGRADE = "Upgrade srmtds-parallel"


def _pieces(value: Any, packer: Any) -> Iterator[Any]:
    """A value's msgpack in pieces. Arrays' bytes are pieces of their own, and are not copied."""
    if isinstance(value, bytes | memoryview) and len(value) >= 2**16:
        yield from (_binary_header(len(value)), value)
    elif isinstance(value, dict):
        yield packer.pack_map_header(len(value))
        for name, item in value.items():
            yield packer.pack(name)
            yield from _pieces(item, packer)
    elif isinstance(value, list) and value and isinstance(value[0], dict | bytes | memoryview):
        yield packer.pack_array_header(len(value))
        for item in value:
            yield from _pieces(item, packer)
    else:
        yield packer.pack(value)


def _binary_header(n_bytes: int) -> bytes:
    """msgpack's `bin 32`, for which its library has no call."""
    return b"\xc6" + n_bytes.to_bytes(4)


def pieces_of(body: Body) -> list[Any]:
    """The file's bytes, in order. No step is long, so other threads are not held up."""
    packer, digest = msgpack.Packer(), hashlib.sha256()
    pieces = list(_pieces(body, packer))
    for piece in pieces:
        digest.update(piece)
    head = {"format": FORMAT, "version": VERSION, "sha256": digest.digest()}
    parts = in_parts(pieces)
    found = [packer.pack_map_header(len(head) + 1)]
    found += [packer.pack(name) + packer.pack(value) for name, value in head.items()]
    found.append(packer.pack("body") + packer.pack_array_header(len(parts)))
    for part in parts:
        found += [_binary_header(sum(map(len, part))), *part]
    return found


def write(file: IO[bytes], body: Body) -> None:
    for piece in pieces_of(body):
        file.write(piece)


def pack(body: Body) -> bytes:
    return b"".join(pieces_of(body))


@contextlib.contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Whatever goes wrong while a model is taken apart means that it is damaged, or too new."""
    try:
        yield
    except NewerFileError as error:
        raise InputError(f"{name} has {error}. {_UPGRADE}") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        msgpack.UnpackException,
    ) as error:
        raise InputError(f"{name} is damaged or cut short: {error}") from None


def _version(data: bytes) -> int:
    entries = msgpack.Unpacker(io.BytesIO(data[1 + len(_START) : 64]))
    if entries.unpack() != "version" or (version := entries.unpack()) < 1:
        raise ValueError("it has no version")
    if version > VERSION:
        raise NewerFileError(f"format version {version}, and this release reads up to {VERSION}")
    return int(version)


def is_model(start: bytes) -> bool:
    """Whether a file with these first bytes is a model."""
    return start.startswith(_START, 1)


def is_cut_model(start: bytes) -> bool:
    """What a kill or a power cut may leave of one."""
    return is_model(start) or _START.startswith(start[1:]) or not start.strip(b"\0")


def unpack(data: bytes, name: str) -> Body:
    """The body, migrated to the current version."""
    if not is_model(data):
        raise InputError(f"{name} is not a model saved by srmtds")
    with blamed_on(name):
        version, outer = _version(data), msgpack.unpackb(data)
        packed = outer.pop("body") if version == 1 else b"".join(outer.pop("body"))
        if hashlib.sha256(packed).digest() != outer["sha256"]:
            raise ValueError("its checksum does not match")
        body = dict(msgpack.unpackb(packed))
        for older in range(version, VERSION):
            body = importlib.import_module(f".version{older}", __package__).migrate(body)
        return body


def read(path: str) -> Body:
    refuse_url(path, "a model")
    try:
        with open(path, "rb") as file:
            start = file.read(1 + len(_START))  # A large file of another kind is not read in.
            return unpack(start + file.read() if start[1:] == _START else start, path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {explain(error)}") from None
