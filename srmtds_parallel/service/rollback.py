"""Going back to a kept version.

A new worker loads it, while the present model goes on answering. One transaction then undoes the
labels that were accepted after that version, and from then on the rollback holds, whatever comes.
"""

import numpy as np

from ..errors import InputError, RunError, explain
from ..notices import Notices
from .labelling import Labelling
from .learning.supervisor import Learning
from .refusal import not_now
from .storage.changes import Undoing
from .storage.folder import Folder
from .tracking import Tracking

_LABEL = np.dtype(
    [
        ("number", "i8"),
        ("label", "f8"),
        ("deadline", "i8"),
        ("accepted", "i8"),
        ("learned", "i8"),
        ("has_time", "?"),
    ]
)
_NO_DEADLINE = np.iinfo(np.int64).max
# The labels that the version lacks.
_SELECT = f"""
SELECT number - 1, label, ifnull(deadline, {_NO_DEADLINE}), accepted, ifnull(learned, 0),
    id IS NOT NULL AND time >= ?2
FROM labels JOIN events USING (number)
WHERE number > ?3 AND number <= ?4 AND (learned IS NULL OR learned > ?1) ORDER BY number"""
_EVENTS_AT_ONCE = 1000


def roll_back(
    number: int, folder: Folder, learning: Learning, labelling: Labelling, tracking: Tracking
) -> dict[str, int]:
    """Hold the labelling's lock. Returns the counts of labels undone and of rows that wait."""
    store, versions = folder.store, learning.versions
    versions.find(number)
    labelling.take_new_events(Notices())
    with learning.paused():
        position = versions.find(number).position
        try:
            ready = learning.start_from(number)
            assert ready.drafted is not None
            folder.replace(ready.drafted.path, folder.paths.restored)
        except (InputError, RunError, OSError) as error:
            cause = explain(error) if isinstance(error, OSError) else str(error)
            raise not_now(f"version {number} could not be loaded: {cause}") from None
        starts = range(store.first_event() - 1, labelling.join.n_events, _EVENTS_AT_ONCE)
        labels = np.concatenate(
            [np.zeros(0, _LABEL)]
            + [
                np.array(
                    store.query(_SELECT, position, store.oldest, start, start + _EVENTS_AT_ONCE),
                    _LABEL,
                )
                for start in store.priority.paced(starts)
            ]
        )
        undoing = Undoing(number, position, ready.published.mark)
        counts = labelling.undo(undoing, labels, ready)
        with tracking.lock:
            tracking.use(ready.tracker)
            tracking.replay(store.history_records(tracking.n_calls))
            versions.reload()
            learning.take(ready.published)
        folder.finish_restoring()
    return counts
