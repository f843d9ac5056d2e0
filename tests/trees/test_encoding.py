"""Bits beside bins, and the histograms that each gives."""

import copy

import numpy as np
import pytest
from helpers import Trained

from srmtds_parallel.model.file import codec
from srmtds_parallel.trees.binning.encoding import binned_shapes, binning
from srmtds_parallel.trees.core.layout import N_INTERVALS, BinnedBatch

STREAMS = ["gen:waveform40,rows=8000", "gen:agrawal,rows=8000", "gen:rbf,rows=8000,attributes=60"]


def binned(layout, rows, as_bits):
    n = rows.labels.size
    out = {name: np.empty(*shape) for name, shape in binned_shapes(layout, n, as_bits).items()}
    for span in (range(700), range(700, n)):
        binning(layout, rows.values, out, span)()
    return rows._replace(**out)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("weight", [16, 700])
def test_counting_by_bits_gives_the_same_tree(stream, weight):
    """Heavy rows fill the histograms, which are then halved in the middle of a chain."""
    model = Trained(stream, trees=1)
    learner, (values, labels, *_) = model.job.learner, model.batches[0]
    values = np.where(np.random.default_rng(0).random(values.shape) < 0.05, np.nan, values)
    rows, trees = BinnedBatch(values, labels, np.full(labels.size, weight, np.uint16)), []
    for as_bits in (False, True):
        tree, own = copy.deepcopy(model.trees[0]), binned(model.layout, rows, as_bits)
        trees.append(codec.encode(learner.learn(tree, own, np.empty((0, 0), np.float32))[0]))
    assert trees[0] == trees[1] != codec.encode(model.trees[0])


@pytest.mark.parametrize("share_near_edges", [0.0, 0.002, 0.5])
def test_values_at_and_beside_the_edges_fall_in_the_right_bins(share_near_edges):
    layout, rng = Trained(STREAMS[0], trees=1).layout, np.random.default_rng(1)
    edges = layout.edges[:, : N_INTERVALS - 1]
    values = rng.normal(1, 3, (layout.n_attributes, 2003))
    for column, own in zip(values, edges, strict=True):
        near = [*own, *np.nextafter(own, -np.inf), *np.nextafter(own, np.inf)]
        chosen = rng.random(column.size) < share_near_edges
        column[chosen] = rng.choice([*near, np.nan, 1e300, -1e300], chosen.sum())
    above = (values[:, :, None] >= edges[:, None, :]).sum(axis=2)
    expected = layout.offsets[:-1, None] + np.where(np.isnan(values), 0, above + 1)
    rows = BinnedBatch(values, np.zeros(2003, np.int32), np.ones(2003, np.uint16))
    assert np.array_equal(binned(layout, rows, False).bins[:, : len(values)], expected.T)
