"""The predictor: a frozen model, which only predicts, and which threads may share.

    batch --> target encodings --> features --> the members that the vote needs --> voting

It holds read-only views of those members: see `trees.boosting.frozen` for a booster's arrays, and
`trees.core.storage` for a tree's. All that a prediction writes to is in a workspace of its own.
"""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._compile import Call, run_all
from .._compile.chains import Chain
from ..combiners.base import SETTLED, PredictionOptions
from ..encoders.encoder import FeatureEncoder, Position
from ..encoders.single_row import RowEncoder
from ..learners.base import Learner
from ..refit.keys import AnyTokens
from ..refit.roles import for_fits_alone
from ..refit.state import Fits
from ..settings import Settings
from ..streams.rows import EncodedBatch, Schema, Tokens
from ..support import CELLS_OF_A_PREDICTION, Array, share
from ..trees.core import BinnedBatch, Layout
from .answering import Answering, Question
from .history.series import scaling
from .objective import objective_of
from .pending import Context
from .voting import Voting

_MOST_ROWS, _MOST_BYTES = 8192, 2**24  # Of one workspace.
_USES_TO_CHAIN = 8  # Making a chain takes as long as it then saves in so many.


class Parts(NamedTuple):
    """The parts of a pipeline that predictions need. It copies them before it changes them."""

    settings: Settings
    schema: Schema
    encoder: FeatureEncoder
    layout: Layout
    n_rows: int
    voting: Voting
    fits: Fits


class Predictor:
    def __init__(
        self,
        parts: Parts,
        members: list[Any],
        options: PredictionOptions,
        keeps_context: bool = False,
    ) -> None:
        """A predictor that `keeps_context` also works out the live vote's inputs."""
        self.settings, self.schema, self.encoder, self.layout, self.n_rows, self.voting, fits = (
            parts
        )
        if options.member is not None and options.member >= len(members) and fits.final:
            fits = Fits(fits.final.only(options.member - len(members)), 1.0)
            options = SETTLED
        self.options, self.objective = options, objective_of(self.settings)
        self._question = Question(options, keeps_context)
        self.fits = self._question.needed(fits)
        freeze, n_members = self._new_learner().freeze, self.settings.trees
        needed = self.voting.members_for(self._question.votes[0], n_members, self.fits.weight)
        self.members = {number: freeze(members[number]) for number in needed}
        self.trail = np.zeros(0) if options.is_settled else self.voting.combiner.trail
        has_all = len(self.encoder.features) == len(self.schema.attributes)
        has_all = has_all and not self.settings.horizon
        self.is_plain = has_all and self.encoder.is_plain(self.schema)  # Attributes are features.
        self._spare: list[_RowWorkspace] = []  # For one row. Each call takes one and puts it back.

    def without_context(self, options: PredictionOptions | None = None) -> "Predictor":
        """A predictor of the same vote that shares its arrays, and asks only what that needs."""
        own = copy.copy(self)
        own.options, own._spare = options or self.options, []
        own._question = Question(own.options, False)
        own.fits = own._question.needed(self.fits)
        needed = self.voting.members_for(own.options, self.settings.trees, own.fits.weight)
        own.members = {number: self.members[number] for number in needed}
        return own

    def _new_learner(self) -> Learner[Any]:
        return self.settings.description.learner(self.settings, self.layout)

    def predict(self, batch: EncodedBatch, first: int = 0) -> Array:
        """(rows, columns), such as a probability for each class. `first` rows came before."""
        if work := self._run_one(batch, first):
            found: Array = work.predictions.copy()
            self._spare.append(work)
        else:
            features = self.features_of(batch)
            found, _ = self._run(features.values, features.tokens, first)
        return self._in_units(found, batch)

    def _in_units(self, predictions: Array, batch: EncodedBatch) -> Array:
        if not self.settings.horizon:
            return predictions
        return scaling.with_bounds(predictions, scaling.columns_of(batch), self.options)

    def predict_features(self, values: Array, tokens: Mapping[int, Tokens] = {}) -> Array:
        """Predict rows that are in features already, as `features_of` gives them.

        A forecast's predictions are scores.
        """
        return self._run(values, tokens, None)[0]

    def context_of(self, batch: EncodedBatch) -> Context:
        """Predict rows that will be learned when their labels come."""
        if work := self._run_one(batch, 0):
            encodings = dict(zip(work.row.encoded, work.row.encodings.copy()[:, None], strict=True))
            predictions, inputs = work.predictions.copy(), work.answering.inputs()
            self._spare.append(work)
            return Context(self._in_units(predictions, batch), encodings, inputs)
        features, encodings = batch, {}
        if not self.is_plain:
            encodings = self.encoder.encodings(self.schema, batch, self._position)
            features = self.encoder.in_features(self.schema, batch, encodings)
        predictions, inputs = self._run(features.values, features.tokens, 0)
        return Context(self._in_units(predictions, batch), encodings, inputs)

    def features_of(self, batch: EncodedBatch) -> EncodedBatch:
        """The rows as members and fits take them."""
        if self.is_plain:
            return batch
        encodings = self.encoder.encodings(self.schema, batch, self._position)
        return self.encoder.in_features(self.schema, batch, encodings)

    def predict_packed(self, values: bytes) -> Array | None:
        """Predict one row of a plain model, from a float64 for each attribute.

        Returns None unless a chain is ready for that. A chain takes no library's lock.
        """
        try:
            work = self._spare.pop()
        except IndexError:
            return None
        predictions = None
        if work.chain and not self.trail.size:
            work.row.packed_values[:] = values
            work.chain.run()
            predictions = work.predictions.copy()
        self._spare.append(work)
        return predictions

    def get_ready(self) -> None:
        """Make the workspace that the next single row would have to wait for."""
        self._spare.append(self._workspace_for_one_row())

    @property
    def _position(self) -> Position:
        return Position(self.n_rows, self.layout.n_classes)

    def _workspace_for_one_row(self) -> "_RowWorkspace":
        try:
            return self._spare.pop()
        except IndexError:
            return _RowWorkspace(self)

    def _run_one(self, batch: EncodedBatch, first: int) -> "_RowWorkspace | None":
        """The workspace that has answered a lone row, which the caller must put back."""
        if batch.values.shape != (len(self.schema.attributes), 1):
            return None
        if (work := self._workspace_for_one_row()).row.put(batch):
            work.run(first)
            return work
        self._spare.append(work)
        return None

    def _run(
        self, values: Array, tokens: Mapping[int, Tokens], first: int | None
    ) -> tuple[Array, Array]:
        """The predictions, and the combiner's inputs if it keeps contexts. See `place`."""
        n = values.shape[1]
        shares = share(
            lambda rows: self._run_part(values, tokens, rows, first), n, n * CELLS_OF_A_PREDICTION
        )
        parts = [each for part in shares for each in part]
        predictions, inputs = zip(*parts, strict=True)
        return np.concatenate(predictions), np.concatenate(inputs)

    def _run_part(
        self, values: Array, tokens: Mapping[int, Tokens], rows: range, n_before: int | None
    ) -> list[tuple[Array, Array]]:
        """Predict some rows in chunks. One workspace serves all, so the last overlaps another."""
        learner, found = self._new_learner(), []
        row_bytes = 8 * len(values) + self.settings.trees * learner.output_bytes
        n_chunks = -(-len(rows) // max(1, min(_MOST_ROWS, _MOST_BYTES // max(row_bytes, 1))))
        size = -(-len(rows) // max(n_chunks, 1))
        own, own_tokens = np.empty((len(values), size)), dict[int, Tokens]()
        hidden = for_fits_alone(self.encoder, self.schema, self.n_rows)
        shown = np.empty_like(own) if hidden else own
        work = _Workspace(self, learner, own, shown, own_tokens)
        for start in rows[:: size or 1] or [0]:
            first = min(start, rows.stop - size)
            own[:] = values[:, first : first + size]
            if hidden:
                shown[:], shown[hidden] = own, np.nan
            own_tokens |= {at: x.take(slice(first, first + size)) for at, x in tokens.items()}
            work.place(None if n_before is None else n_before + first)
            run_all(work.calls)
            new = slice(start - first, None)
            found.append((work.predictions[new].copy(), work.answering.inputs()[new]))
        return found


class _Workspace:
    """The calls that predict whatever is then in the arrays. Members get the features `shown`."""

    def __init__(
        self,
        predictor: Predictor,
        learner: Learner[Any],
        values: Array,
        shown: Array,
        tokens: AnyTokens,
    ) -> None:
        members, d, n = predictor.members, predictor.layout.n_attributes, values.shape[1]
        learner = learner.narrowed_to(list(members.values()))
        rows = BinnedBatch.unlabelled(shown[:d], learner.label_dtype)
        outputs = np.empty((predictor.settings.trees, n, learner.n_outputs), learner.output_dtype)
        self._n_places = predictor.trail.size
        self._places = places = np.zeros(n, np.int64) if self._n_places else None
        if places is not None:
            members = {
                at: learner.along_trail(x, predictor.trail, places) for at, x in members.items()
            }
        prepared, self.calls = learner.preparing(rows) if members else (None, [])
        self.calls += [learner.predicting(x, prepared, outputs[at]) for at, x in members.items()]
        model = predictor._question, predictor.voting, predictor.fits, predictor.encoder.features
        self.answering = Answering(*model, values, tokens, rows, outputs, places)
        self.calls += self.answering.calls
        self.predictions = self.answering.predictions

    def place(self, first: int | None) -> None:
        """Rows go round any trail from the `first` place. Without one, all are at its end."""
        if (places := self._places) is not None:
            places[:] = -1 if first is None else (first + np.arange(places.size)) % self._n_places


class _RowWorkspace(_Workspace):
    """For one `row` at a time. Its calls become a chain once they have been used for a while."""

    def __init__(self, predictor: Predictor) -> None:
        encoder, schema, n_rows = predictor.encoder, predictor.schema, predictor.n_rows
        self.row = RowEncoder(encoder, schema, predictor.layout.n_classes, np.full(1, n_rows))
        first: list[Call] = []
        values = shown = self.row.values
        if not predictor.is_plain:
            gathering, values = self.row.gathering()
            hiding, shown = self.row.gathering(for_fits_alone(encoder, schema, n_rows))
            first = [*self.row.encoding(), gathering, hiding]
        super().__init__(predictor, predictor._new_learner(), values, shown, self.row.tokens)
        self.calls[:0], self._n_uses = first, 0
        self.chain: Chain | None = None

    def run(self, first: int) -> None:
        if self._n_places:
            self.place(first)
        if self.chain:
            self.chain.run()
            return
        run_all(self.calls)
        self._n_uses += 1
        if self._n_uses == _USES_TO_CHAIN:
            self.chain = Chain(self.calls)
