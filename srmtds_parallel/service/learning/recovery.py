"""From a state folder to a running model: the checkpoint, and then the log after it."""

import contextlib
import functools

from ...encoders import encoder
from ...model import correcting, event_warming, file, warming
from ...model.contexts import packed_contexts
from ...model.explaining import Explainer
from ...model.history.tracker import Tracker
from ...notices import Notices
from ...settings import Settings
from ...streams.columns import IGNORED
from ...support import likeliest, listing, quoted
from ..requests.reading import Entry, Reader, first_plan, stated_kinds
from ..settings import ServiceSettings
from ..storage.alarm_journal import AlarmJournal
from ..storage.folder import Paths
from ..storage.log_reader import Logged, LogReader
from ..tracking import Tracking
from .progress import Progress
from .starting import Start, start_of

_ROWS_AT_ONCE = 5000


def recovered(
    start: Start, log: LogReader, limits: ServiceSettings, notices: Notices, journal: AlarmJournal
) -> Progress:
    """The model after the whole log, under the start's settings."""
    paths, last_entry = Paths(limits.state), log.last_entry
    then = start._replace(settings=start.earlier or start.settings)
    then = then if start.saved else _corrected(then, notices)
    with file.blamed_on(paths.checkpoint) if start.saved else contextlib.nullcontext():
        progress = Progress(then, limits, notices, journal)
    if start.schema.columns and (start.earlier or not start.saved):
        _warn_of_unknown(start, notices)
    with progress.quality.replaying():
        while progress.position < last_entry:
            with file.blamed_on(f"the log in {paths.folder}"):
                entries = log.entries_after(progress.position, _ROWS_AT_ONCE)
            if not entries:
                break
            _track(progress, log, entries[-1].number, start, paths)
            progress.learn(entries)
    if not last_entry <= progress.position <= log.last_entry:
        raise paths.damaged(f"the checkpoint and the log in {paths.folder} are of different times")
    _track(progress, log, progress.position, start, paths)
    if not start.earlier:
        return progress
    now = _corrected(start._replace(model=progress.trainer.pipeline.state()), notices)
    progress.quality.take_schema(now.schema)
    return Progress(now._replace(saved=progress.state()), limits, notices, journal)


def _track(progress: Progress, log: LogReader, position: int, start: Start, paths: Paths) -> None:
    with file.blamed_on(f"the history in {paths.folder}"):
        while not start.drops_history and progress.track(log, position):
            pass


def restored(
    start: Start, log: LogReader, limits: ServiceSettings, notices: Notices, journal: AlarmJournal
) -> Progress:
    """A kept version, which skips the log. Its history has all events, but no later label.

    The service takes no label meanwhile.
    """
    paths, position = Paths(limits.state), log.last_entry
    start = start._replace(tracker=_tracker_for(start, log, paths, position))
    start = start._replace(saved=start.saved | {"position": position})
    return Progress(_corrected(start, notices), limits, notices, journal)


def _tracker_for(start: Start, log: LogReader, paths: Paths, position: int) -> Tracker | None:
    now = start_of(paths, True, start.settings.explicit_values(), Notices())
    if (tracker := now.tracker) is None:
        return None
    plan = first_plan(now.schema, now.settings)
    tracking = Tracking(tracker, Reader(now.schema, plan, now.settings, None), Notices())
    while records := log.history_records(tracker.n_calls, position):
        tracking.replay(records)
    tracker.take_labels_of(start.tracker, plan)
    return tracker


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


@functools.cache
def warm_up(learner: str, task: str, is_forecast: bool) -> None:
    """Take a few made-up rows through a model of its own, so that no request waits for a kernel."""
    kinds = {"target": "y", "text": "t", "hashed": "h", "datetime": "d"}
    settings = Settings.of(kinds | {"learner": learner, "task": task})
    warming.warm_up_model(settings)
    encoder.warm_up()
    journal = AlarmJournal([], lambda _: None)
    progress = Progress(Start(settings, None, {}, None), ServiceSettings(""), Notices(), journal)
    rows = [{"x": x, "c": "a", "t": "a b", "h": x, "d": "2024-01-01"} for x in range(4)]
    progress.learn([Logged(1, Entry(rows, [0, 1, 0, 1], [None] * 4, len(rows[0])), False, 0)])
    pipeline, batch = (
        progress.trainer.pipeline,
        progress.ingest.reader.to_predict(rows[:1], Notices()),
    )
    predictor = pipeline.freeze(pipeline.options(), keeps_context=True)
    contexts = packed_contexts(predictor.context_of(batch), predictor)
    Explainer(predictor, pipeline.reference(), "the model", None).explain(batch, 0)
    progress.learn([Logged(2, Entry(rows[:1], [0], [*contexts], 0), False, 0)])
    event_warming.warm_up_labels(settings)
    if settings.description.reads_events:
        event_warming.warm_up_history()
    if is_forecast:
        event_warming.warm_up_series()
    progress.quality.report()
