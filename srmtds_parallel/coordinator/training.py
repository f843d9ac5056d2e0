"""The training rows of a run, on their way into its pipelines."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..encoders.encoder import Asked
from ..evaluation.alarms import Alarm
from ..evaluation.evaluator import Evaluator
from ..evaluation.frozen_test import FrozenTest
from ..evaluation.prequential import Prequential
from ..evaluation.tested_rows import Tested
from ..model.handover import Handover
from ..model.labels.join import REMEMBERED_IDS
from ..model.pending import PendingStore
from ..model.pipeline import Pipeline
from ..model.turns import Turns
from ..model.vote_choice import SETTLED_VOTE, VoteChoice
from ..notices import Notices
from ..settings import Settings
from ..streams.rows import EVENT_TIME, NO_INSTANT, ParsedBatch, no_labels_like
from ..support import Array, plural
from ..tasks.base import task_of
from . import results
from .backtest import handing_over
from .backtest.arrivals import Arrivals, Round
from .backtest.label_source import LabelSource
from .job_control import JobControl, Progress
from .resuming.origin import Origin
from .testing import leaves_a_trail, overlapping
from .tracking import RunHistory

_NONE_WAITING = {"pending": 0, "held": 0}


def _with_own_labels(settings: Settings) -> Settings:
    """For rows that have been given their labels already."""
    return dataclasses.replace(settings, labels=(), label_default=None, label_ttl=None)


class Training:
    """The pipelines share a schema. `saved` is a checkpoint's state, which may be unsound."""

    def __init__(
        self,
        pipelines: Sequence[Pipeline],
        settings: Settings,
        notices: Notices,
        tested: Tested | None = None,
        saved: dict[str, Any] | None = None,
        on_alarm: Callable[[Alarm], None] = lambda alarm: None,
    ) -> None:
        self._pipelines, self._settings, self._saved = pipelines, settings, saved or {}
        self._tested = tested if settings.prequential else None
        self.prequentials: list[Prequential] = []
        self._frozen_tests: list[FrozenTest] = []
        self.arrivals: Arrivals | None = None
        self._pending: list[
            PendingStore
        ] = []  # If rows wait, and no prequential has their contexts.
        self.labels: LabelSource | None = None  # If they come beside the rows.
        self.history: RunHistory | None = None
        self.is_stopped: Callable[[], object] = lambda: False
        self.is_between_batches = True
        for pipeline in pipelines if settings.prequential else ():
            evaluator = task_of(settings).evaluator(pipeline.schema, pipeline.settings, notices)
            earlier = self._saved.get("prequential")
            self.prequentials.append(
                Prequential(pipeline, evaluator, self._tested, earlier, on_alarm)
            )

    def begin(self, has_time: bool, tests_last_rows: bool) -> None:
        """Before the first row, once the columns are known.

        If the rows go by an event time, none may learn from the labels of others at the same time.
        """
        settings, saved = self._settings, self._saved
        has_ties = has_time and "label_delay" not in settings.explicit
        if settings.prequential and (settings.has_late_labels or has_ties):
            self._begin_late(settings)
        elif has_ties and any(each.settings.description.reads_events for each in self._pipelines):
            self._pending = [PendingStore() for _ in self._pipelines]
            self._begin_late(_with_own_labels(settings))
        n_events = self.arrivals.join.n_events if self.arrivals else 0
        # The frozen test numbers rows as the join does, so it cannot begin later.
        if tests_last_rows and ("frozen_test" in saved or not n_events):
            self._frozen_tests = [
                FrozenTest(x, task_of(settings).evaluator) for x in self._pipelines
            ]
            for prequential, test in zip(self.prequentials, self._frozen_tests, strict=False):
                prequential.frozen_test = test
            if "frozen_test" in saved:
                self._frozen_tests[0].restore(saved["frozen_test"], str(settings.save))

    def _begin_late(self, settings: Settings) -> None:
        saved, first = self._saved, self._pipelines[0]
        # A series hides the values within the horizon itself, whatever the clock makes of a gap.
        is_by_join = settings.joins_labels or settings.label_delay or not settings.horizon
        late = self.history if settings.prequential and is_by_join else None
        self.arrivals, earlier = Arrivals(settings, first, late), saved.get("prequential") or {}
        if "arrivals" in saved:
            self.arrivals.restore(saved["arrivals"])
        elif earlier.get("waiting"):
            self.arrivals.restore_rows(earlier["waiting"])
        start, end = self.arrivals.join.tail, self.arrivals.join.n_events
        if end and self.prequentials:
            self.prequentials[0].restore_waiting(earlier, start, end)
        elif end:
            self._pending = [pending := PendingStore(start)]
            combiner = first.ensemble.voting.combiner
            pending.restore(saved["pending"], end - start, first.schema, combiner)

    def go_on_from(
        self,
        origin: Origin,
        labels: LabelSource | None,
        first: ParsedBatch | None,
        notices: Notices,
    ) -> None:
        """After `begin`. `first` are the first rows, unless the run resumes."""
        if not origin.body or "arrivals" in self._saved:  # That checkpoint has any waiting rows.
            return
        run = origin.body.get("run") or {}
        if first and self._settings.prequential:
            handing_over.warn_of_later_labels(run.get("labelled_until"), first, notices)
        if "cells" in origin.body.get("waiting", {}):
            notices.warn(f"{origin.path} has rows that wait for labels, which a run leaves out")
        if not (found := Handover.of(origin.path, origin.body)):
            return
        cause = handing_over.why_not_taken(run["settings"], self._settings)
        if first and EVENT_TIME not in first.stamps:
            cause = cause or "its rows have no event time"
        if cause:
            rows = plural(found.n_waiting, "row")
            notices.warn(f"this run leaves out the {rows} that wait in {found.path}, since {cause}")
            return
        with found.opened(notices) as opened:
            if opened and self.arrivals and labels:
                own = self.arrivals, self.prequentials[0], labels
                handing_over.take_over(opened, *own, counts_labels=not self._saved)
                for test in self._frozen_tests:
                    test.skip(self.arrivals.join.n_events)
                counts = self._saved.get("label_counts")  # They wait once, not twice.
                self._saved = self._saved | {"label_counts": counts and counts | _NONE_WAITING}

    @property
    def _n_to_hand_over(self) -> int:
        has_time = self._pipelines[0].schema.header.time
        is_due = has_time and self._settings.hands_over
        return self.arrivals.join.n_waiting if self.arrivals and is_due else 0

    def leaving(self) -> handing_over.Leaving | None:
        """The rows to hand over, once the run has finished."""
        if not (self.arrivals and self._n_to_hand_over):
            return None
        leaving = handing_over.Leaving(self.arrivals, self.prequentials[0], self._settings)
        return leaving if leaving.n_waiting else None

    def _n_rows_in_span(self, n_at_hand: int) -> int:
        return min((x.n_rows_in_span(n_at_hand) for x in self._frozen_tests), default=n_at_hand)

    def take(self, parsed: ParsedBatch) -> None:
        parsed = self.history.without_repeats(parsed) if self.history else parsed
        if self._tested and len(parsed):
            self._tested.add_keys(parsed)
        while len(parsed):
            n = self._n_rows_in_span(len(parsed))
            self._take(*self._with_history(parsed if n >= len(parsed) else parsed[:n]))
            parsed = parsed[n:]

    def take_but(self, parsed: ParsedBatch, is_held: Array) -> Iterator[ParsedBatch]:
        """Rows that are held out are events too. They come back with their history's features."""
        while len(parsed):
            used = np.flatnonzero(~is_held)
            n = self._n_rows_in_span(used.size)
            stop = int(used[n - 1]) + 1 if 0 < n <= used.size else len(parsed)
            (own, for_tests), rows = self._with_history(parsed[:stop]), used[:n]
            if rows.size:
                self._take(own[rows], [each[rows] for each in for_tests])
            self.is_between_batches = True
            yield own.where(is_held[:stop])
            parsed, is_held = parsed[stop:], is_held[stop:]

    def take_skipped(self) -> None:
        """While no usable row comes, the events that are skipped must not pile up."""
        if self.history:
            self.history.take_skipped([x.history for x in self._frozen_tests if x.history])

    def _with_history(self, parsed: ParsedBatch) -> tuple[ParsedBatch, list[ParsedBatch]]:
        """The rows as the pipelines get them, and as each frozen test does."""
        if (history := self.history) is None:
            return parsed, [parsed] * len(self._frozen_tests)
        self.is_between_batches = False
        copies = (test.history for test in self._frozen_tests)
        for_tests = [history.as_frozen(copy, parsed) if copy else parsed for copy in copies]
        is_late = self.arrivals and self.arrivals.history
        return parsed if is_late else history.learn(parsed), for_tests

    def _take(self, parsed: ParsedBatch, for_tests: list[ParsedBatch]) -> None:
        first = self._frozen_tests[0].n_asked if self._frozen_tests else 0
        batch = None if self.arrivals else self._pipelines[0].ingest(parsed)
        self.is_between_batches = False
        for test, own in zip(self._frozen_tests, for_tests, strict=True):
            test.ask(own)
        if self.arrivals:
            schema = self._pipelines[0].schema
            schema.header = parsed.header or schema.header  # Waiting rows keep none.
            if self.labels:
                self._poll(self.arrivals, self.labels)
                parsed = self.labels.labelled(parsed, self.arrivals.join.n_events)
                self.labels.count(parsed)
            self._play(self.arrivals.take(parsed))
        elif batch and self.prequentials:
            for prequential in self.prequentials:
                prequential.take(batch, first)
        elif batch:
            for pipeline in self._pipelines:
                pipeline.learn(batch)
            for test in self._frozen_tests:
                test.label(first + np.arange(len(parsed)), batch.labels)
        self.is_between_batches = True

    def _poll(self, arrivals: Arrivals, labels: LabelSource) -> None:
        join = arrivals.join
        oldest = min(join.tail, join.n_events - REMEMBERED_IDS)
        for numbers, parsed in labels.arrived(join.n_events, oldest, self.is_stopped):
            arrivals.expect(numbers, parsed)

    def idle(self) -> None:
        """Labels may come while no rows do."""
        if self.arrivals and self.labels:
            self._poll(self.arrivals, self.labels)
            self._play(self.arrivals.while_idle())

    def finish(self) -> None:
        if self.arrivals:
            self.idle()
            with contextlib.ExitStack() as stack:
                for pipeline in self._pipelines if leaves_a_trail(self._settings) else ():
                    stack.enter_context(pipeline.leaving_a_trail())
                self._play(self.arrivals.finish())

    def settle(self) -> None:
        """Answer from now on as the saved model will."""
        for pipeline in self._pipelines:
            pipeline.ensemble.voting.choice = VoteChoice.of(SETTLED_VOTE)

    def _play(self, rounds: Iterable[Round]) -> None:
        first = self._pipelines[0]
        for asked, turns, due, numbers, oldest in rounds:
            self.is_between_batches = False
            learned = first.ingest(due) if len(due) else None
            none = no_labels_like(np.empty(len(asked), first.learner.label_dtype))
            ask = first.schema.encode(asked, Notices())._replace(labels=none)
            own = Asked(ask, turns), learned or ask.part(0, 0), numbers
            for prequential in self.prequentials:
                prequential.take_turns(*own, oldest)
            for pipeline, pending in zip(self._pipelines, self._pending, strict=False):
                pipeline.take_turns(Turns(*own, pending, pending.n_asked, oldest), None)
        self.is_between_batches = True

    @property
    def problem(self) -> str | None:
        return self.arrivals.join.problem() if self.arrivals else None

    @property
    def fitting_ttl(self) -> str | None:
        """For the saved model, where no setting says how long rows must wait."""
        own = self.arrivals and not self._settings.ttl and self.arrivals.fitting_ttl
        return own or self._saved.get("label_ttl")

    def last_rows(self, at: int, may_fit: bool = True) -> dict[str, Any]:
        """The figures of a pipeline's frozen test, by use."""
        evaluators = self._frozen_tests[at].evaluators(may_fit) if self._frozen_tests else {}
        found = {use: results.figures(evaluator) for use, evaluator in evaluators.items()}
        return found or dict(self._saved.get("last_rows") or {})

    def counts(self) -> dict[str, int]:
        """What became of the rows' labels."""
        earlier = self._saved.get("label_counts") or {}
        own = self.arrivals.counts() if self.arrivals else {}
        return {name: n + int(earlier.get(name, 0)) for name, n in own.items()}

    def state(self, has_waiting: bool) -> dict[str, Any]:
        """A finished run over a file keeps its figures, and nothing of its rows."""
        start = self.arrivals.join.tail if self.arrivals and has_waiting else None
        state: dict[str, Any] = {
            "prequential": self.prequentials[0].state(start) if self.prequentials else None
        }
        state["label_ttl"] = self.fitting_ttl
        if self._frozen_tests:
            state["frozen_test"] = self._frozen_tests[0].state(is_finished=not has_waiting)
        if not has_waiting:
            until = self.arrivals.labelled_until if self.arrivals else NO_INSTANT
            state["labelled_until"] = max(until, self._saved.get("labelled_until", NO_INSTANT))
            return state | {"last_rows": self.last_rows(0), "label_counts": self.counts()}
        state["label_counts"] = self._saved.get("label_counts")
        if self.arrivals:
            state["arrivals"] = self.arrivals.state()
        if n_waiting := self._n_to_hand_over:
            state["handover"] = {"n_waiting": n_waiting}
        if self._pending and start is not None:
            self._pipelines[0].ensemble.pool.drain()
            state["pending"] = self._pending[0].state(start, self._pending[0].n_asked)
        return state

    def close(self) -> None:
        for each in filter(None, [*self.prequentials, *self._pending, self.arrivals]):
            each.close()


def learn_tested_rows(
    pipelines: list[Pipeline],
    settings: Settings,
    batches: Iterable[ParsedBatch],
    control: JobControl,
    history: RunHistory | None,
) -> list[Evaluator]:
    """Predict a log's latest rows and then learn them, as a service would. Returns the measures.

    Light fits answer them, since full ones would take several times as long as the whole run.
    """
    settings = dataclasses.replace(_with_own_labels(settings), prequential=True)
    with contextlib.closing(Training(pipelines, settings, Notices())) as training:
        training.history = history
        training.begin(bool(pipelines[0].schema.header.time), tests_last_rows=False)
        with overlapping(pipelines), contextlib.ExitStack() as stack:
            for refitting in filter(None, (pipeline.refitting for pipeline in pipelines)):
                stack.enter_context(refitting.refitter.lightly())
            for parsed in batches:
                training.take(parsed)
                control.on_progress(Progress("training", pipelines[0].n_rows))
            training.finish()
        training.settle()
    return [prequential.evaluator for prequential in training.prequentials]
