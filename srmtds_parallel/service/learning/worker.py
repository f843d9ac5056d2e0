"""The worker: it learns the log, and publishes a frozen model after each change.

It changes nothing in the state folder but its drafts. So it may die at any moment, and another then
starts from the checkpoint. A fit is made a little at a time, so no label waits for one.
"""

import collections
import contextlib
import importlib
import os
import queue
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from ..._compile import fallback_warning
from ...coordinator.startup.machine import keep_freed_memory
from ...errors import InputError, RunError
from ...model import warming
from ...notices import Notices, UnkeptNotices
from ..refusal import Refusal
from ..requests import bodies
from ..settings import MAX_CELLS, MAX_UNWATCHED_BYTES
from ..storage.alarm_journal import AlarmJournal
from ..storage.folder import Paths
from ..storage.id_index import parts
from ..storage.log_reader import LogReader
from . import recovery
from .channel import Channel
from .gathering import Gathering
from .messages import (
    Answer,
    Ask,
    Begin,
    Done,
    Failed,
    Measured,
    Notice,
    Order,
    Raised,
    Ready,
    Saving,
    Seen,
    Settled,
    Wanted,
)
from .progress import Progress
from .publishing import Publisher
from .saving import Saver
from .starting import start_of, start_of_version

_ROWS_AT_ONCE = 2000
_POLL_SECONDS = 0.02
_LEARNING_SECONDS, _FITTING_SECONDS = 0.5, 0.1  # At a time.
_NICENESS = 10  # Requests get the processor first.


class _Inbox:
    """A thread takes the messages at once, so that the service never waits for the worker."""

    def __init__(self, channel: Channel, on_end: Callable[[], object]) -> None:
        self._messages, self._replies = queue.SimpleQueue[Any](), queue.SimpleQueue[Any]()
        self.seen, self._n_seen_bytes = collections.deque[bytes](), 0
        threading.Thread(target=self._receive, args=[channel, on_end], daemon=True).start()

    def _receive(self, channel: Channel, on_end: Callable[[], object]) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                if isinstance(message := channel.receive(), Seen):
                    self._n_seen_bytes = self._n_seen_bytes if self.seen else 0
                    if self._n_seen_bytes < MAX_UNWATCHED_BYTES:
                        self._n_seen_bytes += sum(map(len, message.bodies))
                        self.seen += message.bodies
                else:
                    (self._replies if isinstance(message, Done | Begin) else self._messages).put(
                        message
                    )
        on_end()
        self._messages.put(None)
        self._replies.put(None)

    def reply(self) -> Any:
        if (message := self._replies.get()) is None:
            raise EOFError
        return message

    def messages(self, seconds: float) -> list[Ask | Order]:
        """All that have come, after waiting so long for the first."""
        found = list[Any]()
        with contextlib.suppress(queue.Empty):
            while True:
                found.append(self._messages.get(timeout=0 if found else max(seconds, 0)))
        if None in found:
            raise EOFError
        return found


class _Worker:
    def __init__(
        self, channel: Channel, inbox: _Inbox, log: LogReader, progress: Progress, paths: Paths
    ) -> None:
        self._channel, self._inbox, self._log, self._progress = channel, inbox, log, progress
        self._publisher, self._saver = Publisher(progress), Saver(progress, paths)
        self._asks, self._is_stopping, self._is_behind = list[Ask](), False, False
        self._gathering, self._publishing_seconds = Gathering(), 0.0
        self._is_gathering = False

    def begin(self, begin: Begin, is_changed: bool) -> None:
        progress, start, saver = self._progress, self._progress.start, self._saver
        progress.trainer.fit_at_once(progress.trainer.pipeline.options())
        drafted, is_new = None, not start.saved
        is_needed = not begin.is_replacement and (is_new or is_changed or begin.version is not None)
        if is_needed:
            drafted = saver.draft()
        published, lasting = self._publisher.published()
        tracker = None if begin.is_replacement else start.tracker
        own = progress.ingest.first, tracker, start.drops_history, progress.tracked, start.origin
        self._channel.send(Ready(published, drafted, is_new, is_changed, *own), lasting)
        del published
        self._inbox.reply()
        if is_needed:
            saver.note_outcome(None)
        elif progress.checkpoints_owed:
            saver.note_version()

    def run(self) -> None:
        trainer = self._progress.trainer
        while True:
            is_busy = self._is_behind or trainer.awaits_fit or self._is_stopping
            self._take_messages(0 if is_busy else _POLL_SECONDS)
            self._watch_seen()
            self._learn()
            if self._is_stopping and not self._is_behind:
                break
            if trainer.awaits_fit and trainer.go_on_fitting(_FITTING_SECONDS):
                self._publish()
            self._answer()
        self._answer()
        if self._saver.is_unsaved or self._progress.checkpoints_owed:
            self._save()

    def _take_messages(self, seconds: float) -> None:
        for message in self._inbox.messages(seconds):
            if isinstance(message, Ask):
                self._asks.append(message)
            self._is_stopping |= message is Order.STOP
            if not isinstance(message, Ask) or message.position:
                self._gathering.end()

    def _watch_seen(self) -> None:
        seen, quality, reader = (
            self._inbox.seen,
            self._progress.quality,
            self._progress.ingest.reader,
        )
        if not seen:
            return
        self._gathering.note_answers()
        n_alarms = quality.n_alarms
        rows = [row for _ in range(len(seen)) for row in bodies.rows_in(seen.popleft())]
        for part in parts(rows, min(_ROWS_AT_ONCE, MAX_CELLS // max(len(reader.plan.kinds), 1))):
            with contextlib.suppress(InputError, Refusal):  # Together they may be past a limit.
                quality.watch([(reader.to_predict(list(part), Notices(), False), reader.schema)])
        self._saver.is_unsaved = True
        if quality.n_alarms > n_alarms:
            self._channel.send(Measured(quality.report()))

    def _learn(self) -> None:
        progress = self._progress
        self._is_gathering = not (self._gathering.is_over or self._is_behind or self._is_stopping)
        if self._is_gathering:
            return
        position, until = progress.position, time.monotonic() + _LEARNING_SECONDS
        self._learn_batch()
        while self._is_behind and progress.checkpoints_owed < 1 and time.monotonic() < until:
            self._learn_batch()
        if progress.position > position:
            self._publish()
            self._gathering.begin(self._publishing_seconds)

    def _learn_batch(self) -> None:
        progress = self._progress
        entries = self._log.entries_after(progress.position, _ROWS_AT_ONCE)
        while progress.track(self._log, entries[-1].number if entries else progress.position):
            if not (entries or self._asks or self._is_stopping):
                break
        self._is_behind = sum(max(len(each.entry.rows), 1) for each in entries) >= _ROWS_AT_ONCE
        if entries:
            progress.learn(entries)

    def _publish(self) -> None:
        published, started = self._publisher.published(), time.thread_time()
        self._channel.send(*published)
        self._publishing_seconds = time.thread_time() - started
        self._saver.note_version()

    def _answer(self) -> None:
        """Write any checkpoint that is due, and answer those who wait for this position."""
        due = [each for each in self._asks if each.position <= self._progress.position]
        self._asks = [each for each in self._asks if each not in due]
        wanted, files = {each.wanted for each in due}, {}
        if Wanted.MODEL_FILE in wanted:
            awaited_fit = self._progress.trainer.awaits_fit
            files[Wanted.MODEL_FILE] = self._publisher.model_file()
            if awaited_fit:
                self._publish()
        if Wanted.FROZEN_FILE in wanted:
            files[Wanted.FROZEN_FILE] = self._publisher.frozen_file()
        if self._saver.is_due(Wanted.CHECKPOINT in wanted, self._is_gathering):
            self._save()
        for each in due:
            self._channel.send(Answer(each.number, files.get(each.wanted)))

    def _save(self) -> None:
        try:
            self._channel.send(self._saver.draft())
            failure = self._inbox.reply().failure
        except RunError as error:
            failure = str(error)
        self._saver.note_outcome(failure)
        self._channel.send(Saving(failure, self._saver.is_overdue))


def _work(channel: Channel, inbox: _Inbox) -> None:
    begin: Begin = inbox.reply()
    for module in begin.modules:
        importlib.import_module(module)
    notices = UnkeptNotices(lambda level, text: channel.send(Notice(level, text)))
    at_start = Notices() if begin.is_replacement else notices
    paths = Paths(begin.limits.state)
    with contextlib.closing(LogReader(paths.store)) as log:
        if begin.version is None:
            start = start_of(paths, log.last_entry > 0, begin.given, at_start)
        else:
            start = start_of_version(paths, begin.version, begin.given)
        kernels = start.settings.learner, start.settings.task, bool(start.settings.horizon)
        if not warming.is_compiled(start.settings):
            notices.inform(warming.notice_of_compiling(start.settings))
            recovery.warm_up(*kernels)
        channel.send(Settled(start.settings))
        recovery.warm_up(*kernels)
        if warning := fallback_warning():
            notices.warn(warning)
        journal = AlarmJournal(log.alarms(), lambda alarm: channel.send(Raised(alarm)))
        recover = recovery.recovered if begin.version is None else recovery.restored
        worker = _Worker(
            channel, inbox, log, recover(start, log, begin.limits, notices, journal), paths
        )
        is_changed = start.earlier is not None
        del start
        worker.begin(begin, is_changed)
        worker.run()


def work(own: socket.socket, on_end: Callable[[], object]) -> None:
    """Work until told to stop. `on_end` is called at once if the service goes away."""
    channel = Channel(own)
    try:
        _work(channel, _Inbox(channel, on_end))
        channel.send(Order.STOP)
    except Exception as error:
        is_expected = isinstance(error, InputError | RunError | Refusal)
        text = str(error) if is_expected else f"an unexpected {type(error).__name__}: {error}"
        with contextlib.suppress(OSError):
            channel.send(Failed(text, isinstance(error, InputError), traceback.format_exc()))
    finally:
        channel.shut()
        channel.close()


def main() -> None:
    keep_freed_memory()
    os.nice(_NICENESS)
    work(socket.socket(fileno=int(sys.argv[1])), lambda: os._exit(0))
    os._exit(0)
