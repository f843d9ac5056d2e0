"""Carrying a counting tree over to more classes, more bins, or intervals that have moved."""

import numpy as np

from ..core import N_INTERVALS, NONE, STATISTICS, LayoutChange, Tree
from ..core.memory import fit_before_widening, widened
from .bayes import move_intervals
from .memory import release


def relayout(tree: Tree, change: LayoutChange, cap: int, reserved: int = 0) -> Tree:
    """The tree in a new layout. With `reserved` bytes, it is within `cap` unless a lone root."""
    old, new = change.old, change.new
    widths = {"counts": new.n_classes, "statistics_of": new.n_classes, "statistics": new.n_bins}
    tree = fit_before_widening(tree, widths, cap, release, reserved)
    histograms = tree.statistics
    if new.n_bins > old.n_bins:
        histograms = np.zeros((len(histograms), new.n_bins), histograms.dtype)
        histograms[:, old.bins_in(new)] = tree.statistics
        # Every row so far was missing the new attributes.
        histograms[:, new.offsets[old.n_attributes : -1]] = histograms[:, :1]
    tree = tree._replace(
        counts=widened(tree.counts, new.n_classes, 0),
        statistics_of=widened(tree.statistics_of, new.n_classes, NONE),
        statistics=histograms,
    )
    if change.moved.size:
        firsts = new.offsets[change.moved].astype(np.int64) + 1
        scratch = np.empty((N_INTERVALS + 1, N_INTERVALS))
        used = histograms[: tree.buffers["used"][STATISTICS]]
        move_intervals(used, firsts, change.overlaps, scratch)
    return tree
