"""Holding rows out for testing, by a seeded hash of their numbers.

That is fair on a sorted file, and needs neither a row count nor a second read.
"""

from collections.abc import Iterator

import numpy as np

from ..settings import Settings
from ..streams.rows import IDLE, Block
from ..streams.rows.hashing import row_hashes
from ..streams.rows.spool import Spool


class HoldOut:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._seed, self._most, self.spool = settings.seed, settings.max_test_rows, spool
        self._fraction = 0 if settings.test or settings.prequential else settings.test_fraction
        self.n_held = 0

    def divide(self, block: Block, position: int) -> tuple[Block, Block]:
        """The training rows and the test rows of a block that starts at row `position`."""
        if not self._fraction or self.n_held >= self._most:
            return block, IDLE
        chosen = row_hashes(self._seed, position, len(block)) < np.uint64(self._fraction * 2**64)
        held = np.flatnonzero(chosen)[: self._most - self.n_held]
        chosen[held.max(initial=-1) + 1 :] = False
        return block.where(~chosen), block[held]

    def keep(self, block: Block) -> None:
        if len(block):
            self.spool.write(block)
            self.n_held += len(block)

    def blocks(self) -> Iterator[Block]:
        return self.spool.blocks()
