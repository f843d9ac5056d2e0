"""`Model`: a classifier or regressor that learns batch by batch, in the caller's own process."""

import dataclasses
import os
from typing import Any, Literal, overload

from ..settings import Settings
from ..support import Array
from ..support.locks import lock_of
from . import file, observing, state
from .frozen import FrozenModel
from .local import LocalModel, Pickled


class Model:
    """Takes the learner's settings of the command line, and `threads` to share the trees among.

    Rows may be a numpy array, a pandas or polars frame, an Arrow table, a dict of columns, a list
    of dicts, or one dict. None, NaN, "" and "?" are missing. A column's kind is judged as in a
    file, from the first 1,000 rows, unless `numeric`, `nominal`, `datetime`, `text` or `hashed`
    names it.

    With `task="regression"`, a `loss`, `quantiles` or a `horizon`, the labels are numbers.

    Threads may share a model, and predict at the same time. A call that is refused changes nothing.

    >>> model = Model(trees=3).learn({"sky": ["sun", "rain"] * 9}, ["out", "in"] * 9)
    >>> model.predict([{"sky": "rain"}, {"sky": "sun"}]).tolist()
    ['in', 'out']
    """

    def __init__(self, *, threads: int = 1, **settings: Any) -> None:
        self._model = LocalModel.new(threads, settings)

    def learn(self, X: Any, y: Any = None, sample_weight: Any = None) -> "Model":
        """Learn rows in order. Without `y`, the labels are X's target column, or its last.

        After Ctrl-C the model has learned a first part of the rows; see `rows_learned`.
        """
        with lock_of(self):
            self._model.learn(X, y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> Array:
        """An array (rows, classes) in the order of `classes`: no columns before any learning."""
        self._model.require("predict_proba")
        return (self._model.at_rest() or self._frozen()).predict(X)

    def predict(self, X: Any) -> Array:
        """The most likely class of each row, or its number. Before any learning: None, or NaN."""
        return (self._model.at_rest() or self._frozen()).decide(X)

    def observe(self, X: Any, ids: Any = None, *, proba: bool = False) -> Array:
        """Predict rows as events, which enter any history. With `ids` they wait for `label`.

        It returns what `predict` does; or with `proba`, what `predict_proba` does.

        >>> model = Model(trees=3)
        >>> model.observe({"sky": ["sun", "rain"] * 9}, ids=range(18))[:2].tolist()
        [None, None]
        >>> model.label(range(18), ["out", "in"] * 9).observe({"sky": "sun"}, ids=18).tolist()
        ['out']
        """
        if proba:
            self._model.require("predict_proba")
        with lock_of(self):
            if ids is not None:
                return observing.observe(self._model, X, ids, proba)
            if self._model.tracker:
                return observing.observe_without_ids(self._model, X, proba)
        return self.predict_proba(X) if proba else self.predict(X)

    def label(self, ids: Any, y: Any) -> "Model":
        """Give the labels of rows that were observed, or are yet to be."""
        with lock_of(self):
            observing.label(self._model, ids, y)
        return self

    @property
    def label_counts(self) -> dict[str, int]:
        """What became of the observed rows and their labels, as in a report's `labels`."""
        with lock_of(self):
            return self._model.label_counts()

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """A regressor's bounds, shaped (rows, 2), that hold about `level` of the targets."""
        self._model.require("predict_interval")
        return self._frozen(level or 0).predict(X)[:, 1:3]

    def predict_quantiles(self, X: Any, quantiles: Any = None) -> Array:
        """An array (rows, quantiles), in rising order: the model's own, or those named."""
        with lock_of(self):
            frozen = self._model.frozen(quantiles=self._model.quantiles(quantiles))
        return frozen.predict(X)[:, 1:]

    def _frozen(self, level: float | None = None) -> FrozenModel:
        with lock_of(self):
            return self._model.frozen(level=level)

    @overload
    def explain(
        self, X: Any, *, positive: Any = None, return_base: Literal[False] = False
    ) -> Array: ...

    @overload
    def explain(
        self, X: Any, *, positive: Any = None, return_base: Literal[True]
    ) -> tuple[Array, Array]: ...

    def explain(
        self, X: Any, *, positive: Any = None, return_base: bool = False
    ) -> Array | tuple[Array, Array]:
        """An array (rows, attributes) of each column's effect, in the order of `attributes`.

        What is explained is the number; or the probability of the `positive` class, given here or
        in training; or else that of the predicted class. A row's effects add up to that, less its
        base. With `return_base`, the result is the effects and each row's base.
        """
        with lock_of(self):
            bases, effects, _ = self._model.explain(X, positive)
        return (effects, bases) if return_base else effects

    def reasons(self, X: Any, n: int = 3, *, positive: Any = None) -> list[list[tuple[str, float]]]:
        """Each row's `n` largest effects, as in `explain`, each with its reason.

        That is the column's name, and what its history says if that is behind the effect:
        "card: 6 events in the last hour".
        """
        with lock_of(self):
            _, effects, texts = self._model.explain(X, positive).reasons(n)
        return [list(zip(*own, strict=True)) for own in zip(texts, effects.tolist(), strict=True)]

    @property
    def entities(self) -> list[str]:
        """The columns whose history is kept. The first 1,000 events settle them."""
        with lock_of(self):
            return sorted(tracker.entities) if (tracker := self._model.tracker) else []

    @property
    def attributes(self) -> list[str]:
        """The columns that the model has learned from, in the order of its training table."""
        with lock_of(self):
            return self._model.attributes

    @property
    def classes(self) -> list[Any]:
        """The classes in order of appearance. Labels from CSV are integers if all look like it."""
        with lock_of(self):
            return self._model.classes

    @property
    def rows_learned(self) -> int:
        """The number of rows learned so far, without those with no label or a weight of 0."""
        with lock_of(self):
            return self._model.n_rows

    @property
    def importance(self) -> dict[str, float]:
        """Each attribute's share of what the model has learned beyond chance, largest first."""
        with lock_of(self):
            return self._model.importance()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, atomically. Any file of that name must be a model, or empty."""
        with lock_of(self):  # Also while writing, or an older state could replace a newer one.
            self._model.save(path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        threads: int = 1,
        vote: str | None = None,
        date_order: str | None = None,
        label_ttl: Any = None,
        label_default: Any = None,
        label_order: str | None = None,
        time: str | None = None,
    ) -> "Model":
        """Read a model file, from `save` or the command line.

        `date_order` replaces the order that it has found, and the others its own settings.
        """
        body, model = file.read(name := os.fsdecode(path)), cls.__new__(cls)
        start = state.decode(body, name)
        rules = {"label_ttl": label_ttl, "label_default": label_default, "label_order": label_order}
        given = Settings.of(rules | {"vote": vote, "date_order": date_order, "time": time})
        settings = dataclasses.replace(start.settings, **given.explicit_values())
        start.schema.header = start.schema.header.with_date_order(given.date_order)
        model._model = LocalModel(settings, threads, start)
        model._model.restore_events(body, name)
        return model

    def __getstate__(self) -> Pickled:
        with lock_of(self):
            return self._model.pickled()

    def __setstate__(self, pickled: Pickled) -> None:
        self._model = LocalModel.unpickled(pickled)
