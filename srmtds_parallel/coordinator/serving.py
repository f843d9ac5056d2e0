"""Using a saved model on new rows: `predict` and `evaluate`."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..model import file, saved
from ..model.ensemble import Answers, Ensemble
from ..model.inspection import check_tree_number
from ..settings import Settings
from ..streams.block import Block
from ..streams.predictions import Output, PredictionWriter
from ..streams.schema import Batch
from ..streams.source import Source
from ..streams.writing import open_output
from . import results
from .intake import Intake
from .launch import crew_for
from .machine import usable_cpus
from .notices import collect_warnings
from .origin import refuse_overwriting, with_models_settings
from .progress import OnProgress, Progress
from .stopping import Stop
from .testing import labelled_blocks, score

log = logging.getLogger("srmtds")


@contextlib.contextmanager
def _serving(
    path: str, data: Sequence[str], settings: Settings, tree: int | None = None
) -> Iterator[tuple[Ensemble, Source]]:
    body = file.read(path)
    settings = with_models_settings(settings, body, path)
    model = saved.decode(body, path)
    check_tree_number(model, tree)
    if not model.layout.n_classes:
        raise InputError(f"{path} has not learned any rows")
    # Threads spare a short job the start of worker processes.
    n_threads = min(usable_cpus(), settings.trees) if settings.workers is None else 1
    threads = settings.read_threads or n_threads
    settings = dataclasses.replace(settings, workers=settings.workers or 0, read_threads=threads)
    source = Source(data, settings, threads, model.schema)
    with crew_for(settings) as crew:
        yield Ensemble(crew.settings, model.schema, crew.backend(n_threads), model), source


def evaluate(
    path: str, data: Sequence[str], settings: Settings, stop: Stop, on_progress: OnProgress
) -> dict[str, Any]:
    started, intake = time.perf_counter(), Intake()
    with collect_warnings() as warnings, _serving(path, data, settings) as (ensemble, source):
        stop.has_work_to_keep = True
        scorer = score(ensemble, labelled_blocks(source, intake), stop, on_progress, grace=0)
        intake.warn(source.name)
        if not scorer.n_rows and not stop.signal:
            raise InputError(f"{source.name} has no labelled rows to test on")
        return results.report(ensemble, scorer) | {
            "rows": {"train": 0, "test": scorer.n_rows, "skipped": intake.n_skipped},
            "interrupted": stop.signal is not None,
            "read_seconds": source.seconds,
            "warnings": warnings,
            "wall_seconds": time.perf_counter() - started,
        }


def predict(
    path: str,
    data: Sequence[str],
    settings: Settings,
    output: Output,
    stop: Stop,
    on_progress: OnProgress,
) -> None:
    """Write one row for each input row, in order."""
    refuse_overwriting(output.path, [path, *data])
    intake = Intake()
    with (
        collect_warnings(),
        _serving(path, data, settings, output.tree) as (ensemble, source),
        contextlib.ExitStack() as stack,
    ):
        source.needs_target, source.keep = False, output.keep
        writer = PredictionWriter(output, ensemble.schema.classes.names)
        for block in stack.enter_context(contextlib.closing(source.blocks())):
            if len(block):
                if not writer.is_open:  # Only now, so that bad input leaves an older file alone.
                    writer.open(stack.enter_context(open_output(output.path)), list(block.kept))
                stop.has_work_to_keep = True
                intake.note_bad(block)
                writer.write(block, _probabilities(ensemble, block, output.tree))
                intake.n_used += len(block)
            on_progress(Progress("predicting", intake.n_used, source.share_read))
            if stop.signal:
                break
        if not writer.is_open:
            writer.open(stack.enter_context(open_output(output.path)), list(output.keep))
        intake.warn(source.name)


def _probabilities(ensemble: Ensemble, block: Block, tree: int | None) -> Any:
    parts = []

    def keep(answers: Answers) -> None:
        parts.append(answers.vote if tree is None else answers.trees[tree].copy())

    ensemble.predict(Batch(ensemble.schema.encode(block), block.labels), keep)
    ensemble.pool.drain()
    return np.concatenate(parts)
