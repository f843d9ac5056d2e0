"""Answers as they were given, kept until the labels come: the vote, and what it was made from.

Each row's bytes are a length, its *form* in msgpack, and then its numbers. A model that has learned
nothing gives no bytes.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import msgpack
import numpy as np

from .._types import Array
from ..encoders.features import Columns, Feature

_LENGTH_BYTES = 4


class Given(NamedTuple):
    """For `n` rows that one state of the model has answered."""

    vote: Array  # float64 (n, outputs)
    inputs: Array  # float32 (n, m, lanes): the stacker's, if there is one
    scores: Columns  # The token model's.

    def packed(self) -> list[bytes]:
        vote, inputs, scores = self
        form = _form(vote.shape[1], inputs.shape[1:], tuple(scores))
        if len(vote) == 1:
            parts = [vote, *scores.values(), inputs]
            return [b"".join([form, *(part.tobytes() for part in parts)])]
        numbers = np.ascontiguousarray(np.column_stack([vote, *scores.values()]))
        flat = inputs.reshape(len(vote), math.prod(inputs.shape[1:]))
        table = np.hstack([numbers.view(np.uint8), flat.view(np.uint8)])
        data, size = table.tobytes(), table.shape[1]
        return [form + data[start : start + size] for start in range(0, len(data), size)]

    def repeated(self, n: int) -> "Given":
        """Of one row without scores."""
        return Given(self.vote.repeat(n, axis=0), self.inputs.repeat(n, axis=0), {})


@functools.lru_cache(maxsize=16)
def _form(n_outputs: int, shape: tuple[int, ...], features: tuple[Feature, ...]) -> bytes:
    form: bytes = msgpack.packb([n_outputs, shape, features])
    return len(form).to_bytes(_LENGTH_BYTES) + form


def _form_of(answer: bytes) -> bytes:
    return answer[: _LENGTH_BYTES + int.from_bytes(answer[:_LENGTH_BYTES])]


def unpacked(answers: list[bytes], blank: Given) -> Iterator[Given]:
    """One for each run of rows of one form. `blank` is an untrained model's, for one row."""
    for form, run in itertools.groupby(answers, _form_of):
        alike = list(run)
        if not form:
            yield blank.repeated(len(alike))
            continue
        n_outputs, shape, features = msgpack.unpackb(form[_LENGTH_BYTES:])
        table = np.frombuffer(b"".join(alike), np.uint8).reshape(len(alike), -1)[:, len(form) :]
        n_bytes = 8 * (n_outputs + len(features))
        numbers = table[:, :n_bytes].copy().view(np.float64)
        inputs = table[:, n_bytes:].copy().view(np.float32).reshape(len(alike), *shape)
        scores = {Feature(*each): numbers[:, at] for at, each in enumerate(features, n_outputs)}
        yield Given(numbers[:, :n_outputs].copy(), inputs, scores)
