"""The sample that fits are made from: every learned row, until there is no room for more.

From then on each class is sampled at a rate of its own, which favours the rare ones. A row's chance
is a hash of its number, and the rates only ever fall.
"""

import copy
from typing import NamedTuple

import numpy as np

from ..streams.rows import EncodedBatch, Tokens
from ..streams.rows.hashing import hashes_of_rows
from ..streams.rows.limits import MAX_TARGET
from ..support import Array, require, within
from ..trees.core.layout import MAX_WEIGHT

MOST_ROWS = 2**18  # At an effort of up to 1.
_KEPT = 0.8  # Of its room, by a thinning.
_SMALL_PART = 4096  # Rows. Such parts are joined.
_YOUNG_CLASS = 64  # Up to so many rows, each doubling of a class is a mark.
_SEED = 2**41
_ROW_BYTES = 18  # Its number, label and weight.


def may_outgrow(n_rows: int, n_columns: int, most_bytes: int) -> bool:
    """A guess, before the rows are encoded, of whether a sample will have to be thinned."""
    return n_rows > MOST_ROWS or n_rows * (_ROW_BYTES + 16 * n_columns) > most_bytes


class SampleState(NamedTuple):
    n_rows: int  # Of the stream.
    class_rows: Array  # int64 (classes,): as many as were offered. A number has one class.
    rates: Array  # float64 (classes,)
    marks: Array  # int64: the rows after which a class was new or young, or the sample was thinned
    numbers: Array  # int64 (n,): each row's place in the stream
    values: Array  # float64 (features, n)
    labels: Array  # float64 (n,)
    weights: Array  # uint16 (n,)
    attributes: Array  # int64 (lines,): those with tokens
    n_tokens: Array  # uint32 (lines, n)
    hashes: Array  # uint64: line by line

    @staticmethod
    def empty(n_rows: int = 0) -> "SampleState":
        whole, numbers = np.zeros(0, np.int64), np.zeros(0)
        rows = whole, np.zeros((0, 0)), numbers, np.zeros(0, np.uint16)
        tokens = whole, np.zeros((0, 0), np.uint32), np.zeros(0, np.uint64)
        return SampleState(n_rows, whole, numbers, whole, *rows, *tokens)

    def validate(self, n_attributes: int, n_classes: int) -> None:
        """`n_classes` is 0 for a number. The values are checked with the layout."""
        what, n = "the sample", self.numbers.size
        require(self.class_rows.size == self.rates.size <= max(n_classes, 1), what)
        require(
            within(self.class_rows, 0, self.n_rows) and self.class_rows.sum() <= self.n_rows, what
        )
        require(within(self.rates, 1e-18, 1), what)
        for numbers in (self.marks, self.numbers + 1):
            require(within(numbers, 1, self.n_rows) and (np.diff(numbers) > 0).all(), what)
        require(self.values.shape[1] == self.labels.size == self.weights.size == n, what)
        require(within(self.weights, 0, MAX_WEIGHT) and (self.rates.size or not n), what)
        is_sound = within(self.labels, 0, self.rates.size - 1) and not np.modf(self.labels)[0].any()
        require(is_sound if n_classes else within(self.labels, -MAX_TARGET, MAX_TARGET), what)
        require(within(self.attributes, 0, n_attributes - 1), what)
        require(self.n_tokens.shape == (self.attributes.size, n), what)
        require(self.n_tokens.sum(dtype=np.int64) == self.hashes.size, what)


class _Part(NamedTuple):
    numbers: Array
    rows: EncodedBatch

    def take(self, places: slice | Array) -> "_Part":
        return _Part(self.numbers[places], self.rows.take(places))

    @staticmethod
    def joined(parts: "list[_Part]", n_features: int = 0) -> "_Part":
        width = max(n_features, *(len(part.rows.values) for part in parts))
        rows = EncodedBatch.joined([part.rows for part in parts], width)
        return _Part(np.concatenate([part.numbers for part in parts]), rows)


class Sample:
    """Its arrays never change, so a `state` and any rows that were taken stay valid."""

    def __init__(self, state: SampleState, label_dtype: type) -> None:
        self.n_rows, self._class_rows, self._rates, self.marks = state[:4]
        ends = state.n_tokens.sum(axis=1, dtype=np.int64).cumsum()
        lines = zip(
            state.attributes.tolist(), state.n_tokens, np.split(state.hashes, ends), strict=False
        )
        tokens = {at: Tokens.of(counts, hashes) for at, counts, hashes in lines}
        rows = EncodedBatch(state.values, state.labels.astype(label_dtype), state.weights, tokens)
        self._parts = [_Part(state.numbers, rows)]

    def copy(self) -> "Sample":
        """The sample as it is now, whatever is added or thinned later. No row is copied."""
        twin = copy.copy(self)
        twin._parts = list(self._parts)
        return twin

    @property
    def has_tokens(self) -> bool:
        return any(part.rows.has_tokens for part in self._parts)

    @property
    def n_kept(self) -> int:
        return sum(part.numbers.size for part in self._parts)

    @property
    def is_whole(self) -> bool:
        return self.n_kept == self.n_rows

    @property
    def is_thinned(self) -> bool:
        return bool(self._rates.min(initial=1) < 1)

    @property
    def first_row(self) -> int:
        """Of the stream. A model from before there were samples begins one late."""
        return self.n_rows - int(self._class_rows.sum())

    @property
    def n_strata(self) -> int:
        return self._rates.size

    def add(self, rows: EncodedBatch) -> None:
        """The rows are copied. Their weights are in fixed point."""
        strata, first = rows.strata, self.n_rows
        counts = np.bincount(strata, minlength=self._rates.size)
        before = np.append(self._class_rows, np.zeros(counts.size - self._rates.size, np.int64))
        self._rates = np.append(self._rates, np.ones(counts.size - self._rates.size))
        for label in np.flatnonzero((before < _YOUNG_CLASS) & (counts > 0)):
            places = np.flatnonzero(strata == label)[: _YOUNG_CLASS - before[label]]
            so_far = before[label] + 1 + np.arange(places.size)
            self.marks = np.union1d(self.marks, first + 1 + places[so_far & (so_far - 1) == 0])
        self._class_rows, self.n_rows = before + counts, first + strata.size
        new = _Part(np.arange(first, self.n_rows), rows)
        new = new.take(np.arange(strata.size)) if not self.is_thinned else self._sampled(new)
        while self._parts and self._parts[-1].numbers.size <= min(
            _SMALL_PART, 2 * new.numbers.size
        ):
            new = _Part.joined([self._parts.pop(), new])
        self._parts += [new] if new.numbers.size or not self._parts else []

    def _sampled(self, part: _Part) -> _Part:
        chances = (hashes_of_rows(_SEED, part.numbers) >> np.uint64(11)) / 2.0**53
        return part.take(np.flatnonzero(chances < self._rates[part.rows.strata]))

    def fullness(self, most_rows: int, most_bytes: int, n_features: int) -> float:
        """How much of its room the sample takes."""
        n_tokens: dict[int, int] = {}
        for part in self._parts:
            for at, tokens in part.rows.tokens.items():
                n_tokens[at] = n_tokens.get(at, 0) + tokens.used.size
        row_bytes = _ROW_BYTES + 8 * (n_features + sum(map(bool, n_tokens.values())))
        n_bytes = self.n_kept * row_bytes + 8 * sum(n_tokens.values())
        return max(self.n_kept / most_rows, n_bytes / most_bytes)

    def thin(self, fullness: float) -> None:
        """A class's rate goes with the inverse root of its rows."""
        wanted, counts = _KEPT * self.n_kept / fullness, self._class_rows.clip(1)
        low, high = 0.0, float(np.sqrt(counts.max()))
        for _ in range(50):
            rates = np.minimum(self._rates, (middle := (low + high) / 2) / np.sqrt(counts))
            low, high = (middle, high) if (rates * counts).sum() < wanted else (low, middle)
        self._rates, self.marks = rates, np.union1d(self.marks, [self.n_rows])
        for at, part in enumerate(self._parts):
            self._parts[at] = self._sampled(part)
        self._parts = [_Part.joined(self._parts)]

    def n_before(self, number: int) -> int:
        """The number of sampled rows that came before this one of the stream."""
        return sum(int(part.numbers.searchsorted(number)) for part in self._parts)

    def take(self, places: Array, n_features: int) -> EncodedBatch:
        """Sampled rows by their places in the sample, which must rise."""
        taken, start = [], 0
        for part in self._parts:
            first, stop = places.searchsorted([start, start + part.numbers.size]).tolist()
            own = places[first:stop] - start
            is_stretch = own.size and own[-1] - own[0] == own.size - 1
            taken.append(part.take(slice(own[0], own[-1] + 1) if is_stretch else own))
            start += part.numbers.size
        return _Part.joined(taken, n_features).rows

    def weighted(self, places: Array, n_features: int) -> EncodedBatch:
        """As `take`, with weights that also stand for the rows that were left out."""
        rows = self.take(places, n_features)
        return rows._replace(weights=rows.weights / self._rates[rows.strata])

    def state(self, n_features: int) -> SampleState:
        numbers, (values, labels, weights, tokens, _) = whole = _Part.joined(
            self._parts, n_features
        )
        self._parts, lines = (
            [whole],
            {at: tokens[at] for at in sorted(tokens) if tokens[at].used.size},
        )
        counts = np.array([x.counts for x in lines.values()], np.uint32).reshape(
            len(lines), numbers.size
        )
        hashes = np.concatenate([np.zeros(0, np.uint64), *(x.used for x in lines.values())])
        assert weights is not None
        rows = numbers, values, labels.astype(np.float64), weights
        own = self.n_rows, self._class_rows, self._rates, self.marks
        return SampleState(*own, *rows, np.array(list(lines), np.int64), counts, hashes)
