"""What the parts of the file format share."""

from collections.abc import Collection

MAX_BINARY = 2**30  # Longer data is split, since msgpack holds under 4 GiB in one piece.


class NewerFileError(ValueError):
    """A file holds something that this release does not know. The message names it."""


def refuse_unknown(names: Collection[str], known: Collection[str], what: str) -> None:
    """A model opens whole or not at all."""
    for name in names:
        if name not in known:
            raise NewerFileError(f"the {what} {name!r}, which this release does not know")


def split(data: bytes | memoryview) -> list[bytes | memoryview]:
    if len(data) <= MAX_BINARY:
        return [data]
    return [memoryview(data)[at : at + MAX_BINARY] for at in range(0, len(data), MAX_BINARY)]


def in_parts(pieces: list[bytes | memoryview]) -> list[list[memoryview]]:
    """What `split` would make of the pieces if they were joined."""
    parts: list[list[memoryview]] = [[]]
    room = MAX_BINARY
    for piece in pieces:
        rest = memoryview(piece)
        while len(rest) > room:
            parts[-1].append(rest[:room])
            parts, rest, room = [*parts, []], rest[room:], MAX_BINARY
        parts[-1].append(rest)
        room -= len(rest)
    return parts
