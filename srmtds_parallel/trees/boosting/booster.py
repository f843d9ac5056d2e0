"""A booster's state, its configuration and its scratch arrays.

Rows are binned and stored in *tiles* of 128, column by column, so that a split is tested on a whole
tile at once.
"""

from typing import NamedTuple

import numpy as np

from ...support import Array, record
from ..simd import uint8x128
from ..simd.float32x4 import WIDTH
from ..simd.softmax import n_lanes

TILE = uint8x128.WIDTH
N_BYTE_VALUES = 256  # A bin is a byte, and so is a leaf's number.
MAX_LEAVES, MIN_LEAVES = 255, 4
LEAST_TREE_SIZE = 0.5  # A tree of `MIN_LEAVES`, at an eighth of the rate.
MAX_CELLS = 2**13  # In the histogram of one node. A cell's number shares 32 bits with its gain.
MAX_CANDIDATES = 256  # The attributes that one tree may split on.
TREES_AT_ONCE = 4  # So many are added to a row's scores while those are in a register.

# What a booster is to do. It follows from the settings and the layout, and so is not saved.
CONFIG = record(
    max_rows="i8",  # In the sample.
    max_trees="i8",
    max_leaves="i8",  # In one tree.
    max_subsample="i8",  # Rows that one tree's splits are chosen on.
    max_gap="i8",  # Rows between two iterations.
    gap_scale="f8",  # Multiplies the usual gap.
    learning_rate="f8",
    max_rate="f8",
    tree_decay="f8",  # The part of each tree's weight that is lost in an iteration.
    row_decay="f8",  # The part of a row's weight that is lost with each later row.
    n_validation="f8",  # About so many rows are held out. With 0, there is no self-tuning.
    linear_rate="f8",  # With 0 there is no linear model.
    rare_share="f8",  # A class is rare below this part of an even share of the rows. See `bins`.
    ridge="f8",  # The penalty on its slopes.
    sparsity="f8",  # A further one on slopes that may be chance, while the model overfits.
    warm_up_rows="f8",  # Up to so many rows, trees are replaced at least twice as fast.
    has_lags="i8",  # Whether a booster for regression is told the latest targets.
)

STATE = record(
    random="u8",
    kind="i8",
    memory_limit="i8",  # -1 until the booster has had to release memory.
    n_rows="i8",  # Learned so far.
    last_iteration="i8",  # `n_rows` at the latest iteration.
    next_iteration="i8",
    n_iterations="i8",
    n_early_iterations="i8",  # Those that a burst brought forward.
    n_sampled="i8",
    n_trees="i8",
    # The leaves that the next tree may have. Past either limit, it scales the rate instead.
    tree_size="f8",
    tree_scale="f8",  # Multiplies the trees' scores in a prediction, to calibrate it.
    linear_scale="f8",
    usual_difficulty="f8",  # A moving geometric mean, over iterations, of the rows' mean.
)

CLASS = np.dtype(
    [
        ("n_rows", "f8"),
        ("weight", "f8"),  # Of its rows as they are stored.
        ("raw_weight", "f8"),  # As they came, in a booster that forgets nothing.
        ("shift", "f8"),  # Added to its score in a prediction, to make up the difference.
        ("n_before", "f8"),  # `n_rows` at the latest iteration.
        (
            "n_new",
            "f8",
        ),  # Since then, in a booster that forgets nothing. It runs ahead of `n_rows`.
    ]
)

ATTRIBUTE = record(
    n_bins="i8",  # They are numbered from 1. Bin 0 is for missing values.
    share_of_gain="f8",  # In recent trees.
    low="f8",  # The linear model takes (the value clipped to these, less `centre`)...
    high="f8",
    centre="f8",
    factor="f8",  # ...times this. It is 0 for an attribute that the model leaves out.
    cycle="i8",  # See `LayoutChange`.
)

BIN = record(
    anchor="f8",  # One of its values. When it is split, its sampled rows go with this.
    latest="f8",  # The latest other value.
    n_rows="f4",
    n_others="f4",  # Rows whose value was not the anchor.
)

TREE = record(first="u4", n_leaves="u4", weight="f4")

# A tree starts as leaf 0, and split i makes leaf i: it takes those rows of leaf `parent` whose bin
# is not from `low` to `low + span`. `next_inside` and `next_outside` are the next splits on each
# side, or 0. A tree's entry 0 is no split.
SPLIT = np.dtype(
    [
        ("attribute", "u2"),
        *((name, "u1") for name in ("low", "span", "parent", "next_inside", "next_outside")),
    ],
    align=True,
)

ROW = record(
    label="u4",
    weight="f4",  # It also stands for the rows that were thinned out.
    sampling_key="f4",  # The row is for validation while this is under its class's share.
)

# What a booster for regression knows of its target. See `trees.regression`.
TARGET = record(
    centre="f8",  # The booster works with (a target less this)...
    scale="f8",  # ...over this.
    low="f8",  # Of all targets so far. No prediction lies outside these.
    high="f8",
    previous="f8",  # The latest target,
    before_previous="f8",  # and the one before it.
    lag_origin="f8",  # They become attributes in the same way as a target is scaled.
    lag_unit="f8",
    usual_error="f8",  # A moving mean of the squared errors on new rows.
    alarm="f8",  # A CUSUM of those errors over the usual one.
    # Sums over the *run*, the rows since the alarm was last 0: of predictions and targets.
    **dict.fromkeys(("n_run", "a", "t", "aa", "at", "tt"), "f8"),
    n_changes="i8",  # Of the concept.
    last_change="i8",  # `n_rows` at the latest.
)


class Sample(NamedTuple):
    """A weighted sample of the rows so far, with their current scores."""

    tiles: Array  # uint8 (tiles, d, TILE): bins
    rows: Array  # ROW (tiles * TILE,)
    tree_scores: Array  # float32 (tiles * TILE, lanes)
    linear_scores: Array  # float32 (tiles * TILE, lanes)


class Forest(NamedTuple):
    trees: Array  # TREE (places,): the oldest first
    splits: Array  # SPLIT (leaves of all trees,)
    values: Array  # float32 (leaves of all trees, lanes)


class Booster(NamedTuple):
    state: Array  # STATE (1,)
    classes: Array  # CLASS (classes,)
    log_prior: Array  # float32 (lanes,)
    attributes: Array  # ATTRIBUTE (d,)
    edges: Array  # float64 (d, a power of two): each numeric bin's least value; NaN if unused
    bins: Array  # BIN, shaped like `edges`
    slopes: Array  # float32 (d + 1, lanes): the linear model in force, with its bias last
    next_slopes: Array  # The same, as it is being learned.
    forest: Forest
    sample: Sample  # An exported booster has no room for rows, and no `bins`.
    importance: Array  # float64: (d,) in an exported booster, and otherwise empty
    target: Array  # TARGET: (1,) for regression, and otherwise empty


CANDIDATE = record(
    attribute="u4",
    start="u4",  # Of its cells.
    stop="u4",
    usual="i4",  # A cell with most of the rows, which is found by subtraction; or -1.
    is_nominal="u4",
)
CELL = record(candidate="u2", low="u1", span="u1")
LEAF = record(
    start="u4",  # Of its rows in `Growing.order`.
    stop="u4",
    histogram="u4",
    cell="u4",  # Its best split.
    gain="f4",
    split="u4",  # The last split on the way to it.
)


class Subsample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Array  # uint32 (n,): in the sample
    weights: Array  # float32 (n,)
    sketches: Array  # float32 (n, 4): the Hessian, and three signed sums of the gradients
    cells: Array  # uint16 (n, candidates): four times each cell that the row is in
    n_cells: Array  # uint16 (n,)
    signs: Array  # float32 (lanes, 4): what each class's gradient adds to the sketch


class Growing(NamedTuple):
    candidates: Array  # CANDIDATE (candidates,)
    dense_first: Array  # uint32 (candidates,): their numbers, from those without a usual cell on
    cells: Array  # CELL (cells,)
    cell_of: Array  # uint16 (candidates, 256): four times each bin's cell
    histograms: Array  # float32, flat
    totals: Array  # float32 (MAX_LEAVES, 4): the sum of each leaf's sketches
    leaves: Array  # LEAF (MAX_LEAVES,)
    order: Array  # uint32 (2, n): drawn rows leaf by leaf, and room to partition them
    gains: Array  # float64 (d,)


class TileScores(NamedTuple):
    """Scratch arrays in which a tile of new rows is binned and scored."""

    bins: Array  # uint8 (d, TILE)
    leaf_of: Array  # uint8 (TREES_AT_ONCE * TILE,)
    walks: Array  # uint64 (256,): of a lone row through as many trees
    features: Array  # float32 (TILE,): one attribute's standardised values
    trees: Array  # float32 (TILE, lanes)
    linear: Array  # float32 (TILE, lanes)
    # int64: empty, unless these serve one booster and lone rows. Then the bits of the last row's
    # values, and the number of rows that the booster had learned.
    scored: Array = np.zeros(0, np.int64)

    @staticmethod
    def new(d: int, lanes: int) -> "TileScores":
        bins, leaf_of = np.zeros((d, TILE), np.uint8), np.empty(TREES_AT_ONCE * TILE, np.uint8)
        trees, linear = np.empty((2, TILE, lanes), np.float32)
        walks = np.empty(N_BYTE_VALUES, np.uint64)
        return TileScores(bins, leaf_of, walks, np.empty(TILE, np.float32), trees, linear)


class Workspace(NamedTuple):
    new: TileScores
    leaf_of: Array  # uint8 (sampled rows,)
    probabilities: Array  # float32 (sampled rows, lanes)
    flat_probabilities: Array  # A view of those.
    sampling_weights: Array  # float32 (sampled rows,): how hard each is, and so how much needed
    is_validation: Array  # bool (sampled rows,): held out, to calibrate and size the trees
    validation_shares: Array  # float32 (classes,)
    sums: Array  # float32 (4, the most of MAX_LEAVES and d + 1, lanes): of gradients, and so on
    standardised: Array  # float32 (d, 256): each bin's anchor as the linear model takes it
    linear_attributes: Array  # uint32 (d + 1,): those that the model takes, and then d
    linear_rows: Array  # float32 (n, d + 1)
    linear_hessians: Array  # float32 (n, lanes)
    lanes: Array  # float32 (2, lanes)
    subsample: Subsample
    growing: Growing


def new_workspace(d: int, n_classes: int, n_sampled: int, max_subsample: int) -> Workspace:
    """A workspace for samples with room for up to `n_sampled` rows."""
    lanes, n_candidates = n_lanes(n_classes), min(d, MAX_CANDIDATES)
    n_drawn, n_cells = min(n_sampled, max_subsample + 1), min(MAX_CELLS, N_BYTE_VALUES * d)
    n_linear = min(n_drawn, 8192, 2**19 // (d + 1))

    def floats(*shape: int) -> Array:
        return np.empty(shape, np.float32)

    probabilities = floats(n_sampled, lanes)
    return Workspace(
        new=TileScores.new(d, lanes),
        leaf_of=np.empty(n_sampled, np.uint8),
        probabilities=probabilities,
        flat_probabilities=probabilities.reshape(-1),
        sampling_weights=floats(n_sampled),
        is_validation=np.empty(n_sampled, np.bool_),
        validation_shares=floats(n_classes),
        sums=floats(4, max(MAX_LEAVES, d + 1), lanes),
        standardised=floats(d, N_BYTE_VALUES),
        linear_attributes=np.empty(d + 1, np.uint32),
        linear_rows=floats(n_linear, d + 1),
        linear_hessians=floats(n_linear, lanes),
        lanes=floats(2, lanes),
        subsample=Subsample(
            rows=np.empty(n_drawn, np.uint32),
            weights=floats(n_drawn),
            sketches=floats(n_drawn, WIDTH),
            cells=np.empty((n_drawn, n_candidates), np.uint16),
            n_cells=np.empty(n_drawn, np.uint16),
            signs=floats(lanes, WIDTH),
        ),
        growing=Growing(
            candidates=np.empty(n_candidates, CANDIDATE),
            dense_first=np.empty(n_candidates, np.uint32),
            cells=np.empty(n_cells, CELL),
            cell_of=np.empty((n_candidates, N_BYTE_VALUES), np.uint16),
            histograms=floats(MAX_LEAVES * n_cells * WIDTH),
            totals=floats(MAX_LEAVES, WIDTH),
            leaves=np.empty(MAX_LEAVES, LEAF),
            order=np.empty((2, n_drawn), np.uint32),
            gains=np.empty(d),
        ),
    )
