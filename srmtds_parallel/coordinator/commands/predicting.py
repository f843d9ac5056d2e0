"""`predict`: a saved model's answer for each new row, and its reasons."""

import dataclasses
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError, RunError, SourceLostError
from ...model.inspection import check_tree_number
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.inputs import columns_of
from ...streams.kafka.producing import Sink, keys_of
from ...streams.output.predictions import Output, open_predictions
from ...streams.output.tables import check_table_name
from ...streams.rows import Schema
from ...support import KnownNames, is_topic, plural
from ...support.drafts import can_be_drafted
from ...support.layer import InlineBackend
from ..job_control import JobControl, Progress
from ..row_counts import RowCounts
from ..startup.conflicts import check_topics
from ..startup.outputs import (
    check_outputs,
    claimed,
    files_read,
    not_predictions,
    refuse_topic_that_is_read,
)
from .reloading import Reloader
from .saved_model import SavedModel
from .scoring import Scorer


class _Start(NamedTuple):
    model: SavedModel
    offsets: dict[str, Any] | None = None  # Where an earlier model has stopped,
    names_seen: Collection[str] = ()  # and the columns that it had met.


class _Unfinished(Exception):
    """A signal has come, so the output's draft is dropped."""


def _check_output(output: Output, saved: SavedModel) -> None:
    check_tree_number(saved.state, output.tree)
    if output.tree is not None and output.n_reasons:
        raise InputError("--explain explains the vote, so it cannot go with --tree")
    if output.proba or output.threshold is not None:
        saved.settings.task_description.require("proba")
    if output.tree is not None and "quantiles" in saved.settings.explicit:
        raise InputError("--quantiles are those of the vote, so they cannot go with --tree")
    if output.tree is not None and saved.settings.interval is not None:
        raise InputError("--interval is that of the vote, so it cannot go with --tree")


def _loaded(path: str, settings: Settings, output: Output) -> SavedModel:
    _check_output(output, saved := SavedModel.load(path, settings))
    if output.tree is None:
        return saved
    return saved._replace(settings=dataclasses.replace(saved.settings, quantiles=()))


def _tried(saved: SavedModel, output: Output) -> SavedModel:
    """A model that is sure to answer, and at once."""
    model = Pipeline(saved.settings, saved.state.schema, InlineBackend(), Notices(), saved.state)
    Scorer(model, saved.path, output, Notices())
    return saved.with_fits_of(model)


def predict(
    path: str, data: Sequence[str], settings: Settings, output: Output, control: JobControl
) -> None:
    """Write one row for each input row, in order."""
    inputs, notices = files_read(data, settings, path, control.config), control.notices
    check_topics([*data, output.path], settings, notices)
    if is_topic(output.path):
        refuse_topic_that_is_read(output.path, "--output", inputs)
    else:
        check_outputs({"--output": output.path}, inputs)
        check_table_name(output.path)
    reloader, counts = None, RowCounts()
    if is_topic(output.path) and is_topic(data[0]) and not settings.until_end:
        reloader = Reloader(path, lambda: _tried(_loaded(path, settings, output), output), notices)
    start: _Start | None = _Start(_loaded(path, settings, output))
    if is_topic(output.path):
        output = output._replace(sink=Sink(output.path, settings.kafka_config))
    is_file = output.path != "-" and not is_topic(output.path)
    with claimed(output.path) if is_file else nullcontext(), suppress(_Unfinished):
        while start := start and _write(start, data, output, control, counts, reloader):
            notices.inform(f"{path} was replaced, and answers from row {counts.n_used + 1:,} on")


def _write(
    start: _Start,
    data: Sequence[str],
    output: Output,
    control: JobControl,
    counts: RowCounts,
    reloader: Reloader | None,
) -> _Start | None:
    """Write one model's answers. If another takes its place, returns where that starts."""
    saved, notices, writer = start.model, control.notices, None
    with saved.to_predict(data, notices, output.keep) as (model, source), ExitStack() as stack:
        output, topic = output._replace(streams=source.live), source.topic
        is_file = output.path != "-" and not is_topic(output.path)
        is_drafted = is_file and not source.live and can_be_drafted(output.path)
        left = f"{output.path} is {'unchanged' if os.path.exists(output.path) else 'not written'}"
        _check_place(output.path, data, model.schema, saved.settings, notices)
        if topic:
            topic.follow_group(not is_file)
        if topic and start.offsets:
            topic.position.restore(start.offsets)
            source.is_continued, source.names_seen = True, set(start.names_seen)
        scorer = Scorer(model, saved.path, output, notices)
        if saved.settings.scheduler:
            from . import on_cluster  # Only now, since most runs have no use for it.

            on_cluster.check(source, scorer)
            batches = on_cluster.scored(saved, model, source, output, counts)
        else:
            batches = scorer.scored(source, counts, notices)
        try:
            for n_rows, kept, own in stack.enter_context(closing(batches)):
                if n_rows:
                    if writer is None:  # Only now, so that a bad pipe leaves an older file alone.
                        writer = stack.enter_context(
                            open_predictions(output, [*kept], scorer.names)
                        )
                    control.stop.has_work_to_keep = True
                    messages = topic.position.reach(counts.n_used + n_rows) if topic else []
                    if output.sink:
                        ids = next(iter(kept.values()), None)
                        output.sink.keys = keys_of(n_rows, ids, messages, counts.n_used)
                    writer.write(kept.values(), own)
                    counts.n_used += n_rows
                    if topic:
                        topic.answered()
                control.on_progress(Progress("predicting", counts.n_used, source.share_read))
                if control.stop.signal:
                    break
                if topic and reloader and (new := reloader.new_model(source.names_seen)):
                    return _Start(new, topic.state(counts.n_used), source.names_seen)
        except (InputError, SourceLostError) as error:
            if not counts.n_used or output.path == "-" or (topic and isinstance(error, RunError)):
                raise
            has_part = f"{output.path} has only the {plural(counts.n_used, 'row')} before"
            raise type(error)(f"{error}. {left if is_drafted else has_part}") from None
        if control.stop.signal and is_drafted:
            notices.inform(f"stopped after {plural(counts.n_used, 'row')}, so {left}")
            raise _Unfinished
        if writer is None:
            stack.enter_context(open_predictions(output, list(output.keep), scorer.names))
        counts.warn(source.name, notices)
    return None


def _holds_data(path: str, schema: Schema, settings: Settings) -> bool:
    """Whether it has most of the model's attributes, read plainly or as this run's input is."""
    plain = KnownNames(columns_of(path, Settings(header=True)))
    if "prediction" in plain:
        return False
    as_input = columns_of(path, settings, schema)
    # Any line of text would pass for one column without a header.
    for names in (plain, KnownNames(as_input if len(as_input) > 1 else [])):
        n_found = sum(names.find(attribute.name) is not None for attribute in schema.attributes)
        if 2 * n_found > len(schema.attributes):
            return True
    return False


def _check_place(
    path: str, data: Sequence[str], schema: Schema, settings: Settings, notices: Notices
) -> None:
    """Refuse to overwrite data: an `-o` that lacks its own name takes that of the data."""
    if path == "-" or is_topic(path):
        return
    if os.path.isfile(path) and _holds_data(path, schema, settings):
        raise InputError(not_predictions("--output", path))
    for folder in filter(os.path.isdir, data):
        if Path(path).resolve().is_relative_to(Path(folder).resolve()):
            notices.warn(f"{path} is inside {folder}, so the next run will read it as data")
