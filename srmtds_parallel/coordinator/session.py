"""A run, from the first row to the report. Several pipelines may share its rows.

source --> labels --> usable rows --> hold-out --> training
                                          `--(after training)--> evaluators, and a log's training
"""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NoReturn

from ..errors import InputError, OutputClosedError, RunError, SourceLostError
from ..evaluation import alarms
from ..evaluation.evaluator import Evaluator
from ..evaluation.holdout import HoldOut, LatestRows, RandomRows
from ..evaluation.prequential import Prequential
from ..model import file, inspection, state
from ..model.cautions import warn_of_vote
from ..model.history.series.history import SeriesHistory
from ..model.own_test import OwnTest, surer
from ..model.pipeline import Pipeline
from ..model.stored_settings import ONLY_PREDICTS
from ..streams.rows import EVENT_TIME, Header, ParsedBatch, Schema
from ..streams.rows.spool import Spool
from ..support import Array, is_topic, seconds_helped
from ..tasks.base import task_of
from . import results
from .answers import AnswerTopic
from .backtest.labelling import RunLabels
from .job_control import JobControl, Progress
from .repeats import with_repeats_marked
from .resuming.checkpoint import Checkpoints
from .resuming.origin import Origin
from .resuming.rescue import rescue
from .row_counts import RowCounts
from .skipped_events import SkippedEvents
from .sources import open_sources
from .startup.conflicts import check_learner
from .startup.launcher import WorkerLauncher
from .testing import (
    fit,
    labelled_batches,
    needs_sorting,
    overlapping,
    score,
    split_of,
    tested_rows,
    tests_last_rows,
    write_tested,
)
from .tracking import RunHistory, begin_history
from .training import Training, learn_tested_rows

_MOST_SKIPPED = 2**15


class Session:
    """One run, with a pipeline for each launcher. Only a lone pipeline is loaded or saved."""

    def __init__(
        self,
        data: Sequence[str],
        origin: Origin,
        launchers: list[WorkerLauncher],
        control: JobControl,
        resources: contextlib.ExitStack,
    ) -> None:
        self._origin, self._launchers, self._resources = origin, launchers, resources
        self._control, self._stop, self._notices = control, control.stop, control.notices
        self._settings = settings = launchers[0].settings
        self._start = state.decode(origin.body, origin.path) if origin.body else None
        if self._start and self._start.is_export:
            raise InputError(f"{origin.path} {ONLY_PREDICTS}")
        self._schema = self._start.schema if self._start else Schema()
        sources = open_sources(data, origin, settings, self._schema, self._notices)
        self._source, self._test_source = sources
        self._labelling = RunLabels(settings, self._schema, origin.is_task_open, self._notices)
        resources.callback(self._labelling.close)
        if origin.body:
            with file.blamed_on(origin.path):
                how = bool(origin.run), self._source.live
                self._labelling.go_on_from(origin.path, origin.body, *how)
        random_rows = RandomRows(settings, resources.enter_context(contextlib.closing(Spool())))
        self._holdout: HoldOut = random_rows
        self._tested = resources.enter_context(tested_rows(settings))
        self._answers = AnswerTopic(settings) if is_topic(settings.predictions or "") else None
        held = random_rows, self._tested
        self._checkpoints = Checkpoints(self._source, settings, *held, self._notices)
        self._counts = self._checkpoints.resume(origin) if origin.run else RowCounts()
        self._skipped = resources.enter_context(contextlib.closing(SkippedEvents()))
        if origin.run and "history" in origin.run:
            with file.blamed_on(origin.path):
                self._skipped.restore(origin.run["history"]["skipped"], not self._source.live)
        self._history: RunHistory | None = None
        self._test_counts, self._seconds_reading, self._cpu_reading = RowCounts(), 0.0, 0.0
        self._pipelines: list[Pipeline] = []
        self._has_begun, self._is_fitted = False, True
        self._results: list[dict[str, Any]] = []  # Of each pipeline's test.
        self._evaluators: list[Evaluator] = []

    def run(self, started: float) -> list[dict[str, Any]]:
        """A report for each pipeline. `started` is when the run began, by `time.perf_counter`."""
        self._labelling.load(self._source, lambda: self._stop.signal)
        every = self._labelling.batches(self._source)
        every = self._answers.keyed(every, self._source) if self._answers else every
        is_sorted = needs_sorting(self._settings, self._source)
        usable = self._counts.batches_of(every, self._settings, self._note_skipped, is_sorted)
        history = self._start.tracker.history if self._start and self._start.tracker else None
        if isinstance(history, SeriesHistory) and history.has_steps:
            usable = with_repeats_marked(usable, history, self._source.live)
        batches = self._resources.enter_context(contextlib.closing(usable))
        first = next(batches)  # Bad input is refused before any wait for the kernels.
        while self._source.is_task_open:  # The batches are empty until the first rows have come.
            first = next(batches)
        if self._origin.is_task_open:
            self._settle_task()
        self._start_pipelines()
        ready, cpu, helped = time.perf_counter(), time.thread_time(), seconds_helped()
        drawn = self._seconds_drawing()
        self._train(chain([first], self._timed(batches)))
        batches.close()
        trained, loaded_in_training = time.perf_counter(), self._seconds_loading()[0]
        waited = sum(pipeline.ensemble.seconds_waited for pipeline in self._pipelines)
        evaluators = self._test()
        self._check_positive(evaluators[0])
        self._warn_of_labels()
        self._warn_of_vote()
        loaded, cpu_loading = self._seconds_loading()
        phases = {
            "startup": ready - started + loaded,
            "reading": self._seconds_reading,
            "training": trained - ready - self._seconds_reading - waited - loaded_in_training,
            "waiting": waited,
            "testing": time.perf_counter() - trained - (loaded - loaded_in_training),
        }
        cpu = time.thread_time() - cpu - cpu_loading
        times = {
            "phase_seconds": phases,
            "coordinator_seconds": cpu - self._cpu_reading,
            "helper_seconds": seconds_helped() - helped,
            "serial_seconds": cpu + self._seconds_drawing() - drawn,
        }
        return [self._report(at) | times for at in range(len(evaluators))]

    def _note_skipped(self, parsed: ParsedBatch, positions: Array) -> None:
        has_history = self._history or (not self._has_begun and EVENT_TIME in parsed.stamps)
        if has_history and not self._settings.horizon:  # A series has only labelled rows.
            self._skipped.add(parsed, positions)

    def _seconds_loading(self) -> list[float]:
        """The time and the CPU time for the kernels of deferred members. It counts as start-up."""
        return [
            sum(float(x.ensemble.loading_seconds[at]) for x in self._pipelines) for at in (0, 1)
        ]

    def _seconds_drawing(self) -> float:
        """The CPU time of the threads that read ahead for the parsing threads."""
        sources = filter(None, [self._source, self._test_source])
        return sum(source.serial_seconds for source in sources if source.reads_ahead)

    def _settle_task(self) -> None:
        if (task := self._source.settings.task) != self._settings.task:
            self._launchers[0].start_with(self._origin.settings.for_task(task))
            self._settings = self._launchers[0].settings
            if self._test_source:
                self._test_source.settings = dataclasses.replace(self._settings, max_rows=None)
        check_learner(self._settings, self._notices)

    def _warn_of_vote(self) -> None:
        """Warn about the vote that was tested, or that a saved model will give."""
        settings = self._settings
        if (settings.save or not settings.prequential) and self._is_fitted:
            follows_on = bool(settings.test or settings.save)
            warn_of_vote(self._pipelines[0], follows_on, 0 if settings.prequential else math.inf)

    def _check_positive(self, evaluator: Evaluator) -> None:
        """A run that cannot be repeated still gives its report."""
        save = self._settings.save
        try:
            evaluator.check_positive(f". The model is saved in {save}" if save else "")
        except InputError as error:
            if not (self._stop.signal or self._source.live):
                raise
            self._notices.warn(str(error))

    def describe_model(self, tree: int | None) -> dict[str, Any] | None:
        """Describe the model, if it was fitted, with what a page plots of the tested rows."""
        if not self._is_fitted:
            self._notices.warn(f"the run did not finish, so {self._settings.report} is not written")
            return None
        description = inspection.describe(
            self._pipelines[0].snapshot()[0], tree or 0, is_public=True
        )
        return description | self._evaluators[0].for_plots()

    def for_plots(self) -> list[dict[str, Any]]:
        return [evaluator.for_plots() for evaluator in self._evaluators]

    def _start_pipelines(self) -> None:
        run, notices = self._origin.run or {}, self._notices
        with file.blamed_on(self._origin.path):
            seconds = [float(s) for s in run.get("seconds") or []]
        for launcher in self._launchers:
            backend, settings = launcher.backend(), launcher.settings
            pipeline = Pipeline(settings, self._schema, backend, notices, self._start, seconds)
            self._pipelines.append(pipeline)
        with self._checking_checkpoint():
            own = self._settings, notices, self._answers or self._tested, run, self._announce
            self._training = training = Training(self._pipelines, *own)
        self._resources.callback(training.close)
        if self._answers:
            self._answers.write_tested = training.prequentials[0].evaluator.write_tested
        training.labels, training.is_stopped = self._labelling.endless, lambda: self._stop.signal
        if run:
            self._begin(self._schema.header)

    @contextlib.contextmanager
    def _checking_checkpoint(self) -> Iterator[None]:
        """A refusal has its own cause. Any other fault is that of the checkpoint."""
        with file.blamed_on(self._origin.path) if self._origin.run else contextlib.nullcontext():
            try:
                yield
                return
            except InputError as error:
                refusal = error
        raise refusal

    def _begin(self, header: Header, first: ParsedBatch | None = None) -> None:
        """How rows are held out and when their labels come depend on the event time."""
        settings, run, self._has_begun = self._settings, self._origin.run or {}, True
        split = split_of(settings, header, self._source, run)
        with self._checking_checkpoint():
            own = self._pipelines, self._source, self._start, self._skipped
            self._training.history = self._history = begin_history(*own, run, self._notices)
            self._checkpoints.keeps_held_rows = bool(self._history) and split == "random"
            if split == "time":
                self._holdout = self._checkpoints.latest_rows(run)
                self._resources.callback(self._holdout.close)
            self._training.begin(
                bool(header.time) and split != "random", tests_last_rows(settings, split)
            )
            if run.get("labels"):
                n_events = arrivals.join.n_events if (arrivals := self._training.arrivals) else 0
                self._labelling.restore(run["labels"], n_events, not self._source.live)
        self._training.go_on_from(self._origin, self._labelling.source, first, self._notices)

    @property
    def _prequentials(self) -> list[Prequential]:
        return self._training.prequentials

    @property
    def _split(self) -> str | None:
        if self._settings.prequential or self._settings.test or not self._settings.test_fraction:
            return None
        return "time" if isinstance(self._holdout, LatestRows) else "random"

    def _announce(self, alarm: alarms.Alarm) -> None:
        """The report of a pipe may be far off."""
        if self._source.live and len(self._launchers) == 1:
            what = alarms.describe(alarm, task_of(self._settings).evaluator.measure)
            self._notices.inform(f"alarm at row {alarm['row']:,}: {what}")

    def _timed(self, batches: Iterator[ParsedBatch]) -> Iterator[ParsedBatch]:
        while True:
            wall, cpu = time.perf_counter(), time.thread_time()
            parsed = next(batches, None)
            self._seconds_reading += time.perf_counter() - wall
            self._cpu_reading += time.thread_time() - cpu
            if parsed is None:
                return
            yield parsed

    @property
    def _is_replaying(self) -> bool:
        return self._counts.n_used < self._checkpoints.replay_until

    @property
    def _has_learned(self) -> bool:
        return self._pipelines[0].n_rows > 0

    @property
    def _has_work(self) -> bool:
        """Rows that wait for their labels cannot be read again from a pipe or a topic."""
        return self._has_learned or bool(self._training.arrivals and self._source.live)

    def _train(self, batches: Iterable[ParsedBatch]) -> None:
        with overlapping(self._pipelines):
            try:
                for parsed in batches:
                    for part in self._parts(parsed):
                        self._take(part)
                    if not len(parsed):
                        self._idle()
                    for pipeline in self._pipelines:
                        pool = pipeline.ensemble.pool
                        (pool.drain if self._answers else pool.poll)()  # Answers must not wait.
                    self._show_progress()
                    if self._is_cut_short:
                        break
            except (InputError, SourceLostError) as error:
                kind = InputError if isinstance(error, InputError) else RunError
                raise kind(f"{error}{self._rescue()}") from None
            if not (self._is_cut_short and self._has_learned):
                if not self._has_begun:
                    self._take_skipped(0)
                self._training.finish()
                if self._history and self._split != "time":
                    self._history.finish()
        if not self._settings.prequential:
            self._training.settle()
        if failure := self._curve_failure:
            self._end_for(failure)
        if self._is_replaying:
            raise self._checkpoints.other_input("it has fewer rows than those")
        if not self._settings.prequential or (self._settings.save and not self._stop.signal):
            self._fit()
        trained, n_held = self._pipelines[0], self._holdout.n_held
        self._labelling.check(
            self._source, self._counts, trained, self._training.problem, self._label_counts()
        )
        results.check_trained(trained, self._counts, self._source, n_held, self._notices)
        if self._split != "time" or self._stop.signal:
            self._save_at_the_end()

    def _take_skipped(self, most: int) -> None:
        """Let the history have the skipped events, if more than so many wait for a usable row."""
        if self._skipped.n_waiting <= most or self._is_replaying:
            return
        if not self._has_begun:
            self._begin(self._source.header)
        if not (self._split == "time" and self._holdout.n_held):  # Those rows must come first.
            self._training.take_skipped()

    def _idle(self) -> None:
        """Labels that come while no rows do are work to keep, and bring checkpoints too."""
        before, period = self._pipelines[0].n_rows, self._settings.checkpoint_every
        if not self._is_replaying:
            self._training.idle()
        after = self._pipelines[0].n_rows
        self._stop.has_work_to_keep |= after > before
        self._take_skipped(_MOST_SKIPPED)
        if period and after // period > before // period:
            self._save()

    def _fit(self) -> None:
        self._control.on_progress(Progress("fitting", self._counts.n_used))
        self._is_fitted = fit(self._pipelines, self._control)

    def _save_at_the_end(self) -> None:
        if self._settings.save and not self._stop.signal:
            self._save(finished=True)
        elif self._settings.save:
            saved = self._save_part()
            if self._source.live or self._checkpoints.path != self._settings.save:
                self._notices.inform(saved)

    @property
    def _curve_failure(self) -> Exception | None:
        return self._prequentials[0].curve.failure if self._prequentials else None

    @property
    def _is_cut_short(self) -> bool:
        return bool(self._stop.signal or self._curve_failure)

    def _end_for(self, failure: Exception) -> NoReturn:
        """The curve cannot be written. What was learned is still worth keeping."""
        if not self._settings.save or not self._has_learned or self._is_replaying:
            raise failure
        saved = self._save_part()
        if isinstance(failure, OutputClosedError):
            self._notices.warn(f"standard output was closed. {saved}")
            raise failure
        raise RunError(f"{failure}. {saved}")

    def _save_part(self) -> str:
        n_unlearned = self._holdout.n_held if self._split == "time" else 0
        return rescue(self._checkpoints, self._save, self._source, self._counts, n_unlearned)

    def _show_progress(self) -> None:
        stage = "catching up" if self._is_replaying else "training"
        recent = self._prequentials[0].curve.recent if len(self._prequentials) == 1 else None
        lately = "" if recent is None else self._prequentials[0].evaluator.measure.describe(recent)
        n_rows, share = self._counts.n_used, self._source.share_read
        self._control.on_progress(Progress(stage, n_rows, share, lately))

    def _parts(self, parsed: ParsedBatch) -> Iterator[ParsedBatch]:
        """Parts that end where the replay does and where a checkpoint is due."""
        if self._is_replaying and len(parsed):
            n_replayed = self._checkpoints.replay_until - self._counts.n_used
            yield parsed[:n_replayed]
            parsed = parsed[n_replayed:]
        yield from parsed.split_at_multiples(self._settings.checkpoint_every, self._counts.n_used)

    def _take(self, parsed: ParsedBatch) -> None:
        if not self._has_begun:
            self._begin(parsed.header or self._schema.header, parsed)
        position, is_new = self._counts.n_used, not self._is_replaying
        if is_new:  # Rows that are held out can settle how later ones are read.
            self._schema.header = parsed.header or self._schema.header
        held = self._divide(parsed, position, is_new)
        self._checkpoints.follow(parsed, position)
        for rows in held:
            self._holdout.keep(rows)
        self._counts.count(parsed)
        self._labelling.count(parsed)
        period = self._settings.checkpoint_every
        # Under `auto.offset.reset=latest`, only a checkpoint can tell where a topic was begun.
        is_first = self._source.topic and self._settings.resume and not position
        is_due = is_first or (period and self._counts.n_used % period == 0)
        if is_new and is_due and self._has_work:
            self._save()

    def _divide(self, parsed: ParsedBatch, position: int, is_new: bool) -> list[ParsedBatch]:
        """Train on some rows, if they are new, and return those that the hold-out is to keep."""
        if self._checkpoints.keeps_held_rows and isinstance(self._holdout, RandomRows):
            is_held = self._holdout.chosen(len(parsed), position)
            self._stop.has_work_to_keep |= is_new
            return list(self._training.take_but(parsed, is_held)) if is_new else []
        training, held = self._holdout.divide(parsed, position)
        if is_new and len(training):
            self._stop.has_work_to_keep = True
            self._training.take(training)
        return [held]

    def _save(self, finished: bool = False) -> None:
        has_waiting = not finished or self._checkpoints.may_go_on
        own = self._training.state(has_waiting) | {"labels": self._labelling.state()}
        if self._history:
            own["history"] = self._history.state(self._source.live)
        if self._split == "time":
            own["split"] = "time"
            own["results"] = self._results[0] if finished else None
        test, leaving = self._own_test(finished), None if has_waiting else self._training.leaving()
        self._checkpoints.save(self._pipelines[0], self._counts, own, finished, test, leaving)

    def _own_test(self, finished: bool) -> OwnTest | None:
        earlier = self._start.own_test if self._start else None
        if not finished:
            return earlier
        if not (tests := self._results) and self._prequentials:
            tests = [results.of_test(self._prequentials[0].evaluator, self._training.last_rows(0))]
        return surer(earlier, results.to_keep(tests[0], self._settings) if tests else None)

    def _rescue(self) -> str:
        """After bad input, save what was learned, and say so."""
        has_work = self._stop.has_work_to_keep and self._counts.n_used
        has_work = has_work and self._training.is_between_batches
        if not (path := self._settings.save) or not has_work:
            return f". {path} is unchanged" if path and os.path.exists(path) else ""
        return f". {self._save_part()}"

    def _test(self) -> list[Evaluator]:
        control, tested = self._control, self._tested
        was_stopped = self._stop.signal
        if self._prequentials:
            evaluators = [prequential.evaluator for prequential in self._prequentials]
        else:
            batches = self._rows_to_test()
            evaluators = score(self._pipelines, batches, control, tested, self._is_fitted)
        self._evaluators = evaluators
        self._results = [
            results.of_test(each, self._training.last_rows(at, may_fit=not self._stop.signal))
            for at, each in enumerate(evaluators)
        ]
        if (earlier := (self._origin.run or {}).get("results")) and not evaluators[0].n_rows:
            self._results = [earlier]  # The run had finished, and has learned its test rows.
            return evaluators
        self._check_tested(evaluators[0])
        write_tested(evaluators[0], tested, control, self._source.live)
        is_tested = evaluators[0].n_rows > 0
        if self._split == "time" and not self._stop.signal:
            self._learn_latest_rows()
        elif self._split == "time" and not was_stopped:
            self._save_at_the_end()
        elif self._settings.save and not (self._stop.signal or self._prequentials) and is_tested:
            self._save(
                finished=True
            )  # With its figures. It was saved first, since a test can fail.
        return evaluators

    def _rows_to_test(self) -> Iterator[ParsedBatch]:
        if source := self._test_source:
            tracker = next(filter(None, (each.tracker for each in self._pipelines)), None)
            return labelled_batches(source, self._test_counts, tracker, self._notices)
        held = self._holdout.batches()
        return self._history.as_asked(held) if self._history and self._split == "time" else held

    def _check_tested(self, evaluator: Evaluator) -> None:
        if source := self._test_source:
            self._test_counts.warn(source.name, self._notices)
            if not evaluator.n_rows and not self._stop.signal:
                raise InputError(f"{source.name} has no labelled rows to test on")
        elif not evaluator.n_rows and self._split and not self._stop.signal:
            self._notices.warn("there are too few rows to hold any out, so no error was measured")

    def _learn_latest_rows(self) -> None:
        """A first signal waits for this."""
        batches, control, history = self._holdout.batches(), self._control, self._history
        evaluators = learn_tested_rows(self._pipelines, self._settings, batches, control, history)
        if history:
            history.finish()
        for own, evaluator in zip(self._results, evaluators, strict=True):
            own["last_rows"] = results.by_use(own, evaluator)
        if self._settings.save:
            self._fit()
            self._save(finished=True)

    def _label_counts(self) -> dict[str, int] | None:
        counts = self._labelling.counts(self._training.counts())
        if counts and not self._settings.prequential:
            counts["learned"] = self._counts.n_used - (
                self._holdout.n_held if self._split == "random" else 0
            )
        return counts

    def _warn_of_labels(self) -> None:
        if arrivals := self._training.arrivals:
            arrivals.join.warn_of_gap(self._notices)
        if problem := self._training.problem:
            self._notices.warn(problem)
        for warning in self._labelling.warnings(self._label_counts() or {}, self._counts.n_used):
            self._notices.warn(warning)

    def _report(self, at: int) -> dict[str, Any]:
        own, pipeline = self._results[at], self._pipelines[at]
        n_held = own["rows"]["test"] if self._split == "time" else 0  # If a finished run resumes.
        n_trained = self._counts.n_used - (self._holdout.n_held or n_held)
        n_repeats = self._history.n_repeats if self._history else 0
        n_skipped = self._counts.n_skipped + self._test_counts.n_skipped + n_repeats
        sources = filter(None, [self._source, self._test_source])
        repeats = 1 - self._counts.n_label_changes / max(self._counts.n_used, 1)
        report = results.report(
            pipeline, self._evaluators[at], own, self._notices, repeats, self._split
        )
        return report | {
            "rows": {"train": n_trained - n_repeats, **own["rows"], "skipped": n_skipped},
            "labels": self._label_counts(),
            "missing": self._counts.missing(self._schema),
            "interrupted": self._stop.signal is not None,
            "read_seconds": sum(source.seconds for source in sources),
            "curve": self._prequentials[at].curve.finish() if self._prequentials else [],
            "alarms": self._prequentials[at].alarms.raised() if self._prequentials else [],
        }
