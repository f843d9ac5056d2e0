"""An adaptive tree's own fields, its hyperparameters and its scratch arrays."""

import math
from typing import NamedTuple

import numpy as np

from ..._compile import inline
from ...support import Array, record
from ...trees.core import WINDOW, Layout, Routes, SortSpace, new_routes, new_sort_space
from ...trees.core.random import uniform_at
from ...trees.core.storage import Tree, new_tree, node_dtype, state_dtype
from .features import model_shape

HEAVY = 16  # A row is heavy if it weighs more than so many mean rows.
N_ACTIVATIONS = 3  # Vectors that a leaf model works out for a row.

_ROWS_TOGETHER = 16
# A row of a run, and the place of its leaf's model.
_TURN = record(row="u2", round="u2", place="u4")


class TreeHyperparameters(NamedTuple):
    learning_rate: float
    split_threshold: float  # A leaf is split once its errors pass this share of the tree's age.
    drift_window: float  # The rows over which the recent error is measured.
    drift_threshold: float  # Standard errors above the long-run error; with 0, no restarts.


# Tree i has entry i modulo 10. On any stream some of them learn at a good rate, and get the vote.
TREE_HYPERPARAMETERS = [
    TreeHyperparameters(1.0, 0.003, 150, 4),
    TreeHyperparameters(0.3, 0.003, 1000, 5),
    TreeHyperparameters(3.0, 0.003, 150, 4),
    TreeHyperparameters(1.0, 0.03, 150, 8),
    TreeHyperparameters(0.15, 0.0005, 150, 0),
    TreeHyperparameters(3.0, 0.01, 300, 4),
    TreeHyperparameters(0.3, 0.001, 1000, 8),
    TreeHyperparameters(0.1, 1.0, 1000, 4),
    TreeHyperparameters(3.0, 0.003, 150, 8),
    TreeHyperparameters(0.5, 0.001, 150, 0),
]

STATE = state_dtype(
    *((name, "f8") for name in TreeHyperparameters._fields),
    ("recent_error", "f8"),
    ("long_error", "f8"),
    ("age", "i8"),  # Rows since the last restart.
    ("n_restarts", "i8"),
    ("heaviness", "f8"),  # The long-run mean square of the excess weight of heavy rows.
)
NODE = node_dtype(
    ("last_attribute", "u2"),  # The highest that a waiting leaf's split candidates can be.
    ("errors", "f4"),
    ("candidate_seed", "i8"),  # The candidates are drawn again from this, and are not stored.
)


class LeafRates(NamedTuple):
    """How a leaf learns the coefficients of its recent class shares and of nearness."""

    recent: np.float32
    nearness: np.float32
    nearness_start: np.float32


LEAF_RATES = LeafRates(np.float32(0.05), np.float32(0.2), np.float32(2.0))


class Workspace(NamedTuple):
    rates: LeafRates
    routes: Routes
    space: SortSpace  # As long as a waiting leaf's list.
    by_class: Array  # float64 (2, classes)
    n_lanes: int
    activations: Array  # float32 (_ROWS_TOGETHER * N_ACTIVATIONS * lanes,): see `softmax`
    turns: Array  # _TURN (2, WINDOW): the rows of a run, in order and sorted
    tallies: Array  # uint32 (WINDOW,): all 0 between uses
    is_wrong: Array  # bool (WINDOW,): for each row of a run


def n_candidates(n_attributes: int) -> int:
    return min(n_attributes, int(1.5 * math.sqrt(n_attributes)) + 1)


@inline
def candidate(tree: Tree, at: int, k: int) -> int:
    """The `k`th attribute that a waiting leaf may split on."""
    node = tree.nodes[at]
    if node.last_attribute < tree.entry_values.shape[1]:
        return int(min(k, node.last_attribute))
    return int(uniform_at(node.candidate_seed + k) * (node.last_attribute + 1))


def new_adaptive_tree(seed: int, number: int, layout: Layout, drift: bool) -> Tree:
    tree = new_tree(
        *(seed, number, STATE, NODE, layout.n_classes),
        statistics=np.zeros((0, math.prod(model_shape(layout))), np.float32),
        statistics_per_node=1,
        n_listed_attributes=n_candidates(layout.n_attributes),
    )
    tree.nodes["has_statistics"] = True
    for name, value in TREE_HYPERPARAMETERS[number % len(TREE_HYPERPARAMETERS)]._asdict().items():
        tree.state[name] = value
    if not drift:
        tree.state["drift_threshold"] = 0
    return tree


def new_workspace(layout: Layout, list_length: int) -> Workspace:
    _, lanes = model_shape(layout)
    return Workspace(
        rates=LEAF_RATES,
        routes=new_routes(),
        space=new_sort_space(list_length),
        by_class=np.empty((2, layout.n_classes)),
        n_lanes=lanes,
        activations=np.empty(_ROWS_TOGETHER * N_ACTIVATIONS * lanes, np.float32),
        turns=np.empty((2, WINDOW), _TURN),
        tallies=np.zeros(WINDOW, np.uint32),
        is_wrong=np.empty(WINDOW, np.bool_),
    )
