"""The service's side of learning: it takes the worker's models, and replaces a worker that dies."""

import collections
import contextlib
import itertools
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from ... import registry
from ...errors import InputError, RunError, explain
from ...notices import Notices
from ...settings import Settings
from ...support import Array
from ..answering import Answerer
from ..refusal import Refusal, not_now
from ..requests.reading import Reader
from ..settings import ServiceSettings
from ..storage import alarm_journal
from ..storage.folder import Folder, remove
from ..storage.versions import Versions
from . import recovery
from .backlog import Backlog
from .launching import Launch, Worker
from .messages import (
    Answer,
    Ask,
    Begin,
    Done,
    Drafted,
    Failed,
    Measured,
    Notice,
    Order,
    Published,
    Raised,
    Ready,
    Saving,
    Settled,
    Wanted,
)

_EVERY_RECORD = 2**62
_MOST_DEATHS = 3  # In a row, with nothing learned, before that counts as a failure.
_LONGEST_PAUSE = 60.0

Fetched = tuple[int, Array | None]  # A version, and its file.


class Learning:
    """`serving` is the latest model. Any thread may use it, and any method but those of a start."""

    settings: Settings
    serving: Answerer
    quality: dict[str, Any]

    def __init__(
        self,
        folder: Folder,
        given: dict[str, Any],
        limits: ServiceSettings,
        notices: Notices,
        launch: Launch,
    ) -> None:
        self._folder, self._store, self._notices, self._launch = (
            folder,
            folder.store,
            notices,
            launch,
        )
        self._begin = Begin(given, limits, registry.modules())
        self.backlog = Backlog(limits.max_backlog)
        folder.tidy()
        self.versions, self._keeping = Versions(folder), threading.Lock()
        self._worker: Worker | None = None
        self._thread: threading.Thread | None = None
        self._lock, self._is_ending = threading.Lock(), threading.Event()
        self._asked, self._numbers = dict[int, tuple[Ask, Future[Fetched]]](), itertools.count()
        self._is_stopping = self._is_overdue = False
        self.position = self._n_deaths = self.n_replaced = 0
        self._n_fitted: int | None = None  # While a fit is awaited: the rows when none was.
        self.n_alarms = collections.Counter[str]()  # Since this start.
        self.failure: str | None = None  # Workers keep failing.
        self.save_failure: str | None = None

    def start(self) -> Ready:
        """Start from the folder. The worker then waits for `resume`."""
        ready = self._started(self._begin)
        self._store.ttl = (self.settings.ttl or self.settings.usual_ttl).seconds
        if ready.drops_history:
            self._store.cut("history", _EVERY_RECORD)
        self.take(ready.published, ready.is_new or ready.is_changed)
        if ready.drafted:
            self._put_in_place(ready.drafted, ready.is_new)
        elif not self.versions.kept:  # The folder is from a release without versions.
            self.ask(Wanted.CHECKPOINT)
        return ready

    def start_from(self, version: int) -> Ready:
        """Start a worker on a kept version, within `paused`. The present model still answers."""
        return self._started(self._begin._replace(version=version))

    def _started(self, begin: Begin) -> Ready:
        self._folder.tidy()
        with self._lock:
            if self._is_ending.is_set():
                raise RunError("the worker is not wanted")
            worker = self._worker = Worker(self._launch)
        worker.send(begin)
        while not isinstance(message := self._next(worker), Ready):
            if isinstance(message, Settled):
                self.settings = own = message.settings
                recovery.warm_up(own.learner, own.task, bool(own.horizon))
        return message

    def _next(self, worker: Worker) -> Any:
        """The next message that is more than news. A worker that has ended raises its cause."""
        while True:
            try:
                message = worker.receive()
            except (EOFError, OSError):
                raise RunError(f"the worker {self._end_worker()}") from None
            match message:
                case Notice(level, text):
                    (self._notices.warn if level >= logging.WARNING else self._notices.inform)(text)
                case Raised(alarm):
                    alarm_journal.write_down(self._store, alarm)
                    self.n_alarms[alarm["kind"]] += 1
                case Failed(text, is_input, trace):
                    self._end_worker()
                    logging.getLogger("srmtds").debug("%s", trace)
                    raise (InputError if is_input else RunError)(text)
                case _:
                    return message

    def _end_worker(self) -> str:
        with self._lock:
            worker, self._worker = self._worker, None
        return worker.end() if worker else "has ended"

    def resume(self) -> None:
        """Let the worker go on, or start one if there is none."""
        self._is_ending.clear()
        self._thread = threading.Thread(target=self._supervise, name="srmtds-learn", daemon=True)
        self._thread.start()

    def _halt(self) -> None:
        with self._lock:
            self._is_ending.set()
            if self._worker:
                self._worker.interrupt()
        if self._thread:
            self._thread.join()
        self._end_worker()
        self._is_ending.clear()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Within this no worker runs, but for one that is started. A failure ends that one."""
        self._halt()
        try:
            with self._keeping:
                yield
        except BaseException:
            self._end_worker()
            raise
        finally:
            self.resume()

    def stop(self) -> None:
        """Stop once the log is learned and saved."""
        with self._lock:
            self._is_stopping = True
            if self._worker:
                self._worker.send(Order.STOP)
        if self._thread and not self.failure:
            self._thread.join()
        self.close()

    def close(self) -> None:
        """End the worker at once."""
        self._halt()
        self._give_up_asks("the service is stopping")

    def _supervise(self) -> None:
        while not self._is_ending.is_set():
            try:
                if self._worker is None:
                    ready = self._started(self._begin._replace(is_replacement=True))
                    self.take(ready.published)
                    del ready
                self._listen()
                return
            except Exception as error:
                if self._is_ending.is_set():
                    return
                self._note_death(error)
            if self._is_stopping and self.failure:
                return
            self._is_ending.wait(min(0.1 * (2 ** min(self._n_deaths - 1, 20) - 1), _LONGEST_PAUSE))

    def _note_death(self, error: Exception) -> None:
        logging.getLogger("srmtds").debug("learning failed", exc_info=True)
        self._end_worker()
        self._n_deaths, self.n_replaced = self._n_deaths + 1, self.n_replaced + 1
        cause = str(error) or type(error).__name__
        if self._n_deaths < _MOST_DEATHS:
            self._notices.warn(f"learning goes on in a new worker, since {cause}")
            return
        self.failure = f"learning has stopped: {cause}. It is tried again every so often"
        self._notices.warn(self.failure)
        self._give_up_asks(self.failure)

    def _listen(self) -> None:
        """Until the worker has stopped in good order."""
        with self._lock:
            worker = self._worker
            assert worker is not None
            stop = [Order.STOP] * self._is_stopping
            for each in (Done(), *(ask for ask, _ in self._asked.values()), *stop):
                worker.send(each)
        self._note_life()
        while (message := self._next(worker)) is not Order.STOP:
            match message:
                case Published():
                    self.take(message)
                    self._n_deaths, self.failure = 0, None
                case Measured(quality):
                    self.quality = quality
                case Drafted():
                    worker.send(Done(self._try_to_put_in_place(message)))
                case Saving(failure, is_overdue):
                    self.save_failure, self._is_overdue = failure, is_overdue
                    if failure:
                        self._notices.warn(failure)
                case Answer(number, data):
                    with self._lock:
                        _, future = self._asked.pop(number, (None, None))
                    if future and future.set_running_or_notify_cancel():
                        future.set_result((self.serving.version, data))
            del message
        self._end_worker()

    def _note_life(self) -> None:
        """A worker that has started has learned the whole log, so labels are taken again."""
        self.failure, self.save_failure, self._is_overdue = None, None, False
        if not self.backlog.lag:
            self._n_deaths = min(self._n_deaths, 1)

    def take(self, published: Published, is_new: bool = False) -> None:
        """Answer with this model from now on."""
        predictor = published.predictor
        earlier: Answerer | None = getattr(self, "serving", None)
        reader = earlier and earlier.reader
        parts = predictor.schema, published.plan, published.first_rows
        if not reader or any(
            a is not b
            for a, b in zip((reader.schema, reader.plan, reader.first_rows), parts, strict=True)
        ):
            reader = Reader(predictor.schema, published.plan, self.settings, published.first_rows)

        self._store.priority.give_way()
        version = self.versions.number(published.mark, is_new)
        serving = Answerer(version, predictor, reader, published.reference, earlier)
        serving.get_ready(earlier, self._store.priority)
        if not published.awaits_fit:
            self._n_fitted = None
        elif self._n_fitted is None:
            self._n_fitted = earlier.predictor.n_rows if earlier else 0
        self.serving, self.quality, self.position = serving, published.quality, published.position
        self.backlog.advance(published.position)

    def _try_to_put_in_place(self, drafted: Drafted) -> str | None:
        try:
            self._put_in_place(drafted)
        except (Refusal, OSError) as error:
            remove(drafted.path)
            path = self._folder.paths.checkpoint
            return (
                f"cannot write {path}: {explain(error)}"
                if isinstance(error, OSError)
                else str(error)
            )
        return None

    def _put_in_place(self, drafted: Drafted, is_first: bool = False) -> None:
        folder, store, versions = self._folder, self._store, self.versions
        store.sync()  # Or a power cut could leave the log behind the checkpoint.
        folder.replace(drafted.path, folder.paths.checkpoint)
        store.cut("log", drafted.position)
        store.cut("history", _EVERY_RECORD if drafted.n_calls is None else drafted.n_calls)
        with self._keeping:
            if not versions.is_current_kept:
                figures = figures_of(self.quality)
                versions.keep(
                    folder.paths.checkpoint,
                    drafted.position,
                    figures,
                    drafted.has_first_rows,
                    is_first,
                )

    def has_kept(self, position: int) -> bool:
        """Whether a kept version has the log up to here. A rollback moves its version along."""
        versions = self.versions
        is_served = self.position >= position and versions.is_current_kept
        return is_served or any(each.position >= position for each in versions.kept)

    def expire_versions(self) -> None:
        if self._keeping.acquire(blocking=False):
            try:
                self.versions.expire()
            finally:
                self._keeping.release()

    @property
    def n_queued(self) -> int:
        """Accepted rows that the answers do not yet reflect; at least 1 while an entry waits."""
        is_waiting = self.position < self._store.counts.last_entry
        n_unlearned, n_fitted = self.backlog.n_rows, self._n_fitted
        n_unfitted = 0 if n_fitted is None else max(self.serving.predictor.n_rows - n_fitted, 1)
        return max(n_unlearned + n_unfitted, int(is_waiting))

    def refusal(self) -> str | None:
        """Why more rows could not be learned and saved now."""
        if self._is_overdue:
            return self.failure or self.save_failure
        if self.backlog.is_full and not self.failure:
            self._notices.warn("learning has fallen behind, so labels were refused for a while")
            return f"learning is behind by {self.backlog.n_rows:,} rows. Try again in a moment"
        return self.failure

    def see(self, body: bytes) -> None:
        """The body of a request that has just been answered."""
        if worker := self._worker:
            worker.see(body)

    def hurry(self) -> None:
        if (worker := self._worker) and self.position < self._store.counts.last_entry:
            worker.send(Order.HURRY)

    def ask(self, wanted: Wanted, position: int = 0) -> Future[Fetched]:
        """The worker's answer, once it has learned so far. A new worker is asked again."""
        ask, future = Ask(next(self._numbers), wanted, position), Future[Fetched]()
        with self._lock:
            if self.failure:
                raise not_now(self.failure)
            self._asked[ask.number] = ask, future
            if self._worker:
                self._worker.send(ask)
        return future

    def _give_up_asks(self, cause: str) -> None:
        with self._lock:
            asked, self._asked = self._asked, {}
        for _, future in asked.values():
            if future.set_running_or_notify_cancel():
                future.set_exception(not_now(cause))


def figures_of(quality: dict[str, Any]) -> dict[str, Any]:
    """A version's figures. Tables, such as the confusion matrix, are left out."""
    metrics = {k: x for k, x in quality["metrics"].items() if not isinstance(x, list | dict)}
    own = {name: quality[name] for name in ("rows_learned", "rows_scored", "recent")}
    return own | {"metrics": metrics}
