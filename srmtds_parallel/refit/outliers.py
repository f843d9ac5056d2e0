"""Which of a sample's numeric targets a fit leaves out.

A *cluster* is some targets beyond a gap that is several times as wide as the range of the others.
If the columns tell which rows have them, they are a rare kind of row, and are learned. So is a tail
of many different values, and a value that keeps coming, like a fixed payout. Anything else is a
glitch or a code, and is left out.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from ..streams.rows import EncodedBatch
from ..support import Array
from .fitting import Steps, fitting, in_turn
from .kinds import Budget
from .roles import Roles

_RANGES, _FEW_ROWS = 6.0, 30.0  # With n rows, a gap is 6 * (1 + 30 / n) ranges wide.
_MOST_SHARE, _LEAST_ROWS = 0.25, 5  # Of the rows, beyond a gap; and in all.
_FAR_RANGES, _FAR_SHARE = 1000.0, 0.01  # A tail that is so far out must have so many of the rows.
_TAIL_ROWS, _RARE_ROWS = 20, 3
_COMMON_SHARE = 0.02
_MOST_TESTED, _OTHERS_EACH, _LEAST_OTHERS = 200, 10, 60  # Rows of a cluster, and others.
_EXPLAINED = 0.4  # Of the way from chance to certainty.
_MOST_CLUSTERS = 4  # That are tested, at each end.


def _clusters(targets: Array) -> Iterator[tuple[Array, float]]:
    """The rows of each cluster at the upper end, and its distance in ranges."""
    order = np.argsort(targets, kind="stable")
    ordered, n = targets[order], targets.size
    n_outer = int(_MOST_SHARE * n)
    lowest = ordered[_n_beyond_a_gap(-ordered[::-1], -ordered[n - 1 - n_outer])]
    gaps = _gaps(ordered, lowest)
    for start, stop in itertools.pairwise([*(gaps + 1).tolist(), n]):
        yield order[start:stop], (ordered[start] - ordered[gaps[0]]) / (ordered[gaps[0]] - lowest)


def _gaps(ordered: Array, lowest: float) -> Array:
    """The places after which there is a gap, among the largest of the sorted targets."""
    n = ordered.size
    places = np.arange(n - 1 - int(_MOST_SHARE * n), n - 1)
    ranges = ordered[places] - lowest
    is_gap = ordered[places + 1] - ordered[places] > _RANGES * (1 + _FEW_ROWS / n) * ranges
    found: Array = places[is_gap & (ranges > 0)]
    return found


def _n_beyond_a_gap(ordered: Array, lowest: float) -> int:
    gaps = _gaps(ordered, lowest)
    return int(ordered.size - 1 - gaps[0]) if gaps.size else 0


def _spread(rows: Array, n: int) -> Array:
    return rows[:: -(-rows.size // n)]


def _is_explained(rows: EncodedBatch, cluster: Array, roles: Roles, seed: int) -> Steps[bool]:
    own = _spread(np.sort(cluster), _MOST_TESTED)
    others = np.setdiff1d(np.arange(rows.labels.size), cluster)
    places = np.union1d(own, _spread(others, max(_LEAST_OTHERS, _OTHERS_EACH * own.size)))
    is_own = np.isin(places, own)
    tested = rows.take(places)._replace(
        labels=is_own.astype(np.int32), weights=np.ones(places.size)
    )
    budget = Budget(seed, 1.0, 1, 2**20, None, None, 0.1)
    fit = yield from fitting(tested, 2, roles._replace(is_log=False), budget, in_turn)
    chance = is_own.mean()
    return bool(fit.held_out[is_own, 1].mean() > chance + _EXPLAINED * (1 - chance))


def _keeps_coming(targets: Array, cluster: Array) -> bool:
    """Whether these rows' one value is more than a glitch that lasted, and is no code of nines."""
    n_runs = 1 + np.count_nonzero(np.diff(np.sort(cluster)) > 1)
    is_common = cluster.size >= max(_TAIL_ROWS, _COMMON_SHARE * targets.size)
    is_code = (
        set(f"{abs(targets[cluster[0]]):.15g}") <= set("9.") and abs(targets[cluster[0]]) > 998
    )
    return bool((n_runs >= _TAIL_ROWS or is_common) and not is_code)


def finding_outliers(rows: EncodedBatch, roles: Roles, seed: int) -> Steps[Array]:
    """Whether each row is to be left out."""
    targets = rows.labels
    are_outliers = np.zeros(targets.size, np.bool_)
    for side in (targets, -targets) if targets.size >= _LEAST_ROWS else ():
        for at, (cluster, distance) in enumerate(_clusters(side)):
            is_far, n = distance > _FAR_RANGES, cluster.size
            n_of_a_tail = max(_TAIL_ROWS, _FAR_SHARE * targets.size if is_far else 0)
            if np.ptp(side[cluster]) > 0:
                if n >= n_of_a_tail:
                    continue
            elif not is_far and _keeps_coming(targets, cluster):
                continue
            is_tested = at < _MOST_CLUSTERS and n >= (_TAIL_ROWS if is_far else _RARE_ROWS)
            is_kept = is_tested and (yield from _is_explained(rows, cluster, roles, seed))
            are_outliers[cluster] = not is_kept
    return are_outliers


def are_near(targets: Array, low: float, high: float) -> Array:
    """Whether no gap parts each target from a range of them."""
    margin = _RANGES * (high - low) if high > low else np.inf
    found: Array = (targets >= low - margin) & (targets <= high + margin)
    return found
