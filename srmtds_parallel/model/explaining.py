"""Why a model predicted as it did: Shapley values of the columns, by sampling.

A *path* starts at a background row, and takes on the explained row's values one column at a time.
Each step's change in the prediction is an effect of that column, so a path's effects add up
exactly. Each background row has a path in a random order and one in the reverse order, which
together are exact for interactions of two columns. A history's `topics` take steps of their own.
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from .._compile import kernel
from ..streams.output.reasons import Reasons
from ..streams.rows import EncodedBatch, Tokens
from ..support import Array
from .history.series import scaling
from .history.series.columns import SCALE
from .history.tracker import Tracker
from .predictor import Predictor
from .reference import Reference, required
from .topics import Topics

_CELLS_AT_ONCE = 2**19


class Explanations(NamedTuple):
    bases: Array  # float64 (rows,)
    effects: Array  # float64 (rows, attributes), in the table's order
    # The words for some effects of each row, which are given by their places: (rows, n).
    words: Callable[[Array], list[list[str]]]

    def order(self, n: int) -> Array:
        """The places of each row's `n` largest effects, whatever their sign."""
        return np.argsort(-np.abs(self.effects), axis=1, kind="stable")[:, : max(n, 0)]

    def reasons(self, n: int) -> Reasons:
        effects = np.take_along_axis(self.effects, order := self.order(n), axis=1)
        return Reasons(self.bases, effects, self.words(order))


class Explainer:
    def __init__(
        self, predictor: Predictor, reference: Reference | None, name: str, tracker: Tracker | None
    ) -> None:
        """Explain a predictor. `name` is the model's, for a message."""
        self._predictor = predictor
        self._vote = predictor.predict_features
        schema = predictor.schema
        background = required(reference, name, "explanations start from").background
        places = {attribute.name: at for at, attribute in enumerate(schema.attributes)}
        self.names = schema.attribute_names
        self._table_order = [places[name] for name in self.names]
        self._topics = Topics(predictor, background, tracker)
        self._starts = np.ascontiguousarray(background.repeat(2, axis=1))  # Of the paths.
        self._start_votes = self._vote(background).repeat(2, axis=0)
        # For each path, the players in order, and the turn of each feature.
        n_players = self._topics.attributes.size
        orders = np.argsort(np.random.RandomState(0).rand(background.shape[1], n_players))
        self._orders = np.stack([orders, orders[:, ::-1]], axis=1).reshape(2 * len(orders), -1)
        self._turns_of_players = np.argsort(self._orders)
        self._turns = np.ascontiguousarray(self._turns_of_players[:, self._topics.players].T)

    def explain(
        self, batch: EncodedBatch, outputs: Array | int | None = None, first: int = 0
    ) -> Explanations:
        """`outputs` is the column of the predictions to explain, for each row or for all.

        `first` is as in `Predictor.predict`.
        """
        n_rows, means = batch.labels.size, self._start_votes.mean(axis=0)
        bases, effects = np.empty(n_rows), np.empty((n_rows, self._orders.shape[1]))
        size = max(1, _CELLS_AT_ONCE // max(1, self._orders.size))
        for rows in (slice(start, start + size) for start in range(0, n_rows, size)):
            values, _, _, tokens, _ = self._predictor.features_of(batch.part(rows.start, rows.stop))
            votes = self._vote(values, tokens)
            if outputs is None:
                own = self._predictor.objective.explained(votes)
            else:
                own = np.broadcast_to(outputs, n_rows)[rows]
            bases[rows] = means[own]
            effects[rows] = self._effects(np.array(values, order="C"), tokens, votes, own)
        if is_forecast := self._predictor.settings.horizon:
            effects *= scaling.columns_of(batch)[:, SCALE, None]
        if self._predictor.trail.size or is_forecast:  # The latest targets are part of the base.
            bases = self._predictor.predict(batch, first)[:, 0] - effects.sum(axis=1)
        totals, attributes = self._topics.by_attribute(effects), np.array(self._table_order)

        def reasons(places: Array) -> list[list[str]]:
            return self._topics.reasons(attributes[places], effects, batch.history)

        return Explanations(bases, totals[:, self._table_order], reasons)

    def _steps(self, values: Array, tokens: Mapping[int, Tokens]) -> tuple[Array, ...]:
        """The row, the path and the turn of each step that changes a value."""
        differs = np.zeros((self._orders.shape[1], values.shape[1], len(self._orders)), np.bool_)
        for at, own, other in zip(
            self._topics.players, values[:, :, None], self._starts, strict=True
        ):
            differs[at] |= (own != other) & ~(np.isnan(own) & np.isnan(other))
        for at, each in tokens.items():  # A background row has none.
            differs[at] |= each.counts[:, None] > 0
        by_turn = differs.transpose(1, 2, 0)[:, np.arange(len(self._orders))[:, None], self._orders]
        return tuple(each.copy() for each in np.nonzero(by_turn))

    def _effects(
        self, values: Array, tokens: Mapping[int, Tokens], votes: Array, outputs: Array
    ) -> Array:
        n_rows, (n_paths, d) = values.shape[1], self._orders.shape
        rows, paths, turns = self._steps(values, tokens)
        before, after = self._start_votes[paths, outputs[rows]], votes[rows, outputs[rows]]
        inner = np.flatnonzero(np.diff(rows * n_paths + paths) == 0)  # All but each path's last.
        size = max(1, _CELLS_AT_ONCE // max(1, len(values)))
        for steps in (inner[start : start + size] for start in range(0, inner.size, size)):
            mixed = np.empty((len(values), steps.size))
            _mix(values, self._starts, self._turns, rows[steps], paths[steps], turns[steps], mixed)
            own = {
                at: each.take(rows[steps], self._turns_of_players[paths[steps], at] <= turns[steps])
                for at, each in tokens.items()
            }
            explained = self._vote(mixed, own)[np.arange(steps.size), outputs[rows[steps]]]
            before[steps + 1] = after[steps] = explained
        sums = np.bincount(rows * d + self._orders[paths, turns], after - before, n_rows * d)
        effects: Array = sums.reshape(n_rows, d) / n_paths
        return effects


@kernel
def _mix(
    values: Array,
    starts: Array,
    turns_of_features: Array,
    rows: Array,
    paths: Array,
    turns: Array,
    mixed: Array,
) -> None:
    """Fill `mixed` with the features after each of some steps."""
    for feature in range(mixed.shape[0]):
        own, others, own_turns = values[feature], starts[feature], turns_of_features[feature]
        for at in range(mixed.shape[1]):
            row, path = np.uint64(rows[at]), np.uint64(paths[at])
            new, old = own[row], others[path]
            mixed[feature, at] = new if own_turns[path] <= turns[at] else old


@functools.cache
def warm_up() -> None:
    """Load the kernel."""
    none, table = np.zeros(0, np.int64), np.zeros((0, 0))
    _mix(table, table, table.astype(np.int64), none, none, none, table)
