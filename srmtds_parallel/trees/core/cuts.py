"""The cut point of a value list: information gain (equations 2 to 5) and the Hoeffding bound."""

import math
from typing import NamedTuple

import numpy as np

from ..._compile import inline, step
from ...support import Array, record
from ..simd.hints import fetch_ahead, unlikely
from ..simd.records import copy_record
from .storage import NONE, Tree

POINT = record(value="f8", label="u4", weight="u4")

_LARGEST = float(np.finfo(np.float64).max)
_SHORT = 400
_TABLE_SIZE = 8192
_X_LOG_X = np.arange(_TABLE_SIZE) * np.log2(np.maximum(np.arange(_TABLE_SIZE), 1))
_NO_GAIN = np.array([np.inf, 0.0])


class SortSpace(NamedTuple):
    """Room to sort one value list."""

    points: Array  # POINT (2, the longest list)
    bucket_starts: Array  # uint32 (_SHORT,)


def new_sort_space(list_length: int) -> SortSpace:
    return SortSpace(np.empty((2, list_length), POINT), np.empty(_SHORT, np.uint32))


@inline
def between(low: float, high: float) -> float:
    """A finite threshold with `low` below it and `high` at or above it."""
    middle = low / 2 + high / 2
    return min(middle if low < middle <= high else high, _LARGEST)


@inline
def x_log_x(weight: float) -> float:
    """x log x of a whole number. A list of the default length stays within the table."""
    is_listed = weight < _TABLE_SIZE
    return float(_X_LOG_X[np.uint32(weight)] if is_listed else weight * math.log2(weight))


@inline
def hoeffding_bound(n_classes: int, delta: float, n_rows: float) -> float:
    """Equation 1, with the range of information gain, R = log2(classes)."""
    return math.log2(n_classes) * math.sqrt(math.log(1 / delta) / (2 * n_rows))


@step
def gather(tree: Tree, at: int, column: int, points: Array) -> int:
    """Copy a node's list into `points[0]`, less its missing values, and return its length."""
    n, entry = 0, tree.nodes[at].entries
    if column == 0 and tree.entries.size < 32 * tree.nodes[at].n_entries:  # Many lines are read.
        fetch_ahead(tree.entries, 0, tree.entries.size * tree.entries.itemsize)
    while entry != NONE:
        link, point = tree.entries[np.uint32(entry)], points[0, np.uint64(n)]
        point.value, point.label = tree.entry_values[np.uint32(entry), column], link.label
        point.weight = link.weight
        if unlikely(point.value != point.value):  # As a branch, no later row waits for the value.
            n -= 1
        n, entry = n + 1, link.next
    return n


@step
def _sort_short(space: SortSpace, n: int, low: float, high: float) -> None:
    """A bucket sort of `points[0, :n]` into `points[1]`, with `n` buckets."""
    source, target, starts = space.points[0], space.points[1], space.bucket_starts
    scale = (n - 1) / (high - low)
    for i in range(n):
        starts[i] = 0
    for i in range(n):
        starts[np.uint64((source[i].value - low) * scale)] += 1
    total = 0
    for i in range(n):
        starts[i], total = total, total + starts[i]
    for i in range(n):
        bucket = np.uint64((source[i].value - low) * scale)
        copy_record(target[starts[bucket]], source[i])
        starts[bucket] += 1
    for i in range(1, n):
        if target[i].value < target[i - 1].value:
            copy_record(source[0], target[i])
            j = i
            while j > 0 and source[0].value < target[np.uint64(j - 1)].value:
                copy_record(target[np.uint64(j)], target[np.uint64(j - 1)])
                j -= 1
            copy_record(target[np.uint64(j)], source[0])


@step
def sort_points(space: SortSpace, n: int) -> int:
    """Sort `points[0, :n]` by value. Returns 0 or 1, the half of `points` with the result.

    Buckets are several times faster than merging, but slow on a long list of skewed values.
    """
    points, low, high = space.points, np.inf, -np.inf
    for i in range(n):
        low, high = min(low, points[0, i].value), max(high, points[0, i].value)
    if not low < high:
        return 0
    if n <= _SHORT and 1e-290 < high - low < np.inf:
        _sort_short(space, n, low, high)
        return 1
    side, width = 0, 1
    while width < n:
        source, target = points[side], points[1 - side]
        for start in range(0, n, 2 * width):
            middle, stop = min(start + width, n), min(start + 2 * width, n)
            i, j, k = start, middle, start
            while i < middle and j < stop:
                right = source[np.uint64(j)].value < source[np.uint64(i)].value
                copy_record(target[np.uint64(k)], source[np.uint64(i + (j - i) * right)])
                i, j, k = i + 1 - right, j + right, k + 1
            rest = i if i < middle else j
            for offset in range(stop - k):
                copy_record(target[np.uint64(k + offset)], source[np.uint64(rest + offset)])
        side, width = 1 - side, 2 * width
    return side


@step
def best_cut(points: Array, n: int, by_class: Array) -> tuple[float, float, float]:
    """The best cut of sorted `points[:n]`, its gain in bits, and the runner-up's gain.

    Only class boundaries are tried: not the gap between two values that both have one and the same
    class. The cut is NaN if there is no boundary.
    """
    below, above = by_class[0], by_class[1]
    for label in range(below.size):
        below[label] = above[label] = 0
    total = 0.0
    for i in range(n):
        above[points[i].label] += points[i].weight
        total += points[i].weight
    # n * entropy = x_log_x(n) - the sum of x_log_x over classes, so a point moves in constant time.
    class_terms = 0.0
    for label in range(above.size):
        class_terms += x_log_x(above[label])
    info = x_log_x(total) - class_terms

    cut, best, second, to_beat = np.nan, 0.0, 0.0, -np.inf
    n_below, previous_class, i = 0.0, NONE, 0
    while i < n:
        end, only_class = i + 1, 0 + points[i].label  # Signed, to hold NONE too.
        while end < n and points[end].value == points[i].value:
            only_class = only_class if points[end].label == only_class else NONE
            end += 1
        # Whether this is a boundary cannot be foreseen, so the gain is worked out regardless.
        is_boundary = (i > 0) & ((only_class == NONE) | (only_class != previous_class))
        remaining = x_log_x(n_below) + x_log_x(total - n_below) - class_terms
        gain = (info - remaining) / max(total, 1.0) - _NO_GAIN[np.uint64(is_boundary)]
        if gain > to_beat:
            cut, best, second = between(points[i - 1].value, points[i].value), gain, best
            to_beat = best + 1e-12
        else:
            second = max(second, gain)
        for k in range(i, end):
            label, weight = points[k].label, points[k].weight
            class_terms -= x_log_x(below[label]) + x_log_x(above[label])
            below[label] += weight
            above[label] -= weight
            class_terms += x_log_x(below[label]) + x_log_x(above[label])
            n_below += weight
        previous_class, i = only_class, end
    return cut, best, second


@step
def best_category(points: Array, n: int, by_class: Array) -> tuple[float, float]:
    """The category of sorted `points[:n]` that is best set against the rest, and its gain."""
    own, whole, total = by_class[0], by_class[1], 0.0
    for label in range(own.size):
        own[label] = whole[label] = 0
    for i in range(n):
        whole[points[i].label] += points[i].weight
        total += points[i].weight
    category, best, n_own = np.nan, 0.0, 0.0
    for i in range(n):
        own[points[i].label] += points[i].weight
        n_own += points[i].weight
        if i + 1 == n or points[i + 1].value != points[i].value:
            gain = x_log_x(total) - x_log_x(n_own) - x_log_x(total - n_own)
            for label in range(own.size):
                rest = whole[label] - own[label]
                gain -= x_log_x(whole[label]) - x_log_x(own[label]) - x_log_x(rest)
                own[label] = 0
            if gain > best + 1e-6:
                category, best = points[i].value, gain
            n_own = 0.0
    return category, best / max(total, 1.0)
