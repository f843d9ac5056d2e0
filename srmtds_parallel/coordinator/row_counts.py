"""Which rows of a source are used, and an account of those that are not."""

import contextlib
import itertools
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

import numpy as np

from ..notices import Notices
from ..settings import Settings
from ..streams.rows import ParsedBatch, Schema, is_labelled
from ..streams.rows.shuffling import Shuffler
from ..streams.rows.sorting import in_order_of_time
from ..support import Array, plural

Batches = Generator[ParsedBatch, None, None]
# Takes whole rows that are not usable, and the number of usable rows before each.
OnSkipped = Callable[[ParsedBatch, Array], None]
IS_EARLIER = "is earlier"  # A stamp, for rows that the model has had in an earlier run.


def _new_rows(parsed: ParsedBatch) -> Array:
    """A mask of the rows that could be read, but for earlier ones."""
    is_good = parsed.good_rows()
    return is_good & ~parsed.stamps[IS_EARLIER] if IS_EARLIER in parsed.stamps else is_good


@dataclass
class RowCounts:
    n_used: int = 0
    n_bad: int = 0
    n_unlabelled: int = 0
    n_weightless: int = 0
    n_earlier: int = 0
    first_fault: str = ""
    n_present: dict[str, int] = field(default_factory=dict)  # Values in each column.
    n_label_changes: int = 0
    last_label: str = ""

    @property
    def n_skipped(self) -> int:
        return self.n_bad + self.n_unlabelled + self.n_weightless + self.n_earlier

    @property
    def n_read(self) -> int:
        return self.n_used + self.n_skipped

    def note_bad(self, parsed: ParsedBatch) -> None:
        if parsed.fault and parsed.bad is not None and parsed.bad.any():
            self.n_bad += int(parsed.bad.sum())
            self.first_fault = self.first_fault or parsed.fault.cause

    def usable(
        self, parsed: ParsedBatch, needs_label: bool = True, on_skipped: OnSkipped | None = None
    ) -> ParsedBatch:
        """The rows that are whole and labelled, and that weigh something."""
        is_plain = parsed.bad is None and parsed.weights is None and IS_EARLIER not in parsed.stamps
        if is_plain and is_labelled(parsed.labels).all():
            return parsed
        self.note_bad(parsed)
        keep = (is_new := _new_rows(parsed)).copy()
        self.n_earlier += int(parsed.good_rows().sum() - is_new.sum())
        unlabelled = keep & ~is_labelled(parsed.labels) & needs_label
        self.n_unlabelled += int(unlabelled.sum())
        keep &= ~unlabelled
        if parsed.weights is not None:
            self.n_weightless += int((keep & ~(parsed.weights > 0)).sum())
            keep &= parsed.weights > 0
        if on_skipped and (rows := np.flatnonzero(is_new & ~keep)).size:
            on_skipped(parsed[rows], self.n_used + keep.cumsum()[rows])
        return parsed.where(keep)

    def batches_of(
        self,
        every: Batches,
        settings: Settings,
        on_skipped: OnSkipped | None = None,
        is_sorted: bool = False,
    ) -> Batches:
        """The usable rows, mixed if the settings say so, or perhaps sorted by their time."""
        needs_label = not (settings.joins_labels and settings.prequential)
        with contextlib.closing(every) as batches:
            period = None if settings.shuffle or is_sorted else settings.checkpoint_every
            parts = (part for x in batches for part in self._parts(x, period, needs_label))
            usable = (self.usable(part, needs_label, on_skipped) for part in parts)
            if settings.shuffle:
                yield from Shuffler(settings.seed).shuffled(usable)
            else:
                yield from in_order_of_time(usable) if is_sorted else usable

    def _parts(
        self, parsed: ParsedBatch, period: int | None, needs_label: bool
    ) -> list[ParsedBatch]:
        """Parts that end where a checkpoint is due, so that it counts no skipped row beyond it."""
        if period is None or not len(parsed):
            return [parsed]
        is_usable = _new_rows(parsed) & (is_labelled(parsed.labels) | (not needs_label))
        is_usable &= True if parsed.weights is None else parsed.weights > 0
        ends = np.flatnonzero(is_usable)[period - 1 - self.n_used % period :: period] + 1
        return [parsed[start:stop] for start, stop in itertools.pairwise([0, *ends, len(parsed)])]

    def count(self, parsed: ParsedBatch) -> None:
        """Take note of usable rows."""
        self.n_used += len(parsed)
        if parsed.absent != 0:
            counts = np.full(len(parsed.names), len(parsed))
            if not parsed.is_complete:
                counts -= np.isnan(parsed.values).sum(axis=1)
            for name, n in zip(parsed.names, counts.tolist(), strict=True):
                self.n_present[name] = self.n_present.get(name, 0) + n
        if not parsed.classes or not (labels := parsed.labels[parsed.labels >= 0]).size:
            return
        self.n_label_changes += int(np.count_nonzero(labels[1:] != labels[:-1]))
        self.n_label_changes += parsed.classes[labels[0]] != self.last_label
        self.last_label = parsed.classes[labels[-1]]

    def missing(self, schema: Schema) -> dict[str, int]:
        """Missing cells in each column that has any, in the table's order."""
        present = {name: self.n_present[name] for name in schema.in_table_order(self.n_present)}
        return {name: self.n_used - n for name, n in present.items() if n < self.n_used}

    def warn(self, source: str, notices: Notices) -> None:
        for n, why in (
            (self.n_bad, f"that could not be read; the first: {self.first_fault}"),
            (self.n_unlabelled, "without a label"),
            (self.n_weightless, "with no weight, or a weight of 0"),
            (self.n_earlier, "from the time of the model's earlier runs"),
        ):
            if n:
                notices.warn(f"{source}: skipped {plural(n, 'row')} {why}")
