"""Rows and log entries as bytes. A row is kept as JSON, and mostly as the very bytes that came."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import pydantic_core

from ..requests.bodies import Body, Row
from ..requests.reading import Entry

_PLAIN_TYPES = frozenset([str, float, bool])
_MOST_EXACT = 2**53  # A float holds every whole number up to this one.


def pack_rows(body: Body) -> list[bytes]:
    """Each row as JSON. Where the only braces are the body's and the rows', they mark rows."""
    rows, [_, *pieces] = body.rows or [], body.data.split(b"{")[1:]
    if len(pieces) == len(rows) == body.data.count(b"}") - 1:
        return [b"{" + piece[: piece.index(b"}") + 1] for piece in pieces]
    return list(map(pydantic_core.to_json, rows))


def unpack_rows(packed: list[bytes]) -> list[Row]:
    return [pydantic_core.from_json(row, cache_strings="keys") for row in packed]


def _dotted(row: Row, parent: str = "") -> Iterator[tuple[str, Any]]:
    """Every object is opened, so that a digest does not depend on what the model leaves out."""
    for name, value in row.items():
        if type(value) is dict:
            yield from _dotted(value, f"{parent}{name}.")
        elif value is not None:
            yield parent + name, _canonical(value)


def _canonical(value: Any) -> Any:
    if type(value) is list:
        return list(map(_canonical, value))
    if type(value) is dict:
        return dict(sorted(dict(_dotted(value)).items()))
    return float(value) if type(value) is int and abs(value) <= _MOST_EXACT else value


def digests(rows: list[Row], is_target: Callable[[str], bool]) -> list[int]:
    """Equal for rows that differ only in the target, nulls, 2 for 2.0, or the order of keys.

    Rows with the same keys share the work on those.
    """
    pack, found = msgpack.Packer(default=str).pack, []
    by_keys: dict[tuple[str, ...], tuple[bytes, list[str]]] = {}
    for given in rows:
        is_plain = _PLAIN_TYPES.issuperset(map(type, given.values()))
        row = given if is_plain else dict(_dotted(given))
        if (keys := tuple(row)) not in by_keys:
            names = sorted(name for name in keys if not is_target(name))
            by_keys[keys] = pack(names), names
        packed_names, names = by_keys[keys]
        packed_values = pack([row[name] for name in names])
        digest = hashlib.blake2b(packed_names + packed_values, digest_size=7).digest()
        found.append(int.from_bytes(digest))
    return found


class Reference(NamedTuple):
    """An `Entry` whose rows have waited, and so are among the events."""

    events: list[int]
    labels: list[Any]
    room: int = 0
    upcoming: Sequence[int] = ()
    settles_kinds: bool = False  # After it, no first rows are kept.


def pack_entry(entry: Entry, packed_rows: list[bytes]) -> bytes:
    """The labels are JSON too, since msgpack's integers end at 64 bits."""
    labels = pydantic_core.to_json(entry.labels)
    packed: bytes = msgpack.packb([packed_rows, labels, entry.contexts, entry.room])
    return packed


def pack_reference(reference: Reference) -> bytes:
    labels = pydantic_core.to_json(reference.labels)
    packed: bytes = msgpack.packb(reference._asdict() | {"labels": labels})
    return packed


def unpack_entry(data: bytes) -> Entry | Reference:
    found = msgpack.unpackb(data)
    if isinstance(found, dict):
        return Reference(**found | {"labels": pydantic_core.from_json(found["labels"])})
    packed_rows, labels, contexts, room = found
    return Entry(unpack_rows(packed_rows), pydantic_core.from_json(labels), contexts, room)
