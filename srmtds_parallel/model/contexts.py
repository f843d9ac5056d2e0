"""The contexts of pending predictions as bytes, a row at a time.

Each row's bytes are a length, its *form* in msgpack, and then its numbers. A model that has learned
nothing gives no bytes. The form has a *tag* of the name and kind of each encoded column, since
a column's kind and place may change while the row waits. `history.carrying` may put more in front.
"""

import dataclasses
import functools
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence

import msgpack
import numpy as np

from ..encoders.features import Feature
from ..notices import Notices
from ..settings import Settings
from ..streams.rows import Attribute, EncodedBatch, Schema
from ..support import Array
from ..support.layer import InlineBackend
from .history.carrying import features_in, without_features
from .pending import Context
from .pipeline import Pipeline
from .predictor import Predictor

_LENGTH_BYTES = 4


def packed_contexts(context: Context, predictor: Predictor) -> list[bytes]:
    """Each row's context as bytes."""
    n_rows = len(context.predictions)
    return packed_for(context, predictor.schema) if predictor.n_rows and n_rows else [b""] * n_rows


def packed_for(context: Context, schema: Schema) -> list[bytes]:
    predictions, encodings, inputs = context
    form = form_for(predictions.shape[1], inputs.shape[1:], tuple(encodings), schema)
    if len(predictions) == 1:
        parts = [predictions, *encodings.values(), inputs]
        return [b"".join([form, *(part.tobytes() for part in parts)])]
    numbers = np.ascontiguousarray(np.column_stack([predictions, *encodings.values()]))
    flat = inputs.reshape(len(predictions), math.prod(inputs.shape[1:]))
    table = np.hstack([numbers.view(np.uint8), flat.view(np.uint8)])
    data, size = table.tobytes(), table.shape[1]
    return [form + data[start : start + size] for start in range(0, len(data), size)]


def form_for(
    n_columns: int, shape: tuple[int, ...], features: tuple[Feature, ...], schema: Schema
) -> bytes:
    """For predictions of so many columns, inputs of this `shape`, and these target encodings."""
    tags = {feature.attribute: _tag(schema.attributes[feature.attribute]) for feature in features}
    return _form(n_columns, shape, features, tuple(tags.items()))


def _tag(attribute: Attribute) -> int:
    return zlib.crc32(f"{attribute.kind} {attribute.name}".encode())


@functools.lru_cache(maxsize=16)
def _form(
    n_outputs: int,
    shape: tuple[int, ...],
    features: tuple[Feature, ...],
    tags: tuple[tuple[int, int], ...],
) -> bytes:
    form: bytes = msgpack.packb([n_outputs, shape, features, *tags])
    return len(form).to_bytes(_LENGTH_BYTES) + form


def form_of(row: bytes) -> bytes:
    return row[: _LENGTH_BYTES + int.from_bytes(row[:_LENGTH_BYTES])]


@functools.lru_cache(maxsize=16)
def _blank(
    reference: str, trees: int, interval: float | None, quantiles: tuple[float, ...]
) -> Context:
    """An untrained model's context for one row."""
    settings = dataclasses.replace(
        Settings.for_reference(reference), trees=trees, interval=interval, quantiles=quantiles
    )
    pipeline = Pipeline(settings, Schema(), InlineBackend(), Notices())
    predictor = pipeline.freeze(pipeline.options(), keeps_context=True)
    return predictor.context_of(EncodedBatch(np.empty((0, 1)), np.zeros(1, np.int32)))


def blank_context(settings: Settings) -> Context:
    return _blank(settings.reference, settings.trees, settings.interval, settings.quantiles)


def unpacked(rows: list[bytes], settings: Settings, schema: Schema) -> Iterator[Context]:
    """A context for each run of rows of one form."""
    bare = (without_features(row) or b"" for row in rows)
    for form, run in itertools.groupby(bare, form_of):
        alike = list(run)
        if not form:
            n, blank = len(alike), blank_context(settings)
            yield Context(blank.predictions.repeat(n, axis=0), {}, blank.inputs.repeat(n, axis=0))
            continue
        n_outputs, shape, features, *tags = msgpack.unpackb(form[_LENGTH_BYTES:])
        table = np.frombuffer(b"".join(alike), np.uint8).reshape(len(alike), -1)[:, len(form) :]
        n_bytes = 8 * (n_outputs + len(features))
        numbers = table[:, :n_bytes].copy().view(np.float64)
        inputs = table[:, n_bytes:].copy().view(np.float32).reshape(len(alike), *shape)
        places = {_tag(each): at for at, each in enumerate(schema.attributes if tags else ())}
        moved = {at: places.get(tag) for at, tag in tags}
        encodings = {
            Feature(place, part): numbers[:, column]
            for column, (at, part) in enumerate(features, n_outputs)
            if (place := moved.get(at, at)) is not None
        }
        yield Context(numbers[:, :n_outputs].copy(), encodings, inputs)


def learn_with_contexts(
    pipeline: Pipeline,
    batch: EncodedBatch,
    contexts: Sequence[bytes | None],
    learn_unasked: Callable[[EncodedBatch], object],
    outcomes: list[tuple[Array, EncodedBatch]],
) -> None:
    """Learn rows in order. Those without a context were never predicted.

    `outcomes` gets the predictions that the others were given, with those rows.
    """
    start = 0
    if (tracker := pipeline.tracker) and tracker.history:
        features = features_in(contexts, tracker.derived, tracker.tag, batch.history)
        batch = batch._replace(history=features)
    for is_unasked, run in itertools.groupby(
        map(without_features, contexts), lambda context: context is None
    ):
        alike = [context or b"" for context in run]
        part = batch.part(start, start + len(alike))
        if is_unasked:
            learn_unasked(part)
            start += len(alike)
            continue
        own = list(unpacked(alike, pipeline.settings, pipeline.schema))
        pipeline.learn_answered(part, own)
        for predictions, _, _ in own:
            outcomes.append((predictions, batch.part(start, start := start + len(predictions))))
