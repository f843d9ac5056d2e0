"""Giving a run's rows the labels of --labels and --label-default, and the account of that."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from ...model.labels.join import LabelJoin
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.rows import EVENT_TIME, LABEL_TIME, ParsedBatch, Schema
from ...streams.source import Source
from ...support import plural, quoted
from ..row_counts import Batches, RowCounts
from .label_source import LabelSource

COUNTS = (
    *("learned", "defaulted", "pending", "held", "withheld", "expired"),
    *("repeated", "early", "late", "unknown", "untimed_labels"),
    *("repeated_ids", "untimed", "out_of_order"),
)
_MANY_OUT_OF_ORDER = 0.01
_DEFAULTED = "defaulted"  # A stamp.


class Labelling:
    def __init__(
        self, settings: Settings, schema: Schema, is_task_open: bool, notices: Notices
    ) -> None:
        self._settings, self._schema, self._n_defaulted = settings, schema, 0
        self.source = (
            LabelSource(settings, schema, is_task_open, notices) if settings.labels else None
        )
        self._classes: LabelJoin | None = None  # It knows which class the default names.

    @property
    def endless(self) -> LabelSource | None:
        return self.source if self.source and self.source.is_endless else None

    def batches(self, rows: Source) -> Batches:
        with contextlib.closing(rows.batches()) as batches:
            for parsed in batches:
                yield self._labelled(parsed, rows) if len(parsed) else parsed

    def _labelled(self, parsed: ParsedBatch, rows: Source) -> ParsedBatch:
        settings = self._settings
        if self.source and not self.endless:
            parsed = self.source.labelled(parsed)
        has_label_times = LABEL_TIME in parsed.stamps or bool(self.endless)
        if settings.label_time and not has_label_times:
            name = quoted(settings.label_time)
            raise InputError(f"--label-time: neither the labels nor the rows have a column {name}")
        waits = (
            settings.prequential
            and settings.joins_labels
            and (has_label_times or settings.label_ttl)
        )
        needs_time = isinstance(settings.label_delay, str) or LABEL_TIME in parsed.stamps
        if EVENT_TIME not in parsed.stamps and (needs_time or (waits and settings.ttl)):
            raise InputError(
                f"the labels come by the clock, but {rows.name} has no column of times whose first "
                "rows are in order. Sort the rows by time, or name the column in --time"
            )
        return (
            parsed if waits or settings.label_default is None else self._with_default(parsed, rows)
        )

    def _with_default(self, parsed: ParsedBatch, rows: Source) -> ParsedBatch:
        """Where labels have no times, a row that has none now will never get one."""
        if (join := self._classes) is None:
            join = self._classes = LabelJoin(rows.settings, may_use_disk=False)
            join.note_learned(join.codes_of(self._schema.classes.names, self._schema.raw_labels))
        labels = join.labels_of(parsed.labels, parsed.classes, parsed.raw_labels)
        stamps = parsed.stamps | {_DEFAULTED: np.isnan(labels).astype(np.int64)}
        labels = np.where(np.isnan(labels), join.default_label(), labels)
        return dataclasses.replace(parsed, stamps=stamps, **join.as_parsed(labels))

    def count(self, parsed: ParsedBatch) -> None:
        """Take note of rows that are used."""
        if self.source and not self.endless:
            self.source.count(parsed)
        self._n_defaulted += int(np.sum(parsed.stamps.get(_DEFAULTED, 0)))

    def check(self, rows: Source, counts: RowCounts, model: Pipeline, problem: str | None) -> None:
        """Refuse a training that the labels have left with nothing to tell apart."""
        if self.source:
            self.source.check_matched(rows.name)
        if problem and not model.n_rows:
            raise InputError(f"nothing was learned: {problem}")
        if self.source and counts.n_unlabelled and len(classes := model.schema.classes.names) == 1:
            raise InputError(
                f"every label is {quoted(classes[0])}, and {plural(counts.n_unlabelled, 'row')} "
                "have none. Pass --label-default with the class of those"
            )

    def counts(self, of_arrivals: Mapping[str, int]) -> dict[str, int] | None:
        """The report's `labels`; None if every row came with its label, and no time was used."""
        if not (of_arrivals or self._settings.joins_labels):
            return None
        counts = dict.fromkeys(COUNTS, 0) | {"defaulted": self._n_defaulted}
        for own in (of_arrivals, self.source.counts() if self.source else {}):
            counts |= {name: counts[name] + n for name, n in own.items()}
        return counts

    def state(self) -> dict[str, Any] | None:
        own = self.source.state() if self.source else {}
        return own | {"defaulted": self._n_defaulted} if own or self._n_defaulted else None

    def restore(self, state: dict[str, Any], n_events: int, are_rows_replayed: bool) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        self._n_defaulted = 0 if are_rows_replayed else int(state["defaulted"])
        if self.source:
            self.source.restore(state, n_events, are_rows_replayed)

    def close(self) -> None:
        if self.source:
            self.source.close()


def warnings_of(counts: Mapping[str, int], n_rows: int) -> Iterator[str]:
    """The report has every count. These are the ones that point to a mistake."""
    if n := counts.get("late"):
        yield f"{plural(n, 'label')} came after --label-ttl, and went unused"
    if n := counts.get("repeated_ids"):
        yield f"{plural(n, 'row')} had the id of an earlier row, and so could see its own label"
    if (n := counts.get("out_of_order", 0)) > max(_MANY_OUT_OF_ORDER * n_rows, 20):
        yield (
            f"{plural(n, 'row')} were far out of the order of time, and may have been predicted "
            "with later labels. Sort the rows by time, or pass --time none"
        )
