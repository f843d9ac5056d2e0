"""How often each identifier or word has come, as a count sketch (Charikar, Chen and Farach-Colton).

Each token adds 1 or -1 to one of a few sums. The product of two sketches then estimates how many
pairs of equal tokens the two streams have, which is all that `drift` needs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..streams.rows import HASHED, EncodedBatch, Schema
from ..streams.rows.hashing import scramble
from ..support import Array, require, within

WIDTH = 512


def _tokens(schema: Schema, batch: EncodedBatch) -> Iterator[tuple[int, Array]]:
    for at, (attribute, values) in enumerate(zip(schema.attributes, batch.values, strict=False)):
        if at in batch.tokens:
            yield at, batch.tokens_of(at).used
        elif attribute.event_kind == HASHED:
            yield at, values[~np.isnan(values)].view(np.uint64)


class Sketches(NamedTuple):
    attributes: Array  # int64 (m,), ascending: those of text or identifiers that have had a value
    sums: Array  # int64 (m, 2, WIDTH): the tokens that add 1, and those that add -1

    @staticmethod
    def empty() -> "Sketches":
        return Sketches(np.zeros(0, np.int64), np.zeros((0, 2, WIDTH), np.int64))

    def with_rows(self, schema: Schema, batch: EncodedBatch) -> "Sketches":
        sums = dict(zip(self.attributes.tolist(), self.sums, strict=True))
        for at, tokens in _tokens(schema, batch):
            if tokens.size:
                places = (scramble(tokens) & np.uint64(2 * WIDTH - 1)).view(np.int64)
                added = np.bincount(places, minlength=2 * WIDTH).reshape(2, WIDTH)
                sums[at] = sums.get(at, 0) + added
        order = sorted(sums)
        stacked = np.array([sums[at] for at in order], np.int64).reshape(-1, 2, WIDTH)
        return Sketches(np.array(order, np.int64), stacked)

    def without(self, attributes: list[int]) -> "Sketches":
        are_kept = ~np.isin(self.attributes, attributes)
        return Sketches(self.attributes[are_kept], self.sums[are_kept])

    def of(self, attribute: int) -> Array | None:
        places = np.flatnonzero(self.attributes == attribute)
        return self.sums[places[0]] if places.size else None

    def validate(self) -> None:
        require(self.sums.shape == (self.attributes.size, 2, WIDTH), "the sketches")
        require(within(self.sums, 0, 2**50) and self.sums.sum(axis=(1, 2)) > 0, "the sketches")
