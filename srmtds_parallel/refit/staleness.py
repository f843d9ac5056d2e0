"""A history's label features as a frozen model meets them: some time after the last label.

Training rows have had every label up to their own moment. A final fit that relied on that would
fail in `predict`, where none comes. So most of its rows get these features from an earlier row of
their entity: its first within a stretch of the sample. A few get none, as a row from the past does.
"""

from collections.abc import Sequence

import numpy as np

from ..encoders.features import AS_IT_IS, FIRST_DERIVED, Feature
from ..streams.rows import EncodedBatch, Schema
from ..streams.rows.hashing import row_hashes
from ..support import Array

_SEED, _MIXER = 2**41, np.uint64(0x9E3779B97F4A7C15)
# A row draws one: how many stretches the sample is cut into, or one of these two.
_FRESH, _BLANK = 0, -1
_DRAWS = np.array([_BLANK] + [_FRESH] * 3 + [128] * 4 + [24] * 4 + [5] * 4)


def with_stale_labels(
    rows: EncodedBatch, features: Sequence[Feature], schema: Schema
) -> EncodedBatch:
    """The rows must be in order of time."""
    by_columns = dict[tuple[str, ...], list[int]]()
    for place, feature in enumerate(features):
        if (
            feature.is_derived
            and (own := schema.derived[feature.part - FIRST_DERIVED]).is_of_labels
        ):
            by_columns.setdefault((own.column, *own.others), []).append(place)
    if not by_columns:
        return rows
    n, values = rows.labels.size, rows.values.copy()
    draws = _DRAWS[row_hashes(_SEED, 0, n) % np.uint64(_DRAWS.size)]
    names = [attribute.name for attribute in schema.attributes]
    for columns, places in by_columns.items():
        keys = np.zeros(n, np.uint64)
        for at in map(names.index, columns):
            keys = keys * _MIXER + _keys(rows, features, at)
        values[places] = rows.values[places][:, _sources(keys, draws)]
        values[np.ix_(places, draws == _BLANK)] = np.nan
    return rows._replace(values=values)


def _keys(rows: EncodedBatch, features: Sequence[Feature], attribute: int) -> Array:
    """A number for each row's value. A column may have plain values, tokens, or both."""
    keys = np.zeros(rows.labels.size, np.uint64)
    if (plain := Feature(attribute, AS_IT_IS)) in features:
        keys += np.unique(rows.values[features.index(plain)], return_inverse=True)[1].astype("u8")
    if tokens := rows.tokens.get(attribute):
        sums = np.append(np.uint64(0), tokens.used.cumsum())[tokens.starts - tokens.starts[0]]
        keys += sums[1:] - sums[:-1]
    return keys


def _sources(keys: Array, draws: Array) -> Array:
    """The row whose features each gets."""
    n, order = keys.size, keys.argsort(kind="stable")
    sources, is_new_key = np.arange(n), np.append(True, np.diff(keys[order]) != 0)
    for n_stretches in np.unique(_DRAWS[_DRAWS > _FRESH]):
        is_first = is_new_key | (np.diff(order * n_stretches // n, prepend=0) != 0)
        firsts = order[np.maximum.accumulate(np.where(is_first, np.arange(n), 0))]
        is_drawn = draws[order] == n_stretches
        sources[order[is_drawn]] = firsts[is_drawn]
    return sources
