"""A job: training one batch booster on a table, a few trees at a time."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from .._compile import kernel
from ..streams.rows.hashing import row_hashes
from ..support import Array
from ..trees.batch.booster import CONFIG, SQUARED, STATE, Forest, Rows, Workspace, in_whole_tiles
from ..trees.batch.linear import FIRST_PENALTY, GROUP, Linear, sweep
from ..trees.batch.loop import boost
from ..trees.batch.losses import validation_loss
from .bins import bin_columns
from .fit import loss_of
from .keys import NONE, Entries, encode_in_order
from .kinds import Kind
from .table import Table

TREES_IN_A_STEP = 4
# Sweeps of the linear model come before the first tree, until the squared gradients have settled.
_LEAST_SWEEPS, _MOST_SWEEPS, _SETTLED = 3, 12, 0.01
_TREES_PER_SWEEP = 24
_PATIENCE, _PATIENCE_SHARE = 20, 0.15  # In trees, and as a part of those up to the best.
_DRAWN_SHARE, _FEW_ROWS = 0.5, 20_000  # Past so many, the drawn rows grow as the root of all.


class Job(NamedTuple):
    kind: Kind
    seed: int
    n_classes: int
    n_trees: int  # A multiple of TREES_IN_A_STEP.
    learning_rate: float
    fold: int = NONE  # A trial leaves this out, and stops early on it.
    least_gain: float = 0  # With any, it stops once no split is found.
    dispersion: float = 0  # See `sweep`.
    loss: int = SQUARED  # For a number.
    quantile: float = 0.5

    @property
    def cost(self) -> float:
        return self.kind.cost * self.n_trees


class Trained(NamedTuple):
    forest: Forest  # Empty after a trial.
    slopes: Array  # See `Linear`.
    effects: Array
    losses: Array  # float64: a trial's, before the first step and after each
    held_out: Array  # float32 (rows of the fold, lanes): their scores when the loss was least

    @staticmethod
    def empty(lanes: int = 1) -> "Trained":
        none = np.zeros((0, lanes), np.float32)
        return Trained(Forest.with_room(0, lanes), none, none, np.zeros(0), none)


def n_single_sources(sources: Array) -> int:
    """Those come before the pairs, and have effects."""
    return int(
        np.count_nonzero(np.maximum(sources["other_feature"], sources["other_line"]) == NONE)
    )


def _order(table: Table, job: Job) -> tuple[Array, int]:
    """The training rows and then the validation rows, and the number of the first."""
    is_held = table.folds == job.fold if job.fold != NONE else np.zeros(table.folds.size, np.bool_)
    training = np.flatnonzero(~is_held)
    if (table.sources["column"] != NONE).any():
        training = training[np.argsort(row_hashes(job.seed, 0, training.size))]
    return np.concatenate([training, np.flatnonzero(is_held)]), training.size


def _rows(table: Table, order: Array, n_training: int) -> Rows:
    bins = np.zeros((len(table.bins), in_whole_tiles(order.size)), np.uint8)
    for own, given in zip(bins, table.bins, strict=True):
        given.take(order, out=own[: order.size], mode="clip")
    columns, terms = table.columns.copy(), table.terms.copy()
    for at in np.flatnonzero(table.sources["column"] != NONE).tolist():
        first, n_keys = table.sources[at][["column", "n_keys"]].item()
        own_columns = slice(first, first + terms.shape[1] - 1)
        sums, encoded = (
            np.zeros((n_keys, terms.shape[1])),
            np.empty((terms.shape[1] - 1, order.size)),
        )
        encode_in_order(table.entries(at), order, n_training, terms, sums, encoded)
        bin_columns(table.edges[own_columns].copy(), encoded, bins[own_columns])
    scores = np.broadcast_to(table.offsets, table.targets.shape).take(order, axis=0)
    return Rows(columns, bins, table.targets.take(order, axis=0), table.weights.take(order), scores)


@kernel
def _sort_by_key(
    entries: Entries, order: Array, places: Array, rows: Array, amounts: Array
) -> None:
    """`places` has where each key's entries start, and is used up."""
    for row in range(order.size):
        for at in range(entries.starts[order[row]], entries.starts[order[row] + 1]):
            place = places[entries.numbers[at]]
            rows[place], amounts[place] = row, entries.amounts[at]
            places[entries.numbers[at]] += 1


def _linear(table: Table, kind: Kind, order: Array) -> Linear:
    n_sources, lanes = (
        n_single_sources(table.sources) if kind.has_effects else 0,
        table.targets.shape[1],
    )
    groups, n_keys = np.zeros(n_sources, GROUP), table.sources["n_keys"][:n_sources]
    groups["stop"], groups["penalty"] = n_keys.cumsum(), FIRST_PENALTY
    groups["start"] = groups["stop"] - n_keys
    n_entries = int(table.starts[n_sources - 1, -1]) if n_sources else 0
    starts = np.zeros(n_keys.sum() + 1, np.int64)
    rows, amounts = np.empty(n_entries, np.uint32), np.empty(n_entries, np.float32)
    for at, (start, stop, _) in enumerate(groups.tolist()):
        entries = table.entries(at)
        counts = np.bincount(entries.numbers, minlength=stop - start)
        starts[start + 1 : stop + 1] = starts[start] + counts.cumsum()
        _sort_by_key(entries, order, starts[start:stop].copy(), rows, amounts)
    groups = np.append(groups, np.array([(0, 0, FIRST_PENALTY)], GROUP))
    centres = table.centres[: None if kind.has_slopes else 0].copy()
    slopes, effects = (
        np.zeros((n, lanes), np.float32) for n in (len(centres) + 1, starts.size - 1)
    )
    scratch = np.empty(order.size, np.float32), np.arange(order.size, dtype=np.uint32)
    return Linear(centres, slopes, groups, starts, rows, amounts, effects, *scratch)


def _config(job: Job, n_training: int) -> Array:
    config = np.zeros(1, CONFIG)
    for name in ("is_symmetric", "n_levels", "max_leaves", "n_cells", "penalty", "selectivity"):
        config[name] = getattr(job.kind, name)
    config["loss"], config["n_classes"] = loss_of(job.n_classes, job.loss), job.n_classes
    config["quantile"] = job.quantile
    config["n_training"], config["learning_rate"] = n_training, job.learning_rate
    config["least_gain"] = job.least_gain
    config["drawn_share"] = (
        1 if job.least_gain else _DRAWN_SHARE * min(1, _FEW_ROWS / n_training) ** 0.5
    )
    return config


def training(table: Table, job: Job) -> Generator[None, None, Trained]:
    """It yields after each step. From the first on, it needs nothing more of the table."""
    order, n_training = _order(table, job)
    rows, linear, config = (
        _rows(table, order, n_training),
        _linear(table, job.kind, order),
        _config(job, n_training),
    )
    del table
    d, lanes, state = rows.columns.size, rows.scores.shape[1], np.zeros(1, STATE)
    hashes = row_hashes(job.seed + 1, 0, 2 * order.size + 1024)
    state["random"], chances = hashes[0], (hashes >> np.uint64(40)).astype(np.float32) / 2**24
    n_candidates = min(d, max(2, round(job.kind.candidates * d**0.5)))
    work = Workspace.new(rows, n_candidates, job.kind.n_cells, chances)
    forest, parts = Forest.with_room(TREES_IN_A_STEP, lanes), [Forest.with_room(0, lanes)]
    has_linear = bool(linear.centres.size or linear.effects.size)
    losses, best, held_out = list[float](), 0, rows.scores[n_training:].copy()
    for n_trees in range(0, job.n_trees + 1, TREES_IN_A_STEP):
        if n_trees:
            boost(config, state, rows, forest, work)
        if has_linear and n_trees % _TREES_PER_SWEEP == 0:
            squares = np.inf
            for at in range(1 if n_trees else _MOST_SWEEPS):
                last, squares = squares, sweep(config, rows, linear, float(job.dispersion), work)
                if at >= _LEAST_SWEEPS and abs(last - squares) < _SETTLED * squares:
                    break
        if job.fold != NONE:
            losses.append(validation_loss(config, rows, work))
            if losses[-1] <= losses[best // TREES_IN_A_STEP]:
                best, held_out = n_trees, rows.scores[n_training:].copy()
            elif n_trees - best > _PATIENCE + _PATIENCE_SHARE * best:
                break
        elif n_trees:
            parts.append(forest.without_room())
            if job.least_gain and forest.trees["n_leaves"].max() == 1:
                break
        yield
    return Trained(Forest.joined(parts), linear.slopes, linear.effects, np.array(losses), held_out)
