"""The long booster in a graph, for a stream that outgrew the sample. See `FrozenBooster`."""

import numpy as np

from ...refit.bins import edges_of_codes
from ...trees.boosting.booster import N_BYTE_VALUES
from ...trees.boosting.frozen import FrozenBooster
from ...trees.regression.scaling import LARGEST_TARGET, LINEAR, N_LAGS, ONE
from . import scores
from .graph import Graph
from .inputs import Features
from .trees import Tree, binned, summed


def _trees(booster: FrozenBooster, n_lanes: int) -> list[Tree]:
    trees, splits, values = booster.forest
    found = (
        Tree(splits[first : first + n], weight * values[first : first + n, :n_lanes])
        for first, n, weight in trees.tolist()
    )
    return [tree for tree in found if tree.values.any()]


def _n_lags(booster: FrozenBooster) -> int:
    """A regressor's first attributes are for the latest targets, which this one is not told."""
    return N_LAGS * booster.target.size


def used_features(booster: FrozenBooster) -> set[int]:
    trees = _trees(booster, booster.log_prior.size)
    split_on = {each for tree in trees for each in tree.splits["attribute"][1:].tolist()}
    is_sloped = booster.slopes[:-1].any(axis=1) & (booster.attributes["factor"] != 0)
    used = {at - _n_lags(booster) for at in (*split_on, *np.flatnonzero(is_sloped).tolist())}
    return {at for at in used if at >= 0}


def predictions(graph: Graph, features: Features, booster: FrozenBooster, n_classes: int) -> str:
    """double (rows, outputs)."""
    n_lanes, n_lags = LINEAR + 1 if booster.target.size else n_classes, _n_lags(booster)
    own = graph.columns(features.values, range(booster.nominal.size - n_lags))
    values = graph.joined([*features.blanks(n_lags), own])
    edges = np.full((booster.nominal.size, N_BYTE_VALUES), np.nan)
    edges[:, : booster.edges.shape[1]] = booster.edges[:, :N_BYTE_VALUES]
    edges[booster.nominal] = edges_of_codes(N_BYTE_VALUES - 2)
    of_trees = graph("Add", features.zeros, np.zeros(n_lanes, np.float32))
    if trees := _trees(booster, n_lanes):
        of_trees = summed(graph, binned(graph, values, edges), trees)
    of_trees = graph("Mul", of_trees, np.float32(booster.tree_scale))
    linear = scores.linear(graph, values, booster.attributes, booster.slopes[:, :n_lanes])
    if not booster.target.size:
        of_linear = graph("Mul", linear, np.float32(booster.linear_scale))
        return scores.softmax(
            graph, graph("Sum", booster.log_prior[:n_lanes].copy(), of_linear, of_trees)
        )
    linear = graph.columns(linear, [LINEAR])
    slope = graph("Mul", graph.columns(of_trees, [LINEAR]), linear)
    score = graph("Sum", linear, graph.columns(of_trees, [ONE]), slope)
    limit = np.float32(LARGEST_TARGET)
    return scores.unscaled(graph, graph.clipped(score, -limit, limit), booster.target[0])
