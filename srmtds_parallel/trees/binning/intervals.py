"""The intervals of a numeric attribute: at most ten, holding equal shares of a sample of it.

Being quantiles, they are unmoved by an outlier.
"""

import math

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..core import N_INTERVALS
from ..core.cuts import between

_WORTH_MOVING = 0.03  # Nats. Moving blurs the counts so far, so sampling noise must not do it.


@inline
def interval_of(edges: Array, attribute: int, value: float) -> int:
    interval = 0
    for edge in range(N_INTERVALS - 1):
        interval += value >= edges[attribute, edge]
    return interval


@inline
def _next_above(value: float) -> float:
    """`np.nextafter` would call a helper of numba's, and so need numba to be imported."""
    bits = np.float64(value + 0.0).view(np.int64) + (1 if value >= 0 else -1)  # -0.0 becomes 0.0.
    return float(np.int64(bits).view(np.float64)) if value < np.inf else value


@step
def _choose_edges(ordered: Array, n: int, edges: Array) -> None:
    """Fill `edges` from the first `n` of `ordered`."""
    for edge in range(N_INTERVALS - 1):
        edges[edge] = np.nan
    n_distinct = 1
    for i in range(1, n):
        n_distinct += ordered[i] != ordered[i - 1]
    # Spare intervals go below and above the sample, for values too rare or too late to be in it.
    has_spare = n_distinct <= N_INTERVALS - 2
    n_edges = 0
    if has_spare:
        edges[0] = ordered[0]
        n_edges = 1
    start = i = 0
    while i < n and n_edges < N_INTERVALS - 1:
        end = i + 1
        while end < n and ordered[end] == ordered[i]:
            end += 1
        n_left = N_INTERVALS - n_edges
        if i > start and (n_distinct < n_left or (i + end) / 2 - start > (n - start) / n_left):
            edges[n_edges] = between(ordered[i - 1], ordered[i])
            n_edges += 1
            start = i
        n_distinct -= 1
        i = end
    if has_spare:
        edges[n_edges] = _next_above(ordered[n - 1])


@step
def _unevenness(overlap: Array, axis: int) -> float:
    total = 0.0
    for i in range(N_INTERVALS):
        count = 0.0
        for j in range(N_INTERVALS):
            count += overlap[i, j] if axis == 0 else overlap[j, i]
        total += count * math.log(count) if count > 0 else 0.0
    return total


@kernel
def refit(
    ordered: Array, n_sampled: Array, old: Array, new: Array, overlaps: Array, better: Array
) -> None:
    """Propose `new` edges for `m` attributes, and mark those that are `better` than the `old`.

    `ordered` is (m, sample size), sorted; `overlaps` is (m, 10, 10) and starts as zeros.
    """
    for a in range(n_sampled.size):
        _choose_edges(ordered[a], n_sampled[a], new[a])
        overlap = overlaps[a]
        for i in range(n_sampled[a]):
            overlap[interval_of(old, a, ordered[a, i]), interval_of(new, a, ordered[a, i])] += 1
        gain = (_unevenness(overlap, 0) - _unevenness(overlap, 1)) / n_sampled[a]
        better[a] = gain > _WORTH_MOVING or math.isnan(old[a, 0])
        # An interval that the sample misses follows its lower edge.
        overlap[0, 0] += 1e-6
        for edge in range(N_INTERVALS - 1):
            overlap[edge + 1, interval_of(new, a, old[a, edge])] += 1e-6
            overlap[interval_of(old, a, new[a, edge]), edge + 1] += 1e-6
