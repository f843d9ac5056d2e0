"""Predicting with a fit."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._compile import Call, inline, kernel, reading_kernel, run_all, step
from ..streams.rows import Tokens
from ..streams.rows.tokens import TokenSlots
from ..support import CELLS_OF_A_PREDICTION, Array, share
from ..trees.batch.booster import POISSON, Forest
from ..trees.batch.forest import add_trees
from ..trees.batch.lanes import Lanes, add_trees_to_row
from ..trees.boosting.booster import TILE, TREES_AT_ONCE
from ..trees.simd.float32x4 import WIDTH, load, splat, store
from ..trees.simd.records import flat
from ..trees.simd.softmax import exp_in_place, softmax
from .bins import put_bins
from .fit import Encoding, Fit
from .keys import NONE, AnyTokens, Inputs, amount_of, key_of, n_keys_of, number_of, slots_of


class Merged(NamedTuple):
    """A fit's boosters as one, with their weights applied."""

    encoding: Encoding
    slots: Array  # See `slots_of`.
    forest: Forest
    slopes: Array  # float32 (sloped columns + 1, lanes)
    effects: Array  # float32 (keys that are no pairs, lanes)

    @staticmethod
    def of(fit: Fit, only: int | None = None) -> "Merged":
        """All of its boosters, or `only` one by itself."""
        boosters, (trees, splits, values) = fit.boosters, fit.forest
        weights = boosters["weight"] if only is None else np.arange(boosters.size) == only
        weights = weights.astype(np.float32)
        values = values * weights.repeat(boosters["n_trees"]).repeat(trees["n_leaves"])[:, None]
        slopes, effects = (np.zeros(x.shape[1:], np.float32) for x in (fit.slopes, fit.effects))
        for weight, at in zip(weights, boosters["linear"].tolist(), strict=True):
            if at != NONE:
                slopes += weight * fit.slopes[at]
                effects += weight * fit.effects[at]
        slopes[-1] += fit.prior
        forest = Forest(trees if only is None else trees[fit.trees_of(only)], splits, values)
        return Merged(fit.encoding, slots_of(fit.encoding.keys), forest, slopes, effects)

    def adding(self, values: Array, tokens: AnyTokens, scores: Array, lanes: Lanes | None) -> Call:
        """The call that adds to `scores` those of whatever is then in `values` and `tokens`."""
        encoding, scratch = self.encoding, Scratch.new(self.encoding)
        if isinstance(tokens, TokenSlots) or not encoding.attributes.size:
            inputs = Inputs.of(values, tokens, encoding.attributes)
            if lanes:
                own = scratch, lanes, lanes.new_scratch()
                return functools.partial(_add_scores_of_row, self, inputs, *own, scores)
            return functools.partial(_add_scores, self, inputs, scratch, scores)
        return lambda: _add_scores(
            self, Inputs.of(values, tokens, encoding.attributes), scratch, scores
        )

    def bins(self, values: Array, tokens: Mapping[int, Tokens]) -> Array:
        """The rows' bins, (columns, rows)."""
        found, scratch = (
            np.empty((len(self.encoding.edges), values.shape[1]), np.uint8),
            Scratch.new(self.encoding),
        )
        alone = self._replace(forest=self.forest._replace(trees=self.forest.trees[:0]))
        for rows in (slice(start, start + TILE) for start in range(0, values.shape[1], TILE)):
            own = values[:, rows].copy(), {at: each.take(rows) for at, each in tokens.items()}
            scores = np.zeros((own[0].shape[1], self.slopes.shape[1]), np.float32)
            _add_scores(alone, Inputs.of(*own, self.encoding.attributes), scratch, scores)
            found[:, rows] = scratch.bins[:, : len(scores)]
        return found


class Scratch(NamedTuple):
    bins: Array  # uint8 (columns, TILE)
    lines: Array  # float64 (statistics + 1, TILE)
    leaf_of: Array  # uint8 (TREES_AT_ONCE * TILE,)

    @staticmethod
    def new(encoding: Encoding) -> "Scratch":
        bins = np.zeros((len(encoding.edges), TILE), np.uint8)
        lines = np.empty((encoding.statistics.shape[1], TILE))
        return Scratch(bins, lines, np.empty(TREES_AT_ONCE * TILE, np.uint8))


class FrozenFit:
    """A fit, and any later ones that add to its scores. Threads may share it."""

    def __init__(self, fits: Sequence[Fit], merged: Sequence[Merged] = ()) -> None:
        self.fits, self.merged = fits, merged or list(map(Merged.of, fits))

    @functools.cached_property
    def _spreads(self) -> "list[FrozenFit]":
        return [FrozenFit([each]) for each in self.fits[0].spreads]

    @functools.cached_property
    def _lanes(self) -> list[Lanes | None]:
        return [Lanes.of(each.forest) for each in self.merged]

    @property
    def n_outputs(self) -> int:
        return max(self.fits[0].n_classes, 1)

    def topped_up(self, fit: Fit) -> "FrozenFit":
        return FrozenFit([*self.fits, fit], [*self.merged, Merged.of(fit)])

    def only(self, booster: int) -> "FrozenFit":
        return FrozenFit(self.fits, [Merged.of(self.fits[0], booster), *self.merged[1:]])

    def _scoring(self, values: Array, tokens: AnyTokens) -> tuple[list[Call], Array]:
        scores = np.empty((values.shape[1], self.fits[0].prior.size), np.float32)
        every = self._lanes if isinstance(tokens, TokenSlots) else [None] * len(self.merged)
        pairs = zip(self.merged, every, strict=True)
        adding = [each.adding(values, tokens, scores, lanes) for each, lanes in pairs]
        return [functools.partial(np.copyto, scores, 0), *adding], scores

    def scores(self, values: Array, tokens: Mapping[int, Tokens]) -> Array:
        """The rows' scores, without the classes' shifts."""
        calls, scores = self._scoring(np.array(values, order="C"), tokens)
        run_all(calls)
        return scores

    def predicting(self, values: Array, tokens: AnyTokens) -> tuple[list[Call], Array]:
        """The calls that predict whatever is then in `values` and `tokens`, and what they fill."""
        (calls, scores), last = self._scoring(values, tokens), self.fits[-1]
        out = np.empty((len(scores), self.n_outputs))
        return [
            *calls,
            functools.partial(finish, last.header.copy(), last.shifts.copy(), scores, out),
        ], out

    def spreading(
        self, values: Array, tokens: AnyTokens, predictions: Array
    ) -> tuple[list[Call], Array]:
        """As `predicting`, for the fit's `spreads`: (rows, spreads). It may have none."""
        out = np.empty((len(predictions), len(self._spreads)))
        if not self._spreads:
            return [], out
        n = int(self.fits[0].spreads[0].header["n_features"][0])
        features = np.empty((n + 1, len(predictions)))
        calls: list[Call] = [
            functools.partial(np.copyto, features[:n], values[:n]),
            functools.partial(np.copyto, features[n], predictions[:, 0]),
        ]
        for column, each in zip(out.T, self._spreads, strict=True):
            own, found = each.predicting(features, tokens)
            calls += [*own, functools.partial(np.copyto, column, found[:, 0])]
            if each is self._spreads[0]:
                calls.append(functools.partial(np.divide, features[n], column, features[n]))
        return calls, out

    def predict(self, values: Array, tokens: Mapping[int, Tokens]) -> Array:
        """float64 (rows, outputs): each class's probability, or the number."""

        def predict_part(rows: range) -> Array:
            part = slice(rows.start, rows.stop)
            own = {at: each.take(part) for at, each in tokens.items()}
            calls, out = self.predicting(np.array(values[:, part], order="C"), own)
            run_all(calls)
            return out

        n = values.shape[1]
        return np.concatenate(share(predict_part, n, n * CELLS_OF_A_PREDICTION, TILE))


@inline
def _add_term(line: Array, slopes: Array, scores: Array) -> None:
    if slopes.size == 1:  # This loop vectorises.
        own, slope = flat(scores, line.size), slopes[0]
        for row in range(line.size):
            own[row] += np.float32(line[row]) * slope
    for lane in range(0, slopes.size & -WIDTH, WIDTH):
        for row in range(line.size):
            at = row * slopes.size + lane
            store(scores, at, load(scores, at) + splat(line[row]) * load(slopes, lane))


@step
def _add_plain(
    fit: Merged, values: Array, start: int, n: int, scratch: Scratch, scores: Array
) -> None:
    plain, slopes, line = fit.encoding.plain, fit.slopes, scratch.lines[0]
    for at in range(plain.size):
        column = plain[at]
        own = values[column.feature, start:]
        put_bins(fit.encoding.edges[at], own, n, scratch.bins[at])
        if at < slopes.shape[0] - 1:
            for row in range(n):
                standardised = (
                    min(max(own[row], column.low), column.high) - column.centre
                ) * column.factor
                line[row] = standardised if own[row] == own[row] else 0.0
            _add_term(line[:n], slopes[at], scores)
    for row in range(n):
        for lane in range(scores.shape[1]):
            scores[row, lane] += slopes[-1, lane]


@step
def _add_keys(
    fit: Merged, inputs: Inputs, start: int, n: int, scratch: Scratch, scores: Array
) -> None:
    encoding, lines = fit.encoding, scratch.lines
    for s in range(encoding.sources.size):
        source = encoding.sources[s]
        n_lines = 0 if source.column == NONE else lines.shape[0]
        for row in range(n):
            for line in range(n_lines):
                lines[line, row] = 0
            n_keys = n_keys_of(source, inputs, start + row)
            amount = np.float32(amount_of(n_keys))
            for at in range(n_keys):
                key = number_of(key_of(source, inputs, start + row, at), encoding.keys, fit.slots)
                if key != NONE:
                    for line in range(n_lines):
                        lines[line, row] += amount * encoding.statistics[key, line]
                    for lane in range(scores.shape[1] if key < fit.effects.shape[0] else 0):
                        scores[row, lane] += amount * fit.effects[key, lane]
        for line in range(n_lines):
            put_bins(
                encoding.edges[source.column + line],
                lines[line],
                n,
                scratch.bins[source.column + line],
            )


@reading_kernel
def _add_scores(fit: Merged, inputs: Inputs, scratch: Scratch, scores: Array) -> None:
    """`scratch` is left with the bins of the last tile."""
    for start in range(0, scores.shape[0], TILE):
        n, own = min(TILE, scores.shape[0] - start), scores[start:]
        _add_plain(fit, inputs.values, start, n, scratch, own)
        _add_keys(fit, inputs, start, n, scratch, own)
        add_trees(fit.forest, scratch.bins, n, scratch.leaf_of, own)


@reading_kernel
def _add_scores_of_row(
    fit: Merged, inputs: Inputs, scratch: Scratch, lanes: Lanes, leaves: Array, scores: Array
) -> None:
    _add_plain(fit, inputs.values, 0, 1, scratch, scores)
    _add_keys(fit, inputs, 0, 1, scratch, scores)
    add_trees_to_row(lanes, fit.forest.values, scratch.bins, leaves, scores)


@kernel
def finish(headers: Array, shifts: Array, scores: Array, out: Array) -> None:
    """Turn scores into predictions. The `scores` are used up."""
    header, lanes = headers[0], scores.shape[1]
    for row in range(scores.shape[0]):
        for lane in range(lanes):
            scores[row, lane] += shifts[lane]
        if header.n_classes == 0:
            if header.loss == POISSON:
                exp_in_place(scores[row])
            out[row, 0] = min(
                max(header.centre + header.scale * scores[row, 0], header.low), header.high
            )
        elif header.n_classes == 1:
            out[row, 0] = 1
        elif header.n_classes == 2:
            exp_in_place(scores[row])
            out[row, 0] = 1 / (1 + np.float64(scores[row, 0]))
            out[row, 1] = scores[row, 0] * out[row, 0]
        else:
            softmax(scores, row * lanes, lanes)
            whole = 0.0  # They must add up to 1 in float64 too.
            for label in range(header.n_classes):
                whole += scores[row, label]
            for label in range(header.n_classes):
                out[row, label] = scores[row, label] / whole
