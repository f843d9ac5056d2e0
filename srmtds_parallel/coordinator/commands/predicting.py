"""`predict`: a saved model's answer for each new row, and its reasons."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path

from ..._compile import fallback_warning
from ...errors import InputError
from ...model.cautions import warn_of_vote
from ...model.explaining import Explainer
from ...model.inspection import check_tree_number
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.inputs import columns_of
from ...streams.kafka.address import Address
from ...streams.kafka.producing import Sink, keys_of
from ...streams.output.predictions import Output, open_predictions
from ...streams.output.tables import check_table_name
from ...streams.rows import ParsedBatch, Schema
from ...support import KnownNames, is_topic, plural
from ...support.drafts import can_be_drafted
from ...tasks.base import task_of
from ..asking import with_answers
from ..job_control import JobControl, Progress
from ..row_counts import RowCounts
from ..startup.conflicts import check_topics
from ..startup.outputs import check_outputs, claimed, files_read, not_predictions
from .saved_model import SavedModel

_EXPLAINED_AT_ONCE = 500  # Rows. Progress and Ctrl-C wait for so many.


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


def _explainer(model: Pipeline, path: str) -> Explainer:
    predictor = model.freeze(model.options().without_bounds())
    return Explainer(predictor, model.reference(), path, model.tracker)


def _in_parts(batches: Iterable[ParsedBatch]) -> Iterator[ParsedBatch]:
    """A live source's empty batches are passed on, so that a signal is noticed."""
    for parsed in batches:
        yield from parsed.split_at_multiples(_EXPLAINED_AT_ONCE, 0) if len(parsed) else [parsed]


def predict(
    path: str, data: Sequence[str], settings: Settings, output: Output, control: JobControl
) -> None:
    """Write one row for each input row, in order."""
    inputs, notices = files_read(data, settings, path, control.config), control.notices
    check_topics([*data, output.path], settings, notices)
    if not is_topic(output.path):
        check_table_name(output.path)
        check_outputs({"--output": output.path}, inputs)
    elif str(Address.of(output.path)) in inputs:
        raise InputError("the answers cannot go to the topic that is read; name another --output")
    counts, saved = RowCounts(), SavedModel.load(path, settings)
    _check_output(output, saved)
    if output.tree is not None:
        saved = saved._replace(settings=dataclasses.replace(saved.settings, quantiles=()))
    if is_topic(output.path):
        output = output._replace(sink=Sink(output.path, settings.kafka_config))
    is_file = output.path != "-" and not is_topic(output.path)
    with (
        claimed(output.path) if is_file else nullcontext(),
        suppress(_Unfinished),
        saved.to_predict(data, notices, output.keep) as (model, source),
        ExitStack() as stack,
    ):
        output = output._replace(streams=source.live)
        is_drafted = is_file and not source.live and can_be_drafted(output.path)
        left = f"{output.path} is {'unchanged' if os.path.exists(output.path) else 'not written'}"
        _check_place(output.path, data, model.schema, settings, notices)
        if source.topic:
            source.topic.follow_group(output.path == "-" or is_topic(output.path))
        output = output._replace(n_reasons=min(output.n_reasons, len(model.schema.attributes)))
        predictor = model.freeze(model.options()._replace(member=output.tree))
        own, writer = task_of(model.settings).columns(model, output, notices), None
        explainer = _explainer(model, path) if output.n_reasons else None
        rows = stack.enter_context(closing(source.batches()))
        batches = with_answers(rows, model.tracker, source, notices)
        try:
            for parsed in _in_parts(batches) if output.n_reasons else batches:
                if len(parsed):
                    if writer is None:  # Only now, so that a bad pipe leaves an older file alone.
                        writer = stack.enter_context(open_predictions(output, [*parsed.kept], own))
                    control.stop.has_work_to_keep = True
                    counts.note_bad(parsed)
                    topic, n_rows = source.topic, counts.n_used + len(parsed)
                    messages = topic.position.reach(n_rows) if topic else []
                    if output.sink:
                        output.sink.keys = keys_of(parsed, messages, counts.n_used)
                    batch = model.schema.encode(parsed, notices)
                    warn_of_vote(model, n_ahead=n_rows)
                    predictions = predictor.predict(batch, counts.n_used)
                    reasons = None
                    if explainer:
                        found = explainer.explain(batch, own.explained(predictions), counts.n_used)
                        reasons = found.reasons(output.n_reasons)
                    writer.write(parsed, predictions, reasons)
                    if warning := fallback_warning():  # Now, since the input may never end.
                        notices.warn(warning)
                    counts.n_used = n_rows
                    if topic:
                        topic.answered()
                control.on_progress(Progress("predicting", counts.n_used, source.share_read))
                if control.stop.signal:
                    break
        except InputError as error:
            if not counts.n_used or output.path == "-":
                raise
            has_part = f"{output.path} has only the {plural(counts.n_used, 'row')} before"
            raise InputError(f"{error}. {left if is_drafted else has_part}") from None
        if control.stop.signal and is_drafted:
            notices.inform(f"stopped after {plural(counts.n_used, 'row')}, so {left}")
            raise _Unfinished
        if writer is None:
            stack.enter_context(open_predictions(output, list(output.keep), own))
        counts.warn(source.name, notices)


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
