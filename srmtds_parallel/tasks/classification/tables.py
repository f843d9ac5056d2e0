"""A classifier's columns in the tables of `predict` and --predictions."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...evaluation.tested_rows import Tested
from ...model.pipeline import Pipeline
from ...model.positive import class_named
from ...model.state import ModelState
from ...notices import Notices
from ...streams.columns import Column, from_numpy, from_texts
from ...streams.output.predictions import Output
from ...streams.rows import Schema
from ...support import Array, format_of, listing, quoted
from ...trees.core.importance import subtree_counts
from .objective import rarer


class ClassColumns:
    def __init__(self, model: Pipeline, output: Output, notices: Notices) -> None:
        schema, texts = model.schema, class_texts(model.schema)
        self._output, self._is_csv = output, format_of(output.path) == "csv"
        self._labels = from_texts(texts) if self._is_csv else _typed(schema.labels, texts)
        self.names = ["prediction", *(f"p_{text}" for text in texts if output.proba)]
        self._explained = self._positive = class_named(model.settings.positive, schema)
        if output.threshold is not None and self._positive is None:
            self._positive = _rarer_in_training(model.state())
            name = quoted(schema.classes.names[self._positive])
            notices.inform(f"--threshold is for {name}, the rarer class; see --positive")
        if output.n_reasons and self._explained is None:
            notices.inform(
                "effects are on each row's predicted class; --positive names one for all"
            )

    def _predicted(self, shares: Array) -> Array:
        """The positive class where it reaches the threshold, and else the likeliest other one."""
        positive, threshold = self._positive, self._output.threshold
        if threshold is not None:
            shares = shares.copy()
            shares[:, positive] = np.where(shares[:, positive] >= threshold, np.inf, -np.inf)
        codes: Array = shares.argmax(axis=1)
        return codes

    def columns(self, predictions: Array, is_good: Array) -> list[Column]:
        codes = from_numpy(self._predicted(predictions).astype(np.int32), is_good)
        as_dictionary = pa.DictionaryArray.from_arrays
        labels = as_dictionary(codes, self._labels) if self._is_csv else self._labels.take(codes)
        shown = list(predictions.T) if self._output.proba else []
        return [labels, *(from_numpy(each.copy(), is_good) for each in shown)]

    def explained(self, predictions: Array) -> Array:
        if self._explained is None:
            return self._predicted(predictions)
        return np.full(len(predictions), self._explained)


def _rarer_in_training(model: ModelState) -> int:
    names, counts = model.schema.classes.names, model.summary.rows.counts[0]
    if len(names) != 2:
        raise InputError(f"--threshold needs --positive, to say which class: {listing(names)}")
    n_first = counts["n_of_first_class"]
    n_rows = np.array([n_first, counts["n_offered"] - n_first])
    if counts["n_offered"] < model.n_rows:  # Version 0.1 did not count them, but its trees did.
        n_rows = model.weight_totals.by_class
        if not n_rows.any():
            members = filter(None, model.members)
            trees = (tree for member in members for tree in model.learner.trees(member))
            n_rows = sum((subtree_counts(tree)[0] for tree in trees), n_rows)
    return rarer(names, n_rows)


def write_tested_rows(path: str, schema: Schema, classes: list[str], tested: Tested) -> None:
    """`classes` ends with any that training never had."""
    texts, unknown = class_texts(schema), classes[len(schema.labels) :]
    labels = _typed(schema.labels + unknown, texts + unknown)
    labels = from_texts(texts + unknown) if format_of(path) == "csv" else labels

    def columns(votes: Array, true: Array) -> list[Column]:
        shares = np.zeros((max(len(texts), 1), true.size))
        shares[: votes.shape[1]] = votes.T
        has_outputs = np.full(true.size, votes.size > 0)  # Not before the first label.
        predicted = from_numpy(shares.argmax(axis=0).astype(np.int32), has_outputs)
        chosen = [labels.take(codes) for codes in (from_numpy(true, true >= 0), predicted)]
        return [*chosen, *(from_numpy(each, has_outputs) for each in shares[: len(texts)])]

    tested.write(path, ["label", "prediction", *(f"p_{text}" for text in texts)], False, columns)


def class_texts(schema: Schema) -> list[str]:
    pairs = zip(schema.classes.names, schema.labels, strict=True)
    return [label if isinstance(label, str) else name for name, label in pairs]


def _typed(labels: list[Any], texts: list[str]) -> Column:
    """Labels of mixed types are text."""
    kinds = set(map(type, labels))
    if kinds == {bool}:
        return from_numpy(np.array(labels, np.int8)).cast(pa.bool_())
    if kinds <= {int, float} and (numbers := np.array(labels)).tolist() == labels:
        return from_texts(texts) if numbers.dtype == object else from_numpy(numbers)
    return from_texts(texts)
