"""`Model`: a classifier that learns batch by batch, in the caller's own process."""

import dataclasses
import logging
import os
import threading
from typing import Any

import numpy as np

from .._layer import InlineBackend
from .._values import whole
from ..errors import InputError
from ..settings import DECLARATIONS, LEARNER, Settings
from ..streams.block import NO_LABEL, Array
from ..streams.frames import Frames, is_one_row
from ..streams.schema import Batch, Schema
from . import file, saved
from .ensemble import Ensemble
from .inspection import importance_by_name

log = logging.getLogger("srmtds")

_COLUMN_SETTINGS = ("target", "ignore", "nominal", "numeric", "missing")


def _checked_weights(given: Any, n_rows: int) -> Array:
    weights = np.asarray(given, np.float64)
    if weights.shape not in ((), (n_rows,)) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be {n_rows:,} finite numbers, none negative")
    return np.broadcast_to(weights, n_rows)


class Model:
    """Takes the learner's settings of the command line, and `threads` to share the trees among.

    Rows may be a numpy array, a pandas or polars frame, an Arrow table, a dict of columns, a list
    of dicts, or one dict. Text columns are categories; None, NaN, "" and "?" are missing.

    >>> model = Model(trees=3).learn({"sky": ["sun", "rain"] * 9}, ["out", "in"] * 9)
    >>> model.predict([{"sky": "rain"}, {"sky": "sun"}]).tolist()
    ['in', 'out']
    """

    def __init__(self, *, threads: int = 1, **settings: Any) -> None:
        checked = Settings.of(settings)
        for name in settings:
            if DECLARATIONS[name].group != LEARNER and name not in _COLUMN_SETTINGS:
                raise InputError(f"{name} is a setting of run(), not of Model")
        self._begin(checked, threads, None)

    def _begin(self, settings: Settings, threads: int, start: saved.Saved | None) -> None:
        try:
            self._threads = whole(1).parse(threads)
        except (ValueError, TypeError):
            raise InputError(f"threads must be a whole number from 1, not {threads!r}") from None
        self._schema = start.schema if start else Schema()
        backend = InlineBackend(min(self._threads, settings.trees))
        self._ensemble = Ensemble(settings, self._schema, backend, start)
        self._frames, self._lock = Frames(self._schema, settings), threading.RLock()

    def learn(self, X: Any, y: Any = None, sample_weight: Any = None) -> "Model":
        """Learn rows in order. Without `y`, the labels are X's target column, or its last."""
        with self._lock:
            labels = [y] if y is not None and is_one_row(X) else y
            block = self._frames.block(X, labels, learning=True)
            labelled = block.where(block.labels != NO_LABEL)
            if len(labelled) < len(block):
                log.warning("skipped %d rows without a label", len(block) - len(labelled))
            if sample_weight is not None:
                weights = _checked_weights(sample_weight, len(block))[block.labels != NO_LABEL]
                labelled = dataclasses.replace(labelled, weights=weights).where(weights > 0)
            if len(labelled):
                self._ensemble.learn(self._schema.learn(labelled))
                self._ensemble.pool.drain()
        return self

    def predict_proba(self, X: Any) -> Array:
        """An array (rows, classes) in the order of `classes`: no columns before any learning."""
        with self._lock:
            block = self._frames.block(X)
            if not len(block) or not self._schema.classes.names:
                return np.zeros((len(block), len(self._schema.classes.names)))
            parts: list[Array] = []
            batch = Batch(self._schema.encode(block), block.labels)
            self._ensemble.predict(batch, lambda answers: parts.append(answers.vote))
            self._ensemble.pool.drain()
            return np.concatenate(parts)

    def predict(self, X: Any) -> Array:
        """The most likely class of each row; None before any learning."""
        probabilities, classes = self.predict_proba(X), self.classes
        if not classes:
            return np.full(len(probabilities), None)
        labels: Array = np.array(classes)[probabilities.argmax(axis=1)]
        return labels

    @property
    def classes(self) -> list[Any]:
        """In order of first appearance. A file's labels are integers if all look like it."""
        names, kind = self._schema.classes.names, self._schema.label_type
        converters: dict[str, Any] = {"": int, "int": int, "float": float, "bool": "True".__eq__}
        try:
            labels = [converters.get(kind, str)(name) for name in names]
        except ValueError:
            return list(names)
        return labels if kind or list(map(str, labels)) == names else list(names)

    @property
    def importance(self) -> dict[str, float]:
        """Each attribute's share of what the trees have learned, largest first."""
        model = self._snapshot()
        return importance_by_name(model.schema, model.layout, model.trees)

    def _snapshot(self) -> saved.Saved:
        with self._lock:
            self._frames.plan.describe(self._schema)
            return self._ensemble.snapshot()[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, atomically."""
        file.check_writable(os.fspath(path))
        file.write(os.fspath(path), saved.encode(self._snapshot()))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int = 1) -> "Model":
        """Read a model file, from `save` or from the command line's `--save`."""
        start, model = saved.load(os.fspath(path)), cls.__new__(cls)
        model._begin(start.settings, threads, start)
        return model

    def __getstate__(self) -> tuple[bytes, int, dict[str, Any], dict[str, str]]:
        columns = self._ensemble.settings.as_dict(*_COLUMN_SETTINGS)
        data = file.pack(saved.encode(self._snapshot()))
        return data, self._threads, columns, dict(self._frames.plan.kinds)

    def __setstate__(self, state: tuple[bytes, int, dict[str, Any], dict[str, str]]) -> None:
        data, threads, columns, kinds = state
        start = saved.decode(file.unpack(data, "the pickle"), "the pickle")
        self._begin(Settings.of(start.settings.as_dict(LEARNER) | columns), threads, start)
        self._frames.plan.kinds.update(kinds)
