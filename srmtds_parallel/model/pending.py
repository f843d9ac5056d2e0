"""Pending predictions: rows that have been predicted, and wait for their labels.

A model learns such a row with its *context*, which is what the prediction was made from. Anything
worked out afresh would have seen labels that no prediction can have.
"""

import collections
import io
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..combiners.base import Combiner, joined_inputs, no_inputs
from ..encoders.features import FEATURE, FIRST_OUTPUT, LIKELIEST, Columns, as_features, check_parts
from ..notices import Notices
from ..streams.rows import EncodedBatch, Schema
from ..streams.rows.spool import Spool
from ..support import Array, require, within
from .file import codec

Part = TypeVar("Part")


class Context(NamedTuple):
    """A prediction's context: what learning needs later of `n` rows that one model predicted."""

    predictions: Array  # float64 (n, columns)
    encodings: Columns  # The target encodings of identifiers and words.
    inputs: Array  # float32 (n, answers, padded classes): the answers that the combiner mixed.


class _StoredEncodings(NamedTuple):
    features: Array  # FEATURE (m,)
    values: Array  # float64 (m, rows)


class _Queue(Generic[Part]):
    """One thing for each of some rows, kept in the parts that it came in."""

    def __init__(self, cut: Callable[[Part, slice], Part]) -> None:
        self._cut, self._parts = cut, collections.deque[tuple[int, Part]]()
        self.n_rows = 0

    def put(self, n_rows: int, part: Part) -> None:
        if n_rows:
            self._parts.append((n_rows, part))
            self.n_rows += n_rows

    def take(self, n_rows: int) -> list[tuple[int, Part]]:
        """Take the `n_rows` that have waited longest."""
        self.n_rows -= n_rows
        taken = []
        while n_rows:
            size, part = self._parts.popleft()
            if size > n_rows:
                self._parts.appendleft((size - n_rows, self._cut(part, slice(n_rows, size))))
                size, part = n_rows, self._cut(part, slice(0, n_rows))
            taken.append((size, part))
            n_rows -= size
        return taken

    def parts(self) -> list[tuple[int, Part]]:
        return list(self._parts)


def _joined_encodings(parts: list[tuple[int, Columns]]) -> Columns:
    """The parts' encodings as one. A column that a part lacks is missing there."""
    features = dict.fromkeys(feature for _, encodings in parts for feature in encodings)
    columns = ([own[x] if x in own else np.full(n, np.nan) for n, own in parts] for x in features)
    return dict(zip(features, map(np.concatenate, columns), strict=True))


def _joined_inputs(parts: list[tuple[int, Array]]) -> Array:
    return joined_inputs([no_inputs(0), *(inputs for _, inputs in parts)])


class PendingStore:
    """The rows and their contexts, in the order in which their labels will be learned.

    Workers run behind the coordinator, so a row's parts come and go at different times: the row
    first, then its target encodings, and last its inputs.
    """

    def __init__(self) -> None:
        self._rows = _Queue[EncodedBatch](lambda batch, rows: batch.part(rows.start, rows.stop))
        self._encodings = _Queue[Columns](lambda own, rows: {k: x[rows] for k, x in own.items()})
        self._inputs = _Queue[Array](lambda inputs, rows: inputs[rows])

    def __len__(self) -> int:
        return self._rows.n_rows

    def put(self, batch: EncodedBatch, context: Context | None = None) -> None:
        """Add rows. Without a `context` they are yet to be predicted, and its parts follow."""
        self._rows.put(batch.labels.size, batch)
        if context is not None:
            self.put_encodings(batch.labels.size, context.encodings)
            self.put_inputs(context.inputs)

    def put_encodings(self, n_rows: int, encodings: Columns) -> None:
        self._encodings.put(n_rows, encodings)

    def put_inputs(self, inputs: Array) -> None:
        self._inputs.put(len(inputs), inputs)

    def take_rows(self, n_rows: int, n_attributes: int) -> EncodedBatch:
        return EncodedBatch.joined([batch for _, batch in self._rows.take(n_rows)], n_attributes)

    def take_encodings(self, n_rows: int) -> Columns:
        return _joined_encodings(self._encodings.take(n_rows))

    def take_inputs(self, most: int) -> Array:
        """Take the oldest inputs; fewer than `most` if later rows are still with the workers."""
        return _joined_inputs(self._inputs.take(min(most, self._inputs.n_rows)))

    def state(self, schema: Schema) -> dict[str, Any]:
        """The state for a checkpoint, once the workers have finished. The rows go on waiting."""
        if not len(self):
            return {"waiting": b""}
        rows = EncodedBatch.joined([each for _, each in self._rows.parts()], len(schema.attributes))
        Spool(waiting := io.BytesIO()).write(schema.decode(rows))
        encodings = _joined_encodings(self._encodings.parts())
        features = sorted(key for key, column in encodings.items() if not np.isnan(column).all())
        values = np.array([encodings[feature] for feature in features]).reshape(-1, len(self))
        return {
            "waiting": waiting.getvalue(),
            "scores": codec.encode(_StoredEncodings(np.array(features, FEATURE), values)),
            "given": codec.encode(_joined_inputs(self._inputs.parts())),
        }

    def restore(
        self, state: dict[str, Any], schema: Schema, combiner: Combiner, notices: Notices
    ) -> None:
        """The schema takes in what the rows bring. Raise ValueError if the `state` is unsound."""
        n_classes, what = len(schema.classes.names), "the pending predictions"
        for parsed in Spool(io.BytesIO(state["waiting"])).batches():
            self.put(schema.learn(parsed, notices))
        none = _StoredEncodings(np.zeros(0, FEATURE), np.zeros((0, len(self))))
        features, values = codec.decode(state.get("scores", {}), none)
        inputs = no_inputs(len(self))
        inputs = codec.decode(state["given"], inputs) if "given" in state else inputs
        require(values.shape == (features.size, len(self)) and len(inputs) == len(self), what)
        require(features["part"] >= FIRST_OUTPUT, what)
        check_parts(as_features(features), schema)
        likeliest = np.nan_to_num(values[features["part"] == LIKELIEST])
        require(within(likeliest, 0, len(schema.classes.names) - 1), what)
        combiner.validate_inputs(inputs, n_classes)
        self.put_encodings(len(self), dict(zip(as_features(features), values, strict=True)))
        self.put_inputs(inputs)
