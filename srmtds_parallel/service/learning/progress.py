"""The worker's progress through the log: the model, its history and its metrics at one position."""

from typing import Any

from ...model.history.carrying import is_tainted
from ...notices import Notices
from ..requests.ingest import Ingest, Sizes
from ..requests.reading import Reader, first_plan
from ..settings import ServiceSettings
from ..storage.alarm_journal import AlarmJournal
from ..storage.log_reader import Logged, LogReader
from ..tracking import FORGETTING, Tracking
from .quality import Quality
from .starting import Start
from .trainer import Trainer

# A checkpoint is due after so many rows, entries or bytes of the log, or so many calls or bytes of
# the history's records. That bounds a restart's work.
_CHECKPOINT_ROWS, _CHECKPOINT_ENTRIES, _CHECKPOINT_BYTES = 50_000, 5000, 64 * 2**20
_CHECKPOINT_CALLS, _CHECKPOINT_CALL_BYTES = 20_000, 32 * 2**20


class Progress:
    def __init__(
        self, start: Start, limits: ServiceSettings, notices: Notices, journal: AlarmJournal
    ) -> None:
        (settings, model, saved, *_), schema = start, start.schema
        self.start, self.position = start, int(saved.get("position", 0))
        self.trainer = trainer = Trainer(settings, model, notices, start.tracker)
        plan = first_plan(schema, settings)
        first = Sizes.of(schema, plan) if trainer.n_rows else None
        if saved:
            first = saved["first_sizes"] and Sizes(*map(int, saved["first_sizes"]))
        self.quality = Quality(
            schema, trainer.n_rows, settings, notices, journal, saved.get("quality")
        )
        reader = Reader(schema, plan, settings, trainer.pipeline.first_rows)
        self.ingest = Ingest(reader, settings, limits, first)
        # The history reads rows by its own kinds, so its reader need not follow the model's.
        self.tracked = schema, plan
        self._tracking = Tracking(start.tracker, Reader(schema, plan, settings, None), Notices())
        self.checkpoints_owed = 0.0

    def state(self) -> dict[str, Any]:
        """What a checkpoint has besides the model."""
        own = {"first_sizes": self.ingest.first, "quality": self.quality.state()}
        return {"position": self.position} | own

    def track(self, log: LogReader, position: int) -> bool:
        """Take some of the history's records, up to a position. Returns whether there were any."""
        if self._tracking.tracker is None:
            return False
        records = log.history_records(self._tracking.n_calls, position)
        self._tracking.replay(records)
        for _, record in records:
            share = max(1 / _CHECKPOINT_CALLS, len(record) / _CHECKPOINT_CALL_BYTES)
            self.checkpoints_owed += 1 if record == FORGETTING else share
        return bool(records)

    def learn(self, entries: list[Logged]) -> None:
        batches = []
        for _, entry, settles_kinds, n_bytes in entries:
            if entry.rows:
                batch, reader = self.ingest.prepare(entry, False, Notices())
                self.ingest.accept(reader)
                if self.start.settings.horizon and any(map(is_tainted, entry.contexts)):
                    # A forecast's features hold nothing past a row's cutoff, so it is not too late.
                    fresh = self._tracking.ask(entry.rows, Notices(), refuses=False)
                    batch = batch._replace(batch=batch.batch._replace(history=fresh))
                batches.append(batch)
            elif not settles_kinds:  # It stands for labels whose rows are not yet due.
                self.trainer.pipeline.ensemble.voting.choice.note_label()
            if settles_kinds:
                self.ingest.forget_first_rows()
            shares = len(entry.rows) / _CHECKPOINT_ROWS, n_bytes / _CHECKPOINT_BYTES
            self.checkpoints_owed += max(*shares, 1 / _CHECKPOINT_ENTRIES, settles_kinds)
        if batches:
            learned = self.trainer.learn(batches)
            self.quality.add(batches[-1].schema, self.trainer.n_rows, learned)
        self.trainer.pipeline.first_rows = self.ingest.reader.first_rows
        self.position = entries[-1].number
