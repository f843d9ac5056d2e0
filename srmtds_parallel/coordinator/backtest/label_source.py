"""`--labels`: labels apart from their rows.

A file of them may be in any order, so it goes into a table on disk before the first row comes. An
endless topic is read beside the rows, and a label that overtakes its row waits in that table.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...errors import InputError
from ...model.labels.ids import NO_ROW, REPEATED, IdTable
from ...notices import Notices
from ...settings import Settings
from ...streams.columns.targets import target_of
from ...streams.rows import ID, LABEL_TIME, NO_INSTANT, NO_LABEL, ParsedBatch, Schema, is_labelled
from ...streams.rows.joining import in_codes
from ...streams.rows.limits import MAX_CLASSES
from ...streams.source import Purpose, Source
from ...streams.values import Label, loaded_label, stored_label
from ...support import Array, listing
from ..row_counts import RowCounts

_BUSY_BATCH = 1000  # After a batch of so many labels, more are likely to be there.
_FOUND, _MATCHED, _REPEATED_ID = "label found", 1, 2  # A stamp, and its values besides 0.
_COUNTS = ("given", "matched", "repeated", "repeated_ids", "early", "taken_over", "had_and_taken")
_FEW = 20  # Labels.


class LabelSource:
    def __init__(
        self, settings: Settings, schema: Schema, is_task_open: bool, notices: Notices
    ) -> None:
        self.is_endless = settings.has_endless_labels
        own = dataclasses.replace(settings, max_rows=None, target=schema.target or settings.target)
        if self.is_endless:
            if own.target is None:
                raise InputError("with an endless topic of --labels, name the --target")
            own, is_task_open = dataclasses.replace(own, infer_rows=1), False
        reading = own.labels, own, notices, settings.read_threads or 1, Purpose.LABELS
        self.source, self._notices = Source(*reading, is_task_open=is_task_open), notices
        self._batches, self._read = self.source.batches(), RowCounts()
        self._table, self._classes = IdTable(may_use_disk=True), dict[str, int]()
        self._had_times = False  # In the run that is resumed, which may have read all there are.
        self._raw_labels, self._counts = dict[str, Label](), dict.fromkeys(_COUNTS, 0)
        self.had_until, self._n_old = int(NO_INSTANT), 0  # The model has had labels until then.

    def load(self, is_stopped: Callable[[], object]) -> None:
        """Read all the labels, unless they are endless."""
        for parsed in () if self.is_endless else self._batches:
            self._add(parsed, 0)
            if is_stopped():
                raise KeyboardInterrupt
        if not self.target:
            raise InputError(f"{self.source.name} has no labels, so name the --target")

    @property
    def target(self) -> str:
        return self.source.header.target or self.source.settings.target or ""

    @property
    def classes(self) -> list[str]:
        return list(self._classes)

    @property
    def has_times(self) -> bool:
        """A day may bring no label at all."""
        settings = self.source.settings
        is_empty = not (self.is_endless or self._counts["given"])
        goes_by_time = settings.label_time or (settings.from_model and settings.prequential)
        return bool(self._had_times or self.source.label_time or (is_empty and goes_by_time))

    def _add(self, parsed: ParsedBatch, n_events: int) -> tuple[Array, ParsedBatch]:
        """Returns the labels whose rows have come, and the numbers of those."""
        parsed = self._read.usable(parsed)
        self._read.n_used += len(parsed)
        self._counts["given"] += len(parsed)
        if not len(parsed) or not len(parsed := parsed.where(parsed.stamps[ID] != 0)):
            return np.zeros(0, np.int64), parsed
        labels = parsed.labels
        if parsed.classes:
            labels = in_codes(labels, parsed.classes, self._classes)
            self._raw_labels = parsed.raw_labels | self._raw_labels
        if len(self._classes) > MAX_CLASSES:
            raise InputError(
                f"{self.source.name} has more than {MAX_CLASSES:,} classes, which is the limit. "
                "Is --target the right column? If it is a quantity, use --task regression"
            )
        times = parsed.stamps.get(LABEL_TIME, np.full(len(parsed), NO_INSTANT))
        found = self._table.add_labels(parsed.stamps[ID], labels, times, n_events)
        self._n_old += int(np.count_nonzero(self._are_old(times) & (found != REPEATED)))
        self._counts["repeated"] += int(np.count_nonzero(found == REPEATED))
        self._counts["matched"] += int(np.count_nonzero(found >= 0))
        return found[found >= 0], parsed.where(found >= 0)

    def _are_old(self, times: Array) -> Array:
        """One without a time may be."""
        found: Array = (times <= self.had_until) & (self.had_until != NO_INSTANT)
        return found

    @property
    def n_had(self) -> int:
        """The labels that find no row since an earlier run has had them, as in a growing file."""
        return self._n_old - self._counts["had_and_taken"]

    def arrived(
        self, n_events: int, oldest: int, is_stopped: Callable[[], object]
    ) -> Iterator[tuple[Array, ParsedBatch]]:
        """What an endless topic has for the rows so far. Ids before `oldest` are forgotten."""
        topic, self._table.oldest = self.source.topic, oldest
        for parsed in self._batches if topic and self.is_endless else ():
            assert topic is not None
            if (found := self._add(parsed, n_events))[0].size:
                yield found
            if is_stopped() or (topic.has_caught_up and len(parsed) < _BUSY_BATCH):
                return

    def labelled(self, parsed: ParsedBatch, first: int = 0) -> ParsedBatch:
        """The rows, with those of their labels that have come. Only a topic needs their numbers."""
        if not len(parsed):
            return parsed
        numbers = np.where(
            parsed.good_rows(), first + self.is_endless * np.arange(len(parsed)), NO_ROW
        )
        found = self._table.add_rows(parsed.stamps[ID], numbers, are_kept=self.is_endless)
        labels, stamps = found["label"].copy(), dict(parsed.stamps)
        stamps[_FOUND] = np.where(found["number"] >= 0, _REPEATED_ID, _MATCHED * ~np.isnan(labels))
        if self.has_times:
            stamps[LABEL_TIME] = np.where(np.isnan(labels), NO_INSTANT, found["time"])
        if not target_of(self.source.settings).is_numeric:
            labels = np.nan_to_num(labels, nan=NO_LABEL).astype(np.int32)
        own = {"classes": list(self._classes), "raw_labels": self._raw_labels}
        return dataclasses.replace(parsed, labels=labels, stamps=stamps, **own)  # type: ignore[arg-type]

    def count(self, parsed: ParsedBatch) -> None:
        """Rows are `labelled` ahead of a checkpoint, so they are counted only as they are taken."""
        _, n_matched, n_repeated = np.bincount(parsed.stamps[_FOUND], minlength=3).tolist()
        self._counts["matched"] += n_matched
        self._counts["early"] += n_matched if self.is_endless and not self.has_times else 0
        self._counts["repeated_ids"] += n_repeated

    def count_taken_over(self, parsed: ParsedBatch) -> None:
        """Such rows are counted apart, since a run that resumes does not read them again."""
        has_label, ids = is_labelled(parsed.labels), parsed.stamps[ID]
        is_old = self._are_old(parsed.stamps.get(LABEL_TIME, np.full(ids.size, NO_INSTANT)))
        self._counts["taken_over"] += np.unique(ids[has_label]).size
        self._counts["had_and_taken"] += np.unique(ids[has_label & is_old]).size

    def counts(self) -> dict[str, int]:
        given, matched, repeated, repeated_ids, early, taken_over, _ = self._counts.values()
        unknown = given - matched - repeated - taken_over
        return {
            "repeated": repeated,
            "early": early,
            "unknown": unknown,
            "repeated_ids": repeated_ids,
        }

    def check_matched(self, rows: str) -> None:
        self._read.warn(self.source.name, self._notices)
        n_matched = self._counts["matched"] + self._counts["taken_over"]
        if n_matched or self.is_endless or not (n_new := self._counts["given"] - self.n_had):
            return
        name = listing([str(self.source.settings.id)])
        message = f"no row of {rows} has one of the ids in {self.source.name}, in {name}"
        if n_new > _FEW or self.had_until == NO_INSTANT:
            raise InputError(message)
        self._notices.warn(message)  # A day's few labels may all be too late.

    def state(self) -> dict[str, Any]:
        """A file is read again at a resume, and a topic goes on from its offsets."""
        if not (topic := self.source.topic) or not self.is_endless:
            return {"counts": self._counts}
        return {
            "counts": self._counts,
            "kafka": topic.state(self._read.n_read),
            "n_read": self._read.n_read,
            "has_times": self.has_times,
            "ids": self._table.state(),
            "classes": list(self._classes),
            "raw_labels": {name: stored_label(label) for name, label in self._raw_labels.items()},
        }

    def restore(self, state: dict[str, Any], n_events: int, are_rows_replayed: bool) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        if self.is_endless != ("kafka" in state):
            raise InputError("cannot resume: --labels must be of the same kind as in the first run")
        of_rows = () if are_rows_replayed else ("matched", "repeated_ids")
        names = _COUNTS if self.is_endless else ("taken_over", "had_and_taken", *of_rows)
        self._counts |= {name: int(state["counts"][name]) for name in names}
        if (topic := self.source.topic) and self.is_endless:
            topic.position.restore(state["kafka"])
            self._read.n_used, self._had_times = int(state["n_read"]), bool(state["has_times"])
            self._classes = {str(name): code for code, name in enumerate(state["classes"])}
            self._raw_labels = {name: loaded_label(*x) for name, x in state["raw_labels"].items()}
            is_numeric = target_of(self.source.settings).is_numeric
            self._table.restore(state["ids"], n_events, None if is_numeric else len(self._classes))

    def close(self) -> None:
        self._batches.close()
