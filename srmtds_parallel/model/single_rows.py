"""One row at a time through a pipeline, in a chain, with exactly the results of a batch.

    ask:    guards --> features --> members --> fits --> voting
    learn:  features --> guards --> encoder --> summary --> members --> running fit --> voting

The chains work on the pipeline's own arrays. A guard refuses a row that would replace any of those,
as a review of the bins does, and that row must then go in a batch. What no prediction needs before
the next cut, such as the sample, is brought up to date by `flush`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._compile import Call
from .._compile.chains import Chain
from .._compile.links import RowBuffer, unless_changed
from ..combiners.base import LIVE
from ..encoders.encoder import with_identifiers
from ..encoders.single_row import RowEncoder
from ..refit import marks, roles
from ..refit.state import Fits
from ..streams.rows import DATETIME, EncodedBatch, Tokens
from ..support import Array
from ..support.signals import DeferredSignals
from ..trees.binning.summary import is_before_review, observe
from ..trees.core import NEVER, ONE_ROW, BinnedBatch
from .answering import Answering, Question
from .contexts import blank_context, form_for
from .pipeline import Pipeline
from .refitted import Fitted
from .voting import Outputs

MOST_BUFFERED = 256
# A row's predictions; and with two votes its context, as `packed_contexts` gives it.
Answer = tuple[list[float], bytes | None]


class _Program(NamedTuple):
    chain: Chain
    n_guarded: int  # The first so many calls change nothing, so a stop among them refuses the row.
    members: dict[int, int]  # By the place of each one's last call.
    outputs: Array


def suits(pipeline: Pipeline) -> bool:
    """Whether a pipeline's rows can go one at a time."""
    settings, schema, encoder = pipeline.settings, pipeline.schema, pipeline.encoder
    voting, options = pipeline.ensemble.voting, pipeline.options()
    if pipeline.is_export or not pipeline.is_whole or not pipeline.layout.n_attributes:
        return False
    if pipeline.ensemble.pool.backend.n_workers > 1 or not pipeline.scaler.is_idle:
        return False
    if settings.horizon or options.n_bounds or options.is_median or voting.combiner.trail.size:
        return False
    if pipeline.tracker and pipeline.tracker.history:
        return False
    if settings.description.reads_events and encoder.watch.columns.size < len(schema.attributes):
        return False
    if not encoder.has_every_time and DATETIME in schema.header.event_kinds.values():
        return False
    return not voting.boost.places(encoder.features, pipeline.learner.n_outputs)


class SingleRows:
    """Valid until the pipeline learns in any other way. Put a row into `row` before each call."""

    def __init__(self, pipeline: Pipeline, fits: Callable[[], Fits]) -> None:
        """`fits` gives those of the settled vote, once the sample is up to date."""
        pipeline.stop_sharing()
        self._pipeline, self._settled_fits, ensemble = pipeline, fits, pipeline.ensemble
        [self._job], self._voting, encoder = ensemble.local_jobs, ensemble.voting, pipeline.encoder
        self._is_deferring, self._learner = ensemble.is_deferring, self._job.learner
        self._clock = pipeline.summary.clock.view(np.int64)[:1]
        self._n_rows = self._clock.data
        self.row = RowEncoder(encoder, pipeline.schema, pipeline.layout.n_classes, self._clock)
        encoder.evidence = self.row.evidence
        self._gathering, self._features = self.row.gathering()
        hidden = roles.for_fits_alone(encoder, pipeline.schema, pipeline.n_rows)
        self._hiding, shown = self.row.gathering(hidden)
        dtype = pipeline.learner.label_dtype
        self._rows = BinnedBatch.unlabelled(shown[: pipeline.layout.n_attributes], dtype)
        self._no_label = self._rows.labels.copy()
        self._raw = EncodedBatch(shown, self._no_label.copy(), np.full(1, ONE_ROW, np.uint16))
        self._label, self._is_retired = self._raw.labels.data, np.zeros(1, np.int64)
        self._prepared: Any = None
        self._preparing: list[Call] = []
        if not self._is_deferring:
            self._prepared, self._preparing = self._learner.preparing(self._rows)
        watched = (
            self._is_retired,
            encoder.watch.columns["state"],
            self._voting.choice.state["vote"],
        )
        self._guards = list(map(unless_changed, watched))
        self._question = Question(pipeline.options(), bool(self._voting.combiner.settled_members))
        self._has_final_fit = bool(self._question.options.is_settled and pipeline.refitting)
        self._asking: _Program | None = None
        self._learning: dict[bool, _Program | None] = {}  # By whether the row has a context.
        self._init_contexts()
        self._buffers: dict[str, RowBuffer] = {}
        self._tokens: dict[int, Any] = {}  # By the number of the row.
        self._n_flushed = self._n_fitted = pipeline.n_rows
        self._has_cuts = pipeline.settings.description.refits
        self._has_buffers = self._has_cuts or not encoder.is_plain(pipeline.schema)
        self._limit = self._next_limit()

    def _init_contexts(self) -> None:
        outputs, schema = np.ones_like(self._new_outputs()), self._pipeline.schema
        found = self._voting.combiner.combining(outputs, LIVE)
        (_, m, lanes), n_columns = found.inputs.shape, found.predictions.shape[1]
        self._given = np.zeros((1, m + 1, lanes), np.float32)
        # A context has one more input if it has the final fit's answer.
        self._forms = {
            n: form_for(n_columns, (n, lanes), tuple(self.row.encoded), schema) for n in (m, m + 1)
        }
        self._n_predicted_bytes = found.predictions.nbytes
        self._packed_given = self._given.reshape(-1).view(np.uint8).data
        self._packed_encodings = self.row.encodings.view(np.uint8).data

    def _new_outputs(self) -> Array:
        learner = self._pipeline.learner
        return np.zeros((self._pipeline.settings.trees, 1, learner.n_outputs), learner.output_dtype)

    def _next_limit(self) -> int:
        """The number of rows at which it must flush, or leave the row before a cut to a batch."""
        n_rows = self._pipeline.n_rows
        limit = n_rows + MOST_BUFFERED if self._has_buffers else NEVER
        return min(limit, marks.next_cut(n_rows) - 1) if self._has_cuts else limit

    @property
    def is_retired(self) -> bool:
        return bool(self._is_retired[0])

    def retire(self) -> None:
        """Refuse every later row, even one whose call a signal handler has interrupted."""
        self._is_retired[0] = 1

    def ask(self) -> Answer | None:
        """Returns None if the row is refused."""
        if self._asking and self._has_final_fit and self._n_fitted != self._n_rows[0]:
            self._asking = self._asking if self._fits_now() == self._fits else None
        if (program := self._asking or self._new_asking()) is None:
            return None
        if not program.chain.run() and not self._go_on(program):
            self.retire()
            return None
        predictions, context = self._answering.predictions, None
        if self._question.keeps_context:
            inputs = self._answering.inputs()
            parts = self._forms[inputs.shape[1]], predictions, self._packed_encodings, inputs
            context = b"".join(parts)  # type: ignore[arg-type]
        return predictions.tolist()[0], context

    def learn(self, label: float, context: bytes | None, tokens: Any = None) -> bool:
        """Returns False, with nothing changed, if the row is refused."""
        if self._n_rows[0] >= self._limit:
            self.flush()
            if self._n_rows[0] >= self._limit:
                return False
        has_context = context is not None
        if has_context not in self._learning:
            self._learning[has_context] = self._new_learning(has_context)
        program = self._learning[has_context]
        if program is None or (context is not None and not self._take_context(context)):
            return False
        self._label[0] = label  # type: ignore[call-overload]
        if tokens or self._tokens:  # A refused row may have left its own.
            self._tokens[self._n_rows[0]] = tokens or {}
        try:
            if program.chain.is_compiled:
                return program.chain.run() or self._go_on(program)
            with DeferredSignals():
                return program.chain.run() or self._go_on(program)
        except BaseException:  # A signal may come just as a member asks for room.
            self._go_on(program)
            raise

    def _take_context(self, context: bytes) -> bool:
        if not (context or self.row.encoded):  # The model had learned nothing when it was asked.
            [blank], given = blank_context(self._pipeline.settings).inputs, self._given
            given[:] = 0
            given[0, : len(blank), : blank.shape[1]] = blank
            self._voting.combiner.fill_in(given[:, :-1], self._learner.n_outputs)
            return True
        for form in self._forms.values():
            if context.startswith(form):
                start = len(form) + self._n_predicted_bytes
                stop = start + len(self._packed_encodings)
                self._packed_encodings[:] = context[start:stop]
                self._packed_given[:] = context[stop:].ljust(len(self._packed_given), b"\0")
                return True
        return False

    def _go_on(self, program: _Program) -> bool:
        """Make room for each member at which a chain stops. Returns False if a guard has."""
        with DeferredSignals():
            while (at := program.chain.position) in program.members:
                number = program.members[at]
                self._let_learn(number, self._prepared, program.outputs[number])
                program.chain.run(at + 1)
        return program.chain.position >= program.n_guarded

    def _let_learn(self, number: int, rows: Any, outputs: Array) -> None:
        member, _ = self._learner.learn(earlier := self._job.members[number], rows, outputs)
        if member is not earlier:
            self._job.members[number] = member
            for program in filter(None, [self._asking, *self._learning.values()]):
                calls = self._learner.learning(member, self._prepared, program.outputs[number])
                program.chain.replace([*program.members][number] + 1 - len(calls), calls)

    def flush(self) -> None:
        """Leave the pipeline as if the rows so far had come in batches."""
        if self._n_rows[0] == self._n_flushed:
            return
        with DeferredSignals():
            for program in filter(None, self._learning.values()):
                self._go_on(program)
            if not self._is_deferring:
                none = BinnedBatch.unlabelled(self._rows.values[:, :0], self._rows.labels.dtype)
                rows = self._learner.prepared(none)
                for number, outputs in enumerate(self._new_outputs()):
                    self._let_learn(number, rows, outputs[:0])
            if self._has_buffers:
                self._flush_buffers({name: x.take() for name, x in self._buffers.items()})
            self._n_flushed, self._limit = self._pipeline.n_rows, self._next_limit()

    def _flush_buffers(self, kept: dict[str, Array]) -> None:
        pipeline, cells, labels = self._pipeline, kept["cells"].T, kept["raw"][:, 0]
        encoder, schema, none = pipeline.encoder, pipeline.schema, Tokens.none(1)
        every = [self._tokens.pop(at, {}) for at in range(self._n_flushed, pipeline.n_rows)]
        places = sorted({at for tokens in every for at in tokens})
        tokens = {at: Tokens.joined([each.get(at, none) for each in every]) for at in places}
        weights = np.full(labels.size, ONE_ROW, np.uint16)
        rows = EncodedBatch(cells[: len(schema.attributes)].copy(), labels, weights, tokens)
        encoder.follow_times(schema, rows.values, self._n_flushed)
        encoder.sketches = encoder.sketches.with_rows(schema, rows)
        if "inputs" in kept:
            own = kept["inputs"][:, 0], kept["labels"][:, 0], kept["weights"][:, 0]
            self._voting.combiner.end_of_rows(*own)
        if refitting := pipeline.refitting:
            features = cells[self.row.places_of()]
            rows = rows._replace(values=features, tokens=with_identifiers(schema, rows))
            refitting.add(rows, rows)
            refitting.after_rows(encoder.outliers)

    def _program(
        self, guarded: list[Call], before: list[Call], outputs: Array, after: list[Call]
    ) -> _Program | None:
        calls, members = [*guarded, *before], {}
        for number, member in enumerate(() if self._is_deferring else self._job.members):
            if not (own := self._learner.learning(member, self._prepared, outputs[number])):
                return None
            calls += own
            members[len(calls) - 1] = number
        return _Program(Chain(calls + after), len(guarded), members, outputs)

    def _fits_now(self) -> Fits:
        if self._has_final_fit:
            self.flush()
            fits, self._n_fitted = self._settled_fits(), self._n_rows[0]
            return self._question.needed(fits)
        refitting = self._pipeline.refitting
        return Fits(running=refitting.refitter.running if refitting else None)

    def _new_asking(self) -> _Program | None:
        if self._is_deferring:
            return None
        self._fits, rows, outputs = self._fits_now(), self._rows, self._new_outputs()
        features = self._pipeline.encoder.features, self._features, self.row.tokens
        self._answering = Answering(
            self._question, self._voting, self._fits, *features, rows, outputs
        )
        before = [*self.row.encoding(), self._gathering, self._hiding, *self._preparing]
        before.append(partial(np.copyto, rows.labels, self._no_label))
        self._asking = self._program(self._guards, before, outputs, self._answering.calls)
        return self._asking

    def _keeping(self, name: str, array: Array) -> Call:
        if name not in self._buffers:
            self._buffers[name] = RowBuffer(array, MOST_BUFFERED)
        return self._buffers[name].keeping(array)

    def _new_learning(self, has_context: bool) -> _Program | None:
        pipeline, rows, raw, row = self._pipeline, self._rows, self._raw, self.row
        encoder, is_numeric = pipeline.encoder, pipeline.schema.has_numeric_target
        if has_context and self._is_deferring:
            return None
        strata = np.zeros(1, np.int32) if is_numeric else raw.labels
        summarised = pipeline.summary, pipeline.layout, self._features, strata
        guarded = [*self._guards, *row.encoding(has_context), self._gathering, *row.guards()]
        guarded.append(partial(is_before_review, *summarised))
        calls: list[Call] = [
            partial(np.copyto, rows.labels, raw.labels),
            partial(np.copyto, rows.weights, ONE_ROW),
        ]
        standardised = np.zeros(0)
        if is_numeric:
            filtering, standardised = encoder.outliers.applying(rows.labels, rows.weights)
            calls.append(filtering)
        if pipeline.settings.description.reads_events:
            calls.append(encoder.watch.observing(row.values, strata, standardised, self._clock))
        calls += [
            *row.learning(strata, standardised, rows.weights),
            partial(observe, *summarised, 0),
        ]
        if self._has_buffers:
            calls += [self._keeping("cells", row.cells), self._keeping("raw", raw.labels)]
        outputs = self._new_outputs()
        if self._is_deferring:
            return self._program(guarded, calls, outputs, [])
        running = pipeline.refitting.refitter.running if pipeline.refitting else None
        fitted = (
            Fitted.filled_by(calls, running, self._features, row.tokens, True) if running else None
        )
        if fitted and is_numeric:
            own = EncodedBatch(*rows[:3])
            calls.append(encoder.outliers.taking_back(own, raw, fitted.predictions))
        given = (
            Outputs(outputs, fitted),
            rows,
            encoder.features,
            self._given if has_context else None,
        )
        if not (update := self._voting.updating_one(*given)):
            return None
        after = update.calls
        if self._has_buffers and update.inputs.size:
            kept = {"inputs": update.inputs, "labels": rows.labels, "weights": rows.weights}
            after += [self._keeping(*each) for each in kept.items()]
        outputs = outputs if self._voting.combiner.learns else outputs[:, :0]
        return self._program(guarded, [*calls, self._hiding, *self._preparing], outputs, after)
