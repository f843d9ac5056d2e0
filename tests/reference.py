"""Slow, obvious twins of the kernels."""

import collections
import itertools
import math
from fractions import Fraction

from srmtds_parallel.trees.core import kinds
from srmtds_parallel.trees.counting import bayes


def entropy(points):
    weights = collections.Counter()
    for _, label, weight in points:
        weights[label] += weight
    total = sum(weights.values())
    return -sum(w / total * math.log2(w / total) for w in weights.values())


def gain(points, cut):
    """Equations 2 to 5, for points (value, label, weight)."""
    sides = [p for p in points if p[0] < cut], [p for p in points if p[0] >= cut]
    total = sum(p[2] for p in points)
    return entropy(points) - sum(sum(p[2] for p in s) / total * entropy(s) for s in sides)


def boundaries(points):
    """The upper value of each gap that is not between two values of one and the same class."""
    pairs = itertools.pairwise(sorted({p[0] for p in points}))
    return [b for a, b in pairs if len({p[1] for p in points if p[0] in (a, b)}) > 1]


def route(tree, row):
    at = 0
    while True:
        node = tree.nodes[at]
        value = row[node["attribute"]]
        if node["kind"] == kinds.BINARY and math.isnan(value):
            at = node["if_missing"]
        elif node["kind"] == kinds.BINARY:
            at = node["first"] + (node["cut"] <= value <= node["top"])
        elif node["kind"] == kinds.DISCRETE:
            table = tree.branches[node["branches"] :][: node["n_branches"]]
            branch = 0 if math.isnan(value) else int(value) + 1
            if branch >= len(table) or table[branch] <= 0:
                return at
            at = table[branch]
        else:
            return at


def bin_of(layout, attribute, value):
    missing, end = map(int, layout.offsets[attribute : attribute + 2])
    if math.isnan(value):
        return missing
    if layout.nominal[attribute]:
        return missing + 1 + int(value) if missing + 1 + value < end else missing
    return missing + 1 + sum(value >= edge for edge in layout.edges[attribute])


def bayes_probabilities(tree, layout, row):
    """In exact arithmetic: P(class) times the product of the smoothed P(value | class)."""
    at, smoothing = route(tree, row), Fraction(bayes.SMOOTHING)
    histograms = [
        tree.statistics[b].tolist() if b >= 0 else [0] * layout.n_bins
        for b in tree.statistics_of[at]
    ]
    scores = [Fraction(count) for count in tree.counts[at]]
    for attribute, value in enumerate(row):
        missing, end = layout.offsets[attribute : attribute + 2]
        place = bin_of(layout, attribute, value)
        hits, known = (
            [b[place] for b in histograms],
            [sum(b[missing + 1 : end]) for b in histograms],
        )
        if place != missing and sum(hits):
            pooled = Fraction(sum(hits), sum(known))
            for label in range(len(scores)):
                scores[label] *= (hits[label] + smoothing * pooled) / (known[label] + smoothing)
    return [float(score / sum(scores)) for score in scores]
