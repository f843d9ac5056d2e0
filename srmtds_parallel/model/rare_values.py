"""Which categories belong to few rows. A page does not show those, and an export seals them."""

import dataclasses

import numpy as np

from ..encoders.features import AS_IT_IS, Feature
from ..streams.columns.name_hints import names_people
from ..streams.rows import Schema, is_sealed
from ..support.discretion import looks_personal
from ..trees.binning.summary import StreamSummary

ENOUGH_ROWS_SEEN = 10  # Rows of a category, among the sampled ones.
_FEW_CATEGORIES, _ENOUGH_ROWS = 64, 100  # Among so few, an estimate of so many rows will do.
_MOST_EXPORTED = 16  # Categories of a column.


def may_be_shown(column: str, value: str) -> bool:
    return not names_people(column) and not looks_personal(value)


def with_rare_values_sealed(
    schema: Schema, features: list[Feature], summary: StreamSummary, is_for_export: bool = False
) -> Schema:
    """An export keeps names only in a column of few, since many may be people however common."""
    sample, attributes = summary.rows.in_order().values, list(schema.attributes)
    for place, (at, part) in enumerate(features):
        if part != AS_IT_IS or (codes := attributes[at].categories) is None:
            continue
        n, own = len(codes.names), sample[place] if len(sample) else np.zeros(0)
        counts = np.bincount(own[own >= 0].astype(np.int64), minlength=n)[:n]
        is_common = counts >= ENOUGH_ROWS_SEEN
        if n <= _FEW_CATEGORIES and own.size:
            is_common |= (counts - 1) * summary.n_rows / own.size >= _ENOUGH_ROWS
        is_common &= not (is_for_export and n > _MOST_EXPORTED)
        pairs = zip(codes.names, is_common.tolist(), strict=True)
        shown = {name for name, is_so in pairs if is_so and may_be_shown(attributes[at].name, name)}
        attributes[at] = dataclasses.replace(attributes[at], categories=codes.sealed_but(shown))
    return dataclasses.replace(schema, attributes=attributes)


def with_many_values_sealed(schema: Schema, n_rows: int) -> Schema:
    """For an export, which has no sample to count in. An older one has nothing sealed.

    A column keeps its names if `n_rows` are enough for all of them to be common.
    """
    attributes = list(schema.attributes)
    for at, attribute in enumerate(attributes):
        if (codes := attribute.categories) and not any(map(is_sealed, codes.names)):
            has_few = len(codes.names) <= min(_MOST_EXPORTED, n_rows / ENOUGH_ROWS_SEEN)
            shown = {name for name in codes.names if has_few and may_be_shown(attribute.name, name)}
            attributes[at] = dataclasses.replace(attribute, categories=codes.sealed_but(shown))
    return dataclasses.replace(schema, attributes=attributes)
