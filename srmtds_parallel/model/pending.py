"""Pending predictions: rows that have been predicted, and wait for their labels.

A model learns such a row with its *context*, which is what the prediction was made from. Anything
worked out afresh would have seen labels that no prediction can have.
"""

from typing import Any, NamedTuple

import numpy as np

from ..combiners.base import Combiner, Delay, no_inputs
from ..encoders.features import (
    FEATURE,
    LIKELIEST,
    Columns,
    Feature,
    as_features,
    check_parts,
)
from ..streams.rows import Schema
from ..support import Array, require, within
from .file import codec
from .labels.backlog import arrays_of, backlog_of_arrays

UNKNOWN = np.inf  # The encoding of a column that the model did not have at the time.


class Context(NamedTuple):
    """A prediction's context: what learning needs later of `n` rows that one model predicted."""

    predictions: Array  # float64 (n, columns)
    encodings: Columns  # The target encodings of identifiers and words.
    inputs: Array  # float32 (n, answers, padded classes): the answers that the combiner mixed.


class _StoredEncodings(NamedTuple):
    features: Array  # FEATURE (m,)
    values: Array  # float64 (m, rows)


class PendingStore:
    """The contexts, by the numbers of their rows.

    Workers run behind the coordinator, so a row's target encodings come and go before its inputs.
    """

    def __init__(self, start: int = 0, may_use_disk: bool = True) -> None:
        self._encodings = backlog_of_arrays(start, may_use_disk)
        self._inputs = backlog_of_arrays(start, may_use_disk)

    @property
    def n_asked(self) -> int:
        return self._encodings.end

    def put_encodings(self, n_rows: int, encodings: Columns) -> None:
        self._encodings.put(n_rows, encodings)

    def put_inputs(self, inputs: Array) -> None:
        self._inputs.put(len(inputs), {"inputs": inputs})

    def encodings(self, numbers: Array) -> Columns:
        found = arrays_of(self._encodings, numbers, UNKNOWN)
        return {Feature(*key): column for key, column in found.items()}

    def inputs(self, numbers: Array) -> Array:
        return arrays_of(self._inputs, numbers, 0).get("inputs", no_inputs(0))

    def delay(self, numbers: Array, is_asked: Array) -> Delay:
        """For the combiner, which gets the labels of these rows and asks about the next ones."""
        is_earlier = numbers < self._inputs.end
        earlier = self.inputs(numbers[is_earlier])
        of_asked = len(earlier) + numbers - self._inputs.end
        return Delay(earlier, is_asked, np.where(is_earlier, is_earlier.cumsum() - 1, of_asked))

    def drop_before(self, number: int) -> None:
        self._encodings.drop_before(number)
        self._inputs.drop_before(number)

    def close(self) -> None:
        self.drop_before(self.n_asked)

    def state(self, start: int, stop: int) -> dict[str, Any]:
        """The contexts of these rows, once the workers have finished."""
        numbers = np.arange(start, stop)
        encodings = self.encodings(numbers)
        features = sorted(encodings)
        values = np.array([encodings[feature] for feature in features]).reshape(
            -1, numbers.size or 1
        )
        stored = _StoredEncodings(np.array(features, FEATURE), values[:, : numbers.size])
        return {"scores": codec.encode(stored), "given": codec.encode(self.inputs(numbers))}

    def restore(
        self, state: dict[str, Any], n_rows: int, schema: Schema, combiner: Combiner
    ) -> None:
        """Raise ValueError if the `state` is unsound."""
        n_classes, what = len(schema.classes.names), "the pending predictions"
        none = _StoredEncodings(np.zeros(0, FEATURE), np.zeros((0, n_rows)))
        features, values = codec.decode(state.get("scores", {}), none)
        inputs = no_inputs(n_rows)
        inputs = codec.decode(state["given"], inputs) if "given" in state else inputs
        require(values.shape == (features.size, n_rows) and len(inputs) == n_rows, what)
        require([feature.is_score for feature in as_features(features)], what)
        check_parts(as_features(features), schema)
        likeliest = np.nan_to_num(values[features["part"] == LIKELIEST], posinf=0)
        require(within(likeliest, 0, n_classes - 1), what)
        combiner.validate_inputs(inputs, n_classes)
        self.put_encodings(n_rows, dict(zip(as_features(features), values, strict=True)))
        self.put_inputs(inputs)
