"""The predictor: a frozen model, which only predicts, and which threads may share.

    batch --> target encodings --> features --> the members that the vote needs --> voting

It holds read-only views of those members: see `trees.boosting.frozen` for a booster's arrays, and
`trees.core.storage` for a tree's. All that a prediction writes to is in a workspace of its own.
"""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._compile import Call, resolved, run_all
from ..combiners.base import LIVE, SETTLED, PredictionOptions, no_inputs, with_answers
from ..encoders.encoder import FeatureEncoder, Position
from ..learners.base import Learner
from ..refit.frozen import FrozenFit
from ..refit.roles import for_fits_alone
from ..refit.state import Fits
from ..settings import Settings
from ..streams.rows import EncodedBatch, Schema, Tokens
from ..support import CELLS_OF_A_PREDICTION, Array, share
from ..trees.core import BinnedBatch, Layout
from .history.series import scaling
from .objective import objective_of
from .pending import Context
from .refitted import Fitted
from .voting import Outputs, Voting

_MOST_ROWS, _MOST_BYTES = 8192, 2**24  # Of one workspace.
_USES_TO_RESOLVE = 200  # Looking its kernels up takes as long as it then saves in so many.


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
        self._votes = [LIVE, options] if keeps_context and options.is_settled else [options]
        self._keeps_context = keeps_context
        final = fits.final if options.is_settled and options.member is None else None
        has_running = options.member is None and (keeps_context or not final)
        self.fits = Fits(final, fits.weight if final else 0, fits.running if has_running else None)
        freeze, n_members = self._new_learner().freeze, self.settings.trees
        needed = self.voting.members_for(self._votes[0], n_members, self.fits.weight)
        self.members = {number: freeze(members[number]) for number in needed}
        self.trail = np.zeros(0) if options.is_settled else self.voting.combiner.trail
        has_all = len(self.encoder.features) == len(self.schema.attributes)
        has_all = has_all and not self.settings.horizon
        self.is_plain = has_all and self.encoder.is_plain(self.schema)  # Attributes are features.
        self._spare: list[_Workspace] = []  # For one row. Each call takes one and puts it back.

    def without_context(self, options: PredictionOptions | None = None) -> "Predictor":
        """A predictor of the same vote that shares its arrays, and asks only what that needs."""
        own = copy.copy(self)
        own.options, own._keeps_context, own._spare = options or self.options, False, []
        own._votes, (final, weight, running) = [own.options], self.fits
        own.fits = Fits(final, weight, None if final else running)
        needed = self.voting.members_for(own.options, self.settings.trees, weight)
        own.members = {number: self.members[number] for number in needed}
        return own

    def _new_learner(self) -> Learner[Any]:
        return self.settings.description.learner(self.settings, self.layout)

    def predict(self, batch: EncodedBatch, first: int = 0) -> Array:
        """(rows, columns), such as a probability for each class. `first` rows came before."""
        features = self.features_of(batch)
        return self._in_units(self._run(features.values, features.tokens, first)[0], batch)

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

    def predict_packed(self, values: bytes) -> Array:
        """Predict one row, from a float64 for each of its features."""
        work = self._workspace_for_one_row()
        work.packed_values[:] = values
        work.place(0)
        run_all(work.calls)
        predictions: Array = work.predictions.copy()
        self._spare.append(work)
        return predictions

    def get_ready(self) -> None:
        """Make the workspace that the next single row would have to wait for."""
        self._spare.append(self._workspace_for_one_row())

    @property
    def _position(self) -> Position:
        return Position(self.n_rows, self.layout.n_classes)

    def _workspace_for_one_row(self) -> "_Workspace":
        try:
            work = self._spare.pop()
        except IndexError:
            return _Workspace(self, self._new_learner(), np.empty((len(self.encoder.features), 1)))
        work.n_uses += 1
        if work.n_uses == _USES_TO_RESOLVE:
            work.calls = list(map(resolved, work.calls))
        return work

    def _run(
        self, values: Array, tokens: Mapping[int, Tokens], first: int | None
    ) -> tuple[Array, Array]:
        """The predictions, and the combiner's inputs if it keeps contexts. See `place`."""
        if (n := values.shape[1]) == 1:
            work = self._workspace_for_one_row()
            work.values[:] = values
            if not self.is_plain:
                work.set_tokens(tokens, slice(0, 1))
            work.place(first)
            run_all(work.calls)
            found = work.predictions.copy(), work.inputs()
            self._spare.append(work)
            return found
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
        work = _Workspace(self, learner, np.empty((len(values), size)))
        for start in rows[:: size or 1] or [0]:
            first = min(start, rows.stop - size)
            work.values[:] = values[:, first : first + size]
            work.set_tokens(tokens, slice(first, first + size))
            work.place(None if n_before is None else n_before + first)
            run_all(work.calls)
            new = slice(start - first, None)
            found.append((work.predictions[new].copy(), work.inputs()[new]))
        return found


class _Workspace:
    """The calls that predict whatever is then in `values`, and the arrays that they fill."""

    def __init__(self, predictor: Predictor, learner: Learner[Any], values: Array) -> None:
        members, d, n = predictor.members, predictor.layout.n_attributes, values.shape[1]
        learner, fits = learner.narrowed_to(list(members.values())), predictor.fits
        rows = BinnedBatch.unlabelled(values[:d], learner.label_dtype)
        outputs = np.empty((predictor.settings.trees, n, learner.n_outputs), learner.output_dtype)
        self._n_places = predictor.trail.size
        self._places = places = np.zeros(n, np.int64) if self._n_places else None
        if places is not None:
            members = {
                at: learner.along_trail(x, predictor.trail, places) for at, x in members.items()
            }
        self.calls: list[Call] = []
        prepared = self._prepared(predictor, learner, rows) if members else None
        self.calls += [learner.predicting(x, prepared, outputs[at]) for at, x in members.items()]
        self._tokens: dict[int, Tokens] = {}
        options = predictor.options
        has_bounds = bool(options.n_bounds or options.is_median or predictor._keeps_context)
        running, final = (
            self._fitted(x, values, has_bounds) if x else None for x in (fits.running, fits.final)
        )
        given, features = (
            Outputs(outputs, running, final, fits.weight),
            predictor.encoder.features[:d],
        )
        votes = [
            predictor.voting.combining(given, rows, features, x, places) for x in predictor._votes
        ]
        self.calls += [call for vote in votes for call in vote.calls]
        self.predictions = votes[-1].predictions
        self._inputs = votes[0].inputs if predictor._keeps_context else no_inputs(n)
        self.values, self.packed_values = values, values.reshape(-1).view(np.uint8).data
        self._keeps_answers = bool(
            final and predictor._keeps_context and not predictor.settings.vote
        )
        self._answers, self.n_uses = self.predictions[:, : learner.n_outputs], 0
        self._dtype = learner.output_dtype

    def _prepared(self, predictor: Predictor, learner: Learner[Any], rows: BinnedBatch) -> Any:
        if hidden := for_fits_alone(predictor.encoder, predictor.schema, predictor.n_rows):
            shown, is_shown = (
                np.full_like(rows.values, np.nan),
                np.ones((len(rows.values), 1), bool),
            )
            is_shown[hidden] = False
            self.calls.append(partial(np.copyto, shown, rows.values, "no", is_shown))
            rows = rows._replace(values=shown)
        prepared, calls = learner.preparing(rows)
        self.calls += calls
        return prepared

    def _fitted(self, fit: FrozenFit, values: Array, has_bounds: bool) -> Fitted:
        calls, predictions = fit.predicting(values, self._tokens)
        spreading, spreads = fit.spreading(values, self._tokens, predictions)
        self.calls += [*calls, *(spreading if has_bounds else ())]
        return Fitted(fit, predictions, spreads if has_bounds else spreads[:, :0])

    def set_tokens(self, tokens: Mapping[int, Tokens], rows: slice) -> None:
        self._tokens.clear()
        self._tokens.update({at: each.take(rows) for at, each in tokens.items()})

    def inputs(self) -> Array:
        """A copy of the combiner's inputs, with the final fit's answers if the live vote vies."""
        if self._keeps_answers:
            return with_answers(self._inputs, self._answers.astype(self._dtype))
        return self._inputs.copy()

    def place(self, first: int | None) -> None:
        """Rows go round any trail from the `first` place. Without one, all are at its end."""
        if (places := self._places) is not None:
            places[:] = -1 if first is None else (first + np.arange(places.size)) % self._n_places
