"""What a booster may keep and do, given its parameters, --effort and --max-memory."""

import math
from typing import NamedTuple

import numpy as np

from ...support import Array
from ...trees.boosting.booster import (
    ATTRIBUTE,
    BIN,
    CLASS,
    CONFIG,
    MIN_LEAVES,
    N_BYTE_VALUES,
    ROW,
    SPLIT,
    STATE,
    TARGET,
    TILE,
    TREE,
)
from ...trees.core import Layout
from ...trees.simd.softmax import n_lanes
from .parameters import Parameters

LEAST_WIDTH, LEAST_ROWS, LEAST_TREES = 16, 2 * TILE, 16
_LIFETIME = (
    4  # A tree is dropped after so many times 1 / decay iterations, with 2% of its weight left.
)
_FEW_ATTRIBUTES = 8  # So few slopes cannot fit much by chance.
_SPARE_TREES = 1.125  # With room for more trees than are kept, they seldom have to be moved.
LEAST_PLACES = int(_SPARE_TREES * LEAST_TREES) * MIN_LEAVES


class Budget(NamedTuple):
    config: Array  # CONFIG (1,)
    width: int  # Of the arrays of bins.
    n_places: int  # For the leaves of all trees.
    is_capped: bool  # Whether the cap leaves room for fewer rows than the parameters ask for.

    @property
    def max_rows(self) -> int:
        return int(self.config["max_rows"][0])

    @property
    def max_trees(self) -> int:
        return int(self.config["max_trees"][0])

    @property
    def max_subsample(self) -> int:
        return int(self.config["max_subsample"][0])


def budget(parameters: Parameters, effort: float, layout: Layout, cap: int) -> Budget:
    """Past the least of each, bins get up to a quarter of the cap and trees a third of the rest."""
    d, lanes = layout.n_attributes, n_lanes(layout.n_classes)
    row_bytes, leaf_bytes = d + ROW.itemsize + 8 * lanes, SPLIT.itemsize + 4 * lanes
    bin_bytes = d * (8 + BIN.itemsize)

    def forest_bytes(n_trees: int, n_leaves: int) -> int:
        return n_trees * TREE.itemsize + int(_SPARE_TREES * n_trees) * n_leaves * leaf_bytes

    spare = cap - STATE.itemsize - layout.n_classes * CLASS.itemsize - d * ATTRIBUTE.itemsize
    spare -= TARGET.itemsize if parameters.is_regression else 0
    spare -= 4 * lanes * (2 * d + 3) + LEAST_WIDTH * bin_bytes + LEAST_ROWS * row_bytes
    spare = max(0, spare - forest_bytes(LEAST_TREES, MIN_LEAVES))
    width = N_BYTE_VALUES
    while (width - LEAST_WIDTH) * bin_bytes > spare / 4:
        width //= 2
    spare -= (width - LEAST_WIDTH) * bin_bytes

    tree_decay = parameters.tree_decay / math.sqrt(effort)
    n_trees, n_leaves = max(LEAST_TREES, int(_LIFETIME / tree_decay)), parameters.max_leaves
    spare += forest_bytes(LEAST_TREES, MIN_LEAVES)
    while forest_bytes(n_trees, n_leaves) > max(spare / 3, forest_bytes(LEAST_TREES, MIN_LEAVES)):
        if n_leaves > MIN_LEAVES and (8 * n_leaves > n_trees or n_trees == LEAST_TREES):
            n_leaves = max(MIN_LEAVES, n_leaves * 7 // 8)
        else:
            n_trees = max(LEAST_TREES, n_trees * 7 // 8)
    spare -= forest_bytes(n_trees, n_leaves)

    n_wanted = parameters.max_rows if parameters.row_decay else int(parameters.max_rows * effort)
    n_rows = max(LEAST_ROWS, min(n_wanted, LEAST_ROWS + spare // row_bytes) // TILE * TILE)
    config = np.zeros(1, CONFIG)
    for name in set(Parameters._fields) & set(CONFIG.names or ()):
        config[name] = getattr(parameters, name)
    config["max_rows"], config["max_trees"], config["max_leaves"] = n_rows, n_trees, n_leaves
    config["tree_decay"] = max(tree_decay, _LIFETIME / n_trees)
    config["gap_scale"] /= effort
    config["sparsity"] *= math.log(max(d / _FEW_ATTRIBUTES, 1))
    config["warm_up_rows"] *= d
    config["max_gap"] = max(1, min(parameters.max_gap / math.sqrt(effort), n_rows // 8))
    config["max_subsample"] = max(LEAST_ROWS, parameters.max_subsample * math.sqrt(effort))
    config["n_validation"] = min(parameters.n_validation, n_rows / 10)
    return Budget(config, width, int(_SPARE_TREES * n_trees) * n_leaves, n_rows + TILE < n_wanted)
