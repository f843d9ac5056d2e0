"""From a span of rows to what the members get: its features, and the fits' predictions for them.

On the way the encoder learns the labelled rows, and the sample takes them.
"""

from typing import NamedTuple

import numpy as np

from ..encoders.encoder import FeatureEncoder, Position
from ..encoders.features import Columns, are_nominal
from ..settings import Settings
from ..streams.rows import EncodedBatch, Schema
from ..support import Array
from ..trees.binning.weights import WeightScaler
from .ensemble import Ensemble, Training
from .history.series import scaling
from .refitted import Refitted
from .refitting import Refitting
from .turns import Turns, as_known_then, with_blanks


def _targets_of(batch: EncodedBatch, span: slice) -> EncodedBatch:
    """A copy of some rows' labels and weights, which the outlier filter is about to change."""
    return EncodedBatch(batch.values[:0], batch.labels, batch.weights).take(np.r_[span])


class Featuring(NamedTuple):
    """A pipeline's parts, for one span."""

    settings: Settings
    schema: Schema
    encoder: FeatureEncoder
    ensemble: Ensemble
    refitting: Refitting | None

    @property
    def _position(self) -> Position:
        return Position(self.ensemble.binner.summary.n_rows, self.ensemble.binner.layout.n_classes)

    def _with_features_added(
        self, batch: EncodedBatch, span: slice, encodings: Columns
    ) -> EncodedBatch | None:
        encoded, binner = (
            self.encoder.add_features(self.schema, batch, span, encodings, self._position.n_rows),
            self.ensemble.binner,
        )
        if len(features := self.encoder.features) > binner.summary.attributes.size:
            binner.add_attributes(are_nominal(features, self.schema))
        return encoded

    def _as_it_is(self, batch: EncodedBatch) -> EncodedBatch:
        """Other attributes than these have yet to have a value."""
        return batch._replace(values=batch.values[: len(self.encoder.features)], tokens={})

    def _turns_for_finals(self, turns: Array) -> Array | None:
        """The rows learned before each of some that are asked about, if the vote is settled."""
        return self._position.n_rows + turns if self.ensemble.voting.options().is_settled else None

    def _weigh(self, rows: EncodedBatch) -> None:
        if self.settings.horizon and rows.weights is not None:
            scaling.weigh(scaling.columns_of(rows), rows.weights)

    def of_training(self, training: Training, span: slice) -> tuple[Training, slice]:
        self._weigh((batch := training.batch).take(span))
        unfiltered = _targets_of(batch, span) if self.refitting else batch
        encodings = self.encoder.update(self.schema, batch, None, span, self._position).asked
        if encoded := self._with_features_added(batch, span, encodings):
            training = training._replace(batch=encoded, truths=training.truths[span])
            span = slice(0, encoded.labels.size)
        else:
            training = training._replace(batch=self._as_it_is(batch))
        if not self.refitting:
            return training, span
        rows = training.batch.take(span)
        self.refitting.add(rows, unfiltered)
        if self.ensemble.is_deferring:
            return training, span
        turns = self._turns_for_finals(np.arange(rows.labels.size)) if training.deliver else None
        refitted = self.refitting.predictions(rows, turns, not training.were_asked)
        self.refitting.take_back(self.encoder.outliers, rows, unfiltered, refitted)
        return training._replace(refitted=refitted), span

    def of_turns(self, turns: Turns, scaler: WeightScaler) -> tuple[Turns, Refitted]:
        """The due rows keep the encodings of their predictions."""
        schema, ask, n, at = self.schema, turns.ask, turns.numbers.size, self._position
        due, span = turns.due.to_learn(weights := np.empty(n, np.uint16)), slice(0, n)
        if n:
            scaler.scale(turns.due.weights, due.strata, at.n_rows, weights)
            self._weigh(due)
            unfiltered = _targets_of(due, span)
            asked, fresh = self.encoder.update(schema, due, ask, span, at)
        else:
            asked = self.encoder.encodings(schema, ask.batch, at)
        known = set(self.encoder.features)
        turns.pending.put_encodings(ask.turns.size, as_known_then(asked, turns, schema, known))
        if n:
            given = with_blanks(turns.pending.encodings(turns.numbers), due, schema, self.settings)
            for feature, young in fresh.items():
                older = given.get(feature, np.full(n, np.nan))[young.size :]
                given[feature] = np.append(young, older)
            due = self._with_features_added(due, span, given) or self._as_it_is(due)
        batch, refitted = self.encoder.in_features(schema, ask.batch, asked), Refitted()
        if self.refitting:
            if n:
                self.refitting.add(due, unfiltered)
            parts = [each._replace(weights=None) for each in (batch, due) if each.labels.size]
            both = EncodedBatch.joined(parts, len(self.encoder.features))
            refitted = self.refitting.predictions(both, self._turns_for_finals(ask.turns))
            if n:
                self.refitting.take_back(self.encoder.outliers, due, unfiltered, refitted)
        return turns._replace(ask=ask._replace(batch=batch), due=due), refitted
