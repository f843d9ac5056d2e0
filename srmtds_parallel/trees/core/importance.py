"""How much a tree's splits tell of the class, attribute by attribute."""

from typing import NamedTuple

import numpy as np

from ...support import Array
from .kinds import BINARY
from .layout import Layout
from .storage import Tree

_DEVIATIONS = 4.0  # Of chance. Evidence of this size is half trusted.
_FOR_CHOOSING_A_CUT = 5.0  # The best of many cuts in noise has a chi-square of about so much more.


def _x_log_x(x: Array) -> Array:
    result: Array = x * np.log(np.maximum(x, 1e-300))
    return result


def impurity(counts: Array) -> Array:
    """Rows times entropy, over the last axis."""
    result: Array = _x_log_x(counts.sum(axis=-1)) - _x_log_x(counts).sum(axis=-1)
    return result


def subtree_counts(tree: Tree) -> Array:
    """Each node's class counts, with the rows that have gone on to its children.

    In a regression tree, a count may be a sum of targets, and so negative.
    """
    nodes = tree.nodes[: tree.n_nodes]
    totals = np.where((nodes["kind"] == BINARY)[:, None], 0.0, tree.counts[: nodes.size])
    for level in range(tree.height, 1, -1):
        children = np.flatnonzero(nodes["level"] == level)
        below = np.zeros_like(totals)
        np.add.at(below, nodes["parent"][children], totals[children])
        totals = np.where(np.abs(below) > np.abs(totals), below, totals)
    return totals


class Findings(NamedTuple):
    """Each attribute's statistics, summed over some tables of its values against the classes."""

    information: Array
    chi_square: Array  # Pearson's.
    by_chance: Array  # Its mean for an attribute that is pure noise,
    variance: Array  # and about its variance.

    def trusted(self) -> Array:
        """The information that chance does not explain, however many values an attribute has."""
        excess = (self.chi_square - self.by_chance).clip(0)
        deviations = excess / np.sqrt(self.variance + 1)
        share = excess / np.maximum(self.chi_square, 1e-300) * trust(deviations / _DEVIATIONS)
        trusted: Array = self.information.clip(0) * share
        return trusted


def trust(ratios: Array) -> Array:
    """A smooth step from 0 to 1 at a ratio of 1. Unlike a threshold, it keeps the order."""
    powers = np.minimum(ratios, 1e3) ** 4
    trusted: Array = powers / (1 + powers)
    return trusted


def chi_squares(counts: Array, tables: Array, n_tables: int) -> Array:
    """Each table's statistic, and its mean and variance under independence: (3, tables).

    `counts` is (lines, classes), and `tables` gives the table that each line belongs to.
    """
    by_class, by_line = np.zeros((n_tables, counts.shape[1])), counts.sum(axis=1)
    np.add.at(by_class, tables, counts)
    n_rows = by_class.sum(axis=1)
    expected = by_line[:, None] * (by_class / np.maximum(n_rows, 1e-300)[:, None])[tables]
    terms = ((counts - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=1)
    # A line or a class with a part of a row, as inherited counts have, varies that much less.
    n_lines, n_classes = np.bincount(tables, by_line.clip(max=1), n_tables), by_class.clip(max=1)
    freedom = (n_lines - 1).clip(0) * (n_classes.sum(axis=1) - 1).clip(0)
    # Where a cell expects few rows, one row more makes a large term.
    of_rare = np.bincount(tables, (expected / (expected + 0.02) ** 2).sum(axis=1), n_tables)
    mean = freedom * n_rows / np.maximum(n_rows - 1, 1)
    return np.array([np.bincount(tables, terms, n_tables), mean, 2 * freedom + of_rare])


def findings_in_splits(tree: Tree, layout: Layout) -> Findings:
    nodes, totals = tree.nodes[: tree.n_nodes], subtree_counts(tree)
    parents, together = nodes["parent"][1:], np.zeros_like(totals)
    np.add.at(together, parents, totals[1:])
    gains = impurity(together) - np.bincount(parents, impurity(totals[1:]), nodes.size)
    chi_square, by_chance, variance = chi_squares(totals[1:], parents, nodes.size)
    by_chance += np.where(nodes["kind"] == BINARY, _FOR_CHOOSING_A_CUT, 0)
    inner = nodes["kind"] >= BINARY
    attributes, parts = nodes["attribute"][inner], (gains, chi_square, by_chance, variance)
    sums = (np.bincount(attributes, each[inner], layout.n_attributes) for each in parts)
    return Findings(*sums)
