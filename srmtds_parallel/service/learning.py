"""Learning beside answering, with two replicas of the model.

One serves requests. A thread trains the other, swaps the two under `serving_lock`, and then trains
the first on the same batches. So no prediction waits for a tree to grow or for a checkpoint. A
fit is made a little at a time between batches, so no label waits for one.
"""

import collections
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from ..errors import RunError
from ..model import file, state
from ..notices import Notices
from ..refit.fit import Fit
from ..refit.fitting import Steps
from .priority import Priority
from .quality import Quality
from .refusal import Refusal, not_now
from .replica import Replica
from .requests.ingest import TrainingBatch
from .settings import MAX_QUEUED_CELLS, ServiceSettings

_ROWS_AT_ONCE = 2000
# Learning has a fixed cost, which labels that trickle in should share: more so beside predictions.
_GATHERING_SECONDS, _GATHERING_BESIDE_ANSWERS = 0.01, 0.2
# A checkpoint is due after so many rows, batches or bytes of log, which bounds a restart's work.
_CHECKPOINT_ROWS, _CHECKPOINT_BATCHES, _CHECKPOINT_BYTES = 50_000, 5000, 64 * 2**20
_CHECKPOINT_SECONDS, _LEAST_SECONDS, _RETRY_SECONDS = 600.0, 2.0, 5.0
_MOST_CHECKPOINTS_OWED = 4.0
_BEHIND_SECONDS = 2.0
_FITTING_SECONDS, _FITTING_BESIDE_BATCHES = 0.2, 0.03  # At a time.
_COPIED_BYTES = 2**16

Save = Callable[[state.ModelState, int], None]  # Takes the number of the last batch learned.


class Learning:
    """Hold `serving_lock` while using `serving`."""

    def __init__(
        self,
        replica: Replica,
        position: int,
        quality: Quality,
        save: Save,
        limits: ServiceSettings,
        ttl: float,
        priority: Priority,
        notices: Notices,
        owed_by_history: Callable[[], float],
    ) -> None:
        self._owed_by_history = owed_by_history  # Checkpoints.
        replica.fit_at_once(replica.pipeline.options())
        replica.get_ready()
        self.serving, self._standby = replica, replica.twin()
        self._standby.adopt_fits(replica)
        self.serving_lock, self._changed = threading.Lock(), threading.Condition()
        self._quality, self._save, self._notices = quality, save, notices
        self._position, self._max_backlog = position, limits.max_backlog
        # The log has rows, which are kept no longer than those that wait.
        self._checkpoint_seconds = min(_CHECKPOINT_SECONDS, max(ttl, _LEAST_SECONDS))
        self._keeps_first_rows = True
        # Training batches stay in the queue until the serving replica has them.
        self._queue: collections.deque[TrainingBatch] = collections.deque()
        self._wanted_files: list[tuple[int, Future[bytearray]]] = []
        self.n_accepted, self._n_queued_cells, self._is_stopping = replica.n_rows, 0, False
        self._fitting: Steps[tuple[int, Fit]] | None = None
        self._n_fitted: int | None = None  # While a fit is awaited: the rows when none was.
        self._checkpoints_owed, self._is_unsaved = 0.0, False
        self._n_alarms_saved = quality.n_alarms.total()
        self._saved_at = self._failed_at = time.monotonic()
        self.priority, self._gathers_until, self._has_answered = priority, 0.0, False
        self.failure: str | None = None  # Learning has stopped for good.
        self.save_failure: str | None = None
        self._thread = threading.Thread(target=self._run, name="srmtds-learn", daemon=True)
        self._thread.start()

    @property
    def _n_unlearned(self) -> int:
        return max(0, self.n_accepted - self._quality.n_learned)

    @property
    def n_queued(self) -> int:
        """The accepted rows that the answers do not yet reflect."""
        n_unlearned, n_fitted = self._n_unlearned, self._n_fitted
        return n_unlearned if n_fitted is None else self.n_accepted - n_fitted

    @property
    def lag(self) -> float:
        """Seconds that the oldest training batch has waited."""
        with self._changed:
            return time.monotonic() - self._queue[0].accepted_at if self._queue else 0.0

    @property
    def _is_full(self) -> bool:
        return self._n_unlearned >= self._max_backlog or self._n_queued_cells >= MAX_QUEUED_CELLS

    @property
    def is_behind(self) -> bool:
        return self._is_full or self.lag > _BEHIND_SECONDS

    def giving_way(self) -> contextlib.AbstractContextManager[None]:
        """Let predictions go first, unless they would keep learning from ever catching up."""
        return contextlib.nullcontext() if self.is_behind else self.priority.giving_way()

    def hurry(self) -> None:
        with self._changed:
            if self._queue:
                self._gathers_until = 0.0
                self._changed.notify()

    def refusal(self) -> str | None:
        """Why more rows could not be learned and saved now."""
        if self.save_failure and self._checkpoints_owed > _MOST_CHECKPOINTS_OWED:
            return self.failure or self.save_failure
        if self._is_full and not self.failure:
            self._notices.warn("learning has fallen behind, so labels were refused for a while")
            return f"learning is behind by {self._n_unlearned:,} rows. Try again in a moment"
        return self.failure

    def put(self, batch: TrainingBatch) -> None:
        with self._changed:
            self._queue.append(batch)
            self.n_accepted += batch.batch.labels.size
            self._n_queued_cells += batch.batch.values.size
            if len(self._queue) == 1 or self._has_gathered():
                self._changed.notify()

    def model_file(self) -> Future[bytearray]:
        """The model's file, with all rows that have been accepted so far."""
        future: Future[bytearray] = Future()
        with self._changed:
            if self.failure:
                raise not_now(self.failure)
            self._wanted_files.append((self.n_accepted, future))
            self._changed.notify()
        return future

    def forget_first_rows(self) -> None:
        self._keeps_first_rows = False

    def stop(self) -> None:
        """Stop once the queue is learned and saved."""
        with self._changed:
            self._is_stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        try:
            while (batches := self._next_batches()) or not self._is_stopping or self._queue:
                with self.giving_way():
                    self._has_answered = self._quality.watch_seen()
                    self._is_unsaved |= self._has_answered or self._owed_by_history() > 0
                    if batches:
                        self._learn(batches)
                    if self.serving.awaits_fit:
                        self._go_on_fitting()
                    if not self._keeps_first_rows and self._standby.pipeline.first_rows:
                        self.serving.pipeline.first_rows = self._standby.pipeline.first_rows = None
                        self._checkpoints_owed += 1
                    self._deliver_files()
                    if self._is_checkpoint_due():
                        self._checkpoint()
            self._deliver_files()
            if self._is_unsaved or self._owed_by_history():
                self._checkpoint()
        except Exception as error:
            logging.getLogger("srmtds").debug("learning failed", exc_info=True)
            cause = str(error) or type(error).__name__
            with self._changed:
                self.failure = f"learning has stopped: {cause}. Restart the service"
            self._notices.warn(self.failure)
            for _, future in self._wanted_files:
                if future.set_running_or_notify_cancel():
                    future.set_exception(not_now(self.failure))

    def _next_batches(self) -> list[TrainingBatch]:
        """The next batches to learn; none after a second without any."""
        batches, n_rows = [], 0
        with self._changed:
            self._changed.wait_for(
                lambda: self._queue or self._wanted_files or self._is_stopping,
                1 if self._n_fitted is None else 0,
            )
            self._changed.wait_for(self._has_gathered, self._gathers_until - time.monotonic())
            seconds = _GATHERING_BESIDE_ANSWERS if self._has_answered else _GATHERING_SECONDS
            self._gathers_until = time.monotonic() + (seconds if self._queue else 0)
            for batch in self._queue:
                batches.append(batch)
                if (n_rows := n_rows + batch.batch.labels.size) >= _ROWS_AT_ONCE:
                    break
        return batches

    def _has_gathered(self) -> bool:
        enough = min(_ROWS_AT_ONCE, self._max_backlog // 4)
        return not self._gathers_until or self._n_unlearned >= enough

    def _swap(self) -> None:
        self._standby.get_ready()
        if self._standby.awaits_fit and self._n_fitted is None:
            self._n_fitted = self.serving.n_rows
        with self.serving_lock:
            self.serving, self._standby = self._standby, self.serving
        if not self.serving.awaits_fit:
            self._n_fitted = self._fitting = None

    def _go_on_fitting(self) -> None:
        if self._standby.awaits_fit:  # Unless it has made the fit for a file.
            self._fitting = self._fitting or self._standby.fitting()
            is_busy = self._n_unlearned >= _ROWS_AT_ONCE
            end = time.monotonic() + (_FITTING_BESIDE_BATCHES if is_busy else _FITTING_SECONDS)
            try:
                while time.monotonic() < end:
                    next(self._fitting)
                return
            except StopIteration as finished:
                self._standby.take_fit(*finished.value)
        self._fitting, self._is_unsaved = None, True
        self._swap()
        self._standby.adopt_fits(self.serving)

    def _learn(self, batches: list[TrainingBatch]) -> None:
        if any(batch.again for batch in batches):
            self._fitting = None
        learned = self._standby.learn(batches)
        self._swap()
        with self._changed:
            for _ in batches:
                self._n_queued_cells -= self._queue.popleft().batch.values.size
        self._quality.add(batches[-1].schema, self.serving.n_rows, learned)
        self._standby.learn(batches)
        self._standby.adopt_fits(self.serving)
        self._position, self._is_unsaved = batches[-1].number, True
        for batch in batches:
            sizes = batch.batch.labels.size / _CHECKPOINT_ROWS, batch.n_bytes / _CHECKPOINT_BYTES
            self._checkpoints_owed += max(*sizes, 1 / _CHECKPOINT_BATCHES)

    def _deliver_files(self) -> None:
        with self._changed:
            n_rows, wanted = self._standby.n_rows, self._wanted_files
            due = [future for n_needed, future in wanted if n_needed <= n_rows]
        if due:
            pieces = file.pieces_of(state.encode(self._standby.as_file(), copies=False))
            data = bytearray()
            for piece in pieces:  # A little at a time, since a copy holds Python's lock.
                for start in range(0, len(piece), _COPIED_BYTES):
                    data += piece[start : start + _COPIED_BYTES]
            if self.serving.awaits_fit:  # Then it takes the file's.
                self._go_on_fitting()
            with self._changed:
                self._wanted_files = [each for each in self._wanted_files if each[1] not in due]
            for future in filter(Future.set_running_or_notify_cancel, due):
                future.set_result(data)

    def _is_checkpoint_due(self) -> bool:
        now = time.monotonic()
        if self.save_failure:
            return now > self._failed_at + _RETRY_SECONDS
        is_old = self._is_unsaved and now > self._saved_at + self._checkpoint_seconds
        # Or after a kill the watches would go back to before the alarm, and raise it again.
        has_alarm = self._quality.n_alarms.total() > self._n_alarms_saved
        is_urgent = has_alarm and now > self._saved_at + _RETRY_SECONDS
        return is_old or is_urgent or self._checkpoints_owed + self._owed_by_history() >= 1

    def _checkpoint(self) -> None:
        try:
            self._save(self._standby.pipeline.state(), self._position)
        except (RunError, Refusal, OSError) as error:
            self.save_failure, self._failed_at = str(error), time.monotonic()
            self._notices.warn(self.save_failure)
        else:
            self.save_failure, self._saved_at = None, time.monotonic()
            self._n_alarms_saved = self._quality.n_alarms.total()
            self._checkpoints_owed, self._is_unsaved = 0.0, False
