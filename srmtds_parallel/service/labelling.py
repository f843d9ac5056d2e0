"""From events and labels to the log: the service's side of the label join.

`/predict` only stores its events. The join catches up with them before it takes a label, and in the
upkeep, so no answer waits for it.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..model.labels.join import expiry_step, label_steps
from ..notices import Notices
from ..streams.rows import Schema
from ..support import Array, plural
from ..support.values import format_duration
from .deferring import Deferring
from .inbox import Inbox
from .learning.messages import Ready
from .learning.supervisor import Learning
from .logbook import Logbook
from .new_events import NewEvents
from .refusal import Refusal, not_now
from .requests.ingest import Ingest
from .requests.reading import Entry
from .settings import MAX_FOUND_BYTES, ServiceSettings
from .storage import packing
from .storage.changes import Change
from .storage.durable_join import DurableJoin
from .storage.store import EventStore, Known
from .tracking import Recorded, Tracking

_EVENTS_AT_ONCE, _ROWS_AT_ONCE, _ROWS_READ_AT_ONCE = 10_000, 2000, 200
_FEW_EVENTS, _FEW_ROWS = 300, 32  # That a quick request may have to join, and let fall due.
_LEAST_UNKNOWN = 100  # Labels without a row, for a problem.
_DIFFERS = (
    "a repeated id has another label than at first, and the first stands. To correct labels, go "
    "back to one of /versions from before them with /rollback, and send all labels since again"
)


class Taken(NamedTuple):
    """What became of a request's labels, by their places."""

    accepted: list[int]
    unknown: list[int]
    repeated: list[int]
    late: list[int]


class Labelling:
    """Hold `lock` for any method but `catch_up`."""

    def __init__(
        self,
        store: EventStore,
        durable: DurableJoin,
        ingest: Ingest,
        learning: Learning,
        limits: ServiceSettings,
        tracking: Tracking,
        deferring: Deferring,
    ) -> None:
        self._store, self._durable, self.join = store, durable, durable.join
        self.ingest, self._learning, self._limits = ingest, learning, limits
        self.lock, self.logbook = threading.RLock(), Logbook(store, ingest)
        self._tracking, self._calls = tracking, list[Recorded]()
        self._deferring, self.inbox = deferring, Inbox(store)
        self._new = NewEvents(store, durable, ingest, deferring, self.inbox)
        self.last_problem: str | None = None
        self.failure: str | None = None  # Of the last catching up.
        self.is_busy = False  # With a transaction.
        self._n_gone = self._n_held = 0
        self.tail = 0  # The join's, as of its last commit. Only the log needs earlier rows.

    def begin(self, ready: Ready) -> None:
        """Put the settings' rules in force, for the rows that wait too."""
        with self.transaction(is_snapshot=True):
            if not self.join.knows_usual_labels:
                self.join.start_from(ready.published.predictor.schema, ready.published.summary)
            self.join.follow_settings(most_rows=2**62)
            if self._durable.has_new_rules:
                self._new.redate()

    @contextlib.contextmanager
    def transaction(self, is_snapshot: bool = False) -> Iterator[Change]:
        self._calls, self.is_busy = [], True
        try:
            with (
                self.ingest.undone_on_failure(),
                self._durable.transaction(self._write, is_snapshot) as change,
            ):
                yield change
            first = self._store.counts.last_entry + 1 - len(change.entries)
            n_columns = len(self.ingest.reader.schema.attributes)
            for number, entry in enumerate(change.entries, first):
                self._learning.backlog.add(number, entry.n_rows, n_columns)
            self._deferring.forget(len(change.contexts))
            if change.empties_inbox:
                self.inbox.clear()
                self.problem()
            counts = self.join.counts()
            self._n_held, self.tail = counts["held"], self.join.tail
            self._n_gone = self.join.n_events - counts["pending"] - counts["held"]
        finally:
            self.is_busy = False

    def _write(self, change: Change) -> None:
        if (change.labels or change.early) and not change.entries:
            self.logbook.note(change)  # Every label has its position in the log.
        change.default = self.join.default
        with self._tracking.lock:
            calls = self._calls if self._tracking.tracker else []
            change.history = self._tracking.records(calls)
            change.n_calls = self._tracking.n_calls + len(calls)
            self._store.write(change)
            self._tracking.commit(calls)

    @property
    def n_waiting(self) -> int:
        """The rows that wait for a label, or for their turn. It needs no lock."""
        return self._store.counts.last_event - self._n_gone

    @property
    def has_first_rows(self) -> bool:
        first_rows = self.ingest.reader.first_rows
        return bool(first_rows and first_rows.cells)

    @property
    def is_quick(self) -> bool:
        """Whether a few labels are sure to be little work."""
        n_new = self._store.counts.last_event - self.join.n_events
        n_rows = max(self._n_held + len(self.inbox), self._deferring.n_rows)
        return n_new <= _FEW_EVENTS and n_rows <= _FEW_ROWS and not self.join.has_more

    @property
    def is_behind(self) -> bool:
        """Whether rows may be due that are not in the log."""
        has_new = self.join.n_events < self._store.counts.last_event or bool(self.inbox)
        return self.join.has_more or has_new

    @property
    def is_far_behind(self) -> bool:
        """Otherwise it can pause. Taking each new event at once would slow the answers."""
        n_new = self._store.counts.last_event - self.join.n_events
        return self.join.has_more or n_new >= _EVENTS_AT_ONCE

    def catch_up(self, notices: Notices, waits: bool = True, expires: bool = False) -> bool:
        """Take a part of what is due. Returns whether to go on."""
        if not (expires or self.is_behind) or not self.lock.acquire(waits):
            return False
        try:
            has_moved, self.failure = self._catch_up(notices, expires), None
        except (InputError, Refusal) as error:
            has_moved, self.failure = False, str(error)
        finally:
            self.lock.release()
        return has_moved

    def _room(self, least: int = 0) -> int:
        if self._learning.refusal():
            return 0
        return max(least, min(_ROWS_AT_ONCE, MAX_FOUND_BYTES // self._store.largest_row))

    def _catch_up(self, notices: Notices, expires: bool = False) -> bool:
        join, store, room = self.join, self._store, self._room()
        n_new = min(store.counts.last_event - join.n_events, _EVENTS_AT_ONCE)
        n_expired = store.last_expired(join.tail, _EVENTS_AT_ONCE) if expires else 0
        is_due = room and (join.has_more or n_expired > join.tail)
        if not (n_new or is_due or self.inbox):
            return False
        has_found_time = n_new and self._durable.times.is_searching and self._new.search(n_new)
        with self.transaction(is_snapshot=bool(has_found_time)) as change:
            if has_found_time:
                self._new.redate()
            steps = self._new.steps(n_new, change)
            steps = np.append(steps, expiry_step(n_expired)) if n_expired > join.tail else steps
            self._log_due(self._durable.take(steps, room), change, notices)
        return True

    def label_later(self, ids: list[str], labels: list[Any]) -> bool:
        """Put labels in the inbox, if they trickle in and the join is sure to take them all."""
        join, store, times = self.join, self._store, self._durable.times
        if not self.inbox.note_request() or not 0 < len(ids) <= _FEW_ROWS:
            return False
        may_be_late = times.is_searching or (times.column and self._learning.settings.ttl)
        if may_be_late or self._tracking.tracker or self._learning.refusal():
            return False
        found, codes = store.known(ids), self._known_codes(labels)
        numbers = [found[x][0] for x in ids if x in found and not found[x][1]]
        last = store.counts.last_event
        if codes is None or len(set(numbers)) < len(ids) or any(x in self.inbox for x in numbers):
            return False
        joined = [number - 1 for number in numbers if number <= join.n_events]
        if max(last - join.n_events, len(self.inbox)) > _ROWS_AT_ONCE or (
            len(joined) < len(ids) and store.early_labels(ids)
        ):
            return False
        if joined and not join.waits(np.array(joined)).all():
            return False
        self.inbox.add(numbers, codes.tolist(), last)
        return True

    def label(
        self,
        ids: list[str],
        labels: list[Any],
        found: Known,
        change: Change,
        notices: Notices,
    ) -> Taken:
        """Take labels for rows that wait, or that have yet to come."""
        join, counts, taken = self.join, self._durable.counts, Taken([], [], [], [])
        values = self.codes_of(labels, notices)
        early = self._store.early_labels([x for x in ids if x not in found])
        events = dict[int, int]()
        unwritten = {number: label for number, label, _ in change.labels}  # So `found` lacks them.
        for at, each in enumerate(ids):
            if (event := found.get(each)) is None:
                taken.unknown.append(at)
                if each in early or each in change.early:
                    counts["repeated"] += 1
                else:
                    change.early[each] = float(values[at])
            elif event[1] or event[0] in events or event[0] in unwritten:
                taken.repeated.append(at)
            else:
                events[event[0]] = at
        if (
            self._store.n_early + len(change.early) > (most := self._limits.max_pending)
            and change.early
        ):
            raise not_now(f"{plural(most, 'label')} may wait for their rows (--max-pending)")
        first = self._store.labels([found[ids[at]][0] for at in taken.repeated]) | unwritten
        if any(first.get(found[ids[at]][0], values[at]) != values[at] for at in taken.repeated):
            notices.warn(_DIFFERS)
        counts["given"] += len(ids)
        counts["repeated"] += len(taken.repeated)
        counts["matched"] += len(events)
        numbers = np.array(sorted(events), np.int64)
        places = [events[number] for number in numbers.tolist()]
        are_late = join.are_late(numbers - 1)
        own = numbers, np.where(are_late, np.nan, values[places]), join.deadlines(numbers - 1)
        change.labels += zip(*(each.tolist() for each in own), strict=True)
        for at, is_late in zip(places, are_late.tolist(), strict=True):
            (taken.late if is_late else taken.accepted).append(at)
        due = self._durable.take(label_steps(numbers - 1, values[places]), self._room(len(ids)))
        self._log_due(due, change, notices)
        return taken

    @contextlib.contextmanager
    def taking_labels(self, ids: list[str], notices: Notices) -> Iterator[tuple[Known, Change]]:
        """A request's transaction, and the events of its ids.

        An event that is stored meanwhile has yet to come, for the join and the request alike.
        """
        if refusal := self._learning.refusal():
            raise not_now(refusal)
        n_new = self._store.counts.last_event - self.join.n_events
        if n_new > _FEW_EVENTS or self._durable.times.is_searching:
            self.take_new_events(notices)
            n_new = 0
        last = self.join.n_events + n_new
        found = {each: own for each, own in self._store.known(ids).items() if own[0] <= last}
        with self.transaction() as change:
            if n_new or self.inbox:  # A transaction of their own would double the request's time.
                due = self._durable.take(self._new.steps(n_new, change), self._room())
                self._log_due(due, change, notices)
            yield found, change

    def take_new_events(self, notices: Notices) -> None:
        last = self._store.counts.last_event
        while self.join.n_events < last or self.inbox:
            self._catch_up(notices)

    def _known_codes(self, labels: list[Any]) -> Array | None:
        join, reader = self.join, self.ingest.reader
        known = Schema(reader.schema.header, classes=join.classes)
        codes = reader.plan.target_reader.read_known(labels, known, reader.plan.notation)
        if codes is None:
            return None
        names = [] if join.is_numeric else [join.classes.names[x] for x in set(codes.tolist())]
        return codes.astype(np.float64) if all(x in join.raw_labels for x in names) else None

    def codes_of(self, labels: list[Any], notices: Notices) -> Array:
        """The labels as the join takes them. A bad one, or a class too many, is refused."""
        join, reader, n_known = self.join, self.ingest.reader, len(self.join.classes.names)
        if (codes := self._known_codes(labels)) is not None:
            return codes
        read = reader.read_labels(labels)
        codes = join.labels_of(read.values, read.classes, read.given)
        self.ingest.check_labels(labels, codes, join.classes.names, n_known, notices)
        return codes

    def learn(
        self, entry: Entry, packed: list[bytes], ids: list[str], change: Change, notices: Notices
    ) -> None:
        """Log rows that came with their labels, and perhaps ids. One bad row refuses them all."""
        self._durable.note_learned(codes := self.codes_of(entry.labels, notices))
        if self._tracking.tracker:
            self._calls.append(
                self._tracking.recorded(entry.rows, packed, self.join.as_read(codes))
            )
            entry = entry._replace(contexts=self._tracking.contexts(self._calls[-1].call, notices))
        change.fresh_entry = len(change.entries)
        self.logbook.add_rows(entry, packed, change, notices)
        own = zip(packed, entry.contexts, codes.tolist(), strict=True)
        change.fresh = dict(zip(ids, own, strict=True)) if ids else {}

    def _log_due(self, due: Array, change: Change, notices: Notices) -> None:
        self.join.warn_of_gap(notices)
        if self._tracking.tracker:
            self.track_labels(self.join.arrived, change)
        if due.size:
            upcoming = self.join.upcoming(due["number"], self.ingest.reader.first_rows) + 1
            upcoming = upcoming[: MAX_FOUND_BYTES // self._store.largest_row].tolist()
            numbers, labels = (due["number"] + 1).tolist(), self.join.as_given(due["label"])
            self.logbook.add_events(numbers, labels, upcoming, change, notices)

    def track_labels(self, arrived: Array, change: Change) -> None:
        for start in self._store.priority.paced(range(0, arrived.size, _ROWS_READ_AT_ONCE)):
            part = arrived[start : start + _ROWS_READ_AT_ONCE]
            rows = self._store.rows(numbers := (part["number"] + 1).tolist())
            change.tracked += numbers
            if packed := [rows[number] for number in numbers if number in rows]:
                labels = self.join.as_read(part["label"][[number in rows for number in numbers]])
                own = packing.unpack_rows(packed), packed, labels
                self._calls.append(self._tracking.recorded(*own, are_events=False))

    def settle_kinds(self) -> None:
        """Keep the first rows no longer."""
        with self.transaction() as change:
            self.ingest.forget_first_rows()
            self.logbook.note(change, settles_kinds=True)

    def problem(self) -> str | None:
        self.last_problem = self._problem()
        return self.last_problem

    @property
    def are_most_unmatched(self) -> bool:
        n_unknown = self.counts()["unknown"]
        return n_unknown >= _LEAST_UNKNOWN and 2 * n_unknown > self._durable.counts["given"]

    def _problem(self) -> str | None:
        if not self.are_most_unmatched:
            return self.join.problem()
        n_given, n_unknown = self._durable.counts["given"], self.counts()["unknown"]
        ttl = format_duration(self._store.ttl)
        return self.join.problem() or (
            f"{n_unknown:,} of {n_given:,} labels have found no row. Check that /predict gets the "
            f"same ids, and that labels come within --label-ttl ({ttl})"
        )

    def counts(self) -> dict[str, int]:
        given, matched, repeated, early = self._durable.counts.values()
        own = {"repeated": repeated, "early": early, "unknown": given - matched - repeated}
        return self.join.counts() | own | self._durable.times.clock.counts()
