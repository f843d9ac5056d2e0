"""Giving a run's rows the labels of --labels and --label-default, and the account of that."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from ...model import file
from ...model.file import codec
from ...model.handover import Handover
from ...model.labels.join import MOST_ROWS, LabelJoin
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.columns.instants import SECONDS
from ...streams.rows import EVENT_TIME, LABEL_TIME, Codes, ParsedBatch, Schema
from ...streams.source import Source
from ...support import listing, plural, quoted
from ...support.values import format_duration
from ..row_counts import Batches, RowCounts
from .earlier_rows import EarlierRows, RecentRows, RowKeys
from .handing_over import why_not_taken
from .label_source import LabelSource

_REPORTED = (
    *("learned", "defaulted", "pending", "held", "withheld", "expired"),
    *("repeated", "early", "late", "unknown", "untimed_labels"),
    *("repeated_ids", "untimed", "out_of_order"),
)
_OF_THE_ROWS = ("max_rows", "infer_rows", "time")  # Settings that the labels are read without.
_MANY, _MANY_UNKNOWN, _FEW = 0.01, 0.25, 20  # Two shares, and a count
_DEFAULTED = "defaulted"  # A stamp.


class RunLabels:
    def __init__(
        self, settings: Settings, schema: Schema, is_task_open: bool, notices: Notices
    ) -> None:
        self._settings, self._schema, self._n_defaulted = settings, schema, 0
        self.source = (
            LabelSource(settings, schema, is_task_open, notices) if settings.labels else None
        )
        self._classes: LabelJoin | None = None  # It knows which class the default names.
        self._earlier, self._recent = EarlierRows(RowKeys.none()), RecentRows(RowKeys.none())

    @property
    def endless(self) -> LabelSource | None:
        return self.source if self.source and self.source.is_endless else None

    def load(self, rows: Source, is_stopped: Callable[[], object]) -> None:
        """Read any labels that are apart. The `rows` take their target and task from those."""
        if labels := self.source:
            labels.load(is_stopped)
            own = {name: getattr(rows.settings, name) for name in _OF_THE_ROWS}
            rows.settings = dataclasses.replace(labels.source.settings, **own, target=labels.target)

    def batches(self, rows: Source) -> Batches:
        with contextlib.closing(rows.batches()) as batches:
            for parsed in batches:
                parsed = (
                    self._earlier.marked(self._labelled(parsed, rows)) if len(parsed) else parsed
                )
                if self._settings.shuffle and len(parsed):  # That drops the stamps.
                    self.count(parsed)
                    parsed = dataclasses.replace(parsed, stamps={})
                yield parsed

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
        of_labels = (self.source and self.source.source.label_time) or rows.label_time
        if (
            of_labels
            and (own := rows.header.time)
            and (own.unit == SECONDS) != (of_labels.unit == SECONDS)
        ):
            raise InputError(
                f"of {quoted(own.name)} and {quoted(of_labels.name)}, one holds dates and "
                "the other bare numbers. Write both in the same way"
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
        if self.source and parsed.stamps and not self.endless:
            self.source.count(parsed)
        if self._settings.hands_over:
            self._recent.add(parsed)
        self._n_defaulted += int(np.sum(parsed.stamps.get(_DEFAULTED, 0)))

    def check(
        self,
        rows: Source,
        counts: RowCounts,
        model: Pipeline,
        problem: str | None,
        of_labels: Mapping[str, int] | None,
    ) -> None:
        """Refuse a training that the labels have spoiled, or left with nothing to tell apart."""
        if counts.n_earlier and not counts.n_used:
            raise InputError(
                f"{rows.name} has no new rows: all are from the time of the model's earlier runs"
            )
        if self.source:
            self.source.check_matched(rows.name)
        problem = problem or next(self._of_late(of_labels or {}), None)
        if problem and not model.n_rows:
            raise InputError(f"nothing was learned: {problem}")
        if self.source and counts.n_unlabelled and len(classes := self.source.classes) == 1:
            raise InputError(
                f"every label is {quoted(classes[0])}, and {plural(counts.n_unlabelled, 'row')} "
                "have none. Pass --label-default with the class of those"
            )

    def _of_late(self, counts: Mapping[str, int]) -> Iterator[str]:
        if n := counts.get("late"):
            ttl = self._settings.ttl
            limit = format_duration(ttl.seconds) if ttl else f"{MOST_ROWS:,} rows"
            yield f"{plural(n, 'label')} came after --label-ttl ({limit}), and went unused"

    def warnings(self, counts: Mapping[str, int], n_rows: int) -> Iterator[str]:
        """The report has every count. These are the ones that point to a mistake."""
        yield from self._of_late(counts)
        n_labels = counts.get("learned", 0) - counts.get("defaulted", 0) + counts.get("held", 0)
        n_unknown = counts.get("unknown", 0) - (self.source.n_had if self.source else 0)
        if n_unknown > max(_MANY_UNKNOWN * n_labels, _FEW) and not self.endless:
            rows = plural(n_unknown, "label")
            yield f"{rows} had no row. Check that the ids are spelt alike in both"
        has_times = self._settings.label_time or (self.source and self.source.has_times)
        if (n := counts.get("early", 0)) > max(_MANY * n_labels, _FEW) and has_times:
            yield (
                f"{plural(n, 'label')} had a time before that of the row. If the two clocks or "
                "zones differ, labels were known too soon, which flatters every figure"
            )
        if n := counts.get("repeated_ids", 0):
            yield f"{plural(n, 'row')} had the id of an earlier row, and so could see its own label"
        if (n := counts.get("out_of_order", 0)) > max(_MANY * n_rows, _FEW):
            other = "give them as a file" if self._settings.horizon else "pass --time none"
            yield (
                f"{plural(n, 'row')} were far out of the order of time, so the test was not "
                f"only of later rows. Sort the rows by time, or {other}"
            )
        default, given = self._settings.label_default, self.source.classes if self.source else []
        if default and len(given) > 1 and Codes(given).find_loosely(default) is None:
            yield f"--label-default {quoted(default)} is a new class, beside {listing(given)}"

    def counts(self, of_arrivals: Mapping[str, int]) -> dict[str, int] | None:
        """The report's `labels`; None if every row came with its label, and no time was used."""
        if not (of_arrivals or self._settings.joins_labels):
            return None
        counts = dict.fromkeys(_REPORTED, 0) | {"defaulted": self._n_defaulted}
        for own in (of_arrivals, self.source.counts() if self.source else {}):
            counts |= {name: counts[name] + n for name, n in own.items()}
        return counts

    def state(self) -> dict[str, Any] | None:
        own = self.source.state() if self.source else {}
        for name, rows in (("earlier", self._earlier.known), ("recent", self._recent.known())):
            own |= {name: codec.encode(rows)} if rows.keys.size else {}
        return own | {"defaulted": self._n_defaulted} if own or self._n_defaulted else None

    def go_on_from(self, path: str, body: file.Body, is_resumed: bool, is_live: bool) -> None:
        """From a model, before the first batch. Raise ValueError if it is unsound."""
        run, settings = body.get("run") or {}, self._settings
        earlier, recent = (
            codec.decode((run.get("labels") or {}).get(name, {}), RowKeys.none())
            for name in ("earlier", "recent")
        )
        if not is_resumed:
            # Rows that waited and are not taken over can only be learned by coming again.
            leaves_rows = Handover.of(path, body) and why_not_taken(run["settings"], settings)
            is_alike = settings.prequential and run.get("settings", {}).get("id") == settings.id
            earlier = recent if is_alike and not leaves_rows else RowKeys.none()
        self._earlier = EarlierRows(earlier)
        self._recent = RecentRows(recent if is_resumed and is_live else earlier)
        if self.source:
            self.source.had_until = earlier.end

    def restore(self, state: dict[str, Any], n_events: int, are_rows_replayed: bool) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        self._n_defaulted = 0 if are_rows_replayed else int(state["defaulted"])
        if self.source:
            self.source.restore(state, n_events, are_rows_replayed)

    def close(self) -> None:
        if self.source:
            self.source.close()
