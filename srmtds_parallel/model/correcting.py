"""Giving a column of a trained model another kind, while the rest of the model stays.

The column's features are retired: members keep what they have learned of them, but every later row
lacks them. The column then starts afresh, as one that has just had its first value.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ..encoders.features import FEATURE
from ..notices import Notices
from ..streams.columns import IGNORED, NOMINAL
from ..streams.rows import EVENT_KINDS, Attribute, Codes, Header
from ..support.layer import InlineBackend
from .pipeline import Pipeline
from .state import ModelState


def with_kinds(model: ModelState, kinds: Mapping[str, str]) -> ModelState:
    """The model with these columns' kinds stated, which differ from those that it has."""
    model = _caught_up(model)
    schema, attributes = model.schema, list(model.schema.attributes)
    places = [at for at, attribute in enumerate(attributes) if attribute.name in kinds]
    for at in places:
        kind = kinds[attributes[at].name]
        categories, event_kind = Codes() if kind == NOMINAL else None, kind in EVENT_KINDS and kind
        attributes[at] = Attribute(attributes[at].name, categories, event_kind or "")
    features = [
        feature.retired(place, schema) if feature.attribute in places else feature
        for place, feature in enumerate(model.features)
    ]
    encoder = model.encoder._replace(
        features=np.array(features, FEATURE),
        watch=model.encoder.watch.without(places),
        sketches=model.encoder.sketches.without(places),
    )
    header = _with_kinds(schema.header, kinds)
    schema = dataclasses.replace(schema, header=header, attributes=attributes)
    return model._replace(schema=schema, encoder=encoder)


def _caught_up(model: ModelState) -> ModelState:
    """Deferred members must learn the earlier rows by the kinds that those had."""
    if model.members:
        return model
    pipeline = Pipeline(model.settings, model.schema, InlineBackend(), Notices(), model)
    pipeline.catch_up()
    return pipeline.state()


def _with_kinds(header: Header, kinds: Mapping[str, str]) -> Header:
    def others(table: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in table.items() if name not in kinds}

    left_out = {name for name, kind in kinds.items() if kind == IGNORED}
    events = {name: kind for name, kind in kinds.items() if kind in EVENT_KINDS}
    return header._replace(
        left_out=header.left_out.difference(kinds) | left_out,
        event_kinds=others(header.event_kinds) | events,
        date_orders=others(header.date_orders),
        conventions=others(header.conventions),
        stated={**header.stated, **kinds},
    )
