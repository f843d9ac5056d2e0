"""A topic as input: each message is one JSON object, and so one line of JSON Lines."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from ...notices import Notices
from ...settings import Settings
from ...support import plural, quoted
from ..columns import Plan, RawBatch
from ..formats.context import ParseJob, ReadContext
from ..formats.jsonl import leave_out_maps, parse_chunk
from ..formats.text import CHUNK_BYTES, Chunk
from .address import Address
from .consuming import Consumer
from .position import Message, Offsets

_ROWS_OF_A_BUSY_FETCH = 1000
_SCHEMA_REGISTRY = "it starts with a zero byte, as Avro and Protobuf do under a schema registry"


class Topic:
    def __init__(self, path: str, settings: Settings, notices: Notices) -> None:
        self.address, self.position, self._notices = Address.of(path), Offsets(), notices
        self._consumer = Consumer(self.address, settings, self.position, notices)
        self._follows_group = False

    def follow_group(self, is_output_lasting: bool) -> None:
        """Go on from the group's offsets, if there is a group. Only before the first batch.

        A file is written afresh, and so would lose the answers of earlier runs.
        """
        self._follows_group = self._consumer.has_group and is_output_lasting
        if self._consumer.has_group and not is_output_lasting:
            self._notices.inform("group.id is not used, since the output file is written afresh")

    @property
    def has_caught_up(self) -> bool:
        """Whether the messages that it had at the start have all been used."""
        ends, used = self._consumer.first_ends, self.position.offsets
        return ends is not None and all(used.get(at, 0) >= end for at, end in ends.items())

    def jobs(self, context: ReadContext) -> Iterator[ParseJob]:
        consumer, lines, places, n_bytes = self._consumer, list[bytes](), list[Message](), 0
        consumer.start(self._follows_group)
        while not consumer.is_done and not context.closed.is_set():
            for place, value in (messages := consumer.fetch()):
                self.position.ahead.append(place)
                if value is not None:
                    lines.append(value)
                    places.append(place)
                    n_bytes += len(value)
            has_more = len(messages) >= _ROWS_OF_A_BUSY_FETCH and n_bytes < CHUNK_BYTES
            is_early = not context.columns and len(lines) < context.n_first_rows
            if lines and (consumer.is_done or not (has_more or is_early)):
                yield self._job(lines, places, context)
                lines, places, n_bytes = [], [], 0

    def _job(self, lines: list[bytes], places: list[Message], context: ReadContext) -> ParseJob:
        data, faults = b"\n".join([*lines, b""]), {}
        if not _are_plain(lines, data):
            faults = {row: fault for row, line in enumerate(lines) if (fault := _fault(line))}
            whole = (b"{}" if row in faults else line for row, line in enumerate(lines))
            data = b"".join(line.replace(b"\n", b" ") + b"\n" for line in whole)
        chunk = Chunk(data, 0, str(self.address), "message")
        if not context.columns:
            leave_out_maps(chunk, context)
        return functools.partial(self._parse, chunk, places, faults, context)

    def _parse(
        self,
        chunk: Chunk,
        places: list[Message],
        faults: dict[int, str],
        context: ReadContext,
        plan: Plan | None,
    ) -> RawBatch:
        def locate(row: int) -> str:
            return f"{self.address}, partition {places[row][0]}, offset {places[row][1]}"

        cells = parse_chunk(chunk, context, plan)
        cells.locate, cells.faults = locate, cells.faults | faults
        return cells

    def answered(self) -> None:
        """The answers to all rows up to the position have been written."""
        if self._follows_group:
            self._consumer.commit()

    def close(self) -> None:
        self._consumer.close()
        if n := self.position.n_tombstones:
            self._notices.warn(f"{self.address}: passed over {plural(n, 'tombstone')}")

    def state(self, n_rows: int) -> dict[str, Any]:
        """The offsets for a checkpoint after `n_rows`."""
        self.position.reach(n_rows)
        return {"topic": self.address.topic} | self.position.state()


def _are_plain(lines: list[bytes], data: bytes) -> bool:
    """Whether each looks like one object on one line, in UTF-8."""
    n = len(lines)
    if data.count(b"\n") == n and data.count(b"}\n{") == n - 1 and data[:1] + data[-2:] == b"{}\n":
        with contextlib.suppress(UnicodeError):
            return bool(data.decode())
    return False


def _fault(line: bytes) -> str | None:
    if line.startswith(b"\0"):
        return f"the message is not JSON: {_SCHEMA_REGISTRY}"
    try:
        text = line.decode().strip()
    except UnicodeError:
        return "the message is not text in UTF-8"
    return None if text[:1] + text[-1:] == "{}" else f"{quoted(text)} is not one JSON object"
