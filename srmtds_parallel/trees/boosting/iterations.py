"""The steps of an iteration that do not depend on the loss."""

from typing import Any

from ..._compile import inline, step
from ...support import Array
from ..simd.denormals import FLOOR
from . import bins, pace
from .booster import MIN_LEAVES, TILE, Booster, Workspace
from .candidates import choose_candidates, find_cells, note_gains
from .forest import end_of_trees, route_tile
from .grower import grow_tree

_ROWS_PER_HALVING = 2**22  # Of the bins' counts, which are float32 and would stop at 2**24.


@inline
def most_leaves(state: Any, config: Any) -> int:
    return int(min(max(int(state.tree_size), MIN_LEAVES), config.max_leaves))


@inline
def learning_rate(tree_size: float, config: Any) -> float:
    """A size that no tree can have is made up for by the rate."""
    raised = min(config.learning_rate * tree_size / config.max_leaves, config.max_rate)
    usual = config.learning_rate
    return float(raised if raised > usual else usual * min(tree_size / MIN_LEAVES, 1.0))


@step
def scale_weights(booster: Booster, kept: float) -> None:
    for row in range(booster.state[0].n_sampled):
        booster.sample.rows[row].weight = booster.sample.rows[row].weight * kept + FLOOR
    for label in range(booster.classes.size):
        booster.classes[label].weight = booster.classes[label].weight * kept + FLOOR


@step
def age_rows(booster: Booster, config: Any, nominal: Array) -> None:
    """Let the sampled rows and the bins forget as much as is due since the last iteration."""
    state = booster.state[0]
    kept = 1 / (1 + config.row_decay * (state.n_rows - state.last_iteration))
    if kept < 1:
        scale_weights(booster, kept)
    is_halved = state.n_rows // _ROWS_PER_HALVING > state.last_iteration // _ROWS_PER_HALVING
    bins.rebalance(booster, nominal, kept / 2 if is_halved else kept)


@step
def grow_next_tree(
    booster: Booster, config: Any, nominal: Array, work: Workspace, n_drawn: int, size: int
) -> None:
    """Choose its splits on the subsample, and put each sampled row's leaf into `leaf_of`."""
    state, splits = booster.state[0], booster.forest.splits
    n_candidates = choose_candidates(booster, config, nominal, work.growing)
    find_cells(booster, work, n_drawn, n_candidates)
    first, tree = end_of_trees(booster), booster.forest.trees[state.n_trees]
    n_leaves = grow_tree(booster, work, n_drawn, n_candidates, splits[first : first + size])
    tree.first, tree.n_leaves = first, n_leaves
    note_gains(booster, work.growing.gains)
    for start in range(0, state.n_sampled, TILE):
        tile = booster.sample.tiles[start // TILE]
        route_tile(splits, first, n_leaves, tile, work.leaf_of, start)


@step
def add_next_tree(booster: Booster, config: Any) -> None:
    """Add the tree whose leaves now have their values, and let the older trees decay."""
    state, trees = booster.state[0], booster.forest.trees
    tree_decay = pace.tree_decay(state, config)
    for t in range(state.n_trees):
        trees[t].weight *= 1 - tree_decay
    trees[state.n_trees].weight = 1
    state.n_trees += 1
