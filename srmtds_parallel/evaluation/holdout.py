"""Holding rows out for testing, by a seeded hash of their numbers.

That is fair on a sorted file, and needs neither a row count nor a second read.
"""

from collections.abc import Iterator

import numpy as np

from ..settings import Settings
from ..streams.rows import IDLE, ParsedBatch
from ..streams.rows.hashing import row_hashes
from ..streams.rows.spool import Spool


class HoldOut:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._seed, self._most, self.spool = settings.seed, settings.max_test_rows, spool
        self._fraction = 0 if settings.test or settings.prequential else settings.test_fraction
        self.n_held = 0

    def divide(self, parsed: ParsedBatch, position: int) -> tuple[ParsedBatch, ParsedBatch]:
        """The training rows and the test rows of a batch that starts at row `position`."""
        if not self._fraction or self.n_held >= self._most:
            return parsed, IDLE
        chosen = row_hashes(self._seed, position, len(parsed)) < np.uint64(self._fraction * 2**64)
        held = np.flatnonzero(chosen)[: self._most - self.n_held]
        chosen[held.max(initial=-1) + 1 :] = False
        return parsed.where(~chosen), parsed[held]

    def keep(self, parsed: ParsedBatch) -> None:
        if len(parsed):
            self.spool.write(parsed)
            self.n_held += len(parsed)

    def batches(self) -> Iterator[ParsedBatch]:
        return self.spool.batches()
