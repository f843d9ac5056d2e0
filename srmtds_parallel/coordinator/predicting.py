"""Using a saved model on new rows: `predict` and `evaluate`."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._names import KnownNames, plural
from .._types import Array
from ..combiners.regression.stacker import as_numbers
from ..errors import InputError
from ..evaluation.tasks import new_scorer
from ..model import file, state
from ..model.ensemble import Ensemble
from ..model.inspection import check_tree_number
from ..notices import Notices
from ..settings import Settings
from ..streams.inputs import columns_of
from ..streams.output.number_predictions import NumberWriter, open_numbers
from ..streams.output.predictions import Output, PredictionWriter, open_predictions
from ..streams.output.tables import check_table_name
from ..streams.rows.batch import Batch
from ..streams.rows.schema import Schema
from ..streams.source import Purpose, Source
from . import results
from .conflicts import check_task
from .job_control import JobControl
from .launcher import WorkerLauncher
from .origin import with_models_settings
from .outputs import check_outputs, files_read
from .progress import Progress
from .row_counts import RowCounts
from .testing import labelled_blocks, score, tested_rows, write_tested


@contextlib.contextmanager
def _opened(
    path: str, data: Sequence[str], settings: Settings, notices: Notices, output: Output | None
) -> Iterator[tuple[Ensemble, Source]]:
    """The model, and its rows: to predict if there is an `output`, and otherwise to test on."""
    body = file.read(path)
    settings, model = with_models_settings(settings, body, path), state.decode(body, path)
    check_tree_number(model, output.tree if output else None)
    check_task(settings)
    if output and settings.is_regression:
        _check_output_of_numbers(output, settings)
    if not model.layout.n_classes:
        raise InputError(f"{path} has not learned any rows")
    purpose, keep = (Purpose.PREDICT, output.keep) if output else (Purpose.TEST, ())
    with WorkerLauncher(settings, notices, prefer_threads=True) as launcher:
        n_threads = launcher.settings.read_threads or 1
        source = Source(data, settings, notices, n_threads, purpose, model.schema, keep=keep)
        backend = launcher.backend()
        yield Ensemble(launcher.settings, model.schema, backend, notices, model), source


def _check_output_of_numbers(output: Output, settings: Settings) -> None:
    if output.proba:
        raise InputError("a model for regression has no probabilities; --interval 0.9 gives bounds")
    if output.tree is not None and settings.interval is not None:
        raise InputError("--interval is that of the vote, so it cannot go with --tree")


def _open_writer(
    output: Output, ensemble: Ensemble, kept: list[str]
) -> contextlib.AbstractContextManager[PredictionWriter | NumberWriter]:
    if ensemble.settings.is_regression:
        return open_numbers(output, ensemble.settings.interval is not None, kept)
    return open_predictions(output, ensemble.schema, kept)


def _answers(ensemble: Ensemble, batch: Batch, member: int | None) -> Array:
    answers = ensemble.votes(batch, member)
    is_members_number = member is not None and ensemble.settings.is_regression
    return as_numbers(answers)[:, None] if is_members_number else answers


def evaluate(
    path: str,
    data: Sequence[str],
    settings: Settings,
    control: JobControl,
    config: str | None = None,
) -> dict[str, Any]:
    started, counts, stop, notices = time.perf_counter(), RowCounts(), control.stop, control.notices
    if settings.predictions is not None:
        check_outputs(
            {"--predictions": settings.predictions}, files_read(data, settings, path, config)
        )
    with (
        _opened(path, data, settings, notices, None) as (ensemble, source),
        tested_rows(settings) as tested,
    ):
        new_scorer(ensemble.schema, ensemble.settings, notices).check_positive()
        stop.has_work_to_keep = True
        [scorer] = score([ensemble], labelled_blocks(source, counts), control, tested, grace=0)
        counts.warn(source.name, notices)
        if not scorer.n_rows and not stop.signal:
            raise InputError(f"{source.name} has no labelled rows to test on")
        ensemble.warn_of_vote()
        write_tested(scorer, settings)
        return results.report(ensemble, scorer, notices) | {
            "rows": {"train": 0, "test": scorer.n_rows, "skipped": counts.n_skipped},
            "interrupted": stop.signal is not None,
            "read_seconds": source.seconds,
            "warnings": notices.warnings,
            "wall_seconds": time.perf_counter() - started,
        }


def predict(
    path: str,
    data: Sequence[str],
    settings: Settings,
    output: Output,
    control: JobControl,
    config: str | None = None,
) -> None:
    """Write one row for each input row, in order. `config` is the file of the settings."""
    check_table_name(output.path)
    check_outputs({"--output": output.path}, files_read(data, settings, path, config))
    counts, notices = RowCounts(), control.notices
    with (
        _opened(path, data, settings, notices, output) as (ensemble, source),
        contextlib.ExitStack() as stack,
    ):
        _check_place(output.path, data, ensemble.schema, settings, notices)
        ensemble.warn_of_vote()
        schema, writer = ensemble.schema, None
        try:
            for block in stack.enter_context(contextlib.closing(source.blocks())):
                if len(block):
                    if writer is None:  # Only now, so that bad input leaves an older file alone.
                        writer = stack.enter_context(_open_writer(output, ensemble, [*block.kept]))
                    control.stop.has_work_to_keep = True
                    counts.note_bad(block)
                    batch = schema.encode(block, notices)
                    writer.write(block, _answers(ensemble, batch, output.tree))
                    counts.n_used += len(block)
                control.on_progress(Progress("predicting", counts.n_used, source.share_read))
                if control.stop.signal:
                    break
        except InputError as error:
            if not counts.n_used or output.path == "-":
                raise
            rows = plural(counts.n_used, "row")
            raise InputError(f"{error}. {output.path} has only the {rows} before") from None
        if writer is None:
            stack.enter_context(_open_writer(output, ensemble, list(output.keep)))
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
    """After `-o` without its own name comes that of some data, which has the model's columns."""
    if path == "-":
        return
    if os.path.isfile(path) and _holds_data(path, schema, settings):
        raise InputError(
            f"--output: {path} is data, not predictions; choose another name, or delete it"
        )
    for folder in filter(os.path.isdir, data):
        if Path(path).resolve().is_relative_to(Path(folder).resolve()):
            notices.warn(f"{path} is inside {folder}, so the next run will read it as data")
