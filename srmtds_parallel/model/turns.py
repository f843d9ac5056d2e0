"""Late labels: rows that are predicted and rows that are learned take turns.

The schema has taken in all the due rows by then, so asked rows must be kept from what it has not
yet learned at their turn.
"""

from typing import NamedTuple

import numpy as np

from ..encoders.encoder import Asked, FeatureEncoder, Position
from ..encoders.features import FIRST_SCORE, Columns, Feature
from ..settings import Settings
from ..streams.rows import EncodedBatch, Schema
from ..support import Array
from .pending import UNKNOWN, PendingStore


class Turns(NamedTuple):
    """Asked rows get the next numbers in `pending`, where the `due` rows have their contexts."""

    ask: Asked
    due: EncodedBatch
    numbers: Array  # Of the due rows. One may be among the asked rows, before its turn.
    pending: PendingStore
    first: int  # The number of the first asked row.
    oldest: int  # No row before this one is due, now or later.

    @property
    def n_rows(self) -> int:
        return self.numbers.size + self.ask.turns.size

    def part(self, asked: slice, due: slice) -> "Turns":
        ask = Asked(self.ask.batch.part(asked.start, asked.stop), self.ask.turns[asked] - due.start)
        own = self.due.part(due.start, due.stop), self.numbers[due]
        return Turns(ask, *own, self.pending, self.first + asked.start, self.oldest)

    def within(self, span: slice) -> "Turns":
        """A span of the rows of both kinds, in the order of their turns."""
        places = np.arange(self.ask.turns.size) + self.ask.turns
        start, stop = np.searchsorted(places, [span.start, span.stop]).tolist()
        return self.part(slice(start, stop), slice(span.start - start, span.stop - stop))

    def places(self) -> tuple[Array, Array]:
        """Each asked and each due row's place in one batch.

        A row that is learned just after it is predicted takes one place, and so half the work.
        """
        turns, n_due = self.ask.turns, self.numbers.size
        n_asked_before = np.searchsorted(turns, np.arange(n_due), "right")
        is_next = np.diff(n_asked_before, prepend=0) > 0
        is_apart = ~(is_next & (self.numbers == self.first + n_asked_before - 1))
        n_apart = np.append(0, is_apart.cumsum())
        return np.arange(turns.size) + n_apart[turns], n_asked_before + n_apart[1:] - 1


def as_unseen(turns: Turns, schema: Schema, n_categories: list[int]) -> Asked:
    """Give a category that no learned row has had the next free code, as a predictor does."""
    batch, due = turns.ask.batch, turns.due
    values = batch.values
    for at, n_known in enumerate(n_categories + [0] * (len(values) - len(n_categories))):
        if schema.attributes[at].categories and (values[at] > n_known).any():
            free = np.fmax.accumulate(np.append(n_known, due.values[at] + 1))
            values = values.copy() if values is batch.values else values
            values[at] = np.minimum(values[at], free[turns.ask.turns])
    return turns.ask._replace(batch=batch._replace(values=values))


def as_known_then(asked: Columns, turns: Turns, schema: Schema, known: set[Feature]) -> Columns:
    """The asked rows' encodings, with UNKNOWN until a due row has begun a column's tokens."""
    found, due = dict(asked), turns.due
    for at in schema.event_places:
        if Feature(at, FIRST_SCORE) not in known:
            is_event = schema.attributes[at].event_kind
            has_tokens = ~np.isnan(due.values[at]) if is_event else due.tokens_of(at).counts > 0
            is_early = turns.ask.turns <= np.append(has_tokens, True).argmax()
            own = (feature for feature in asked if feature.attribute == at)
            found |= {feature: np.where(is_early, UNKNOWN, asked[feature]) for feature in own}
    return found


def with_blanks(given: Columns, due: EncodedBatch, schema: Schema, settings: Settings) -> Columns:
    """A column that was unknown at the time is encoded as by a model without its tokens."""
    found = {feature: np.where(own == UNKNOWN, np.nan, own) for feature, own in given.items()}
    firsts = [Feature(at, FIRST_SCORE) for at in schema.event_places]
    if lacking := [each for each in firsts if each not in given or (given[each] == UNKNOWN).any()]:
        blank = FeatureEncoder(settings).encodings(schema, due, Position(0, 0))
        for feature in lacking:
            own = given.get(feature, UNKNOWN)
            found[feature] = np.where(own == UNKNOWN, blank[feature], own)
    return found
