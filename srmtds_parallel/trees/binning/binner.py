"""Keeping the layout up to date as the stream goes on.

The layout is reviewed at rows that the stream alone decides, so batch ends never show in a result.
A review takes in its own row and comes into force just before that row is learned.
"""

import copy
from typing import Any

import numpy as np

from ...errors import InputError
from ...support import Array
from ..core import NEVER
from ..core.layout import MAX_BINS, N_INTERVALS, NUMERIC_WIDTH, Layout, LayoutChange
from .intervals import refit
from .summary import StreamSummary, least_gap, observe

_LONGEST_GAP = 2**16  # Rows between two reviews of an attribute's intervals.
_RESERVED_BINS = 500 * NUMERIC_WIDTH  # For attributes that may yet appear.
_FIRST_NOMINAL_WIDTH = 4


class Binner:
    """Follows a stream and says where and how its layout changes."""

    def __init__(self, layout: Layout | None = None, summary: StreamSummary | None = None) -> None:
        self._layout, self._summary = layout or Layout.empty(), summary or StreamSummary.empty()

    @property
    def layout(self) -> Layout:
        """The layout after all rows so far."""
        return self._layout

    @property
    def summary(self) -> StreamSummary:
        return self._summary

    def add_attributes(self, nominal: list[bool]) -> None:
        """Make room for the attributes of `nominal` that are new."""
        self._summary = self._summary.with_attributes(nominal)

    def advance(self, values: Array, labels: Array, span: slice) -> list[tuple[int, LayoutChange]]:
        """Take in a span of a batch. Returns each change of layout, with its row in the batch."""
        labels, row, changes = labels[: span.stop], span.start - 1, []
        while (row := observe(self._summary, self._layout, values, labels, row + 1)) < labels.size:
            if change := self._review(max(self._layout.n_classes, int(labels[row]) + 1)):
                changes.append((row, change))
                self._layout = change.new
        return changes

    def surely_has_room(self, n_categories: list[int | None]) -> bool:
        """Whether attributes with so many categories fit. None stands for a numeric one."""
        if len(n_categories) == self._layout.n_attributes:
            return True
        widths = np.diff(self._layout.offsets).tolist()
        widths += [NUMERIC_WIDTH] * (len(n_categories) - len(widths))
        pairs = zip(widths, n_categories, strict=True)
        return bool(sum(max(width, _ample(n or 0)) for width, n in pairs) < MAX_BINS)

    def check_room(self, values: Array, labels: Array, nominal: list[bool]) -> None:
        """Refuse, with nothing changed, a batch whose new attributes would find no bins left."""
        trial = copy.deepcopy(self)
        trial.add_attributes(nominal)
        trial.advance(np.ascontiguousarray(values), labels, slice(0, labels.size))
        trial._review(trial.layout.n_classes)  # New attributes may be waiting for the next one.

    def _review(self, n_classes: int) -> LayoutChange | None:
        clock, attributes, sample, _ = self._summary
        old, now = self._layout, self._summary.n_rows - 1
        attributes = attributes[: np.count_nonzero(attributes["first_row"] <= now)]
        nominal = attributes["nominal"] != 0
        offsets = _offsets(old, nominal, attributes["n_categories"])
        edges = np.full((attributes.size, N_INTERVALS - 1), np.nan)
        edges[: old.n_attributes] = old.edges

        is_due = (attributes["next_review"] <= now) | np.isnan(edges[:, 0])
        due = np.flatnonzero(~nominal & is_due)
        proposed, better = edges[due], np.zeros(due.size, np.bool_)
        overlaps = np.zeros((due.size, N_INTERVALS, N_INTERVALS))
        n_sampled = attributes["n_sampled"][due]
        ordered = np.sort(sample[due, : n_sampled.max(initial=0)])
        refit(ordered, n_sampled, edges[due], proposed, overlaps, better)
        edges[due[better]] = proposed[better]
        first_rows = attributes["first_row"][due]
        attributes["next_review"][due] = _next_review(now, first_rows, least_gap(attributes))
        clock["next_review"] = attributes["next_review"].min(initial=NEVER)

        if n_classes == old.n_classes and offsets[-1] == old.n_bins and not better.any():
            return None
        moved = better & (due < old.n_attributes)
        new = Layout(nominal, offsets, edges, n_classes)
        return LayoutChange(old, new, due[moved], overlaps[moved])


def blank_layout(nominal: list[bool], n_classes: int) -> Layout:
    """A layout with these attributes and classes, before any of their values."""
    flags = np.array(nominal, np.bool_)
    offsets = _offsets(Layout.empty(), flags, np.zeros(flags.size, np.int64))
    return Layout(flags, offsets, np.full((flags.size, N_INTERVALS - 1), np.nan), n_classes)


def _next_review(now: int, first_rows: Array, least: int) -> Array:
    """Reviews thin out as an attribute ages, on a grid that makes many fall on one row."""
    age = now + 1 - first_rows
    gap = np.clip(np.where(age < 512, age // 2, age), max(least, 2), _LONGEST_GAP)
    gap = 1 << (np.frexp(gap)[1].astype(np.int64) - 1)
    rows: Array = (now // gap + 1) * gap
    return rows


def _ample(n_categories: Any) -> Any:
    """Bins with room ahead, so that new categories seldom need more."""
    return n_categories * 3 // 2 + 2


def _offsets(old: Layout, nominal: Array, n_categories: Array) -> Array:
    widths = np.where(nominal, _FIRST_NOMINAL_WIDTH, NUMERIC_WIDTH)
    widths[: old.n_attributes] = np.diff(old.offsets)
    if nominal.size == old.n_attributes and not (n_categories >= widths).any():
        return old.offsets
    spare = MAX_BINS - 1 - int(widths.sum())
    if spare < 0:
        raise InputError("the input has too many columns beside its categories; --ignore some")
    wanted = np.where(n_categories >= widths, _ample(n_categories), widths)
    # Categories that get no bin are counted as missing.
    spare = max(0, spare - _RESERVED_BINS)
    widths += np.diff(np.minimum(np.cumsum(wanted - widths), spare), prepend=0)
    return np.cumsum([1, *widths.tolist()]).astype(np.uint32)
