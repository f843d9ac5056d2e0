"""The steps of a round that do not depend on the loss."""

from typing import Any

from ..._compile import inline, step
from ...support import Array
from ..simd.denormals import FLOOR
from . import bins, pace
from .booster import MIN_LEAVES, TILE, Chain, Workspace
from .candidates import choose_candidates, find_cells, note_gains
from .forest import end_of_trees, route_tile
from .grower import grow_tree

_ROWS_PER_HALVING = 2**22  # Of the bins' counts, which are float32 and would stop at 2**24.


@inline
def most_leaves(state: Any, plan: Any) -> int:
    return int(min(max(int(state.tree_size), MIN_LEAVES), plan.max_leaves))


@inline
def learning_rate(tree_size: float, plan: Any) -> float:
    """A size that no tree can have is made up for by the rate."""
    raised = min(plan.rate * tree_size / plan.max_leaves, plan.max_rate)
    return float(raised if raised > plan.rate else plan.rate * min(tree_size / MIN_LEAVES, 1.0))


@step
def scale_weights(chain: Chain, kept: float) -> None:
    for row in range(chain.state[0].n_stored):
        chain.store.rows[row].weight = chain.store.rows[row].weight * kept + FLOOR
    for label in range(chain.classes.size):
        chain.classes[label].weight = chain.classes[label].weight * kept + FLOOR


@step
def age_rows(chain: Chain, plan: Any, nominal: Array) -> None:
    """Let the stored rows and the bins forget as much as is due since the last round."""
    state = chain.state[0]
    kept = 1 / (1 + plan.forgetting * (state.n_rows - state.last_round))
    if kept < 1:
        scale_weights(chain, kept)
    is_halved = state.n_rows // _ROWS_PER_HALVING > state.last_round // _ROWS_PER_HALVING
    bins.rebalance(chain, nominal, kept / 2 if is_halved else kept)


@step
def grow_next_tree(chain: Chain, nominal: Array, work: Workspace, n_drawn: int, size: int) -> None:
    """Choose its splits on the draw, and put each stored row's leaf into `leaf_of`."""
    state, splits = chain.state[0], chain.forest.splits
    n_candidates = choose_candidates(chain, nominal, work.growing)
    find_cells(chain, work, n_drawn, n_candidates)
    first, tree = end_of_trees(chain), chain.forest.trees[state.n_trees]
    n_leaves = grow_tree(chain, work, n_drawn, n_candidates, splits[first : first + size])
    tree.first, tree.n_leaves = first, n_leaves
    note_gains(chain, work.growing.gains)
    for start in range(0, state.n_stored, TILE):
        route_tile(splits, first, n_leaves, chain.store.tiles[start // TILE], work.leaf_of, start)


@step
def add_next_tree(chain: Chain, plan: Any) -> None:
    """Once its leaves have their values. The older trees fade."""
    state, trees = chain.state[0], chain.forest.trees
    fade = pace.fade_of(state, plan)
    for t in range(state.n_trees):
        trees[t].weight *= 1 - fade
    trees[state.n_trees].weight = 1
    state.n_trees += 1
