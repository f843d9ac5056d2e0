"""Which rows of a source are used, and an account of those that are not."""

import contextlib
import itertools
from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np

from ..notices import Notices
from ..settings import Settings
from ..streams.rows import Block, Schema, is_labelled
from ..streams.rows.shuffling import Shuffler
from ..streams.source import Source
from ..support import plural


@dataclass
class RowCounts:
    n_used: int = 0
    n_bad: int = 0
    n_unlabelled: int = 0
    n_weightless: int = 0
    first_fault: str = ""
    n_present: dict[str, int] = field(default_factory=dict)  # Values in each column.
    n_label_changes: int = 0
    last_label: str = ""

    @property
    def n_skipped(self) -> int:
        return self.n_bad + self.n_unlabelled + self.n_weightless

    @property
    def n_read(self) -> int:
        return self.n_used + self.n_skipped

    def note_bad(self, block: Block) -> None:
        if block.fault and block.bad is not None and block.bad.any():
            self.n_bad += int(block.bad.sum())
            self.first_fault = self.first_fault or block.fault.cause

    def usable(self, block: Block) -> Block:
        """The rows that are whole and labelled, and that weigh something."""
        if block.bad is None and block.weights is None and is_labelled(block.labels).all():
            return block
        self.note_bad(block)
        keep = block.good_rows()
        unlabelled = keep & ~is_labelled(block.labels)
        self.n_unlabelled += int(unlabelled.sum())
        keep &= ~unlabelled
        if block.weights is not None:
            self.n_weightless += int((keep & ~(block.weights > 0)).sum())
            keep &= block.weights > 0
        return block.where(keep)

    def blocks_of(self, source: Source, settings: Settings) -> Generator[Block, None, None]:
        """The usable rows of a source, mixed if the settings say so."""
        with contextlib.closing(source.blocks()) as blocks:
            period = None if settings.shuffle else settings.checkpoint_every
            usable = (self.usable(part) for block in blocks for part in self._parts(block, period))
            yield from Shuffler(settings.seed).shuffled(usable) if settings.shuffle else usable

    def _parts(self, block: Block, period: int | None) -> list[Block]:
        """Parts that end where a checkpoint is due, so that it counts no skipped row beyond it."""
        if period is None or not len(block):
            return [block]
        is_usable = block.good_rows() & is_labelled(block.labels)
        is_usable &= True if block.weights is None else block.weights > 0
        ends = np.flatnonzero(is_usable)[period - 1 - self.n_used % period :: period] + 1
        return [block[start:stop] for start, stop in itertools.pairwise([0, *ends, len(block)])]

    def count(self, block: Block) -> None:
        """Take note of usable rows."""
        self.n_used += len(block)
        if block.absent != 0:
            counts = np.full(len(block.names), len(block))
            if not block.is_complete:
                counts -= np.isnan(block.values).sum(axis=1)
            for name, n in zip(block.names, counts.tolist(), strict=True):
                self.n_present[name] = self.n_present.get(name, 0) + n
        if not block.classes:
            return
        self.n_label_changes += int(np.count_nonzero(block.labels[1:] != block.labels[:-1]))
        self.n_label_changes += block.classes[block.labels[0]] != self.last_label
        self.last_label = block.classes[block.labels[-1]]

    def missing(self, schema: Schema) -> dict[str, int]:
        """Missing cells in each column that has any, in the table's order."""
        present = {name: self.n_present[name] for name in schema.in_table_order(self.n_present)}
        return {name: self.n_used - n for name, n in present.items() if n < self.n_used}

    def warn(self, source: str, notices: Notices) -> None:
        for n, why in (
            (self.n_bad, f"that could not be read; the first: {self.first_fault}"),
            (self.n_unlabelled, "without a label"),
            (self.n_weightless, "with no weight, or a weight of 0"),
        ):
            if n:
                notices.warn(f"{source}: skipped {plural(n, 'row')} {why}")
