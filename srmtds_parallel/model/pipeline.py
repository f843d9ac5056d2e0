"""The pipeline through which a model learns batches. Runs, `Model` and the service drive it.

    batch --ingest--> batch --> weights --> features --> members --> voting --> predictions
                        `--------- pending predictions <---------------'

`learn` takes labelled rows, and `observe` predicts each first. With late labels, `take_turns`
predicts new rows and learns earlier ones, and `learn_answered` learns what a predictor answered.
`freeze` gives a predictor, which shares the pipeline's arrays for as long as they stay unchanged.
River's single rows may take a shorter way to the same members, in `single_rows`.
"""

import contextlib
import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..combiners.base import SETTLED, PredictionOptions
from ..encoders import encoder
from ..encoders.encoder import Asked, FeatureEncoder, Position
from ..encoders.features import AS_IT_IS, are_nominal
from ..errors import InputError, RunError
from ..learners.base import Learner, n_bytes
from ..notices import Notices
from ..refit import roles
from ..refit.state import Fits, RefitState
from ..settings import Settings
from ..streams.first_rows import FirstRows
from ..streams.rows import EncodedBatch, ParsedBatch, Schema
from ..support import cpu_time
from ..support.layer import Backend
from ..support.signals import DeferredSignals
from ..support.values import format_size
from ..trees.binning.binner import blank_layout
from ..trees.binning.summary import StreamSummary
from ..trees.binning.weights import WeightScaler
from ..trees.core import Layout
from .ensemble import Deliver, Ensemble, Submission, Training
from .featuring import Featuring
from .history.series import scaling
from .pending import Context, PendingStore
from .predictor import Parts, Predictor
from .reference import Reference, has_sampled_enough
from .refitting import Refitting, cuts
from .rescaling import rescaling
from .saved_copy import SavedCopy
from .state import ModelState
from .stored_settings import ONLY_PREDICTS
from .turns import Turns, as_unseen
from .voting import Outputs

Pause = Callable[[], None]


def _refit_of(settings: Settings, start: ModelState | None) -> RefitState | None:
    if start and (start.refit or start.is_export):
        return start.refit
    return RefitState.new(start.n_rows if start else 0) if settings.can_refit else None


class Pipeline:
    """A method returns when its work is done and delivered, unless it is `overlapping`."""

    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        backend: Backend,
        notices: Notices,
        start: ModelState | None = None,
        seconds: Sequence[float] = (),
    ) -> None:
        """`seconds` are those of `snapshot`, if the times are to carry on too."""
        self.settings, self.schema, self.notices = settings, schema, notices
        self.is_export = bool(start and start.is_export)
        self._lacking = start.lacking_members if start else []
        self.encoder = FeatureEncoder(settings, start and start.encoder)
        is_balanced = settings.class_weight == "balanced"
        self.scaler = WeightScaler(is_balanced, start and start.weight_totals)
        self.ensemble = Ensemble(settings, backend, notices, start, seconds, self._hidden)
        self.tracker = start and start.tracker  # Whoever reads the rows gives it the events.
        self._reference = start and start.reference
        self._reference_at: tuple[int, object] | None = None
        self.first_rows = (start and start.first_rows) or (None if self.n_rows else FirstRows())
        self._predictors = weakref.WeakSet[Predictor]()
        self.is_whole = True  # False while a span of rows is half learned.
        self._is_overlapping = False
        self._checked_sizes = (0, 0)
        self.refitting: Refitting | None = None
        if refit := _refit_of(settings, start):
            self.refitting = Refitting(
                settings, self.ensemble, refit, self.is_export, self._columns
            )
        self._require_members(self.options())

    def _columns(self) -> roles.Columns:
        return roles.Columns.of(self.encoder, self.schema)

    def _hidden(self, n_rows: int) -> list[int]:
        return roles.for_fits_alone(self.encoder, self.schema, n_rows)

    @property
    def n_rows(self) -> int:
        return self.summary.n_rows

    @property
    def first_rows(self) -> FirstRows | None:
        """Whoever reads the rows keeps these up to date. A run judges kinds before it learns."""
        now, from_row, then = self._first_rows
        return then if now is then or self.n_rows >= from_row else now

    @first_rows.setter
    def first_rows(self, first_rows: FirstRows | None) -> None:
        self._first_rows = first_rows, 0, first_rows

    def expect_first_rows(self, first_rows: FirstRows | None) -> None:
        """These hold from the moment that one more row is learned, whatever signal comes then."""
        self._first_rows = self.first_rows, self.n_rows + 1, first_rows

    @property
    def layout(self) -> Layout:
        return self.ensemble.binner.layout

    @property
    def summary(self) -> StreamSummary:
        return self.ensemble.binner.summary

    @property
    def learner(self) -> Learner[Any]:
        return self.ensemble.learner

    @property
    def _position(self) -> Position:
        return Position(self.n_rows, self.layout.n_classes)

    def options(self) -> PredictionOptions:
        return self.ensemble.voting.options()

    @contextlib.contextmanager
    def overlapping(self) -> Iterator[None]:
        """Let methods return while workers are busy. Leaving this waits for them.

        Predictions are then delivered in order, during later calls.
        """
        was_overlapping, self._is_overlapping = self._is_overlapping, True
        try:
            yield
        finally:
            self._is_overlapping = was_overlapping
        self.ensemble.pool.drain()

    def ingest(self, parsed: ParsedBatch) -> EncodedBatch:
        """Let the schema take in labelled rows. If they are refused, nothing has changed."""
        self.stop_sharing()
        schema = self.schema
        header = schema.header
        n_categories = schema.n_categories
        n_classes = len(schema.classes.names)
        try:
            batch = schema.learn(parsed, self.notices)
            if not self.surely_has_room():
                values, features = self.encoder.tried(schema, batch, self._position)
                self.ensemble.binner.check_room(values, batch.strata, are_nominal(features, schema))
        except BaseException:
            schema.header = header
            schema.become(schema.limited_to([n or 0 for n in n_categories], n_classes))
            raise
        return batch

    def surely_has_room(self) -> bool:
        """Whether any rows in the schema will find bins. It refuses a schema that is too large."""
        n_categories = self._check_can_learn() + self.encoder.n_categories_of_watch(self.schema)
        return self.ensemble.binner.surely_has_room(n_categories)

    def learn(self, batch: EncodedBatch, pause: Pause | None = None) -> None:
        """`pause` is called between spans of rows. If it raises, the earlier ones stay learned."""
        with self.forgetting_unlearned():
            self._train(batch, pause=pause)

    @contextlib.contextmanager
    def forgetting_unlearned(self) -> Iterator[None]:
        """After a failure, the schema loses what only rows that were not learned have brought."""
        try:
            yield
        except BaseException:
            self.schema.become(self._learned_schema())
            self.encoder.forget_unlearned()
            raise

    def observe(self, batch: EncodedBatch, deliver: Deliver, were_asked: bool = True) -> None:
        """Test, then train. Unless the rows `were_asked` about, nobody gets those predictions."""
        self._train(batch, deliver, were_asked)

    def take_turns(self, turns: Turns, deliver: Deliver | None) -> None:
        """The due rows have been ingested, and the asked ones encoded after that."""
        self._require_whole()
        n_features = len(self._check_can_learn())
        if not self.encoder.is_plain(self.schema):
            encoder.warm_up()
        self.scaler.warm_up(turns.due.weights)
        turns = turns._replace(ask=as_unseen(turns, self.schema, self._n_categories_learned()))
        if self.settings.horizon:
            turns = turns._replace(due=scaling.as_scores(turns.due))
        deliver = deliver and self._in_units(deliver, turns.ask.batch)
        self.catch_up()
        of_due = np.array(self._cuts(turns.numbers.size), np.int64)
        cuts = (of_due + np.searchsorted(turns.ask.turns, of_due)).tolist()
        for span in self.ensemble.spans(turns.n_rows, n_features, self.schema.n_strata, True, cuts):
            self.stop_sharing()
            self.is_whole, started = False, cpu_time()
            encoded, refitted = self._featuring().of_turns(turns.within(span), self.scaler)
            own = encoded, refitted, deliver, self.encoder.features, self.schema
            self._submit(self.ensemble.taking_turns(*own), started, encoded.numbers.size)
        if not self._is_overlapping:
            self.ensemble.pool.drain()

    @contextlib.contextmanager
    def leaving_a_trail(self) -> Iterator[None]:
        """Around the late labels that come after the last row. See `Combiner.trail`."""
        self.ensemble.pool.drain()
        self.stop_sharing()
        self.ensemble.voting.combiner.set_trailing(True)
        yield
        self.ensemble.pool.drain()
        self.ensemble.voting.combiner.set_trailing(False)

    def learn_answered(self, batch: EncodedBatch, contexts: Iterable[Context]) -> None:
        """Learn rows with the contexts that predictors gave for them, in the same order."""
        pending, n = PendingStore(may_use_disk=False), batch.labels.size
        for context in contexts:
            pending.put_encodings(len(context.predictions), context.encodings)
            pending.put_inputs(context.inputs)
        nobody = Asked(batch.part(0, 0), np.zeros(0, np.int64))
        self.take_turns(Turns(nobody, batch, np.arange(n), pending, n, 0), None)

    def warn_of_outliers(self, n_before: int) -> None:
        """Of those after the first so many; unless a fit answers, which has its own warning."""
        has_fits = self.refitting and self.options().is_settled
        if not has_fits and (warning := self.encoder.outlier_warning(n_before)):
            self.notices.warn(warning)

    def catch_up(self) -> None:
        """Let the members learn any rows that they have deferred, and defer no more."""
        if self.refitting and self.ensemble.is_deferring and not self.is_export:
            self._require_whole()
            self.stop_sharing()
            self.ensemble.load_members()  # Compiling takes too long to hold signals back.
            with DeferredSignals():
                self.is_whole = False
                self.refitting.catch_up(self.encoder.outliers)
                self.is_whole = True

    def fits(self, options: PredictionOptions, keeps_context: bool = False) -> Fits:
        """The fits for a vote, with the members that it needs ready too."""
        self._require_whole()
        is_live = not options.is_settled and options.member is None
        fits = self.refitting.fits(with_final=not is_live) if self.refitting else Fits()
        if (
            self.n_rows
            and (is_live or keeps_context or fits.weight < 1)
            and self.ensemble.is_deferring
        ):
            self.catch_up()
            return self.fits(options) if not self.is_export else fits
        return fits

    @property
    def n_tested_members(self) -> int:
        """The members, unless they are deferred, and the batch boosters of a settled vote."""
        self.fits(options := self.options())
        n_boosters = self.refitting.n_boosters(options.is_settled) if self.refitting else 0
        return n_boosters + (0 if self.ensemble.is_deferring else self.settings.trees)

    def describe_members(self) -> list[dict[str, Any]]:
        """Their entries in a report, followed by those of any batch boosters that were tested."""
        first = 0 if self.ensemble.is_deferring else self.settings.trees
        boosters = self.refitting.describe_tested(first) if self.refitting else []
        return self.ensemble.describe_members() + boosters

    def test(self, batch: EncodedBatch, deliver: Deliver) -> None:
        """Predict labelled rows on the workers, with the outputs of every tested member."""
        self.fits(options := self.options())
        schema, features, ensemble = self.schema, self.encoder.features, self.ensemble
        deliver = self._in_units(deliver, batch)
        for span in ensemble.spans(batch.labels.size, len(features), schema.n_strata, True):
            part = batch.part(span.start, span.stop)
            encodings = self.encoder.encodings(schema, part, self._position)
            part, fitted = self.encoder.in_features(schema, part, encodings), Outputs(np.zeros(0))
            if self.refitting:
                fitted = self.refitting.tested(part, options.is_settled)
            ensemble.testing(part, fitted, features, deliver)
        if not self._is_overlapping:
            ensemble.pool.drain()

    def freeze(self, options: PredictionOptions, keeps_context: bool = False) -> Predictor:
        """A predictor that later learning does not change. The members must be in this process."""
        self._require_members(options)
        fits = self.fits(options, keeps_context)
        voting = self.ensemble.voting
        parts = Parts(
            self.settings, self.schema, self.encoder, self.layout, self.n_rows, voting, fits
        )
        predictor = Predictor(parts, self._local_members(), options, keeps_context)
        self._predictors.add(predictor)
        return predictor

    def as_saved(self) -> SavedCopy:
        """A copy of what a model saved now would predict with. Its members may be on workers."""
        self._require_whole()
        refit, make_fit = self.refitting.as_saved() if self.refitting else (None, None)
        if self.settings.vote == "live" or not make_fit:
            self.catch_up()
        shared = self._state([], None)._replace(summary=self.summary.without_sample(), choice=None)
        memo = {id(shared.schema): shared.schema}  # It is a copy already.
        own = copy.deepcopy(shared._replace(first_rows=None, is_export=True), memo)
        saved = SavedCopy(own._replace(refit=refit), make_fit, self.ensemble.pool.drain)

        def complete(members: list[Any]) -> None:
            voting = self.ensemble.voting
            learned = voting.combiner.state, voting.boost.boosts, voting.evidence
            saved.complete(members, *copy.deepcopy(learned))

        self.ensemble.copy_members(complete)
        if not self._is_overlapping:
            self.ensemble.pool.drain()
        return saved

    def stop_sharing(self) -> None:
        """Leave the present arrays to the predictors still in use, before a change."""
        if self._predictors:
            self.schema, self.encoder = self.schema.copy(), copy.deepcopy(self.encoder)
            self.ensemble.voting = copy.deepcopy(self.ensemble.voting)
            for job in self.ensemble.local_jobs:
                job.members = copy.deepcopy(job.members)
            self._predictors.clear()

    def reference(self) -> Reference | None:
        """The histograms for `drift`; None if the model has sampled too few of its rows."""
        if not self.is_export and self._reference_at != self._progress():
            settled = self.freeze(SETTLED) if has_sampled_enough(self.summary) else None
            held_out = self.refitting.held_out() if settled and self.refitting else None
            self._reference = Reference.of(settled, self.summary, held_out) if settled else None
            self._reference_at = self._progress()
        return self._reference

    def _progress(self) -> tuple[int, object]:
        return self.n_rows, self.refitting and self.refitting.refitter.latest_final

    def snapshot(self) -> tuple[ModelState, list[float]]:
        """The `state` with copies of the members, and the CPU seconds taken so far."""
        self._require_whole()
        members, seconds = self.ensemble.snapshot()
        return self.state(members), seconds

    def state(self, members: list[Any] | None = None) -> ModelState:
        """The model after all rows learned so far. It is valid until more rows are learned."""
        return self._state(
            members or self._local_members(), self.refitting.state() if self.refitting else None
        )

    def _state(self, members: list[Any], refit: RefitState | None) -> ModelState:
        first_rows = self.first_rows
        return ModelState(
            settings=self.settings,
            schema=self._learned_schema(),
            encoder=self.encoder.state(),
            layout=self.layout,
            summary=self.summary,
            weight_totals=self.scaler.totals.with_classes(self.layout.n_classes),
            combiner=self.ensemble.voting.combiner.state,
            boosts=self.ensemble.voting.boost.boosts,
            members=members,
            is_export=self.is_export,
            reference=self._reference if self.is_export else None,
            first_rows=first_rows if first_rows and first_rows.n_learned == self.n_rows else None,
            choice=self.ensemble.voting.choice,
            refit=refit,
            evidence=self.ensemble.voting.evidence,
            tracker=self.tracker if self.tracker and self.tracker.is_active else None,
        )

    def _local_members(self) -> list[Any]:
        if self.ensemble.is_deferring and self.n_rows:
            return []
        return [member for job in self.ensemble.local_jobs for member in job.members]

    def _learned_schema(self) -> Schema:
        """The schema runs ahead of the members, by the rows that have yet to be learned."""
        return self.schema.limited_to(self._n_categories_learned(), self.layout.n_classes)

    def _n_categories_learned(self) -> list[int]:
        """The number of categories of each attribute that learned rows have had."""
        n_categories = [0] * self.encoder.n_attributes
        counts = self.summary.attributes["n_categories"].tolist()
        for (at, part), n in zip(self.encoder.features, counts, strict=True):
            n_categories[at] += n if part == AS_IT_IS else 0
        return n_categories

    def _train(
        self,
        batch: EncodedBatch,
        deliver: Deliver | None = None,
        were_asked: bool = False,
        pause: Pause | None = None,
    ) -> None:
        """Hand a batch to the members. `Training` explains the arguments."""
        self._require_whole()
        n_features, ensemble = len(self._check_can_learn()), self.ensemble
        if not self.encoder.is_plain(self.schema):
            encoder.warm_up()
        self.scaler.warm_up(batch.weights)
        if deliver or self.settings.vote == "live":
            self.catch_up()
        deliver = deliver and self._in_units(deliver, batch)
        batch = scaling.as_scores(batch) if self.settings.horizon else batch
        started = cpu_time()
        has_outputs = bool(deliver) or ensemble.voting.combiner.learns
        weights = np.empty(n := batch.labels.size, np.uint16)
        strata = batch.strata  # The classes; a numeric target has one.
        training = Training(batch.to_learn(weights), batch.labels.copy(), deliver, were_asked)
        for span in ensemble.spans(n, n_features, self.schema.n_strata, has_outputs, self._cuts(n)):
            if span.start and pause:
                pause()
            self.stop_sharing()
            self.is_whole = False
            own = None if batch.weights is None else batch.weights[span]
            self.scaler.scale(own, strata[span], self.n_rows, weights[span])
            encoded, rows = self._featuring().of_training(training, span)
            submissions = []
            if ensemble.is_deferring:
                ensemble.defer(encoded.batch, rows)
            else:
                submissions = ensemble.training(encoded, rows, self.encoder.features, self.schema)
            self._submit(submissions, started, span.stop - span.start)
            started = cpu_time()
        if not self._is_overlapping:
            ensemble.pool.drain()

    def _in_units(self, deliver: Deliver, batch: EncodedBatch) -> Deliver:
        return rescaling(deliver, batch, self.options()) if self.settings.horizon else deliver

    def _featuring(self) -> Featuring:
        return Featuring(self.settings, self.schema, self.encoder, self.ensemble, self.refitting)

    def _cuts(self, n_rows: int) -> list[int]:
        return cuts(self.n_rows, n_rows) if self.settings.description.refits else []

    def _submit(self, submissions: list[Submission], started: float, n_learned: int) -> None:
        self.ensemble.shared_seconds += cpu_time() - started
        for submission in submissions:
            self.ensemble.pool.submit(*submission)
        if self.refitting and n_learned:
            self.refitting.after_rows(self.encoder.outliers)
        self.is_whole = True

    def _require_whole(self) -> None:
        if not self.is_whole:
            raise RunError(
                "an earlier call failed halfway through some rows, so this model cannot be used. "
                "Load the last saved one"
            )

    def _require_members(self, options: PredictionOptions) -> None:
        if not self._lacking:
            return
        weight = self.refitting.fits(False).weight if self.refitting else 0
        needed = self.ensemble.voting.members_for(options, self.settings.trees, weight)
        if options.member is not None and self.ensemble.is_deferring:  # It is a batch booster.
            return
        if not set(self._lacking).isdisjoint(needed):
            raise InputError(
                "this export has only the members of the settled vote. Choose that vote (in "
                'Python, vote="settled"); or use the model that it came from, or export that with '
                "--all-members"
            )

    def _check_can_learn(self) -> list[int | None]:
        """Refuse an export or too small a cap. Returns the encoder's `n_categories_to_come`."""
        if self.is_export:
            raise InputError(f"this model {ONLY_PREDICTS}")
        if self.tracker:
            self.schema.derived = self.tracker.derived
        n_strata, cap = self.schema.n_strata, self.settings.max_memory
        n_categories = self.encoder.n_categories_to_come(self.schema)
        if (sizes := (n_strata, len(n_categories))) != self._checked_sizes:
            layout = blank_layout([n is not None for n in n_categories], n_strata)
            if (least := n_bytes(self.ensemble.learner_for(layout).new(0))) > cap:
                raise InputError(
                    f"--max-memory {format_size(cap)} cannot hold even a root; "
                    f"the minimum for this data is {least} bytes"
                )
            self._checked_sizes = sizes
        return n_categories
