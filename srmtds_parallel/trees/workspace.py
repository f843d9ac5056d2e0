"""What kernels need besides a tree: the learner's parameters, and scratch arrays.

A workspace holds nothing between calls, so all trees on one thread share it.
"""

from typing import NamedTuple

import numpy as np

from .layout import Array, Layout

WINDOW = 8192  # Rows routed together.

RULES = np.dtype(
    [
        ("height", "i8"),
        ("n_min", "i8"),
        ("delta", "f8"),
        ("tau", "f8"),
        ("max_split_rows", "i8"),
        ("max_scan_period", "i8"),
        ("bayes", "i8"),
        ("splits_numbers", "i8"),
        ("recent_step", "f4"),
        ("nearness_step", "f4"),
        ("nearness_start", "f4"),
    ]
)
CURSOR = np.dtype(
    [
        ("n_answered", "i8"),
        ("routed_start", "i8"),
        ("routed_stop", "i8"),
        ("node", "i8"),  # The node that needs the learner's attention.
        ("restarted", "i8"),
        ("n_chains", "i8"),
    ]
)
GROUP = np.dtype([("node", "i4"), ("side", "i4"), ("start", "i4"), ("stop", "i4")])
POINT = np.dtype([("value", "f8"), ("label", "u4"), ("units", "u4")])


class Workspace(NamedTuple):
    rules: Array  # RULES (1,)
    cursor: Array  # CURSOR (1,): how far one tree has got in a batch
    reached: Array  # uint32 (WINDOW,): the node at which each routed row ends
    grouped: Array  # uint16 (WINDOW,): the routed rows, mostly with those of one node together
    order: Array  # uint16 (3, WINDOW): rows grouped by node, twice over; and where groups end
    groups: Array  # GROUP (WINDOW + 1,): a stack of stretches of `order` that are still descending
    owed: Array  # int32 (WINDOW + 1,): the block of each link in the `backlog`
    links: Array  # uint16 (2 WINDOW + 1,): the next link
    chains: Array  # uint16 (2, WINDOW + 1): each chain's last link, or 0; the chains in use
    points: Array  # POINT (3, list length): a value list, and room to sort it
    by_class: Array  # float64 (3, classes)
    by_attribute: Array  # float64 (d,)
    by_cell: Array  # float64 (cells,)
    ratios: Array  # float64 (classes, cells): likelihood ratios at one leaf
    sheets: Array  # float32 (2, classes rounded up to a multiple of 4)


def new_workspace(rules: Array, layout: Layout, list_length: int) -> Workspace:
    return Workspace(
        rules=rules,
        cursor=np.zeros(1, CURSOR),
        reached=np.empty(WINDOW, np.uint32),
        grouped=np.empty(WINDOW, np.uint16),
        order=np.empty((3, WINDOW), np.uint16),
        groups=np.empty(WINDOW + 1, GROUP),
        owed=np.empty(WINDOW + 1, np.int32),
        links=np.empty(2 * WINDOW + 1, np.uint16),
        chains=np.zeros((2, WINDOW + 1), np.uint16),
        points=np.empty((3, list_length), POINT),
        by_class=np.empty((3, layout.n_classes)),
        by_attribute=np.empty(layout.nominal.size),
        by_cell=np.empty(layout.n_cells),
        ratios=np.empty((layout.n_classes, layout.n_cells)),
        sheets=np.empty((2, -(-layout.n_classes // 4) * 4), np.float32),
    )
