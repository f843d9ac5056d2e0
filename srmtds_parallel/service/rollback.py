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
from .learning.messages import Ready
from .learning.supervisor import Learning
from .refusal import not_now
from .storage.changes import Undoing
from .storage.folder import Folder
from .storage.store import EventStore
from .storage.versions import Version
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
# The labels that the version lacks. A default counts as accepted from the start, and a late label,
# which is NULL, was never used.
_SELECT = f"""
SELECT number - 1, label, ifnull(deadline, {_NO_DEADLINE}), accepted, ifnull(learned, 0),
    ifnull(tracked, 0), id IS NOT NULL AND time >= ?2
FROM labels JOIN events USING (number)
WHERE number > ?3 AND number <= ?4 AND label IS NOT NULL AND (learned IS NULL OR learned > ?1)
UNION ALL SELECT number - 1, label, 0, 0, learned, learned, 0
FROM defaulted WHERE number > ?3 AND number <= ?4 AND learned > ?1 ORDER BY 1"""
_COUNT_AGAIN = """SELECT (SELECT count(*) FROM labels WHERE learned > ?1 AND accepted <= ?1)
    + (SELECT count(*) FROM defaulted WHERE learned > ?1)"""
_EVENTS_AT_ONCE, _ROWS_AT_ONCE = 1000, 2000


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
            n_learned = learning.serving.predictor.n_rows + learning.backlog.n_rows
            if not _is_repeated(version, n_learned - ready.published.predictor.n_rows, store):
                is_young = labelling.has_first_rows or tracking.has_first_events
                folder.keep_as_undone(store.clock.now() - store.first_rows_at() if is_young else 0)
        except (InputError, RunError, OSError) as error:
            cause = explain(error) if isinstance(error, OSError) else str(error)
            raise not_now(f"version {number} could not be loaded: {cause}") from None
        first_row_at = version.expires_at and version.expires_at - store.ttl
        undoing = Undoing(number, version.position, ready.published.mark, first_row_at)
        with expiring:
            labels = _labels_after(version.position, store, labelling.join.n_events)
            counts = _undo(labelling, store, n_learned, undoing, labels, ready)
        with tracking.lock:
            tracking.use(ready.tracker)
            tracking.replay(store.history_records(tracking.n_calls))
            versions.reload()
            learning.take(ready.published)
        folder.finish_restoring()
        store.cut("history", ready.drafted.n_calls or 0)
    return counts


def _is_repeated(version: Version, n_since: int, store: EventStore) -> bool:
    """Whether the last rollback was to it too, and the rows learned since will all be again."""
    if [each.after for each in store.undone.rollbacks[-1:]] != [version.version]:
        return False
    return bool(n_since <= store.query(_COUNT_AGAIN, version.position)[0][0])


def _labels_after(position: int, store: EventStore, n_events: int) -> Array:
    starts = store.priority.paced(range(store.first_event() - 1, n_events, _EVENTS_AT_ONCE))
    found = (store.query(_SELECT, position, store.oldest, x, x + _EVENTS_AT_ONCE) for x in starts)
    return np.concatenate([np.zeros(0, _LABEL), *(np.array(each, _LABEL) for each in found)])


def _undo(
    labelling: Labelling,
    store: EventStore,
    n_learned: int,
    undoing: Undoing,
    labels: Array,
    ready: Ready,
) -> dict[str, int]:
    """`labels` are those that the version has not learned.

    Those that it had accepted stand, and their rows are learned again.
    """
    join, published = labelling.join, ready.published
    is_undone = labels["accepted"] > undoing.position
    has_time = labels["has_time"] & join.have_time(labels["number"], labels["deadline"])
    waiting, again = labels[is_undone & has_time], labels[~is_undone]
    untracked = np.sort(again[again["tracked"] > undoing.position], order=["tracked", "number"])
    again = np.sort(again[again["learned"] > 0], order=["learned", "number"])
    early = store.query("SELECT DISTINCT label FROM early WHERE accepted <= ?", undoing.position)
    kept = np.append(labels["label"][~is_undone], early)
    n_early, before = store.n_early, join.state()
    try:
        with labelling.transaction(is_snapshot=True) as change:
            change.undoing = undoing
            n_unlearned = int(np.count_nonzero(labels["learned"])) - again.size
            undone = labels["number"][is_undone]
            join.take_back(undone, waiting["number"], waiting["deadline"], n_unlearned)
            join.start_again(published.predictor.schema, published.summary, kept)
            own = published.predictor.schema, published.plan, published.first_rows
            labelling.ingest.begin_again(*own, ready.first_sizes)
            if ready.tracker and ready.tracker.is_active:
                labelling.track_labels(untracked, change)
            for start in range(0, again.size, _ROWS_AT_ONCE):
                part = again[start : start + _ROWS_AT_ONCE]
                numbers, given = (part["number"] + 1).tolist(), join.as_given(part["label"])
                labelling.logbook.add_events(numbers, given, [], change, Notices())
    except BaseException:
        join.restore(before)
        raise
    n_undone = undone.size + n_early - store.n_early
    n_back = published.predictor.n_rows + again.size + np.count_nonzero(waiting["learned"])
    counts = {"labels_undone": n_undone, "waiting_again": waiting.size}
    return counts | {"rows_lost": max(int(n_learned - n_back), 0)}
