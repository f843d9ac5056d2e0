"""The service's alarms, each written down as it is raised, since a checkpoint may be far off."""

import contextlib
import json
from collections.abc import Callable, Iterator

from ...evaluation.alarms import ERROR, Alarm
from ..refusal import Refusal
from .store import EventStore

MOST_ALARMS = 100  # The latest are kept.


def write_down(store: EventStore, alarm: Alarm) -> None:
    with contextlib.suppress(Refusal), store.transaction() as db:  # The status shows a failure.
        added = db.execute("INSERT INTO alarms VALUES (NULL, ?)", [json.dumps(alarm)])
        db.execute("DELETE FROM alarms WHERE number + ? <= ?", [MOST_ALARMS, added.lastrowid])


class AlarmJournal:
    def __init__(self, alarms: list[Alarm], keep: Callable[[Alarm], None]) -> None:
        """`keep` has a new alarm written down."""
        self._alarms, self._keep = alarms, keep
        self._may_recur: list[Alarm] = []

    def latest(self, in_checkpoint: list[Alarm]) -> list[Alarm]:
        """The checkpoint has those of earlier releases, and any that a full disk kept out."""
        by_time = {(each["time"], each["row"]): each for each in [*in_checkpoint, *self._alarms]}
        return [by_time[key] for key in sorted(by_time)][-MOST_ALARMS:]

    @contextlib.contextmanager
    def replaying(self, in_checkpoint: list[Alarm]) -> Iterator[None]:
        """The log after the checkpoint raises some alarms for a second time."""
        saved = {each["time"] for each in in_checkpoint}
        self._may_recur = [each for each in self._alarms if each["time"] not in saved]
        yield
        self._may_recur = []

    def add(self, alarm: Alarm) -> bool:
        """Returns whether it is new. If not, it takes on all that it had the first time."""
        for first in self._may_recur:
            is_alike = bool({*first["columns"]} & {*alarm["columns"]})
            if first["kind"] == alarm["kind"] == ERROR:
                is_alike = first["row"] == alarm["row"]
            if is_alike:
                self._may_recur.remove(first)
                alarm |= first
                return False
        self._alarms = [*self._alarms, alarm][-MOST_ALARMS:]
        self._keep(alarm)
        return True
