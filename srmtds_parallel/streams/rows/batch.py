"""A batch: rows in a schema's codes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._helpers import share
from ..._types import Array
from .tokens import Tokens


class Batch(NamedTuple):
    values: Array  # float64 (attributes, rows); NaN is missing
    labels: Array  # int32 (rows,)
    weights: Array | None = None  # float64 (rows,)
    tokens: Mapping[int, Tokens] = {}  # By attribute: of text, and of categories that are hashed.
    targets: Array | None = None  # float64 (rows,), in regression

    def part(self, start: int, stop: int) -> "Batch":
        rows = slice(start, stop)
        weights = None if self.weights is None else self.weights[rows]
        tokens = {at: each.take(rows) for at, each in self.tokens.items()}
        targets = None if self.targets is None else self.targets[rows]
        return Batch(self.values[:, rows], self.labels[rows], weights, tokens, targets)

    def to_learn(self, weights: Array) -> "Batch":
        """With contiguous values, these weights in fixed point, and targets that may be changed."""
        targets = None if self.targets is None else self.targets.copy()
        return Batch(np.ascontiguousarray(self.values), self.labels, weights, self.tokens, targets)

    def tokens_of(self, attribute: int) -> Tokens:
        return self.tokens.get(attribute) or Tokens.none(self.labels.size)

    @staticmethod
    def joined(parts: list["Batch"], n_attributes: int) -> "Batch":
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
        tokens = {
            at: Tokens.joined([part.tokens_of(at) for part in parts])
            for at in sorted({at for part in parts for at in part.tokens})
        }
        found = [part.targets for part in parts if part.targets is not None]
        targets = np.concatenate(found) if found else None
        if all(part.weights is None for part in parts):
            return Batch(values, labels, None, tokens, targets)
        weights = [np.ones(p.labels.size) if p.weights is None else p.weights for p in parts]
        return Batch(values, labels, np.concatenate(weights), tokens, targets)
