"""The rows that River's adapter has predicted lately, so that it knows one when its label comes.

River has no ids. It passes a row again with its label, however much later, and a model with two
votes must learn it with the context of its prediction.
"""

import hashlib
import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

MOST_ROWS = 100_000


def digests_of(rows: Any) -> list[bytes] | None:
    """Equal for equal dicts, or equal rows of frames. None for any other table."""
    rows = rows.to_dict("records") if hasattr(rows, "to_records") else rows
    if not isinstance(rows, list) or not all(isinstance(row, Mapping) for row in rows):
        return None
    return list(map(_digest_of, rows))


def _digest_of(row: Mapping[Any, Any]) -> bytes:
    text = "\0".join(sorted([f"{key}\0{value}" for key, value in row.items()]))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).digest()


class Questions:
    """Each row's packed context. Most labels come at once, so the latest row needs no digest."""

    def __init__(self, contexts: dict[bytes, bytes] | None = None) -> None:
        self._contexts = contexts or {}  # By digest, the oldest first.
        self._latest: tuple[dict[Any, Any], bytes] | None = None

    @property
    def contexts(self) -> dict[bytes, bytes]:
        self._store_latest()
        return self._contexts

    def _store_latest(self) -> None:
        if latest := self._latest:
            self._add([_digest_of(latest[0])], [latest[1]])
            self._latest = None

    def remember(self, digests: list[bytes], contexts: Iterable[bytes]) -> None:
        self._store_latest()
        self._add(digests, contexts)

    def _add(self, digests: list[bytes], contexts: Iterable[bytes]) -> None:
        known = self._contexts
        for digest, context in zip(digests, contexts, strict=True):
            known.pop(digest, None)
            known[digest] = context
        if len(known) > MOST_ROWS:  # Many go at once, since a dict is slow to give up its first.
            for digest in list(itertools.islice(known, len(known) - MOST_ROWS * 9 // 10)):
                del known[digest]

    def remember_one(self, row: Mapping[Any, Any], context: bytes) -> None:
        if self._contexts or self._latest or dict in map(type, row.values()):
            self.remember([_digest_of(row)], [context])
        else:
            self._latest = dict(row), context

    def find_one(self, row: Mapping[Any, Any]) -> tuple[bytes | None, bytes | None]:
        """The row's context, if it has one; and its digest, if it took one to look that up."""
        if (latest := self._latest) and _are_the_same(latest[0], row):
            return latest[1], None
        if not (known := self.contexts):
            return None, None
        return known.get(digest := _digest_of(row)), digest

    def forget_one(self, digest: bytes | None) -> None:
        if digest:
            self._contexts.pop(digest, None)
        else:
            self._latest = None


def _are_the_same(one: Mapping[Any, Any], other: Mapping[Any, Any]) -> bool:
    """Whether they hold the very same objects, as a row does that is passed twice."""
    has_same_values = len(one) == len(other) and all(
        map(operator.is_, one.values(), other.values())
    )
    return has_same_values and [*one] == [*other]
