"""Carrying adaptive trees over to a new layout."""

import math

import numpy as np

from ..._compile import kernel
from ...support import Array
from ...trees.core import N_INTERVALS, STATISTICS, LayoutChange, Tree
from ...trees.core.memory import fit_before_widening, widened, with_room
from ...trees.simd.denormals import FLOOR, flushed
from ...trees.simd.float32x4 import WIDTH, load, splat, store
from ...trees.simd.records import copy_values
from ...trees.simd.softmax import ABSENT
from .features import BINS, FAR, model_shape
from .memory import release
from .softmax import UNSEEN
from .state import n_candidates


class Relayout:
    """What is the same for all trees is worked out once."""

    def __init__(self, change: LayoutChange) -> None:
        self.change, old, new = change, change.old, change.new
        self._old_shape, self._shape = model_shape(old), model_shape(new)
        self._widths = {
            "statistics": math.prod(self._shape),
            "entry_values": n_candidates(new.nominal.size),
            "counts": new.n_classes,
        }
        slopes = BINS + new.n_bins + np.arange(self._old_shape[0] - BINS - old.n_bins)
        self._places = np.concatenate([np.arange(BINS), BINS + old.bins_in(new), slopes])
        self._firsts = BINS + 1 + new.offsets[change.moved].astype(np.int64)
        self._scratch = np.empty((2 * N_INTERVALS, N_INTERVALS), np.float32)

    def of(self, tree: Tree, cap: int) -> Tree:
        change, widths = self.change, self._widths
        tree = fit_before_widening(tree, widths, cap, release)
        n_places, n_used = len(tree.statistics), tree.buffers["used"].item(STATISTICS)
        models = tree.statistics.reshape(n_places, *self._old_shape)
        if self._shape != self._old_shape:
            old, models = models, with_room(models, (n_places, *self._shape))
            _spread_vectors(old[:n_used], self._places, models[:n_used])
        if change.new.n_classes > change.old.n_classes or self._shape != self._old_shape:
            _start_classes(models[:n_used], change.old.n_classes, change.new.n_classes)
        if change.moved.size:
            _move_coefficients(models[:n_used], self._firsts, change.overlaps, self._scratch)
        if widths["entry_values"] > tree.entry_values.shape[1]:  # The candidates are others now.
            tree.entry_values[:] = np.nan
        return tree._replace(
            counts=widened(tree.counts, widths["counts"], 0),
            statistics=models.reshape(n_places, widths["statistics"]),
            entry_values=widened(tree.entry_values, widths["entry_values"], np.nan),
        )


@kernel
def _spread_vectors(old: Array, places: Array, new: Array) -> None:
    """Fill `new`, with zeros where there is nothing to copy. Backwards, as they may overlap."""
    for model in range(new.shape[0] - 1, -1, -1):
        vector = places.size - 1
        for place in range(new.shape[1] - 1, -1, -1):
            has_source = vector >= 0 and places[vector] == place
            target = new[model, place]
            for lane in range(old.shape[2] if has_source else 0, target.size, WIDTH):
                store(target, lane, splat(0.0))
            if has_source:
                copy_values(target, old[model, vector])
                vector -= 1


@kernel
def _start_classes(models: Array, n_old: int, n_new: int) -> None:
    """The lanes that had no class have learned a little too, and start afresh."""
    for model in range(models.shape[0]):
        for lane in range(n_old, models.shape[2]):
            for vector in range(BINS, models.shape[1] if lane < n_old + WIDTH else 0):
                models[model, vector, lane] = 0
            models[model, FAR, lane] = UNSEEN
            models[model, BINS, lane] = 0.0 if lane < n_new else ABSENT


@kernel
def _move_coefficients(models: Array, firsts: Array, overlaps: Array, scratch: Array) -> None:
    """Give each new interval the mean coefficient of the old ones that it overlaps.

    `models` is (models, vectors, lanes), and ten intervals start at each of `firsts`.
    """
    lanes = models.shape[2]
    for m in range(firsts.size):
        for new in range(N_INTERVALS):
            whole = 0.0
            for old in range(N_INTERVALS):
                whole += overlaps[m, old, new]
            for old in range(N_INTERVALS):
                scratch[new, old] = overlaps[m, old, new] / whole
        for place in range(models.shape[0]):
            vectors = models[place, firsts[m] :]
            for lane in range(0, lanes, WIDTH):
                for new in range(N_INTERVALS):
                    mean = splat(0.0)
                    for old in range(N_INTERVALS):
                        mean += splat(scratch[new, old]) * load(vectors, old * lanes + lane)
                    store(scratch[N_INTERVALS + new], 0, flushed(mean, FLOOR))
                for new in range(N_INTERVALS):
                    store(vectors, new * lanes + lane, load(scratch[N_INTERVALS + new], 0))
