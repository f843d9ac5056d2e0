"""Rows that a run skips, such as those without a label, on their way to its history.

Each has a *position*: the number of usable rows before it. They wait, since a time split holds the
usable rows back.
"""

import dataclasses
import io
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..model.labels.backlog import backlog_of_rows, rows_of
from ..streams.rows import EVENT_TIME, ParsedBatch
from ..streams.rows.spool import Spool
from ..support import Array, require

POSITION = "position"  # A stamp.


class _Part(NamedTuple):
    start: int  # Its rows' numbers among the skipped ones.
    stop: int
    first_position: int
    last_position: int


class SkippedEvents:
    def __init__(self) -> None:
        self._rows, self._parts = backlog_of_rows(), deque[_Part]()
        self._n_dropped = self._n_to_pass = 0

    def add(self, parsed: ParsedBatch, positions: Array) -> None:
        n_passed = min(self._n_to_pass, len(parsed))
        self._n_to_pass -= n_passed
        if n_passed == len(parsed):
            return
        stamps = {EVENT_TIME: parsed.stamps[EVENT_TIME], POSITION: positions}
        bare = dataclasses.replace(parsed, stamps=stamps, kept={}, cells={}, header=None, bad=None)
        start, n = self._rows.end, len(parsed) - n_passed
        self._rows.put(n, bare[n_passed:])
        self._parts.append(_Part(start, start + n, int(positions[n_passed]), int(positions[-1])))

    @property
    def n_waiting(self) -> int:
        return self._rows.end - self._parts[0].start if self._parts else 0

    def between(self, start: int, stop: int) -> Iterator[ParsedBatch]:
        """Those with a position from `start` to before `stop`, in parts."""
        for part in self._parts:
            if part.first_position >= stop:
                return
            if part.last_position >= start:
                rows = rows_of(self._rows, np.arange(part.start, part.stop))
                first, end = rows.stamps[POSITION].searchsorted([start, stop]).tolist()
                yield from [rows[first:end]] if first < end else []

    def drop(self, n_rows: int, position: int) -> None:
        """The history has taken so many more, and now has all before this position."""
        self._n_dropped += n_rows
        while self._parts and self._parts[0].last_position < position:
            self._rows.drop_before(self._parts.popleft().stop)

    def state(self, position: int | None) -> dict[str, Any]:
        """With the rows from a `position` on, for an input that cannot be read again."""
        spool = Spool(file := io.BytesIO())
        for parsed in () if position is None else self.between(position, 2**62):
            spool.write(parsed)
        return {"n_dropped": self._n_dropped, "rows": file.getvalue()}

    def restore(self, state: dict[str, Any], are_rows_replayed: bool) -> None:
        """Raise ValueError if the `state` is unsound."""
        self._n_dropped = int(state["n_dropped"])
        require(self._n_dropped >= 0, "the skipped rows")
        for parsed in Spool(io.BytesIO(state["rows"])).batches():
            self.add(parsed, parsed.stamps[POSITION])
        self._n_to_pass = self._n_dropped if are_rows_replayed else 0

    def close(self) -> None:
        self._rows.close()
