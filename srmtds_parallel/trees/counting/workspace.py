"""The scratch arrays of counting trees. All trees on one thread share them."""

from typing import NamedTuple

import numpy as np

from ...support import Array, record
from ..core import WINDOW, Layout, Routes, new_routes

HEADS = WINDOW + 1  # The link that heads the first chain.

_CURSOR = record(
    n_predicted="i8",
    node="i8",  # The node that the learner must look at.
    has_deferred="i8",  # Whether any chain may have rows.
)


class Workspace(NamedTuple):
    naive_bayes: bool  # Otherwise leaves predict by majority, even if they have histograms.
    routes: Routes
    cursor: Array  # _CURSOR (1,): how far one tree has got in a batch
    targets: Array  # int32 (WINDOW + 1,): the histogram of each link; see `deferred`
    links: Array  # uint16 (2 WINDOW + 1,): the next link
    tails: Array  # uint16 (WINDOW,): each chain's last link, which is its head if it is empty
    chains: Array  # uint16 (WINDOW,): those that are being counted
    by_class: Array  # float64 (3, classes)
    by_attribute: Array  # float64 (d,)
    by_bin: Array  # float64 (bins,)
    ratios: Array  # float64 (classes, bins): likelihood ratios at one leaf


def new_workspace(layout: Layout, naive_bayes: bool) -> Workspace:
    return Workspace(
        naive_bayes=naive_bayes,
        routes=new_routes(),
        cursor=np.zeros(1, _CURSOR),
        targets=np.empty(WINDOW + 1, np.int32),
        links=np.empty(2 * WINDOW + 1, np.uint16),
        tails=np.arange(HEADS, HEADS + WINDOW, dtype=np.uint16),
        chains=np.empty(WINDOW, np.uint16),
        by_class=np.empty((3, layout.n_classes)),
        by_attribute=np.empty(layout.n_attributes),
        by_bin=np.empty(layout.n_bins),
        ratios=np.empty((layout.n_classes, layout.n_bins)),
    )
