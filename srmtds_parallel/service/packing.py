"""Rows and log entries as bytes. A row is kept as JSON, and mostly as the very bytes that came."""

import hashlib
import operator
from collections.abc import Callable
from typing import Any

import msgpack
import pydantic_core

from .bodies import Body, Row
from .intake import Entry


def pack_rows(body: Body) -> list[bytes]:
    """If the body's only braces are its own and one pair for each row, those mark the rows."""
    rows, [_, *pieces] = body.rows or [], body.data.split(b"{")[1:]
    if len(pieces) == len(rows) == body.data.count(b"}") - 1:
        return [b"{" + piece[: piece.index(b"}") + 1] for piece in pieces]
    return list(map(pydantic_core.to_json, rows))


def unpack_rows(packed: list[bytes]) -> list[Row]:
    return [pydantic_core.from_json(row, cache_strings="keys") for row in packed]


def _sorted(value: Any) -> Any:
    return {name: _sorted(value[name]) for name in sorted(value)} if type(value) is dict else value


def digests(rows: list[Row]) -> list[int]:
    """Equal for rows that differ only in the order of their keys. Like rows share work on those."""
    pack, found = msgpack.Packer(default=str, buf_size=4096).pack, []
    by_keys: dict[tuple[str, ...], tuple[bytes, Callable[[Row], Any]]] = {}
    for row in rows:
        if (keys := tuple(row)) not in by_keys:
            names = sorted(keys)
            take = operator.itemgetter(*names) if names[1:] else lambda row: [*row.values()]
            by_keys[keys] = pack(names), take
        packed_names, take = by_keys[keys]
        values = take(row)
        values = list(map(_sorted, values)) if dict in map(type, values) else values
        digest = hashlib.blake2b(packed_names + pack(values), digest_size=7).digest()
        found.append(int.from_bytes(digest))
    return found


def pack_entry(entry: Entry, packed_rows: list[bytes]) -> bytes:
    """The labels are JSON too, since msgpack's integers end at 64 bits."""
    packed: bytes = msgpack.packb([packed_rows, pydantic_core.to_json(entry.labels), *entry[2:]])
    return packed


def unpack_entry(data: bytes) -> Entry:
    packed_rows, labels, *others = msgpack.unpackb(data)
    return Entry(unpack_rows(packed_rows), pydantic_core.from_json(labels), *others)
