"""The frozen predictor in plain numpy. Here `values` are (rows, features)."""

import numpy as np
import reference

from srmtds_parallel.learners.adaptive.features import (
    BINS,
    COEFFICIENTS,
    FAR,
    RECENT,
    Scaling,
    model_shape,
)
from srmtds_parallel.trees.boosting.frozen import FrozenBooster
from srmtds_parallel.trees.regression.scaling import LINEAR, N_LAGS


def softmax(scores):
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def is_outside(bins, attribute, low, span):
    return (bins[:, attribute] < int(low)) | (bins[:, attribute] > int(low) + int(span))


def leaves_of(booster, tree, bins):
    leaves = np.zeros(len(bins), int)
    for new in range(1, tree["n_leaves"]):
        split = booster.forest.splits[tree["first"] + new]
        moves = is_outside(bins, split["attribute"], split["low"], split["span"])
        leaves[moves & (leaves == split["parent"])] = new
    return leaves


def standardised(booster, values):
    """(rows, attributes), and then 1 for the bias."""
    own = booster.attributes
    features = (np.clip(values, own["low"], own["high"]) - own["centre"]) * own["factor"]
    return np.c_[np.nan_to_num(features), np.ones(len(values))]


def scores_of(booster, values):
    """Those of the trees, and of the linear model: (rows, lanes) each."""
    bins = np.zeros(values.shape, int)
    for a, column in enumerate(values.T):
        edges, known = booster.edges[a, 1 : booster.attributes["n_bins"][a] + 1], ~np.isnan(column)
        bins[known, a] = (
            column[known] + 1
            if booster.nominal[a]
            else np.searchsorted(edges, column[known], "right")
        )
    of_trees = np.zeros((len(values), booster.log_prior.size))
    for tree in booster.forest.trees:
        of_trees += (
            tree["weight"] * booster.forest.values[tree["first"] + leaves_of(booster, tree, bins)]
        )
    return of_trees, standardised(booster, values) @ booster.slopes


def booster_outputs(booster, values, n_classes):
    of_trees, linear = scores_of(booster, values)
    scores = booster.log_prior + booster.tree_scale * of_trees + booster.linear_scale * linear
    return softmax(scores[:, :n_classes])


def booster_numbers(booster, has_lags, values):
    target, n = booster.target[0], len(values)
    lags = target["previous"] - np.array([target["lag_origin"], target["before_previous"]])
    lags = lags / target["lag_unit"] if has_lags else [np.nan] * N_LAGS
    of_trees, linear = scores_of(booster, np.c_[np.tile(lags, (n, 1)), values])
    previous = (target["previous"] - target["centre"]) / target["scale"] if has_lags else 0
    basis = np.c_[np.ones(n), linear[:, LINEAR], np.full(n, previous), np.zeros(n)]
    score = linear[:, LINEAR] + booster.tree_scale * (basis * of_trees).sum(axis=1)
    return np.clip(target["centre"] + target["scale"] * score, target["low"], target["high"])[
        :, None
    ]


def adaptive_outputs(tree, layout, row):
    scaling, (_, lanes) = Scaling.of(layout), model_shape(layout)
    vectors = tree.statistics[tree.statistics_of[reference.route(tree, row), 0]].reshape(-1, lanes)
    bins = [reference.bin_of(layout, a, value) for a, value in enumerate(row)]
    used = [BINS + each for each, off in zip(bins, scaling.off_bins, strict=True) if each != off]
    x = np.nan_to_num(((row[scaling.scaled] - scaling.centres) * scaling.factors).clip(-4, 4))
    slopes, centroids = vectors[scaling.slopes // lanes], vectors[scaling.slopes // lanes + 1]
    distances = vectors[FAR] + ((x[:, None] - centroids) ** 2).sum(axis=0)
    terms = vectors[COEFFICIENTS, :2] @ [vectors[RECENT], distances.min() / distances]
    scores = vectors[[BINS, *used]].sum(axis=0) + x @ slopes + terms
    return softmax(scores[None, : layout.n_classes])[0]


def member_outputs(frozen, layout, values):
    if isinstance(frozen, FrozenBooster):
        return booster_outputs(frozen, values, layout.n_classes)
    if isinstance(frozen[0], FrozenBooster):
        return booster_numbers(*frozen, values)
    tree = getattr(frozen, "tree", frozen)
    if "candidate_seed" in tree.nodes.dtype.names:
        return np.array([adaptive_outputs(tree, layout, row) for row in values])
    return np.array([reference.bayes_probabilities(tree, layout, row) for row in values])


def predict(predictor, values):
    """The settled vote."""
    outputs = np.array(
        [member_outputs(each, predictor.layout, values) for each in predictor.members.values()]
    )
    combiner = predictor.voting.combiner
    if combiner.settled_members is None:
        return np.average(outputs, axis=0, weights=combiner.proportions)
    return (
        outputs.mean(axis=0)
        if predictor.schema.has_numeric_target
        else softmax(np.log(outputs).mean(axis=0))
    )


def batch_leaves(forest, tree, bins):
    """The leaf of each row of `bins`, in one tree of a batch booster."""
    leaves = np.zeros(len(bins), int)
    for at in range(1, tree["n_splits"]):
        split = forest.splits[tree["first_split"] + at]
        low, column = int(split["low"]), bins[:, split["attribute"]].astype(int)
        is_out = (column < low) | (column > low + int(split["span"]))
        if tree["is_symmetric"]:
            leaves[is_out] += 2 ** (at - 1)
        else:
            leaves[is_out & (leaves == split["parent"])] = at
    return leaves


def batch_scores(forest, bins):
    scores = np.zeros((len(bins), forest.values.shape[1]))
    for tree in forest.trees:
        scores += forest.values[tree["first_leaf"] + batch_leaves(forest, tree, bins)]
    return scores
