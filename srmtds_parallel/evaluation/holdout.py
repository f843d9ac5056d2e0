"""Holding rows out for testing: a log's latest rows, or rows chosen at random.

Neither way needs a row count or a second read.
"""

import dataclasses
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..model.labels.backlog import backlog_of_rows, rows_of
from ..settings import Settings
from ..streams.rows import EVENT_TIME, IDLE, ParsedBatch
from ..streams.rows.hashing import row_hashes
from ..streams.rows.spool import Spool
from ..support import Array

_ROWS_AT_ONCE = 40_000


class RandomRows:
    """Chosen by a seeded hash of their numbers, which is fair on a sorted file."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._seed, self._most, self.spool = settings.seed, settings.max_test_rows, spool
        self._fraction = 0 if settings.test or settings.prequential else settings.test_fraction
        self.n_held = 0

    def divide(self, parsed: ParsedBatch, position: int) -> tuple[ParsedBatch, ParsedBatch]:
        """The rows to train on now and those to `keep`, of a batch from row `position` on."""
        if not self._fraction or self.n_held >= self._most:
            return parsed, IDLE
        chosen = self.chosen(len(parsed), position)
        return parsed.where(~chosen), parsed[np.flatnonzero(chosen)]

    def chosen(self, n_rows: int, position: int) -> Array:
        """A mask of the rows to hold out."""
        chosen: Array = row_hashes(self._seed, position, n_rows) < np.uint64(self._fraction * 2**64)
        chosen[np.flatnonzero(chosen)[self._most - self.n_held :]] = False
        return chosen

    def keep(self, parsed: ParsedBatch) -> None:
        if len(parsed):
            self.spool.write(parsed)
            self.n_held += len(parsed)

    def batches(self) -> Iterator[ParsedBatch]:
        return self.spool.batches()


class LatestRows:
    """Every row waits until enough later ones have come. Rows of one time stay on one side."""

    def __init__(self, settings: Settings, start: int = 0) -> None:
        """The rows before `start` have been learned already."""
        self._fraction, self._most = settings.test_fraction, settings.max_test_rows
        self._rows, self._first = backlog_of_rows(start), start
        # The held rows at which the time changes, and the last row's time.
        self._beginnings, self._latest = np.zeros(0, np.int64), np.iinfo(np.int64).min

    @property
    def n_held(self) -> int:
        return self._rows.end - self._first

    def divide(self, parsed: ParsedBatch, position: int) -> tuple[ParsedBatch, ParsedBatch]:
        """The rows to train on now. The batch is kept already."""
        if position < self._rows.end or not len(parsed):
            return IDLE, IDLE
        self._put(parsed)
        end, first = self._rows.end, self._first
        cut = end - min(int(self._fraction * end), self._most)
        earlier = self._beginnings[: np.searchsorted(self._beginnings, cut, "right")]
        # One time that has very many rows is divided after all.
        cut = max(int(earlier.max(initial=0)), (cut + 1) // 2, cut - self._most)
        if cut <= first:
            return IDLE, IDLE
        training, self._first = rows_of(self._rows, np.arange(first, cut)), cut
        self._beginnings = self._beginnings[np.searchsorted(self._beginnings, cut) :]
        self._rows.drop_before(cut)
        return dataclasses.replace(training, header=None), IDLE

    def _put(self, parsed: ParsedBatch) -> None:
        numbers: Array = self._rows.end + np.arange(len(parsed))
        if EVENT_TIME in parsed.stamps:
            times = np.append(self._latest, parsed.stamps[EVENT_TIME])
            numbers, self._latest = numbers[times[1:] != times[:-1]], times[-1]
        self._beginnings = np.append(self._beginnings, numbers)
        self._rows.put(len(parsed), parsed)

    def keep(self, parsed: ParsedBatch) -> None:
        pass

    def batches(self) -> Iterator[ParsedBatch]:
        for start in range(self._first, self._rows.end, _ROWS_AT_ONCE):
            numbers = np.arange(start, min(start + _ROWS_AT_ONCE, self._rows.end))
            yield dataclasses.replace(rows_of(self._rows, numbers), header=None)

    def state(self) -> bytes:
        """The held rows, for the checkpoint of an input that cannot be read again."""
        spool = Spool(file := io.BytesIO())
        for parsed in self.batches():
            spool.write(parsed)
        return file.getvalue()

    def restore(self, state: Any) -> None:
        """The rows that were held come before `start`."""
        batches = list(Spool(io.BytesIO(state)).batches())
        self._first -= sum(map(len, batches))
        self._rows = backlog_of_rows(self._first)
        for parsed in batches:
            self._put(parsed)

    def close(self) -> None:
        self._rows.close()


HoldOut = RandomRows | LatestRows
