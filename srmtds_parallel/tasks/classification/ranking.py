"""AUC and average precision of each class against the rest, in bounded memory.

A class's probabilities are kept as *points*: a score, with the positive and the negative rows that
had it. Now and then neighbours are merged into groups that are small beside their rank, so the top
of the ranking stays exact, and the number of points grows only with the logarithm of the rows. A
group is also narrow in odds, since the scores of later rows may drift to where it lies.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...support import Array, record, require, share, within
from .thresholds import Counts

POINT = record(score="f8", n_positive="i8", n_negative="i8")
_WIDTH_PER_SHARE = 50.0  # The odds within a group differ by at most so many times its share.
_LEAST_ODDS = 1e-12  # Past these, and their inverse, groups may be of any width.
_TINY, _TILE = 1e-305, 32


class RankingState(NamedTuple):
    points: Array  # POINT: class after class, the highest score first
    n_points: Array  # int64 (classes,)
    votes: Array  # float64 (rows, classes): those that are not among the points yet
    labels: Array  # int32 (rows,)

    @staticmethod
    def empty() -> "RankingState":
        none = np.zeros(0, np.int64)
        return RankingState(np.zeros(0, POINT), none, np.zeros((0, 0)), none.astype(np.int32))


def _rows_per_merge(n_classes: int) -> int:
    return 2**14 if n_classes <= 32 else 2**11


def _group_share(n_classes: int) -> float:
    """The most rows in a group, as a part of the rows above it."""
    return 1 / 1024 if n_classes <= 32 else 1 / 256


class Ranking:
    """Merges fall on row counts, so that batch sizes do not show in a result."""

    def __init__(self, state: RankingState | None = None) -> None:
        points, n_points, votes, labels = state or RankingState.empty()
        require(within(n_points, 0, points.size) and n_points.sum() == points.size, "the ranking")
        require(labels.shape == votes.shape[:1] and n_points.size <= votes.shape[1], "the ranking")
        self._points = np.split(points, np.cumsum(n_points))[:-1]
        self._parts, self._n_unmerged = [(votes, labels)], labels.size

    def add(self, votes: Array, labels: Array) -> None:
        """Take in rows, and keep their arrays."""
        while labels.size:
            n = max(1, _rows_per_merge(votes.shape[1]) - self._n_unmerged)
            self._parts.append((votes[:n], labels[:n]))
            self._n_unmerged += min(n, labels.size)
            if labels.size >= n:
                self._points = self._merged(_group_share(votes.shape[1]))
                self._parts, self._n_unmerged = [(votes[:0], labels[:0])], 0
            votes, labels = votes[n:], labels[n:]

    def _unmerged(self) -> tuple[Array, Array]:
        """A class that was not yet known had a probability of 0."""
        width = max(votes.shape[1] for votes, _ in self._parts)
        joined, at = np.zeros((self._n_unmerged, width), order="F"), 0
        for votes, _ in self._parts:
            joined[at : at + len(votes), : votes.shape[1]] = votes
            at += len(votes)
        return joined, np.concatenate([labels for _, labels in self._parts])

    def _merged(self, share_of_rank: float) -> list[Array]:
        width = max(votes.shape[1] for votes, _ in self._parts)

        def merge(codes: range) -> list[Array]:
            lines, at = np.zeros((len(codes), self._n_unmerged)), 0
            n_positive = np.zeros(len(codes), np.int64)
            for votes, labels in self._parts:
                _deal_out(votes, labels, codes.start, at, lines, n_positive)
                at += labels.size
            lines.sort()
            merged, none = [], np.zeros(0, POINT)
            for code, line, n in zip(codes, lines, n_positive.tolist(), strict=True):
                old = self._points[code] if code < len(self._points) else none
                out = np.empty(old.size + line.size, POINT)
                n_points = _merge(old, line[:n], line[n:], share_of_rank, out)
                merged.append(out[:n_points].view(np.int64).copy().view(POINT))
            return merged

        return [each for part in share(merge, width, 8 * width * self._n_unmerged) for each in part]

    def state(self) -> RankingState:
        n_points = np.array([points.size for points in self._points], np.int64)
        points = np.concatenate([np.zeros(0, POINT), *self._points])
        return RankingState(points, n_points, *self._unmerged())

    def counts(self, support: Array) -> list[Counts | None]:
        """The counts of each class; None for one that has all of the rows, or none."""
        merged, n_rows = self._merged(0.0), int(support.sum())
        merged += [np.zeros(0, POINT)] * (support.size - len(merged))
        pairs = zip(merged, support.tolist(), strict=True)
        return [Counts.of(own, n, n_rows - n) if 0 < n < n_rows else None for own, n in pairs]


@kernel
def _deal_out(
    votes: Array, labels: Array, first: int, at: int, lines: Array, n_positive: Array
) -> None:
    """Copy the scores of the classes from `first` on into a line each, from place `at`.

    Those of a class's own rows are negated, and so one sort puts them apart. A score of 0 becomes
    a tiny one first.
    """
    for start in range(0, labels.size, _TILE):
        for line in range(min(lines.shape[0], votes.shape[1] - first)):
            for row in range(start, min(start + _TILE, labels.size)):
                lines[line, np.uint64(at + row)] = votes[np.uint64(row), np.uint64(first + line)]
    for row in range(labels.size):
        line = labels[row] - first
        if 0 <= line < lines.shape[0]:
            lines[line, at + row] = -max(lines[line, at + row], _TINY)
            n_positive[line] += 1


@inline
def _restored(negated: float) -> float:
    return -negated if negated < -_TINY else 0.0


@kernel
def _merge(old: Array, positives: Array, negatives: Array, most: float, out: Array) -> int:
    """Merge the two parts of a sorted line into the points. Returns how many of `out` are filled.

    A group takes the score of its heaviest point, so a score that many rows share stays as it is.
    """
    i, j, k = 0, 0, negatives.size - 1
    n, n_above, n_in_group, heaviest, least_odds = 0, 0, 0, 0, 0.0
    while i < old.size or j < positives.size or k >= 0:
        of_positive = _restored(positives[j]) if j < positives.size else -1.0
        score = max(of_positive, negatives[k] if k >= 0 else -1.0)
        n_positive, n_negative = 0, 0
        if i < old.size and not old[i].score < score:
            score, n_positive, n_negative = old[i].score, old[i].n_positive, old[i].n_negative
            i += 1
        while j < positives.size and not _restored(positives[j]) < score:
            j, n_positive = j + 1, n_positive + 1
        while k >= 0 and not negatives[k] < score:
            k, n_negative = k - 1, n_negative + 1
        n_rows = n_positive + n_negative
        odds = (score + _LEAST_ODDS) / (1 - score + _LEAST_ODDS)
        if n == 0 or n_in_group + n_rows > most * n_above or odds < least_odds or score == 0:
            least_odds = odds / (1 + _WIDTH_PER_SHARE * most)
            n_above, n_in_group, heaviest = n_above + n_in_group, 0, -1
            out[n].n_positive = out[n].n_negative = 0
            n += 1
        group = out[n - 1]
        # Of equal points the middle one stands for the group, as far as its end can be foreseen.
        if n_rows > heaviest or (n_rows == heaviest and 2 * n_in_group < most * n_above):
            group.score, heaviest = score, n_rows
        group.n_positive += n_positive
        group.n_negative += n_negative
        n_in_group += n_rows
    return n
