"""Which categories belong to few rows. A page does not show those, and an export seals them."""

import dataclasses

import numpy as np

from ..encoders.features import AS_IT_IS, Feature
from ..streams.rows import Schema, is_sealed
from ..streams.rows.limits import UNHASHED_CATEGORIES
from ..support.discretion import looks_personal
from ..trees.binning.summary import StreamSummary

_ENOUGH_SAMPLED = 10  # Rows of a category, among the sampled ones.
_FEW_CATEGORIES, _ENOUGH_ROWS = 64, 100  # Among so few, an estimate of so many rows will do.


def with_rare_values_sealed(
    schema: Schema, features: list[Feature], summary: StreamSummary, is_for_export: bool = False
) -> Schema:
    """An export also seals the common values of a column that has as many as identifiers do."""
    sample, attributes = summary.rows.in_order().values, list(schema.attributes)
    for place, (at, part) in enumerate(features):
        if part != AS_IT_IS or (codes := attributes[at].categories) is None:
            continue
        n, own = len(codes.names), sample[place] if len(sample) else np.zeros(0)
        counts = np.bincount(own[own >= 0].astype(np.int64), minlength=n)[:n]
        is_common = counts >= _ENOUGH_SAMPLED
        if n <= _FEW_CATEGORIES and own.size:
            is_common |= (counts - 1) * summary.n_rows / own.size >= _ENOUGH_ROWS
        is_common &= not (is_for_export and n > UNHASHED_CATEGORIES)
        pairs = zip(codes.names, is_common.tolist(), strict=True)
        shown = {name for name, is_so in pairs if is_so and not looks_personal(name)}
        attributes[at] = dataclasses.replace(attributes[at], categories=codes.sealed_but(shown))
    return dataclasses.replace(schema, attributes=attributes)


def with_many_values_sealed(schema: Schema) -> Schema:
    """For an export, which has no sample to count in. An older one has nothing sealed."""
    attributes = list(schema.attributes)
    for at, attribute in enumerate(attributes):
        if (codes := attribute.categories) and not any(map(is_sealed, codes.names)):
            has_few = len(codes.names) <= _FEW_CATEGORIES
            shown = {name for name in codes.names if has_few and not looks_personal(name)}
            attributes[at] = dataclasses.replace(attribute, categories=codes.sealed_but(shown))
    return dataclasses.replace(schema, attributes=attributes)
