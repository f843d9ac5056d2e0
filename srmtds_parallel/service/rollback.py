"""Going back to a kept version.

A new worker loads it, while the present model goes on answering. One transaction then undoes the
labels that were accepted after that version, and from then on the rollback holds, whatever comes.
"""

import threading

import numpy as np

from ..errors import InputError, RunError, explain
from ..notices import Notices
from ..support import Array
from .labelling import Labelling
from .learning.supervisor import Learning
from .refusal import not_now
from .storage.changes import Undoing
from .storage.folder import Folder
from .storage.store import EventStore
from .tracking import Tracking

_LABEL = np.dtype(
    [
        ("number", "i8"),
        ("label", "f8"),
        ("deadline", "i8"),
        ("accepted", "i8"),
        ("learned", "i8"),
        ("tracked", "i8"),
        ("has_time", "?"),
    ]
)
_NO_DEADLINE = np.iinfo(np.int64).max
# The labels that the version lacks. A default counts as accepted from the start.
_SELECT = f"""
SELECT number - 1, label, ifnull(deadline, {_NO_DEADLINE}), accepted, ifnull(learned, 0),
    ifnull(tracked, 0), id IS NOT NULL AND time >= ?2
FROM labels JOIN events USING (number)
WHERE number > ?3 AND number <= ?4 AND (learned IS NULL OR learned > ?1)
UNION ALL SELECT number - 1, label, 0, 0, learned, learned, 0
FROM defaulted WHERE number > ?3 AND number <= ?4 AND learned > ?1 ORDER BY 1"""
_EVENTS_AT_ONCE = 1000


def roll_back(
    number: int,
    folder: Folder,
    learning: Learning,
    labelling: Labelling,
    tracking: Tracking,
    expiring: threading.Lock,
) -> dict[str, int]:
    """Hold the labelling's lock. Returns counts of the labels and rows that it has undone."""
    store, versions = folder.store, learning.versions
    versions.find(number)
    labelling.take_new_events(Notices())
    with learning.paused():
        version = versions.find(number)
        try:
            ready = learning.start_from(number)
            assert ready.drafted is not None
            folder.replace(ready.drafted.path, folder.paths.restored)
            if versions.current != number:  # Or a repeated request would replace that file.
                is_young = labelling.has_first_rows or tracking.has_first_events
                folder.keep_as_undone(store.clock.now() - store.first_rows_at() if is_young else 0)
        except (InputError, RunError, OSError) as error:
            cause = explain(error) if isinstance(error, OSError) else str(error)
            raise not_now(f"version {number} could not be loaded: {cause}") from None
        first_row_at = version.expires_at and version.expires_at - store.ttl
        undoing = Undoing(number, version.position, ready.published.mark, first_row_at)
        with expiring:
            labels = _labels_after(version.position, store, labelling.join.n_events)
            counts = labelling.undo(undoing, labels, ready)
        with tracking.lock:
            tracking.use(ready.tracker)
            tracking.replay(store.history_records(tracking.n_calls))
            versions.reload()
            learning.take(ready.published)
        folder.finish_restoring()
        store.cut("history", ready.drafted.n_calls or 0)
    return counts


def _labels_after(position: int, store: EventStore, n_events: int) -> Array:
    starts = store.priority.paced(range(store.first_event() - 1, n_events, _EVENTS_AT_ONCE))
    found = (store.query(_SELECT, position, store.oldest, x, x + _EVENTS_AT_ONCE) for x in starts)
    return np.concatenate([np.zeros(0, _LABEL), *(np.array(each, _LABEL) for each in found)])
