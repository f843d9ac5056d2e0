"""Keys: the categories, identifiers and words of a row, and pairs of the first two, as hashes.

A *source* gives each row one key, or for a text any number. A key's *statistics* are the mean of
its rows' standardised targets, shrunk towards 0, and its number of rows.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._compile import inline, kernel
from ..encoders.row_tokens import bits_of, mixed, one_way
from ..streams.rows import Tokens
from ..streams.rows.tokens import TokenSlots
from ..support import Array, record

AnyTokens = Mapping[int, Tokens] | TokenSlots

NONE = -1
PRIOR_ROWS = 2.0
_SHORT_TEXT = 9  # Words. Those of a longer text count for less, so that it weighs no more.

# A key comes from a `feature`'s value, or failing that from the first token of a `line` of tokens.
# A pair also has those of another column. Either place may be NONE.
SOURCE = record(
    feature="i8",
    line="i8",
    other_feature="i8",
    other_line="i8",
    has_words="i8",  # Then its keys are the line's other tokens.
    column="i8",  # The first that holds its statistics; or NONE.
    n_keys="i8",
)


class Inputs(NamedTuple):
    values: Array  # float64 (features, rows)
    starts: Array  # int64 (lines, rows + 1): places in `hashes`
    hashes: Array  # uint64

    @staticmethod
    def of(values: Array, tokens: AnyTokens, attributes: Array) -> "Inputs":
        """There is a line of tokens for each of the `attributes`."""
        if isinstance(tokens, TokenSlots):
            return Inputs(values, *tokens.lines(attributes.tolist()))
        n = values.shape[1]
        lines = [tokens.get(at) or Tokens.none(n) for at in attributes.tolist()]
        every = Tokens.joined([Tokens.none(0), *lines])
        starts = every.starts[n * np.arange(len(lines))[:, None] + np.arange(n + 1)]
        return Inputs(values, starts, every.hashes)


@inline
def _key_of_column(inputs: Inputs, feature: int, line: int, row: int) -> int:
    """A missing value is a key too."""
    if feature != NONE and inputs.values[feature, row] == inputs.values[feature, row]:
        return bits_of(inputs.values[feature, row])
    if line != NONE and inputs.starts[line, row] < inputs.starts[line, row + 1]:
        return int(np.int64(inputs.hashes[inputs.starts[line, row]]))
    return -1


@inline
def n_keys_of(source: Any, inputs: Inputs, row: int) -> int:
    if not source.has_words:
        return 1
    return int(max(inputs.starts[source.line, row + 1] - inputs.starts[source.line, row] - 1, 0))


@inline
def amount_of(n_keys: int) -> float:
    """How much each of a row's keys counts."""
    return math.sqrt(_SHORT_TEXT / n_keys) if n_keys > _SHORT_TEXT else 1.0


@inline
def key_of(source: Any, inputs: Inputs, row: int, at: int) -> int:
    """A row's key number `at`. Keys of different sources differ."""
    salt = mixed(mixed(source.feature, source.line), mixed(source.other_feature, source.other_line))
    if source.has_words:
        return mixed(salt + 1, inputs.hashes[inputs.starts[source.line, row] + 1 + at])
    key = one_way(salt, _key_of_column(inputs, source.feature, source.line, row))
    return one_way(key, _key_of_column(inputs, source.other_feature, source.other_line, row))


@kernel
def _list_keys(sources: Array, inputs: Inputs, starts: Array, keys: Array, amounts: Array) -> None:
    n = 0
    for row in range(starts.size - 1):
        n_own = n_keys_of(sources[0], inputs, row)
        for at in range(n_own):
            keys[n], amounts[n] = key_of(sources[0], inputs, row, at), amount_of(n_own)
            n += 1
        starts[row + 1] = n


class Entries(NamedTuple):
    """The keys of some rows, by their numbers."""

    starts: Array  # int64 (rows + 1,)
    numbers: Array  # int32 (entries,)
    amounts: Array  # float32 (entries,)


def vocabulary(source: Array, inputs: Inputs) -> tuple[Array, Entries]:
    """The sorted keys of one source, (1,), and each row's among them."""
    n, line = inputs.values.shape[1], int(source["line"][0])
    most = int(np.ptp(inputs.starts[line])) if source["has_words"][0] else n
    starts, keys = np.zeros(n + 1, np.int64), np.empty(most, np.int64)
    _list_keys(source, inputs, starts, keys, amounts := np.empty(most, np.float32))
    known, numbers = np.unique(keys[: starts[-1]], return_inverse=True)
    return known, Entries(starts, numbers.astype(np.int32), amounts[: starts[-1]])


def only(known: Array, entries: Entries, is_kept: Array) -> tuple[Array, Entries]:
    """The same vocabulary with only some of its keys."""
    if is_kept.all():
        return known, entries
    stays = is_kept[entries.numbers]
    starts = np.append(0, stays.cumsum())[entries.starts]
    numbers = (is_kept.cumsum(dtype=np.int32) - 1)[entries.numbers[stays]]
    return known[is_kept], Entries(starts, numbers, entries.amounts[stays])


@kernel
def encode_in_order(
    entries: Entries, order: Array, n_training: int, targets: Array, sums: Array, out: Array
) -> None:
    """Ordered target statistics (Prokhorenkova and others, 2018): a row sees only earlier ones.

    `targets` is (rows, statistics + 1), weighted and with the weight last. `sums`, by key, takes in
    the first `n_training` rows of the `order`. `out` is (statistics, rows in order).
    """
    n_statistics = out.shape[0]
    for place in range(order.size):
        row = order[place]
        for statistic in range(n_statistics):
            out[statistic, place] = 0
        for at in range(entries.starts[row], entries.starts[row + 1]):
            own = sums[entries.numbers[at]]
            factor = entries.amounts[at] / (own[n_statistics] + PRIOR_ROWS)
            for statistic in range(n_statistics):
                out[statistic, place] += factor * own[statistic]
            for statistic in range(n_statistics + 1 if place < n_training else 0):
                own[statistic] += targets[row, statistic]


@kernel
def _fill_slots(keys: Array, slots: Array) -> None:
    for number in range(keys.size):
        slot = (keys[number] >> 1) & (slots.size - 1)
        while slots[slot] != NONE:
            slot = (slot + 1) & (slots.size - 1)
        slots[slot] = number


def slots_of(keys: Array) -> Array:
    """A hash table of the keys' numbers, at most half full."""
    slots = np.full(2 << keys.size.bit_length(), NONE, np.int32)
    _fill_slots(keys.copy(), slots)
    return slots


@inline
def number_of(key: int, keys: Array, slots: Array) -> int:
    slot = (key >> 1) & (slots.size - 1)
    while slots[slot] != NONE and keys[slots[slot]] != key:
        slot = (slot + 1) & (slots.size - 1)
    return int(slots[slot])
