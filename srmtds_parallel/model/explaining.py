"""Why a model answered as it did: Shapley values of the columns, by sampling.

A *path* starts at a background row, and takes on the explained row's values one column at a time.
Each step's change in the answer is an effect of that column, so a path's effects add up exactly.
Each background row has a path in a random order and one in the reverse order, which together are
exact for interactions of two columns (Mitchell, Cooper, Frank and Holmes, 2022).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..streams.rows.batch import Batch
from .ensemble import Ensemble
from .reference import required

_CELLS_AT_ONCE = 2**19
_CELLS_FOR_A_ROW = 2**22  # Beyond this, a wide table gets fewer background rows.
_LEAST_BACKGROUND_ROWS = 2


class Explanations(NamedTuple):
    bases: Array  # float64 (rows,)
    effects: Array  # float64 (rows, attributes), in the table's order


class Explainer:
    """Valid until the model learns. `pause` is called now and then, and may raise."""

    def __init__(
        self, ensemble: Ensemble, name: str, pause: Callable[[], None] = lambda: None
    ) -> None:
        self._ensemble, self._pause, schema = ensemble, pause, ensemble.schema
        background = required(ensemble.reference(), name, "explanations start from").background
        names = [attribute.name for attribute in schema.attributes]
        self.names, places = schema.in_table_order(names), {n: at for at, n in enumerate(names)}
        self._table_order = [places[name] for name in self.names]
        self._attributes = np.array([f.attribute for f in ensemble.encoder.features], np.int64)
        d, n_rows = len(names), background.shape[1]
        n = min(
            max(_CELLS_FOR_A_ROW // max(1, 2 * d * len(background)), _LEAST_BACKGROUND_ROWS), n_rows
        )
        self._background = background[:, (2 * np.arange(n) + 1) * n_rows // (2 * n)]
        self._background_votes = self._vote(self._background)
        # For each background row, the attributes in order, and the turn of each feature.
        self._orders = np.argsort(np.random.RandomState(0).rand(n, d))
        self._turns = np.argsort(self._orders)[:, self._attributes].T.astype(np.int16)

    def _vote(self, values: Array) -> Array:
        return self._ensemble.votes_on_features(values, self._pause)

    def explain(self, batch: Batch, outputs: Array | int | None = None) -> Explanations:
        """`outputs` is the class to explain, for each row or for all; or else the likeliest."""
        n_rows, (n_paths, d) = batch.labels.size, self._orders.shape
        bases, effects = np.empty(n_rows), np.empty((n_rows, d))
        step = max(1, _CELLS_AT_ONCE // max(1, n_paths * d * len(self._background)))
        for start in range(0, n_rows, step):
            rows = slice(start, start + step)
            values = self._ensemble.features_of(batch.part(rows.start, rows.stop))
            votes = self._vote(values)
            own = (
                votes.argmax(axis=1) if outputs is None else np.broadcast_to(outputs, n_rows)[rows]
            )
            bases[rows] = self._background_votes.mean(axis=0)[own]
            effects[rows] = self._effects(values, votes, own) if d else 0
        return Explanations(bases, effects[:, self._table_order])

    def _differences(self, values: Array) -> Array:
        """(rows, paths, turns): whether the step changes anything."""
        own, other = values[:, :, None], self._background[:, None]
        differs = (own != other) & ~(np.isnan(own) & np.isnan(other))
        order = np.argsort(self._attributes, kind="stable")
        starts = np.flatnonzero(np.diff(self._attributes[order], prepend=-1))
        by_attribute = np.logical_or.reduceat(differs[order], starts).transpose(1, 2, 0)
        return np.take_along_axis(by_attribute, self._orders[None], axis=2)

    def _effects(self, values: Array, votes: Array, outputs: Array) -> Array:
        n_rows, (n_paths, d) = values.shape[1], self._orders.shape
        rows, paths, turns = np.nonzero(self._differences(values))
        is_last = np.diff(rows * n_paths + paths, append=-1) != 0
        is_first, inner = np.roll(is_last, 1), np.flatnonzero(~is_last)
        own, other = votes[rows, outputs[rows]], self._background_votes[paths, outputs[rows]]
        # The answer after each step: from the background to the row, and from the row back.
        there, back = own.copy(), other.copy()
        size = max(1, _CELLS_AT_ONCE // len(values))
        for steps in (inner[start : start + size] for start in range(0, inner.size, size)):
            new, old = values.take(rows[steps], 1), self._background.take(paths[steps], 1)
            is_taken = self._turns.take(paths[steps], 1) <= turns[steps].astype(np.int16)
            picked = np.arange(steps.size), outputs[rows[steps]]
            there[steps] = self._vote(np.where(is_taken, new, old))[picked]
            back[steps] = self._vote(np.where(is_taken, old, new))[picked]
        changes = there - np.where(is_first, other, np.roll(there, 1))
        changes -= back - np.where(is_first, own, np.roll(back, 1))
        sums = np.bincount(rows * d + self._orders[paths, turns], changes, n_rows * d)
        effects: Array = sums.reshape(n_rows, d) / (2 * n_paths)
        return effects
