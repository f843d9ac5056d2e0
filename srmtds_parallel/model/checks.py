"""Checks on a loaded model. Kernels trust every index, so nothing reaches them unchecked."""

from typing import Any

import numpy as np

from ..settings import Settings
from ..streams.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from ..streams.schema import Schema
from ..trees import storage
from ..trees.binning import SAMPLE_SIZE, Watch
from ..trees.features import CELLS, FAR, n_sheets
from ..trees.lanes import WIDTH
from ..trees.layout import MAX_CELLS, MAX_UNITS, N_INTERVALS, NUMERIC_WIDTH, Array, Layout
from ..trees.storage import BINARY, BLOCKS, BRANCHES, DISCRETE, ENTRIES, NEVER, NONE, Tree
from ..trees.tally import Tally


def require(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise ValueError(f"something is wrong with {what}")


def within(array: Any, low: float, high: float) -> Any:
    return np.all((array >= low) & (array <= high))


def _is_permutation(indexes: Array, n: int) -> bool:
    return np.array_equal(np.sort(indexes), np.arange(n))


def check_shared(schema: Schema, layout: Layout, watch: Watch) -> None:
    nominal = np.array([a.categories is not None for a in schema.attributes], np.bool_)
    d, (clock, columns, sample) = layout.nominal.size, watch
    require(d <= nominal.size <= MAX_COLUMNS, "the attributes")
    require(layout.nominal.view(np.uint8) == nominal[:d], "the attributes' kinds")
    require(layout.n_classes == len(schema.classes.numbers) <= MAX_CLASSES, "the classes")
    require(layout.n_classes == len(schema.classes.names), "the classes")
    require(schema.label_type in ("", "str", "int", "float", "bool"), "the labels' type")
    require(
        layout.offsets.shape == (d + 1,) and layout.edges.shape == (d, N_INTERVALS - 1), "cells"
    )
    widths = np.diff(layout.offsets.astype(np.int64))
    require(layout.offsets[0] == 1 and layout.n_cells <= MAX_CELLS, "the cells")
    require(np.where(layout.nominal, widths >= 2, widths == NUMERIC_WIDTH), "the cells")

    require(clock.shape == (1,) and columns.shape == nominal.shape, "the sample")
    require(sample.shape == (nominal.size, SAMPLE_SIZE), "the sample")
    n_rows, next_review = clock[0].item()
    require(0 <= n_rows <= min(next_review, NEVER // 2) and next_review <= NEVER, "the row count")
    require(within(columns["born"], 0, n_rows - 1), "the columns' first rows")
    require(within(columns["next_review"], n_rows, NEVER), "the reviews")
    require(within(columns["next_sample"], 0, n_rows + 2**20), "the sample")
    require(columns["nominal"] == nominal, "the attributes' kinds")
    require(within(columns["n_sampled"][~nominal], 1, SAMPLE_SIZE), "the sample")
    require(
        np.isnan(sample) == (np.arange(SAMPLE_SIZE) >= columns["n_sampled"][:, None]), "the sample"
    )
    n_categories = [len(a.categories.names) if a.categories else 0 for a in schema.attributes]
    require(columns["n_categories"] == n_categories, "the categories")
    require(within(columns["n_categories"], 0, MAX_CATEGORIES), "the categories")


def check_weights(weights: Array, totals: Array, n_trees: int, n_classes: int) -> None:
    require(weights.shape == (n_trees,) and within(weights, 1e-12, 2), "the vote")
    require(totals.shape == (2 + n_classes,) and within(totals, 0, 1e300), "the rows' weights")


def check_tally(tally: Tally, n_trees: int, n_classes: int) -> None:
    n = tally.support.size
    require([array.shape for array in tally] == [(1,), (n_trees,), (n,), (n, n)], "the errors")
    require(n <= n_classes and within(tally.totals["majority"], NONE, n - 1), "the errors")


def check_tree(tree: Tree, like: Tree, layout: Layout, settings: Settings) -> None:
    """`like` is a new tree in the same layout."""
    require(
        [a.shape[1:] == b.shape[1:] for a, b in zip(tree, like, strict=True)], "a tree's shapes"
    )
    require(tree.state.shape == (1,) and tree.pools.shape == like.pools.shape, "a tree's state")
    require(within(tree.state["n_rows"], 0, NEVER // 2), "a tree's row count")
    earliest = tree.state["n_rows"] * (tree.state["growing"] != 0)
    require(within(tree.state["next_scan"], earliest, NEVER + 2**61), "a tree's next rescan")
    for pool, names in storage.POOL_ARRAYS.items():
        size, used, free, wanted = tree.pools[pool].item()
        require([len(getattr(tree, name)) == size for name in names], "a tree's shapes")
        require(0 <= free <= used <= size and wanted == 0, "a tree's pools")
        require(free == 0 or pool in (BLOCKS, ENTRIES), "a tree's pools")
    require(tree.n_nodes >= 1 and within(tree.counts[: tree.n_nodes], 0, 1e30), "class counts")
    require(tree.ranges.size == layout.nominal.size * (settings.learner == "rdt"), "value ranges")
    require([~(np.abs(tree.ranges[end]) > 1e300) for end in ("low", "high")], "value ranges")
    nodes = tree.nodes[: tree.n_nodes]
    if settings.learner not in ("srmtds", "adaptive"):
        require(nodes["kind"] != storage.WAITING, "a node's kind")
    if settings.learner == "rdt":
        require(nodes["has_statistics"] == 0, "leaf statistics")
        require(tree.pools["used"][BLOCKS] == 0, "leaf statistics")
    _check_nodes(nodes, layout)
    _check_branches(tree, nodes)
    _, used, free, _ = tree.pools[BLOCKS].item()
    block_of = tree.block_of[: tree.n_nodes]
    owned = block_of[block_of != NONE]
    require(_is_permutation(np.append(owned, tree.free_blocks[:free]), used), "leaf statistics")
    if settings.learner == "adaptive":
        _check_adaptive(tree, nodes, layout)
    else:
        _check_counts(tree.blocks[owned], layout)
    _check_lists(tree, nodes, layout, settings.list_length)


def _check_nodes(nodes: Array, layout: Layout) -> None:
    places, kinds, parents = np.arange(nodes.size), nodes["kind"], nodes["parent"]
    require(kinds <= DISCRETE, "a node's kind")
    require(
        nodes["attribute"][kinds >= storage.WAITING] < layout.nominal.size, "a node's attribute"
    )
    require(layout.nominal[nodes["attribute"][kinds == DISCRETE]], "a node's attribute")
    require(within(nodes["countdown"], -NEVER, NEVER), "a node's row count")
    require(parents[0] == NONE and nodes["level"][0] == 1, "the root")
    require((parents[1:] >= 0) & (parents[1:] < places[1:]), "a node's parent")
    require(kinds[parents[1:]] >= BINARY, "a node's parent")
    require(nodes["level"][1:] == nodes["level"][parents[1:]] + 1, "a node's level")
    require(nodes["level"] <= storage.MAX_HEIGHT, "a node's level")
    require((nodes["first"] < nodes.size) & (nodes["if_missing"] < nodes.size), "a node's children")
    binary, first = nodes[kinds == BINARY], nodes["first"][kinds == BINARY].astype(np.int64)
    for child in (first, first + 1, binary["if_missing"]):
        require(parents[child] == places[kinds == BINARY], "a node's children")
    require(np.count_nonzero(kinds[parents[1:]] == BINARY) == 2 * binary.size, "a node's children")
    require(~np.isnan(binary["cut"]), "a cut")
    require(within(binary["cut"][layout.nominal[binary["attribute"]]], 0, MAX_CATEGORIES), "a cut")


def _check_branches(tree: Tree, nodes: Array) -> None:
    discrete = np.flatnonzero(nodes["kind"] == DISCRETE)
    require((nodes["n_branches"] > 0) == (nodes["kind"] == DISCRETE), "a node's branches")
    end = n_children = 0
    for at in discrete[np.argsort(nodes["branches"][discrete])]:
        start = int(nodes["branches"][at])
        require(start >= end, "a node's branches")
        end = start + int(nodes["n_branches"][at])
        require(end <= tree.pools["used"][BRANCHES], "a node's branches")
        table = tree.branches[start:end]
        require(nodes["parent"][table[table > 0]] == at, "a node's branches")
        require(table >= -(2**20), "a node's branches")
        n_children += len(set(table[table > 0].tolist()))
    require(n_children == np.isin(nodes["parent"], discrete).sum(), "a node's branches")


def _check_adaptive(tree: Tree, nodes: Array, layout: Layout) -> None:
    state, kinds, modelled = tree.state[0], nodes["kind"], nodes["has_statistics"] != 0
    numbers = ("step", "patience", "alarm", "recent_error", "long_error")
    require([0 <= state[name] <= 100 for name in numbers], "a tree's temper")
    require(2 <= state["window"] <= 1e9 and 0 <= state["age"] <= NEVER, "a tree's temper")
    require((kinds != DISCRETE) & ((kinds != storage.NEW) | (nodes.size == 1)), "a node's kind")
    require(modelled | ((nodes.size == 1) & (kinds < storage.WAITING)), "a leaf's model")
    is_leaf = (kinds == storage.LEAF) | (kinds == storage.WAITING)
    require((tree.block_of[: nodes.size, 0] != NONE) == (is_leaf & modelled), "a leaf's model")
    require(within(nodes["cut"][kinds == storage.WAITING], 0, 2**50), "a leaf's candidates")
    if len(blocks := tree.blocks[tree.block_of[: nodes.size, 0][is_leaf & modelled]]):
        rows = blocks.reshape(len(blocks), n_sheets(layout), -1, WIDTH).swapaxes(1, 2)
        rows = rows.reshape(len(blocks), -1, WIDTH * n_sheets(layout))
        require(within(rows[:, FAR // WIDTH], 1e-7, 2e15), "a leaf's model")
        require(rows[:, CELLS // WIDTH, layout.n_classes :] < -1e8, "a leaf's model")
        rows[:, FAR // WIDTH] = rows[:, CELLS // WIDTH, layout.n_classes :] = 0
        require(within(rows, -1e5, 1e5), "a leaf's model")


def _check_counts(blocks: Array, layout: Layout) -> None:
    if layout.nominal.size:
        sums = np.add.reduceat(blocks, layout.offsets[:-1].astype(np.int64), axis=1, dtype=np.int64)
        require(sums == blocks[:, :1], "leaf statistics")


def _check_lists(tree: Tree, nodes: Array, layout: Layout, longest: int) -> None:
    _, used, free, _ = tree.pools[ENTRIES].item()
    entries = tree.entries[:used]
    require(entries["label"] < layout.n_classes, "a value list")
    require(entries["units"] <= MAX_UNITS, "a value list")
    # With each entry pointed at exactly once, no list can loop or run into another.
    heads = np.append(nodes["entries"], tree.state["free_entry"])
    pointers = np.append(heads, entries["next"])
    require(_is_permutation(pointers[pointers != NONE], used), "a value list")
    following, lengths = entries["next"].tolist(), [0] * heads.size
    for at, entry in enumerate(heads.tolist()):
        while entry != NONE:
            entry, lengths[at] = following[entry], lengths[at] + 1
    require(lengths == np.append(nodes["n_entries"], free), "a value list")
    waiting = nodes["kind"] == storage.WAITING
    require(nodes["n_entries"][~waiting] == 0, "a value list")
    n_to_come = nodes["countdown"][waiting].clip(0) * (tree.blocks.dtype.kind == "u")
    require(nodes["n_entries"][waiting] + n_to_come <= longest, "a value list")
