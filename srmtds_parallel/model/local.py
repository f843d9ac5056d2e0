"""A model in the caller's own process: what `Model` and the adapters are built on.

No call breaks it. A refused one changes nothing, and an interrupted one keeps the first part of its
rows. It has no lock: each public object takes its own around every call.
A frozen model needs none.
"""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from .._compile import fallback_warning
from ..encoders import encoder
from ..errors import InputError, RunError
from ..notices import UnrepeatedNotices, to_log
from ..refit.sample import may_outgrow
from ..refit.state import Fits
from ..settings import DECLARATIONS, LABEL_RULES, Settings
from ..streams.columns import Plan, RawBatch
from ..streams.columns.converting import Tolerance
from ..streams.columns.planning import KIND_SETTINGS
from ..streams.first_rows import FirstRows, Review
from ..streams.frames import FrameReader, Matching, plan_for_frames
from ..streams.rows import EncodedBatch, ParsedBatch, Schema, is_labelled
from ..support import Array, plural
from ..support.declarations import LEARNER
from ..support.layer import InlineBackend
from ..support.signals import DeferredSignals
from ..support.values import CLASS, whole
from . import event_warming, explaining, file, inspection, logs, single_rows, state, warming
from .cautions import outlier_warning
from .contexts import learn_with_contexts
from .dict_rows import DictRows
from .events import Events
from .explaining import Explainer, Explanations
from .frozen import NOTICES, FrozenModel
from .handover import Handover, as_waiting
from .history.calls import Call
from .history.tracker import Tracker, tracker_of
from .pipeline import Pipeline
from .positive import class_named
from .stored_settings import ONLY_PREDICTS
from .unstated_task import refuse_other_task
from .unused_settings import check_history, warn_of_hyperparameters
from .vote_choice import LIVE_VOTE, VoteChoice

# The model file's bytes, the threads, the settings of columns, and each column's kind.
Pickled = tuple[bytes, int, dict[str, Any], dict[str, str]]

_COLUMN_SETTINGS = (
    "target",
    *KIND_SETTINGS,
    "missing",
    "date_order",
    "positive",
    "id",
    "entity",
    "history",
    *LABEL_RULES,
)
ROWS_BETWEEN_SIGNALS = 16_000
_MOST_FROZEN = 8  # Each level of an interval has its own.
_MANY_FITS = 8


def _checked_weights(given: Any, n_rows: int) -> Array:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        weights = np.ma.filled(given, 0) if np.ma.isMaskedArray(given) else given
        weights = np.asarray(weights, np.float64)
        if weights.shape in ((), (n_rows,)) and (np.isfinite(weights) & (weights >= 0)).all():
            return np.broadcast_to(weights, n_rows)
    raise InputError(f"sample_weight must be {n_rows:,} finite numbers, none negative")


class LocalModel:
    def __init__(
        self,
        settings: Settings,
        threads: int,
        start: state.ModelState | None = None,
        kinds: Mapping[str, str] = {},
    ) -> None:
        try:
            self._threads = whole(1).parse(threads)
        except (ValueError, TypeError):
            raise InputError(f"threads must be a whole number from 1, not {threads!r}") from None
        self._settings, schema = settings, start.schema if start else Schema()
        is_trained = bool(start and start.n_rows)
        self._tracker = tracker_of(settings, start and start.tracker, is_trained)
        self._pipeline = self._new_pipeline(schema, start)
        self.plan = plan_for_frames(schema, settings, kinds)
        self._is_busy = self._is_learning = self.has_problem = False
        self._events: Events | None = None
        self._handover: tuple[Handover, int] | None = None  # With the rows learned until then.
        self._kernels_loaded: set[tuple[bool, bool]] = set()
        self.once = UnrepeatedNotices(to_log)  # For warnings that would else come at every call.
        # Both are dropped when the model learns in the usual way.
        self._dict_rows: DictRows | None = None
        self._frozen: dict[tuple[object, ...], FrozenModel] = {}

    def _new_pipeline(self, schema: Schema, start: state.ModelState | None = None) -> Pipeline:
        backend = InlineBackend(min(self._threads, self._settings.trees))
        in_parts = dataclasses.replace(self._settings, batch_size=ROWS_BETWEEN_SIGNALS)
        pipeline = Pipeline(in_parts, schema, backend, NOTICES, start)
        pipeline.tracker = self._tracker
        return pipeline

    @property
    def tracker(self) -> Tracker | None:
        """None unless the model has a history, or may yet get one."""
        return self._tracker if self._tracker and self._tracker.is_active else None

    def track(self, call: Call) -> Array | None:
        """Give the history events or labels. Returns the events' features, if it has any yet."""
        return tracker.take(call, self.plan, self.once) if (tracker := self.tracker) else None

    def is_log(self, first_rows: Callable[[int | None], Any]) -> bool:
        """`first_rows` gives so many of a table's rows, or all. See `logs.is_log`."""
        reader = self.reader(Matching.POSITION)
        return logs.is_log(lambda n: reader.cells(first_rows(n)), self.plan, self._settings)

    @classmethod
    def new(cls, threads: int, settings: Mapping[str, Any]) -> Self:
        checked = Settings.of(settings)
        if checked.positive is not None:
            checked.task_description.require("positive")
        for name in checked.explicit | settings.keys() & DECLARATIONS.keys():
            if DECLARATIONS[name].group != LEARNER and name not in _COLUMN_SETTINGS:
                raise InputError(f"{name} is a setting of run(), not of Model")
        warn_of_hyperparameters(checked, NOTICES)
        check_history(checked, NOTICES)
        return cls(checked.with_id_ignored(), threads)

    def pickled(self) -> Pickled:
        columns = self._settings.as_dict(*_COLUMN_SETTINGS)
        return file.pack(self.body()), self._threads, columns, dict(self.plan.kinds)

    @classmethod
    def unpickled(cls, pickled: Pickled, was_live: bool = False) -> Self:
        """A pickle of format 3 does not say which vote it gave."""
        data, threads, columns, kinds = pickled
        start = state.decode(body := file.unpack(data, "the pickle"), "the pickle")
        start = start._replace(
            choice=start.choice or (VoteChoice.of(LIVE_VOTE) if was_live else None)
        )
        model = cls(Settings.of(start.settings.as_dict(LEARNER) | columns), threads, start, kinds)
        model.restore_events(body, "the pickle")
        return model

    def restore_events(self, body: file.Body, name: str) -> None:
        if "waiting" in body:
            with file.blamed_on(name):
                self.events().restore(body["waiting"], self.plan)
        elif found := Handover.of(name, body):  # It is read only if events come.
            self._handover = found._replace(path=os.path.abspath(found.path)), self.n_rows

    def note_label(self) -> None:
        if (choice := self._pipeline.ensemble.voting.choice).awaits_a_label:
            choice.note_label()
            self._frozen = {}

    def events(self) -> Events:
        if self.is_export:
            raise InputError(f"this model {ONLY_PREDICTS}")
        self._events = self._events or self._first_events()
        return self._events

    def _first_events(self) -> Events:
        """A backtest's rows wait on, unless `learn` has been given others, or those again."""
        events, pipeline = Events(self._settings, self._pipeline), self._pipeline
        if self._handover and self._handover[1] == self.n_rows:
            model = pipeline.schema, pipeline.ensemble.voting.combiner, self._tracker
            with self._handover[0].opened(self.once) as opened:
                if opened:
                    parts = (as_waiting(part, *model) for part in opened.parts)
                    events.take_over(opened.join, parts, self.plan)
        return events

    def label_counts(self) -> dict[str, int]:
        return (self._events or self._first_events()).counts()

    def __deepcopy__(self, memo: Any) -> Self:
        """River's `clone` copies an adapter's attributes one by one."""
        return self.unpickled(self.pickled())

    @property
    def n_rows(self) -> int:
        return self._pipeline.n_rows

    @property
    def first_rows(self) -> FirstRows | None:
        return self._pipeline.first_rows

    @property
    def is_export(self) -> bool:
        return self._pipeline.is_export

    @property
    def n_classes(self) -> int:
        return self._pipeline.layout.n_classes

    @property
    def inputs(self) -> list[str]:
        """The columns besides the target."""
        schema = self._pipeline.schema
        return [name for name in schema.columns if name != schema.target]

    @property
    def attributes(self) -> list[str]:
        return self._pipeline.schema.attribute_names

    @property
    def classes(self) -> list[Any]:
        """The classes in order of first appearance, each as its raw label."""
        return self._pipeline.schema.labels[: self.n_classes]

    def fit(self) -> None:
        """Make now any fit that the next prediction would have to wait for."""
        self._flush_dict_rows()
        if (
            self.n_rows
            and (options := self._pipeline.options()).is_settled
            and self._pipeline.refitting
        ):
            self._load_kernels(self.plan, learns=False)
            self._pipeline.fits(options)
            if warning := outlier_warning(self._pipeline):
                self.once.warn(warning)
            if self._pipeline.refitting.refitter.n_slow_fits >= _MANY_FITS:
                self.once.warn(
                    "this model is often asked between calls that learn, and fits its rows again "
                    'each time that they have grown a little. vote="live" is far quicker for that'
                )

    def snapshot(self) -> state.ModelState:
        with DeferredSignals():
            self._flush_dict_rows()
            return self._pipeline.snapshot()[0]

    def body(self, changed: Callable[[Schema], Schema] = lambda same: same) -> file.Body:
        """The body of the model's file, with the `changed` schema."""
        self.fit()
        with DeferredSignals():
            model = self.snapshot()
            body = state.encode(model.with_schema(changed(model.schema)))
            events = self._events or (self._handover and self.events())
            return body | ({"waiting": events.state()} if events else {})

    def save(
        self, path: str | os.PathLike[str], changed: Callable[[Schema], Schema] = lambda same: same
    ) -> None:
        file.check_writable(os.fsdecode(path))
        body = self.body(changed)
        with file.replacing(os.fsdecode(path)) as out:
            file.write(out, body)

    def importance(self) -> dict[str, float]:
        return inspection.importance(self.snapshot())

    def refuse_if_busy(self) -> None:
        """Locks keep other threads out, but a signal handler runs in the middle of a call."""
        if self._is_busy or self._is_in_a_row:
            raise RunError("a model cannot learn from within another of its calls")

    def require(self, feature: str) -> None:
        """Refuse a feature that the model's task does not offer."""
        self._settings.task_description.require(feature)

    def quantiles(self, given: Any) -> tuple[float, ...]:
        """A caller's quantiles, or else the model's own."""
        self.require("quantiles")
        found = (
            self._settings.quantiles if given is None else DECLARATIONS["quantiles"].parse(given)
        )
        if not found:
            raise InputError("name the quantiles, such as [0.05, 0.5, 0.95], here or in training")
        return found

    def at_rest(self) -> FrozenModel | None:
        """What `frozen()` would give, if that is at hand. This alone needs no lock."""
        found = self._frozen.get((False, None, ()))
        return None if self._is_busy else found

    def frozen(
        self, level: Any = None, keeps_context: bool = False, quantiles: tuple[float, ...] = ()
    ) -> FrozenModel:
        """The model as it is now. With a `level` or `quantiles`, its predictions have bounds."""
        level = None if level is None else DECLARATIONS["interval"].parse(level)
        if found := (kept := self._frozen).get((keeps_context, level, quantiles)):
            return found
        self._load_kernels(self.plan, learns=False)
        self.fit()
        options = self._pipeline.options()._replace(level=level, quantiles=quantiles)
        predictor = self._pipeline.freeze(options, keeps_context)
        found = FrozenModel(
            predictor, self.plan, self._settings, self._threads, self.once, self.tracker
        )
        if kept is not self._frozen:  # A signal handler has made the model learn meanwhile.
            return self.frozen(level, keeps_context, quantiles)
        if len(kept) == _MOST_FROZEN:
            kept.clear()
        if not (self._is_learning or self._is_in_a_row):  # Those would go on behind its back.
            kept[keeps_context, level, quantiles] = found
        return found

    def explain(
        self, X: Any, positive: Any = None, matching: Matching = Matching.ALL_NAMES
    ) -> Explanations:
        """A `positive` class replaces the model's own."""
        if positive is not None:
            self.require("positive")
        was_busy = self._is_busy
        try:
            self._is_busy = True  # The predictor and the reference must be of the same moment.
            return self._explain(X, positive, matching)
        finally:
            self._is_busy = was_busy

    def _explain(self, X: Any, positive: Any, matching: Matching) -> Explanations:
        frozen = self.frozen()
        batch = frozen.ask(X, matching)
        if not self.n_rows:
            raise InputError("this model has not learned any rows, so it has nothing to explain")
        name = self._settings.positive if positive is None else CLASS.parse(positive)
        code = class_named(name, frozen.predictor.schema)
        explaining.warm_up()
        explainer = Explainer(
            frozen.predictor, self._pipeline.reference(), "this model", self.tracker
        )
        return explainer.explain(batch, code)

    def learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        matching: Matching = Matching.ALL_NAMES,
        adds_note: bool = True,
        contexts: list[bytes | None] | None = None,
    ) -> None:
        """Learn rows. With `adds_note`, an exception says how many were learned before it."""
        n_before = self.n_rows
        with self.busy():
            self.learn_table(X, y, sample_weight, matching, adds_note, contexts)
            if self.n_rows >= 2 * n_before:  # Smaller calls leave it until it is asked for.
                try:
                    self.fit()
                except BaseException as error:
                    if adds_note:
                        error.add_note("The model has learned all rows of this call.")
                    raise

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        self.refuse_if_busy()
        try:
            self._is_busy = True
            yield
        finally:
            self._is_busy = False

    def learn_table(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        matching: Matching,
        adds_note: bool,
        contexts: list[bytes | None] | None,
        upcoming: RawBatch | None = None,
    ) -> None:
        """`contexts` are those of the rows' predictions. Rows that waited cannot be refused."""
        self._retire_dict_rows()
        reader = self.reader(
            matching, Tolerance.ANY if isinstance(X, RawBatch) else Tolerance.WORDS
        )
        rows = reader.to_learn(X, y, self.first_rows, upcoming)
        if not self.n_rows and not isinstance(X, RawBatch):
            refuse_other_task(rows, y, self._settings)
        weights = (
            None if sample_weight is None else _checked_weights(sample_weight, len(rows.parsed))
        )
        if self._settings.horizon and self.tracker and not (contexts or isinstance(X, RawBatch)):
            rows, order = logs.in_order_to_learn(rows, y, reader, self.first_rows, self.tracker)
            weights = None if weights is None else weights[order]
        parsed, plan, review, _ = rows
        is_usable = is_labelled(parsed.labels)
        n_unlabelled = len(parsed) - int(np.count_nonzero(is_usable))
        if weights is not None:
            parsed = dataclasses.replace(parsed, weights=weights)
            is_usable = is_usable & (weights > 0)
        # Rows that have waited were events when they came.
        events = None if isinstance(X, RawBatch) else logs.events_of(rows, is_usable, self.tracker)
        if n_unlabelled:
            NOTICES.warn(f"skipped {plural(n_unlabelled, 'row')} without a label")
        n_before, n_outliers = self.n_rows, self._pipeline.encoder.outliers.n_outliers
        try:
            self._is_learning = True
            later_plan = plan.after(parsed.date_orders, len(parsed))
            self._learn_parsed(parsed, is_usable, later_plan, review, contexts, events)
        except BaseException as error:
            if n_learned := self.n_rows - n_before:
                n_first = int(np.flatnonzero(is_usable)[n_learned - 1]) + 1
                self.plan = plan.after(parsed.date_orders, n_first)
                self._pipeline.schema.header = self.plan.header
                if adds_note:
                    note = f"The model has learned the first {n_first:,} rows of this call."
                    error.add_note(note)
            raise
        finally:
            self._is_learning = False
        self._pipeline.warn_of_outliers(n_outliers)

    def _learn_parsed(
        self,
        parsed: ParsedBatch,
        is_usable: Array,
        plan: Plan,
        review: Review | None,
        contexts: list[bytes | None] | None,
        events: Call | None,
    ) -> None:
        usable = parsed.where(is_usable)
        if len(usable) or self.n_rows:
            n_rows = self.n_rows + len(usable)
            may_overflow = may_outgrow(n_rows, len(usable.names), self._settings.max_memory)
            self._load_kernels(plan, True, needs_members=contexts is not None or may_overflow)
        with DeferredSignals() as signals:
            self._frozen = {}
            pipeline = self._pipeline
            if review and review.is_overturned and self.n_rows:
                pipeline = self._new_pipeline(Schema())
                again, earlier = review.first_rows.again(plan, self._pipeline.schema, self.once)
                learn_with_contexts(pipeline, pipeline.ingest(again), earlier, pipeline.learn, [])
            batch = pipeline.ingest(usable) if len(usable) else None
            self._pipeline, self.plan = pipeline, plan
            if review or len(parsed):
                kept = review and review.first_rows.with_outcomes_of(
                    parsed, is_usable, batch, contexts or ()
                )
                pipeline.first_rows = kept
            if batch is None:
                pipeline.stop_sharing()
                pipeline.schema.header = plan.header
                self._with_history(EncodedBatch(parsed.values, parsed.labels), events, is_usable)
                return
            if contexts:
                batch = self._with_history(batch, events, is_usable)
                own = list(itertools.compress(contexts, is_usable))
                learn_with_contexts(pipeline, batch, own, pipeline.learn, [])
                return
            if self._events:
                join = self._events.join
                join.note_learned(join.labels_of(usable.labels, usable.classes, usable.raw_labels))
            # A judgement holds only with all of its rows, so signals wait until those are learned.
            n_judged = len(review.first_rows.cells) - len(review.first_rows.labels) if review else 0
            n_at_once = self.n_rows + np.count_nonzero(is_usable[:n_judged])

            def pause() -> None:
                if self.n_rows >= n_at_once:
                    signals.deliver()

            if events is None:
                pipeline.learn(batch, pause)
                return
            # A signal must find the history and the members after the same row.
            with pipeline.forgetting_unlearned():
                parts = logs.in_step(batch, events, is_usable, ROWS_BETWEEN_SIGNALS)
                for at, part in enumerate(parts):
                    if at:
                        pause()
                    pipeline.learn(self._with_history(*part))

    def _with_history(
        self, batch: EncodedBatch, events: Call | None, is_usable: Array
    ) -> EncodedBatch:
        features = events and self.track(events)
        return batch if features is None else batch._replace(history=features[is_usable])

    def learn_dict(self, row: Mapping[Any, Any], label: Any, context: bytes | None) -> bool:
        """Learn a row in the fast way, or return False. See `DictRows.learn`."""
        if self._frozen:
            self._frozen = {}
        return bool((fast := self.dict_rows()) and fast.learn(row, label, context))

    def reader(self, matching: Matching, tolerance: Tolerance = Tolerance.WORDS) -> FrameReader:
        schema = self._pipeline.schema
        return FrameReader(schema, self.plan, self._settings, self.once, matching, tolerance)

    def _load_kernels(self, plan: Plan, learns: bool, needs_members: bool = False) -> None:
        """Compile the kernels before signals are held back, since that takes too long to wait."""
        needs_members |= self._settings.vote == "live"
        defers = self._pipeline.ensemble.is_deferring and not needs_members
        if (learns, defers) not in self._kernels_loaded:
            is_quick = warming.is_compiled(self._settings, defers)
            with DeferredSignals() if is_quick else contextlib.nullcontext():
                warming.warm_up_model(self._settings, learns, defers)
            self._kernels_loaded.add((learns, defers))
            if warning := fallback_warning():
                self.once.warn(warning)
        if plan.header.event_kinds or not self._pipeline.encoder.is_plain(self._pipeline.schema):
            encoder.warm_up()
        if self._settings.horizon:
            event_warming.warm_up_series()
        elif self._tracker and self._tracker.history:
            event_warming.warm_up_history()

    def dict_rows(self) -> DictRows | None:
        """The fast way for one dict at a time, where the model allows it."""
        if (found := self._dict_rows) and (found.is_in_use or not found.is_retired):
            return found
        if self._is_busy:
            return None
        self._retire_dict_rows()
        if single_rows.suits(self._pipeline):
            self._load_kernels(self.plan, learns=True, needs_members=True)
            self._frozen, reader = {}, self.reader(Matching.ANY_NAMES)
            self._dict_rows = DictRows(self._pipeline, reader, self._settled_fits)
        return self._dict_rows

    def _settled_fits(self) -> Fits:
        self.fit()
        return self._pipeline.fits(self._pipeline.options(), keeps_context=True)

    def _flush_dict_rows(self) -> None:
        """Deferred members may be about to catch up, which the fast way would not notice."""
        if self._pipeline.ensemble.is_deferring:
            self._retire_dict_rows()
        elif self._dict_rows:
            self._dict_rows.flush()

    def _retire_dict_rows(self) -> None:
        if found := self._dict_rows:
            found.retire()
            self._dict_rows = found if found.is_in_use else None

    @property
    def _is_in_a_row(self) -> bool:
        return bool(self._dict_rows and self._dict_rows.is_in_use)
