"""A batch: rows in a schema's codes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...support import Array, share
from .parsed import are_numbers, joined_histories, taken
from .tokens import Tokens


class EncodedBatch(NamedTuple):
    values: Array  # float64 (attributes, rows); NaN is missing
    labels: Array  # (rows,): int32 codes of classes, or float64 numbers
    weights: Array | None = None  # float64 (rows,)
    tokens: Mapping[int, Tokens] = {}  # By attribute: of text, and of categories that are hashed.
    history: Array | None = None  # float32 (rows, features): see `Schema.derived`

    @property
    def strata(self) -> Array:
        """The groups by which rows are weighed and sampled: their classes, or one for all."""
        return np.zeros(self.labels.size, np.int32) if are_numbers(self.labels) else self.labels

    @property
    def has_tokens(self) -> bool:
        return any(each.used.size for each in self.tokens.values())

    def part(self, start: int, stop: int) -> "EncodedBatch":
        return self.take(slice(start, stop))

    def take(self, rows: slice | Array) -> "EncodedBatch":
        weights = None if self.weights is None else self.weights[rows]
        tokens = {at: each.take(rows) for at, each in self.tokens.items()}
        values = self.values[:, rows] if isinstance(rows, slice) else taken(self.values, rows)
        history = None if self.history is None else self.history[rows]
        return EncodedBatch(values, self.labels[rows], weights, tokens, history)

    def to_learn(self, weights: Array) -> "EncodedBatch":
        """A copy to learn: contiguous values, fixed-point weights and labels that may change."""
        values = np.ascontiguousarray(self.values)
        return EncodedBatch(values, self.labels.copy(), weights, self.tokens, self.history)

    def tokens_of(self, attribute: int) -> Tokens:
        return self.tokens.get(attribute) or Tokens.none(self.labels.size)

    @staticmethod
    def joined(parts: list["EncodedBatch"], n_attributes: int) -> "EncodedBatch":
        """Attributes that came after a part are missing in it."""
        if len(parts) == 1 and len(parts[0].values) == n_attributes:
            return parts[0]
        labels = np.concatenate([part.labels for part in parts])
        values = np.empty((n_attributes, labels.size))

        def join(attributes: range) -> None:
            start, lines = 0, slice(attributes.start, attributes.stop)
            for part in parts:
                given, own = part.values[lines], values[lines, start : start + part.labels.size]
                own[: len(given)], own[len(given) :] = given, np.nan
                start += part.labels.size

        share(join, n_attributes, values.size)
        places = sorted({at for part in parts for at in part.tokens})
        tokens = {at: Tokens.joined([part.tokens_of(at) for part in parts]) for at in places}
        history = joined_histories([(part.labels.size, part.history) for part in parts])
        if all(part.weights is None for part in parts):
            return EncodedBatch(values, labels, None, tokens, history)
        weights = [np.ones(p.labels.size) if p.weights is None else p.weights for p in parts]
        return EncodedBatch(values, labels, np.concatenate(weights), tokens, history)
