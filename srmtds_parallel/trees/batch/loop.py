"""A batch booster's iterations: draw rows, grow a tree on them, and fit its leaves on all rows."""

from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..simd.float32x4 import WIDTH, four_zeros, load_like, one_zero, store, two_zeros
from .booster import POISSON, Forest, Rows, Workspace
from .forest import add_values
from .grower import grow_tree
from .losses import take_derivatives
from .sampling import draw_rows

_LARGEST_STEP = np.float32(6)  # For classes, where a Hessian may be nearly 0.
_LARGEST_POISSON_STEP = np.float32(2)  # Newton's method overshoots a count that is far too low.


@inline
def _sum_by_leaf(zeros: Any, width: int, size: int, n: int, work: Workspace) -> None:
    sums, leaf_of, derivatives = work.sums, work.leaf_of, work.derivatives
    for i in range(n):
        for part in range(0, size, width):
            at, own = (
                size * np.int64(leaf_of[i]) + part,
                load_like(zeros, derivatives, size * i + part),
            )
            store(sums, at, load_like(zeros, sums, at) + own)


@step
def _fit_leaves(config: Any, rows: Rows, n_leaves: int, values: Array, work: Workspace) -> None:
    """Give each leaf a Newton step, and add it to the scores."""
    (n, lanes), sums = rows.scores.shape, work.sums
    for leaf in range(n_leaves):
        for lane in range(lanes):
            sums[leaf, 0, lane], sums[leaf, 1, lane] = config.penalty, 0
    if lanes == 1:
        _sum_by_leaf(two_zeros(), 2, 2, config.n_training, work)
    else:
        _sum_by_leaf(four_zeros(), WIDTH, 2 * lanes, config.n_training, work)
    limit = _LARGEST_STEP if config.n_classes > 1 else np.float32(np.inf)
    limit = _LARGEST_POISSON_STEP if config.loss == POISSON else limit
    for leaf in range(n_leaves):
        for lane in range(lanes):
            newton = sums[leaf, 1, lane] / sums[leaf, 0, lane]
            values[leaf, lane] = config.learning_rate * min(max(newton, -limit), limit)
    if lanes == 1:
        add_values(one_zero(), 1, 1, values, work.leaf_of, n, rows.scores)
    else:
        add_values(four_zeros(), WIDTH, lanes, values, work.leaf_of, n, rows.scores)


@kernel
def boost(configs: Array, states: Array, rows: Rows, forest: Forest, work: Workspace) -> None:
    """Run an iteration for each tree that `forest` has room for."""
    config, state, first_split, first_leaf = configs[0], states[0], 0, 0
    for t in range(forest.trees.size):
        tree = forest.trees[t]
        tree.first_split, tree.first_leaf = first_split, first_leaf
        take_derivatives(config, rows, work)
        n_drawn = draw_rows(config, state, work)
        grow_tree(config, state, rows, tree, forest.splits[first_split:], work, n_drawn)
        _fit_leaves(config, rows, int(np.int64(tree.n_leaves)), forest.values[first_leaf:], work)
        first_split, first_leaf = first_split + tree.n_splits, first_leaf + tree.n_leaves
