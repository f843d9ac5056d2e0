"""Whether the labels that come can be a fair sample of the rows.

Rows without a label do no harm if they are like the others. So the *recent* labels are compared
with the *usual* ones, which the model has learned. They are unfair if a smaller share of the rows
gets a label than usual, and that would explain a class whose odds have changed fourfold. A model
that knows fewer than two classes has no usual labels. To it, they are unfair while rows are left
without one and all are of one class, but for a stray or two.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, step
from ...support import Array, record

RECENT, USUAL = range(2)
USUAL_ROWS = 1024  # The weight of what a model had learned before its first event.

# Counts decay once they have both so many rows and so many labels.
_MEMORY_ROWS, _MEMORY_LABELS, _KEPT = (2000.0, 4000.0), (200.0, 1000.0), 0.9
# Holding labels for a while costs little, so this takes little evidence: a likelihood ratio of 20.
_ODDS_RATIO, _LOG_LIKELIHOOD_RATIO = 4.0, 3.0
_FEW_STRAYS, _LABELS_FOR_A_STRAY = 2, 10

# Of each class, or of a numeric target: its labels so far, and the share of the latest that came
# after their rows were passed over.
_LAGS = record(n_labels="f8", overdue="f8")


class Samples(NamedTuple):
    sizes: Array  # (2,): of the recent and the usual
    counts: Array  # float64 (2, classes): their labels of each class
    lags: Array  # _LAGS (classes, or 1)

    @staticmethod
    def empty() -> "Samples":
        sizes = np.zeros(2, record(n_rows="f8", n_labels="f8"))
        return Samples(sizes, np.zeros((2, 0)), np.zeros(1, _LAGS))

    def with_classes(self, n_classes: int) -> "Samples":
        if (more := n_classes - self.counts.shape[1]) <= 0:
            return self
        lags = np.append(self.lags, np.zeros(n_classes - self.lags.size, _LAGS))
        return Samples(self.sizes, np.pad(self.counts, [(0, 0), (0, more)]), lags)


@inline
def count_label(samples: Samples, which: int, label: float) -> None:
    """A numeric target has no classes."""
    size: Any = samples.sizes[which]
    size.n_labels += 1
    if samples.counts.shape[1]:
        samples.counts[which, int(label)] += 1
    while size.n_rows > _MEMORY_ROWS[which] and size.n_labels > _MEMORY_LABELS[which]:
        size.n_rows *= _KEPT
        size.n_labels *= _KEPT
        for code in range(samples.counts.shape[1]):
            if samples.counts[which, code] > 1e-3:  # A class is never forgotten altogether.
                samples.counts[which, code] *= _KEPT


@inline
def n_classes_in(samples: Samples, which: int) -> int:
    n_classes = 0
    for code in range(samples.counts.shape[1]):
        n_classes += samples.counts[which, code] > 0
    return n_classes


@inline
def _are_of_one_class(samples: Samples) -> bool:
    most = n_labels = 0.0
    for code in range(samples.counts.shape[1]):
        most = max(most, samples.lags[code].n_labels)
        n_labels += samples.lags[code].n_labels
    n_strays = n_labels - most
    return most > 0 and n_strays <= _FEW_STRAYS and _LABELS_FOR_A_STRAY * n_strays <= most


@inline
def _divergence(share: float, expected: float) -> float:
    return share * math.log(share / expected) if share > 0 else 0.0


@step
def are_unfair(samples: Samples) -> bool:
    recent, usual, counts = samples.sizes[RECENT], samples.sizes[USUAL], samples.counts
    if recent.n_labels < 0.5 or recent.n_rows - recent.n_labels < 0.5:
        return False
    n_classes = n_classes_in(samples, USUAL)
    if n_classes < 2:
        return _are_of_one_class(samples)
    labelled = min(usual.n_labels / max(usual.n_rows, 1.0), 1.0)
    n_expected = labelled * recent.n_rows
    n_missing = n_expected - recent.n_labels
    if n_missing < max(3 * math.sqrt(n_expected * (1 - labelled)), 0.5):
        return False
    for code in range(counts.shape[1]):
        p = min(counts[RECENT, code] / recent.n_labels, 1.0)
        q = min((counts[USUAL, code] + 0.5) / (usual.n_labels + 1), 1 - 1e-9)
        if counts[USUAL, code] == 0 or max(p * (1 - q), q * (1 - p)) < _ODDS_RATIO * min(
            p * (1 - q), q * (1 - p)
        ):
            continue
        evidence = recent.n_labels * (_divergence(p, q) + _divergence(1 - p, 1 - q))
        # The labels that are lacking: this class's, or those of the others.
        n_lacking = n_expected * q - recent.n_labels * p
        n_lacking = n_lacking if p < q else n_missing - n_lacking
        is_sure = evidence > _LOG_LIKELIHOOD_RATIO + math.log(n_classes - 1)
        if is_sure and 2 * n_missing >= n_lacking:
            return True
    return False
