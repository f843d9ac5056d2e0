"""A booster's own bins: up to 255 for an attribute, which follow the stream.

While an attribute has bins to spare, each new value gets one. After that, a bin that has gathered
too many rows is split, and the two lightest neighbours are merged. A split keeps every old edge, so
it changes no prediction. A category's bin is its code plus one, and the last bin takes all later
codes.

Rows of a rare class count for more, so that bins are narrow where it lies. Otherwise one bin may
hold all of the largest amounts, half of them fraud.
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..simd.denormals import FLOOR
from .booster import N_BYTE_VALUES, TILE, Booster

_CROWDED = 3.0  # Times the mean bin's rows.
_MOST_WEIGHT = 50.0  # A rare class's row counts for the square of how much rarer it is, up to this.


@step
def find_bins(edges: Array, n_bins: int, values: Array, start: int, n: int, out: Array) -> None:
    """A binary search for `n` values side by side. NaN passes no edge, and so stays in bin 0.

    Each pass appends a bit to the bin. Adding a stride instead would be compiled to a branch.
    """
    n_bits, one = 1, np.uint64(1)
    while n_bins >> n_bits:
        n_bits += 1
    for i in range(n):
        out[i] = 0
    for bit in range(n_bits - 1, -1, -1):
        for i in range(n):
            doubled = np.uint64(out[i]) << one
            edge = edges[(doubled + one) << np.uint64(bit)]
            out[i] = doubled + np.uint64(values[np.uint64(start + i)] >= edge)


@step
def bin_rows(
    attributes: Array, edges: Array, nominal: Array, values: Array, start: int, n: int, tile: Array
) -> None:
    for a in range(nominal.size):
        column, out = values[a], tile[a]
        if nominal[a]:
            for i in range(n):
                code = column[np.uint64(start + i)]
                out[i] = np.int32(min(code + 1, N_BYTE_VALUES - 1.0) if code == code else 0.0)
        else:
            find_bins(edges[a], attributes[a].n_bins, column, start, n, out)


@step
def _renumber(booster: Booster, a: int, first_row_bin: int, first_top_bin: int, shift: int) -> None:
    """Shift stored bins from `first_row_bin` on, and splits that end from `first_top_bin` on."""
    state, forest = booster.state[0], booster.forest
    first, change = np.uint8(first_row_bin), np.uint8(shift)
    for t in range((state.n_sampled + TILE - 1) // TILE):
        column = booster.sample.tiles[t, a]
        for i in range(min(TILE, state.n_sampled - t * TILE)):
            column[i] += change if column[i] >= first else np.uint8(0)
    for t in range(state.n_trees):
        tree = forest.trees[t]
        for at in range(1, tree.n_leaves):
            split = forest.splits[np.uint64(tree.first + at)]
            if split.attribute == a and split.low + split.span >= first_top_bin:
                split.span += change


@step
def _split_bin(booster: Booster, a: int, b: int, value: float) -> None:
    """Cut bin `b` between its anchor and `value`, which becomes the other part's anchor."""
    edges, bins, attribute = booster.edges[a], booster.bins[a], booster.attributes[a]
    anchor, n_rows, n_moved = bins[b].anchor, bins[b].n_rows, bins[b].n_others / 2
    for at in range(attribute.n_bins, b - 1, -1):
        edges[at + 1], bins[at + 1] = edges[at], bins[at]
    attribute.n_bins += 1
    low, high = min(anchor, value), max(anchor, value)
    middle = low / 2 + high / 2
    edges[b + 1] = middle if low < middle <= high else high
    old, new = (bins[b], bins[b + 1]) if anchor < value else (bins[b + 1], bins[b])
    old.latest, old.n_rows, old.n_others = anchor, max(n_rows - n_moved, 0.0), n_moved
    new.anchor, new.latest, new.n_rows, new.n_others = value, value, n_moved, n_moved
    _renumber(booster, a, b + (anchor < value), b, 1)


@step
def _merge_lightest(booster: Booster, a: int) -> int:
    """Merge the two neighbours with the fewest rows, and return the first of them."""
    edges, bins, attribute = booster.edges[a], booster.bins[a], booster.attributes[a]
    b = 1
    for at in range(2, attribute.n_bins):
        if bins[at].n_rows + bins[at + 1].n_rows < bins[b].n_rows + bins[b + 1].n_rows:
            b = at
    heavy, light = bins[b], bins[b + 1]
    if light.n_rows > heavy.n_rows:
        heavy, light = light, heavy
    heavy.latest, heavy.n_others = light.anchor, heavy.n_others + light.n_rows
    heavy.n_rows += light.n_rows
    bins[b] = heavy
    for at in range(b + 1, attribute.n_bins):
        edges[at], bins[at] = edges[at + 1], bins[at + 1]
    edges[attribute.n_bins] = np.nan
    attribute.n_bins -= 1
    _renumber(booster, a, b + 1, b + 1, -1)
    return b


@inline
def _count(bin: np.void, value: float, weight: np.float32) -> None:
    is_other = value != bin["anchor"]
    bin["latest"] = value if is_other else bin["latest"]
    bin["n_rows"] += weight
    bin["n_others"] += weight * np.float32(is_other)


@step
def count_rows(
    booster: Booster,
    config: Any,
    nominal: Array,
    values: Array,
    labels: Array,
    start: int,
    n: int,
    tile: Array,
) -> None:
    """Let the bins take in the labelled rows of a tile, and write their bins after the sample's."""
    state, tiles, width = booster.state[0], booster.sample.tiles, booster.bins.shape[1]
    n_before, n_classes = state.n_sampled, booster.classes.size
    log_rare = math.log(config.rare_share / n_classes + 1e-300) if n_classes > 1 else -np.inf
    for a in range(nominal.size):
        column, own, bins, attribute = values[a], tile[a], booster.bins[a], booster.attributes[a]
        place = np.uint64(n_before)
        for i in range(n):
            label = labels[np.uint64(start + i)]
            if label < 0:
                continue
            value, b = column[np.uint64(start + i)], own[i]
            if nominal[a]:
                attribute.n_bins = max(attribute.n_bins, b)
                bins[np.uint64(min(b, width - 1))].n_rows += np.float32(1)
            else:
                if attribute.n_bins < width - 1 and b > 0 and value != bins[b].anchor:
                    if bins[b].anchor != bins[b].anchor:
                        bins[b].anchor = bins[b].latest = value
                    else:
                        state.n_sampled = place
                        _split_bin(booster, a, b, value)
                        find_bins(booster.edges[a], attribute.n_bins, column, start, n, own)
                        b = own[i]
                rarity = log_rare - booster.log_prior[np.uint64(label)]
                weight = min(math.exp(2 * rarity), _MOST_WEIGHT) if rarity > 0 else 1.0
                _count(bins[b], value if b else 0.0, np.float32(weight))
            tiles[place // np.uint64(TILE), a, place % np.uint64(TILE)] = b
            place += np.uint64(1)
    state.n_sampled = n_before


@step
def rebalance(booster: Booster, nominal: Array, kept: float) -> None:
    """Scale the counts by `kept`, and split each attribute's most crowded bin."""
    width = booster.bins.shape[1]
    for a in range(nominal.size):
        bins, n_bins = booster.bins[a], min(booster.attributes[a].n_bins, width - 1)
        if kept < 1:
            for b in range(n_bins + 1):
                bins[b].n_rows = bins[b].n_rows * kept + FLOOR
                bins[b].n_others = bins[b].n_others * kept + FLOOR
        if nominal[a] or n_bins < width - 1:
            continue
        total, most, crowded = 0.0, np.float32(0), 0
        for b in range(1, width):
            total += bins[b].n_rows
            if bins[b].n_others > most and bins[b].latest != bins[b].anchor:
                most, crowded = bins[b].n_others, b
        if most * n_bins > _CROWDED * total:
            crowded -= _merge_lightest(booster, a) < crowded
            _split_bin(booster, a, crowded, bins[crowded].latest)


@step
def split_far_ends(booster: Booster, nominal: Array) -> None:
    """Give a bin to values far past an attribute's usual ones, however few they are."""
    width = booster.bins.shape[1]
    for a in range(nominal.size):
        bins, n_bins = booster.bins[a], booster.attributes[a].n_bins
        if nominal[a] or n_bins < width - 1:
            continue
        spread = bins[n_bins - n_bins // 8].anchor - bins[1 + n_bins // 8].anchor
        is_high = bins[n_bins].latest - bins[n_bins].anchor > spread
        if is_high or bins[1].anchor - bins[1].latest > spread:
            value = bins[n_bins if is_high else 1].latest
            _merge_lightest(booster, a)
            _split_bin(booster, a, n_bins - 1 if is_high else 1, value)


@kernel
def merge_down_to(booster: Booster, nominal: Array, n_bins: int) -> None:
    for a in range(nominal.size):
        while not nominal[a] and booster.attributes[a].n_bins > n_bins:
            _merge_lightest(booster, a)
