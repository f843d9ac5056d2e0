"""Testing trained pipelines on labelled rows."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Iterable, Iterator
from typing import Any

from ..combiners.base import LIVE, SETTLED
from ..evaluation.evaluator import Evaluator
from ..evaluation.tested_rows import TestedRows
from ..model import file
from ..model.ensemble import Predicted
from ..model.fitting import Abandoned
from ..model.history.series.history import SeriesHistory
from ..model.history.tracker import Tracker
from ..model.pipeline import Pipeline
from ..notices import Notices
from ..settings import Settings
from ..streams.columns.targets import target_of
from ..streams.folders import GENERATOR_PREFIX
from ..streams.rows import EncodedBatch, Header, ParsedBatch
from ..streams.rows.sorting import in_order_of_time
from ..streams.source import Source
from ..support import is_topic
from ..tasks.base import task_of
from .asking import rolled_forward, with_answers
from .job_control import JobControl, Progress
from .row_counts import RowCounts
from .startup.outputs import as_file

# Held-out rows come in small batches, and leaves answer many rows faster.
_BATCH_VALUES = 1_000_000
_LONGEST_TRAIL = 10_000
_GRACE = 3.0  # Seconds that fitting, and then testing, may go on after a signal.


def split_of(settings: Settings, header: Header, source: Source, run: dict[str, Any]) -> str | None:
    """How rows are held out, if any are. An endless topic has no latest rows.

    `run` is from the checkpoint that is resumed, if there is one.
    """
    if settings.prequential or settings.test or not settings.test_fraction:
        return None
    if run:
        return str(run.get("split", "random"))
    is_endless = source.topic and not (settings.until_end or settings.max_rows)
    return settings.split or ("time" if header.time and not is_endless else "random")


def needs_sorting(settings: Settings, source: Source) -> bool:
    """A forecast's file is often sorted by series, which its first rows need not show."""
    are_generated = all(file.path.startswith(GENERATOR_PREFIX) for file in source.files)
    return bool(settings.horizon) and not (source.live or source.topic or are_generated)


def leaves_a_trail(settings: Settings) -> bool:
    """Whether a saved regressor is meant for the next rows, as many as labels were late."""
    delay, is_live = settings.label_delay, settings.vote == "live" and not settings.joins_labels
    is_short = isinstance(delay, int) and 0 < delay <= _LONGEST_TRAIL
    return is_live and is_short and target_of(settings).is_numeric


def tests_last_rows(settings: Settings, split: str | None) -> bool:
    """Whether a `FrozenTest` is worth its time. The paper's learners are timed without one."""
    if settings.shuffle or settings.description.is_from_paper or leaves_a_trail(settings):
        return False
    if settings.horizon:  # A frozen copy would soon be beyond it.
        return False
    if settings.prequential:
        return settings.description.reads_events or settings.save is not None
    return split == "random"


@contextlib.contextmanager
def tested_rows(settings: Settings) -> Iterator[TestedRows | None]:
    """A store for the tested rows, if --predictions wants them in a file."""
    with contextlib.ExitStack() as stack:
        is_wanted = settings.predictions and not is_topic(settings.predictions)
        yield stack.enter_context(contextlib.closing(TestedRows())) if is_wanted else None


def write_tested(
    evaluator: Evaluator, tested: TestedRows | None, control: JobControl, is_live: bool
) -> None:
    """The predictions for a part of a file do not replace earlier ones."""
    if tested is None:
        return
    path = as_file(str(evaluator.settings.predictions))
    if control.stop.signal and not is_live and file.start_of(path):
        control.notices.warn(f"the run did not finish, so {path} is unchanged")
    else:
        evaluator.write_tested(path, tested)


def labelled_batches(
    source: Source, counts: RowCounts, tracker: Tracker | None, notices: Notices
) -> Iterator[ParsedBatch]:
    if tracker and isinstance(tracker.history, SeriesHistory):
        usable = map(counts.usable, source.batches())
        is_sorted = needs_sorting(source.settings, source)
        yield from rolled_forward(
            in_order_of_time(usable) if is_sorted else usable, tracker.history
        )
        return
    for parsed in with_answers(source.batches(), tracker, source, notices):
        yield counts.usable(parsed)


def fit(pipelines: list[Pipeline], control: JobControl) -> bool:
    """Make the fits that a saved model answers with. False if a signal has cut that short."""
    started = time.monotonic()
    try:
        for pipeline in pipelines:
            if pipeline.refitting:
                pipeline.refitting.runner.is_overdue = lambda: control.stop.is_overdue(
                    started, _GRACE
                )
                pipeline.fits(LIVE if pipeline.settings.vote == "live" else SETTLED)
    except Abandoned:
        return False
    finally:
        for refitting in filter(None, (pipeline.refitting for pipeline in pipelines)):
            refitting.runner.is_overdue = lambda: False
    return True


def score(
    pipelines: list[Pipeline],
    batches: Iterable[ParsedBatch],
    control: JobControl,
    tested: TestedRows | None = None,
    is_fitted: bool = True,
    grace: float = _GRACE,
) -> list[Evaluator]:
    """The pipelines share a schema. After a signal, testing may take `grace` seconds more."""
    started, schema = time.monotonic(), pipelines[0].schema.copy()  # They may learn later.
    task, notices = task_of(pipelines[0].settings), control.notices
    if not is_fitted:
        notices.warn("the signal came before the model was fitted, so nothing was tested")
        return [task.evaluator(schema, each.settings, notices) for each in pipelines]
    of_each = (dataclasses.replace(x.settings, trees=x.n_tested_members) for x in pipelines)
    evaluators = [task.evaluator(schema, settings, notices) for settings in of_each]
    waiting: list[list[EncodedBatch]] = [[] for _ in pipelines]

    def measure(evaluator: Evaluator, predicted: Predicted) -> None:
        evaluator.add(predicted)
        if tested:
            tested.add(predicted.predictions, predicted.labels)

    def ask() -> None:
        for pipeline, evaluator, batches in zip(pipelines, evaluators, waiting, strict=True):
            if batches:
                batch = EncodedBatch.joined(batches, len(schema.attributes))
                pipeline.test(batch, functools.partial(measure, evaluator))
            batches.clear()
            pipeline.ensemble.pool.poll()

    with overlapping(pipelines):
        for parsed in batches:
            if control.stop.is_overdue(started, grace):
                control.notices.warn("testing was cut short by the signal")
                break
            if tested and len(parsed):
                tested.add_keys(parsed)
            for evaluator, queue in zip(evaluators, waiting, strict=True) if len(parsed) else []:
                queue.append(evaluator.encode(parsed))
            if not len(parsed) or sum(batch.values.size for batch in waiting[0]) >= _BATCH_VALUES:
                ask()
            control.on_progress(Progress("testing", evaluators[0].n_rows))
        ask()
    evaluators[0].warn_of_labels()
    return evaluators


@contextlib.contextmanager
def overlapping(pipelines: list[Pipeline]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for pipeline in pipelines:
            stack.enter_context(pipeline.overlapping())
        yield
