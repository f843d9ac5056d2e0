"""From a state folder to a running model: the checkpoint, and then the log after it."""

import contextlib
import functools
from typing import Any, NamedTuple

from .._compile import fallback_warning
from ..encoders import encoder
from ..errors import RunError
from ..model import correcting, file, state, warming
from ..model.contexts import packed_contexts
from ..notices import Notices
from ..settings import Settings
from ..streams.columns import IGNORED, Plan
from ..streams.rows import Schema
from ..support import likeliest, listing, quoted
from .learning import Learning
from .priority import Priority
from .quality import Quality
from .refusal import Refusal
from .replica import Replica
from .requests.ingest import Ingest, Sizes, TrainingBatch
from .requests.reading import Entry, Reader, first_plan, stated_kinds
from .settings import ServiceSettings
from .storage import packing
from .storage.alarm_journal import AlarmJournal
from .storage.folder import Folder, Start
from .tracking import Tracking

_ROWS_AT_ONCE = 5000


class ServiceParts(NamedTuple):
    ingest: Ingest
    replica: Replica
    quality: Quality

    @staticmethod
    def of(
        start: Start, plan: Plan, limits: ServiceSettings, notices: Notices, journal: AlarmJournal
    ) -> "ServiceParts":
        (settings, model, saved, *_), schema = start, start.schema
        replica = Replica(settings, model, plan, notices, start.tracker)
        first = Sizes.of(schema, plan) if replica.n_rows else None
        if saved:
            first = saved["first_sizes"] and Sizes(*map(int, saved["first_sizes"]))
        quality = Quality(schema, replica.n_rows, settings, notices, journal, saved.get("quality"))
        ingest = Ingest(
            Reader(schema, plan, settings, replica.reader.first_rows), settings, limits, first
        )
        ingest.first_row_at = saved.get("first_row_at") and float(saved["first_row_at"])
        return ServiceParts(ingest, replica, quality)

    def state(self, position: int) -> dict[str, Any]:
        """What a checkpoint has besides the model."""
        own = {"first_sizes": self.ingest.first, "quality": self.quality.state()}
        return {"position": position, "first_row_at": self.ingest.first_row_at} | own

    def batch(self, entry: Entry) -> TrainingBatch:
        batch, reader = self.ingest.prepare(entry, False, Notices())
        self.ingest.accept(reader)
        return batch

    def learn(self, batches: list[TrainingBatch]) -> None:
        if batches:
            learned = self.replica.learn(batches)
            self.quality.add(batches[-1].schema, self.replica.n_rows, learned)


def recover(
    folder: Folder, start: Start, limits: ServiceSettings, notices: Notices
) -> tuple[Ingest, Quality, Learning, Tracking]:
    def save(model: state.ModelState, position: int) -> None:
        folder.save(model, start, parts.state(position))
        tracking.note_checkpoint()

    if not warming.is_compiled(start.settings):
        notices.inform(warming.notice_of_compiling(start.settings))
    warm_up(start.settings.learner, start.settings.task)
    if start.settings.horizon:
        warming.warm_up_series()
    if warning := fallback_warning():
        notices.warn(warning)
    then = start._replace(settings=start.earlier or start.settings)
    then = then if start.saved else _corrected(then, notices)
    plan, journal = first_plan(then.schema, then.settings), AlarmJournal(folder.store)
    with file.blamed_on(folder.checkpoint) if start.saved else contextlib.nullcontext():
        parts = ServiceParts.of(then, plan, limits, notices, journal)
        saved_at = int(start.saved.get("position", 0))
    if start.schema.columns and (start.earlier or not start.saved):
        _warn_of_unknown(start, notices)
    # The history reads rows by its own kinds, so a reader of its own need not follow the model's.
    tracking = Tracking(start.tracker, Reader(then.schema, plan, then.settings, None), notices)
    with file.blamed_on(f"the history in {folder.path}"):
        tracking.replay(folder.store)
    with parts.quality.replaying():
        position = _replay(folder, parts, saved_at)
    if start.earlier:
        now = _corrected(start._replace(model=parts.replica.pipeline.state()), notices)
        parts.quality.take_schema(now.schema)
        now = now._replace(saved=parts.state(position))
        parts = ServiceParts.of(now, first_plan(now.schema, now.settings), limits, notices, journal)
    if start.earlier or not start.saved:  # A later replay needs these settings.
        save(parts.replica.pipeline.state(), position)
    elif position > saved_at or tracking.checkpoints_owed:
        try:
            save(parts.replica.pipeline.state(), position)
        except (RunError, Refusal) as error:  # The log still has it all.
            notices.warn(str(error))
    priority = Priority(folder.store.lock)
    replica, quality = parts.replica, parts.quality
    learning = Learning(
        replica,
        position,
        quality,
        save,
        limits,
        folder.store.ttl,
        priority,
        notices,
        lambda: tracking.checkpoints_owed,
    )
    return parts.ingest, parts.quality, learning, tracking


def _warn_of_unknown(start: Start, notices: Notices) -> None:
    columns = start.schema.columns
    if absent := [x for x in stated_kinds(start.schema, start.settings) if x not in columns]:
        meant = likeliest(absent[0], columns)
        hint = f". Did you mean {quoted(meant)}?" if meant else ""
        notices.warn(f"flags name {listing(absent)}, which the model does not have yet{hint}")


def _corrected(start: Start, notices: Notices) -> Start:
    """The start with the kinds that its flags name, where the model has others."""
    had, named = start.schema.kinds(), stated_kinds(start.schema, start.settings)
    changed = {name: kind for name, kind in named.items() if had.get(name, kind) != kind}
    if not changed or start.model is None:
        return start
    for name, kind in changed.items():
        then = "" if kind == IGNORED else ", and is learned afresh"
        notices.warn(f"column {quoted(name)} was {had[name]}. From now on it is {kind}{then}")
    return start._replace(model=correcting.with_kinds(start.model, changed))


def _replay(folder: Folder, parts: ServiceParts, position: int) -> int:
    """Learn the log from `position` on. Returns the number of the last entry."""
    batches, n_rows = [], 0
    for number, data in folder.store.entries_after(position):
        if number != position + 1:
            break
        with file.blamed_on(f"the log in {folder.path}"):
            entry = packing.unpack_entry(data)
        batches.append(parts.batch(entry))
        position, n_rows = number, n_rows + len(entry.rows)
        if n_rows >= _ROWS_AT_ONCE:
            parts.learn(batches)
            batches, n_rows = [], 0
    if position != folder.store.counts.last_entry:
        raise folder.damaged(f"the checkpoint and the log in {folder.path} are of different times")
    parts.learn(batches)
    return position


@functools.cache
def warm_up(learner: str, task: str) -> None:
    """Take a few made-up rows through a model of its own, so that no request waits for a kernel."""
    kinds = {"target": "y", "text": "t", "hashed": "h", "datetime": "d"}
    settings = Settings.of(kinds | {"learner": learner, "task": task})
    plan = first_plan(Schema(), settings)
    warming.warm_up_model(settings)
    encoder.warm_up()
    start = Start(settings, None, {}, None)
    parts = ServiceParts.of(start, plan, ServiceSettings(""), Notices(), AlarmJournal())
    rows = [{"x": x, "c": "a", "t": "a b", "h": x, "d": "2024-01-01"} for x in range(4)]
    parts.learn([parts.batch(Entry(rows, [0, 1, 0, 1], [None] * 4, len(rows[0])))])
    batch = parts.replica.reader.to_predict(rows[:1], Notices())
    context = parts.replica.predictor().context_of(batch)
    parts.replica.explainer().explain(batch, 0)
    contexts = packed_contexts(context, parts.replica.predictor())
    parts.learn([parts.batch(Entry(rows[:1], [0], [*contexts], 0))])
    warming.warm_up_labels(settings)
    if settings.description.reads_events:
        warming.warm_up_history()
    parts.quality.report()
