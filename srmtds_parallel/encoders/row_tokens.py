"""Listing one row's tokens, each with the score that it adds to.

A time's tokens are its hour of the calendar, and its day and its three hours crossed with some
categories. They learn what is happening just now, such as delays at one airport. Those categories
alone, the hour of the day and a bias are tokens that add to no score. They take up what the trees
can learn by themselves.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compile import inline, step
from ..streams.rows import UNDATED
from ..support import Array, record

# What a source of tokens is.
ONE_VALUE, MANY_TOKENS, TIME, CONTEXT = range(4)
SOURCE = record(
    role="i8",
    attribute="i8",
    score="i8",  # That its tokens add to. The last is for those of no attribute.
    line="i8",  # Of `TokenRows.starts`, for MANY_TOKENS.
    first_row="i8",  # Of the stream, for ONE_VALUE.
    is_one_way="i8",  # For a ONE_VALUE that is a plain number, and no hash yet.
)
LISTED = record(key="i8", slot="i8", score="i4", amount="f4")

_SHORT_TEXT = 9  # Tokens. Those of a longer text count for less, so that it weighs no more.
_HOUR_OF_DAY, _HOUR, _DAY, _THREE_HOURS = range(4)


class TokenRows(NamedTuple):
    values: Array  # float64 (attributes, rows)
    starts: Array  # int64 (attributes with many tokens, rows + 1): places in `hashes`
    hashes: Array  # uint64


def most_tokens(sources: Array, rows: TokenRows) -> int:
    """An upper bound on the tokens of any one row."""
    n_times, n_contexts = (np.count_nonzero(sources["role"] == role) for role in (TIME, CONTEXT))
    longest = np.diff(rows.starts).max(axis=1, initial=0)
    return int(1 + sources.size + n_times * (1 + 2 * n_contexts) + longest.sum())


@inline
def mixed(first: int, second: int) -> int:
    """A hash of two numbers, by the finaliser of SplitMix64. It is never 0."""
    bits = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ (bits >> np.uint64(31))) | 1)


@inline
def one_way(first: int, second: int) -> int:
    """As `mixed`, whose steps can be undone to read `second`. Those of a sum of two cannot."""
    return int(np.int64(mixed(first, second) + mixed(first + 1, second)) | 1)


@inline
def bits_of(value: float) -> int:
    return int(np.float64(value + 0.0).view(np.int64))  # The sum makes -0 the same as 0.


@inline
def value_key(attribute: int, value: float) -> int:
    return mixed(attribute + 1, bits_of(value))


@inline
def _hour(minutes: float) -> int:
    return int(minutes) // 60  # They are whole, and dividing a float this way is far slower.


@inline
def _add(listed: Array, n: int, key: int, score: int, amount: float) -> int:
    listed[n].key, listed[n].score, listed[n].amount = key, score, amount
    return n + 1


@inline
def _add_time(sources: Array, at: int, values: Array, row: int, listed: Array, n: int) -> int:
    attribute, score = sources[at].attribute, sources[at].score
    hour = _hour(values[attribute, row])
    n = _add(listed, n, mixed(mixed(attribute, _HOUR), hour), score, 1.0)
    day = mixed(mixed(attribute, _DAY), hour // 24)
    three_hours = mixed(mixed(attribute, _THREE_HOURS), hour // 3)
    for other in range(sources.size):
        category = values[sources[other].attribute, row]
        if sources[other].role == CONTEXT and category == category:
            key = value_key(sources[other].attribute, category)
            n = _add(listed, n, mixed(day, key), score, 1.0)
            n = _add(listed, n, mixed(three_hours, key), score, 1.0)
    return n


@step
def list_tokens(
    sources: Array, rows: TokenRows, row: int, now: int, unscored: int, listed: Array
) -> int:
    """List a row's tokens, and return their number: 0 if none would add to a score."""
    n = 0
    for at in range(sources.size):
        source = sources[at]
        value = rows.values[source.attribute, row]
        if source.role == MANY_TOKENS:
            start, stop = rows.starts[source.line, row], rows.starts[source.line, row + 1]
            amount = math.sqrt(_SHORT_TEXT / max(stop - start, _SHORT_TEXT))
            for place in range(start, stop):
                key = mixed(source.attribute + 1, rows.hashes[place])
                n = _add(listed, n, key, source.score, amount)
        elif source.role == ONE_VALUE and value == value and now >= source.first_row:
            key = value_key(source.attribute, value)
            n = _add(listed, n, one_way(0, key) if source.is_one_way else key, source.score, 1.0)
        elif source.role == TIME and value > UNDATED / 2:
            n = _add_time(sources, at, rows.values, row, listed, n)
    if n == 0:
        return 0
    for at in range(sources.size):
        attribute = sources[at].attribute
        value = rows.values[attribute, row]
        if sources[at].role == CONTEXT and value == value:
            n = _add(listed, n, mixed(0, value_key(attribute, value)), unscored, 1.0)
        elif sources[at].role == TIME and value == value:
            key = mixed(mixed(attribute, _HOUR_OF_DAY), _hour(value) % 24)
            n = _add(listed, n, key, unscored, 1.0)
    return _add(listed, n, mixed(0, 0), unscored, 1.0)
