"""Rows and log entries as bytes, in msgpack.

A row is its sorted keys, packed on their own, and its values in that order. So rows that differ
only in the order of their keys have the same bytes, and the work on keys is done once for many.
"""

import functools
import hashlib
import operator
from collections.abc import Callable
from typing import Any

import msgpack

from .bodies import Row
from .intake import Entry


def _long_integer(number: int) -> msgpack.ExtType:
    """msgpack's own integers end at 64 bits."""
    return msgpack.ExtType(0, str(number).encode())


def _packer() -> Any:
    return msgpack.Packer(default=_long_integer, buf_size=4096)


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=lambda _, digits: int(digits))


def _packed_keys(keys: tuple[str, ...]) -> tuple[bytes, Callable[[Row], Any]]:
    """Also returns what fetches a row's values."""
    names = sorted(keys)
    take = operator.itemgetter(*names) if names[1:] else lambda row: tuple(row.values())
    return _packer().pack(names), take


def _sorted(value: Any) -> Any:
    return {name: _sorted(value[name]) for name in sorted(value)} if type(value) is dict else value


def pack_rows(rows: list[Row]) -> list[bytes]:
    pack, packed, keys_of = _packer().pack, [], dict[tuple[str, ...], Any]()
    for row in rows:
        if (found := keys_of.get(names := tuple(row))) is None:
            found = keys_of[names] = _packed_keys(names)
        keys, take = found
        values = take(row)
        is_flat = dict not in map(type, values)
        packed.append(pack((keys, values if is_flat else list(map(_sorted, values)))))
    return packed


def unpack_rows(packed: list[bytes]) -> list[Row]:
    pairs, names_in = map(_unpack, packed), functools.cache(_unpack)
    return [dict(zip(names_in(keys), values, strict=True)) for keys, values in pairs]


def digest(packed_row: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(packed_row, digest_size=7).digest())


def pack_entry(entry: Entry, packed_rows: list[bytes]) -> bytes:
    packed: bytes = _packer().pack([packed_rows, *entry[1:]])
    return packed


def unpack_entry(data: bytes) -> Entry:
    packed_rows, *others = _unpack(data)
    return Entry(unpack_rows(packed_rows), *others)
