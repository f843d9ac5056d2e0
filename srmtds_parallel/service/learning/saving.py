"""When the worker writes a checkpoint. Each one is also a version that can be gone back to."""

import math
import os
import time

from ...model import file
from ...support.drafts import OWNER_ONLY
from ..storage.folder import Paths
from .messages import Drafted
from .progress import Progress
from .starting import checkpoint_of

_CHECKPOINT_SECONDS, _LEAST_SECONDS, _RETRY_SECONDS = 600.0, 2.0, 5.0
_MOST_OWED = 4.0
# A pause in learning, a stretch of it, or a client may call for a checkpoint before it is due.
# Those are rationed, so that a trickle of labels does not wear out the disk. Half is for clients.
_PAUSE_SECONDS, _STRETCH_SECONDS = 1.0, 10.0
_RATION_BYTES, _BYTES_A_SECOND = 2**30, 2**18


class Saver:
    def __init__(self, progress: Progress, paths: Paths) -> None:
        self._progress, self._path = progress, paths.of(f"draft-{os.getpid()}.srmtds")
        # The log has rows, which are kept no longer than those that wait.
        settings = progress.start.settings
        ttl = (settings.ttl or settings.usual_ttl).seconds
        self._seconds = min(_CHECKPOINT_SECONDS, max(ttl, _LEAST_SECONDS))
        self._tried_at, self._n_alarms = time.monotonic(), progress.quality.n_alarms
        self._ration = float(_RATION_BYTES)
        # Of the first and the last version since one was kept.
        self._first_changed_at = self._changed_at = math.inf
        self.is_unsaved = False
        self.failure: str | None = None

    def note_version(self) -> None:
        self.is_unsaved, self._changed_at = True, time.monotonic()
        self._first_changed_at = min(self._first_changed_at, self._changed_at)

    @property
    def is_overdue(self) -> bool:
        return bool(self.failure) and self._progress.checkpoints_owed > _MOST_OWED

    def _ration_left(self) -> float:
        earned = (time.monotonic() - self._tried_at) * _BYTES_A_SECOND
        return min(self._ration + earned, _RATION_BYTES)

    def is_due(self, is_wanted: bool, is_gathering: bool) -> bool:
        now, progress = time.monotonic(), self._progress
        if self.failure:
            return now > self._tried_at + _RETRY_SECONDS
        is_old = now > self._tried_at + self._seconds and (
            self.is_unsaved or progress.checkpoints_owed
        )
        # Or after a kill the watches would go back to before the alarm, and raise it again.
        has_alarm = progress.quality.n_alarms > self._n_alarms
        if (
            is_old
            or progress.checkpoints_owed >= 1
            or (has_alarm and now > self._tried_at + _RETRY_SECONDS)
        ):
            return True
        is_idle = not (is_gathering or progress.trainer.awaits_fit)
        has_paused = is_idle and now > self._changed_at + _PAUSE_SECONDS
        has_gone_on = now > self._first_changed_at + _STRETCH_SECONDS
        left = self._ration_left()
        return (is_wanted and left > 0) or (
            (has_paused or has_gone_on) and left > _RATION_BYTES / 2
        )

    def draft(self) -> Drafted:
        """Raises RunError if it cannot be written."""
        progress, model = self._progress, self._progress.trainer.pipeline.state()
        with file.replacing(self._path, OWNER_ONLY) as out:
            file.write(out, checkpoint_of(model, progress.start, progress.state()))
            self._ration -= out.tell()
        tracker = model.tracker
        has_rows = bool(model.first_rows and model.n_rows) or bool(
            tracker and tracker.has_first_events
        )
        return Drafted(
            self._path, progress.position, tracker.n_calls if tracker else None, has_rows
        )

    def note_outcome(self, failure: str | None) -> None:
        self._ration, self._tried_at, self.failure = self._ration_left(), time.monotonic(), failure
        if not failure:
            self._n_alarms, self._progress.checkpoints_owed = self._progress.quality.n_alarms, 0.0
            self.is_unsaved, self._first_changed_at, self._changed_at = False, math.inf, math.inf
