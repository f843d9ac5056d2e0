"""Choosing a table's sources of keys, and those whose target statistics are worth a column."""

import itertools
from typing import NamedTuple

import numpy as np

from ..streams.rows.hashing import row_hashes
from ..support import Array
from . import keys
from .keys import NONE, SOURCE, Entries, Inputs
from .roles import Roles

MOST_CATEGORIES = 32  # That the trees tell apart one by one.
_FEW_CATEGORIES = 4  # So few need no statistics.
_PAIRED_CATEGORIES, _MOST_PAIRED = 16, 12  # Columns with more are paired, up to so many columns.
_EVIDENCE, _EVIDENCE_OF_PAIRS = 1.5, 4.0  # In standard errors.
_LEAST_ROWS = 2
_MOST_COLUMNS = 256  # Of statistics.


class Limits(NamedTuple):
    n_pairs: int
    n_keys: int  # Of all sources together.


class Keyed(NamedTuple):
    """One source's keys in a table."""

    source: Array  # SOURCE (1,)
    known: Array  # int64 (keys,)
    entries: Entries
    encoded: Array | None = None  # float64 (statistics, rows), if its statistics are used
    sums: Array | None = None  # float64 (keys, statistics + 1): see `encode_in_order`
    evidence: float = 0

    @property
    def is_pair(self) -> bool:
        return bool(max(self.source["other_feature"], self.source["other_line"]) != NONE)

    @property
    def counts(self) -> Array:
        return np.bincount(self.entries.numbers, minlength=self.known.size)

    def repeated(self, least: int = _LEAST_ROWS) -> "Keyed":
        """Without the keys that fewer rows have."""
        known, entries = keys.only(self.known, self.entries, is_kept := self.counts >= least)
        sums = None if self.sums is None else self.sums[is_kept]
        return self._replace(known=known, entries=entries, sums=sums)

    def without_statistics(self) -> "Keyed":
        return Keyed(self.source, self.known, self.entries)


def _keyed(
    inputs: Inputs,
    column: tuple[int, int],
    other: tuple[int, int] = (NONE, NONE),
    has_words: bool = False,
) -> Keyed:
    source = np.array([(*column, *other, has_words, NONE, 0)], SOURCE)
    return Keyed(source, *keys.vocabulary(source, inputs))


def _tested(keyed: Keyed, targets: Array, order: Array, least: float) -> Keyed:
    """With its statistics, if a score test shows them to tell something of the targets."""
    sums = np.zeros((keyed.known.size, targets.shape[1]))
    encoded = np.empty((targets.shape[1] - 1, order.size))
    keys.encode_in_order(keyed.entries, order, order.size, targets, sums, encoded)
    terms = (encoded * targets[order, :-1].T).sum(axis=0)
    evidence = float(terms.sum() / np.sqrt((terms * terms).sum() + 1e-30))
    return (
        keyed._replace(encoded=encoded, sums=sums, evidence=evidence) if evidence > least else keyed
    )


def sources_of(
    inputs: Inputs, attributes: list[int], roles: Roles, targets: Array, limits: Limits
) -> list[Keyed]:
    """The single columns and texts, and then the pairs.

    `attributes` are those of the lines of tokens. See `encode_in_order` for the `targets`. Without
    any, no statistics are taken.
    """
    n, lines = inputs.values.shape[1], {at: line for line, at in enumerate(attributes)}
    n_pairs = limits.n_pairs
    order = np.argsort(row_hashes(0, 0, n)) if roles.keyed or lines else np.arange(0)
    found, paired = list[Keyed](), list[tuple[int, int]]()
    for at in sorted({*roles.keyed, *lines}):
        column = roles.keyed.get(at, NONE), lines.get(at, NONE)
        has_scores = at in lines or column[0] not in roles.nominal
        is_encoded = bool(targets.size) and not (roles.is_log and has_scores)
        own = _keyed(inputs, column)
        if is_encoded and _PAIRED_CATEGORIES < own.known.size <= n / 2:
            paired.append(column)
        if is_encoded and own.known.size > _FEW_CATEGORIES:
            own = _tested(own, targets, order, _EVIDENCE)
        found.append(own)
        if at in lines:
            words = _keyed(inputs, column, has_words=True).repeated()
            found.append(_tested(words, targets, order, _EVIDENCE) if is_encoded else words)
    pairs = list[Keyed]()
    for pair in itertools.islice(_pairs(paired[:_MOST_PAIRED]), 3 * n_pairs):
        pairs.append(_tested(_keyed(inputs, *pair), targets, order, _EVIDENCE_OF_PAIRS))
        pairs = sorted(pairs, key=lambda each: -each.evidence)[:n_pairs]
    found += [each for each in pairs if each.evidence]
    ranked = sorted(range(len(found)), key=lambda at: (found[at].is_pair, -found[at].evidence))
    has_room = set(ranked[: _MOST_COLUMNS // max(targets.shape[1], 1)])
    found = [x if at in has_room else x.without_statistics() for at, x in enumerate(found)]
    found = [each for each in found if each.evidence or not each.is_pair]
    least = _least_rows(found, limits.n_keys)
    found = [each.repeated(least) for each in found]
    return [each for each in found if each.known.size > (0 if each.evidence else 1)]


def _least_rows(found: list[Keyed], most_keys: int) -> int:
    """How many rows a key needs. With only one, its statistics would give that row's label away."""
    counts = np.sort(np.concatenate([np.zeros(0, np.int64), *(each.counts for each in found)]))
    return max(int(counts[-most_keys - 1]) + 1 if counts.size > most_keys else 0, _LEAST_ROWS)


def _pairs(columns: list[tuple[int, int]]) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    return [(one, other) for at, other in enumerate(columns) for one in columns[:at]]
