"""Testing trained pipelines on labelled rows."""

import contextlib
import time
from collections.abc import Iterable, Iterator

from ..evaluation.evaluator import Scorer
from ..evaluation.tested_rows import TestedRows
from ..model.pipeline import Pipeline
from ..settings import Settings
from ..streams.rows import Batch, Block
from ..streams.source import Source
from ..tasks.base import task_of
from .job_control import JobControl, Progress
from .row_counts import RowCounts
from .startup.outputs import as_file

_BATCH_VALUES = 1_000_000  # Held-out rows come in small blocks, and leaves answer many rows faster.


@contextlib.contextmanager
def tested_rows(settings: Settings) -> Iterator[TestedRows | None]:
    """None unless --predictions wants them."""
    with contextlib.ExitStack() as stack:
        yield (
            stack.enter_context(contextlib.closing(TestedRows())) if settings.predictions else None
        )


def write_tested(scorer: Scorer, settings: Settings) -> None:
    if settings.predictions:
        scorer.write_tested(as_file(settings.predictions))


def labelled_blocks(source: Source, counts: RowCounts) -> Iterator[Block]:
    for block in source.blocks():
        yield counts.usable(block)


def score(
    pipelines: list[Pipeline],
    blocks: Iterable[Block],
    control: JobControl,
    tested: TestedRows | None = None,
    grace: float = 3,
) -> list[Scorer]:
    """The pipelines share a schema. After a signal, testing may take `grace` seconds more."""
    started, schema = time.monotonic(), pipelines[0].schema
    scorers = [
        task_of(each.settings).scorer(schema, each.settings, control.notices, tested)
        for each in pipelines
    ]
    waiting: list[list[Batch]] = [[] for _ in pipelines]

    def ask() -> None:
        for pipeline, scorer, batches in zip(pipelines, scorers, waiting, strict=True):
            if batches:
                pipeline.test(Batch.joined(batches, len(schema.attributes)), scorer.add)
            batches.clear()
            pipeline.ensemble.pool.poll()

    with overlapping(pipelines):
        for block in blocks:
            if control.stop.is_overdue(started, grace):
                control.notices.warn("testing was cut short by the signal")
                break
            for scorer, batches in zip(scorers, waiting, strict=True) if len(block) else []:
                batches.append(scorer.encode(block))
            if not len(block) or sum(batch.values.size for batch in waiting[0]) >= _BATCH_VALUES:
                ask()
            control.on_progress(Progress("testing", scorers[0].n_rows))
        ask()
    scorers[0].warn_of_labels()
    return scorers


@contextlib.contextmanager
def overlapping(pipelines: list[Pipeline]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for pipeline in pipelines:
            stack.enter_context(pipeline.overlapping())
        yield
