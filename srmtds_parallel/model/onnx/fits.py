"""A fit in a graph. See `refit.frozen`."""

import numpy as np

from ...refit.fit import Fit
from ...refit.frozen import FrozenFit, Merged
from ...refit.keys import NONE
from ...support import Array
from ...trees.batch.booster import POISSON
from . import scores
from .graph import DOUBLE, INT64, Graph, whole
from .inputs import Features
from .trees import Tree, binned, summed


def _trees(merged: Merged, n_lanes: int) -> list[Tree]:
    trees, splits, values = merged.forest
    found = (
        Tree(
            splits[split : split + n_splits], values[leaf : leaf + n_leaves, :n_lanes], is_symmetric
        )
        for split, leaf, n_splits, n_leaves, is_symmetric in trees.tolist()
    )
    return [tree for tree in found if tree.values.any()]


def used_sources(merged: Merged) -> list[int]:
    """Those that have an effect, or a statistic that a tree splits on."""
    sources, width = merged.encoding.sources, merged.encoding.statistics.shape[1]
    split_on, firsts = _split_on(merged), sources["n_keys"].cumsum() - sources["n_keys"]
    return [
        at
        for at, (source, first) in enumerate(zip(sources, firsts.tolist(), strict=True))
        if merged.effects[first : first + source["n_keys"]].any()
        or (
            source["column"] != NONE
            and not split_on.isdisjoint(range(source["column"], source["column"] + width))
        )
    ]


def _split_on(merged: Merged) -> set[int]:
    trees = _trees(merged, merged.slopes.shape[1])
    return {column for tree in trees for column in tree.splits["attribute"][1:].tolist()}


def used_features(merged: Merged) -> set[int]:
    """Those that it takes as they are."""
    plain = merged.encoding.plain["feature"].tolist()
    sloped = np.flatnonzero(merged.slopes[:-1].any(axis=1)).tolist()
    return {plain[at] for at in (*_split_on(merged), *sloped) if at < len(plain)}


def _of_source(
    graph: Graph, features: Features, fit: Fit, merged: Merged, at: int, n_features: int
) -> tuple[str, Array, Array]:
    """Each row's place in two tables: of a source's statistics as bins, and of its effects.

    The kernel itself fills those, from a row for each category or pair of categories.
    """
    encoding = merged.encoding
    source = encoding.sources[at]
    place, own = features.index(int(source["feature"]))
    rows = np.full((n_features, own.size), np.nan)
    rows[source["feature"]] = own
    if source["other_feature"] != NONE:
        index, others = features.index(int(source["other_feature"]))
        place, rows = (
            graph("Add", graph("Mul", place, np.int64(others.size)), index),
            rows.repeat(others.size, axis=1),
        )
        rows[source["other_feature"]] = np.tile(others, own.size)
    alone = merged._replace(
        encoding=encoding._replace(sources=encoding.sources[at : at + 1]),
        forest=merged.forest._replace(trees=merged.forest.trees[:0]),
        slopes=np.zeros_like(merged.slopes),
    )
    width = 0 if source["column"] == NONE else encoding.statistics.shape[1]
    bins = alone.bins(rows, {})[source["column"] : source["column"] + width].T
    return graph("Reshape", place, whole(-1)), bins, FrozenFit([fit], [alone]).scores(rows, {})


def _scores(
    graph: Graph, features: Features, fit: Fit, merged: Merged, n_lanes: int, n_features: int
) -> str:
    encoding, slopes = merged.encoding, merged.slopes[:, :n_lanes]
    plain, width, n_sloped = encoding.plain, encoding.statistics.shape[1], len(slopes) - 1
    terms = [graph("Add", features.zeros, slopes[-1])]
    if n_sloped:
        values = graph.columns(features.values, plain["feature"][:n_sloped])
        terms = [scores.linear(graph, values, plain[:n_sloped], slopes)]
    bins, used = list[str](), used_sources(merged)
    if plain.size:
        bins.append(
            binned(
                graph,
                graph.columns(features.values, plain["feature"]),
                encoding.edges[: plain.size],
            )
        )
    for at, source in enumerate(encoding.sources):
        if at in used:
            place, own, effects = _of_source(graph, features, fit, merged, at, n_features)
            terms += [graph("Gather", effects[:, :n_lanes].copy(), place)] if effects.any() else []
            bins += [graph.cast(graph("Gather", own.copy(), place), INT64)] if own.size else []
        elif source["column"] != NONE:
            bins += [graph.cast(features.zeros, INT64)] * width
    if trees := _trees(merged, n_lanes):
        terms.append(summed(graph, graph.joined(bins), trees))
    return graph("Sum", *terms)


def predictions(graph: Graph, features: Features, frozen: FrozenFit, n_features: int) -> str:
    """double (rows, outputs), as `finish` gives them."""
    last = frozen.fits[-1]
    header, n_lanes = last.header[0], last.n_classes if last.n_classes > 2 else 1
    terms = [
        _scores(graph, features, frozen.fits[0], each, n_lanes, n_features)
        for each in frozen.merged
    ]
    total = graph("Sum", *terms, last.shifts[:n_lanes].copy())
    if not last.n_classes:
        return scores.unscaled(
            graph, scores.exp(graph, total) if header["loss"] == POISSON else total, header
        )
    if last.n_classes > 2:
        return scores.softmax(graph, total)
    one = graph("Add", graph.cast(features.zeros, DOUBLE), np.float64(1))
    odds = [one, graph.cast(scores.exp(graph, total), DOUBLE)]
    return scores.normalised(graph, graph.joined(odds[: last.n_classes]))
