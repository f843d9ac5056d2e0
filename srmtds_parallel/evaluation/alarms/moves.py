"""How a column has moved, in its own units: the words of an alarm."""

import math
from typing import Any

import numpy as np

from ...model.rare_values import ENOUGH_ROWS_SEEN, may_be_shown
from ...streams.rows import TEXT, Attribute
from ...support import Array, quoted
from .columns import Moved

Move = dict[str, Any]  # The `column`, what was measured of it, and that `before` and `after`.
_MEDIAN, _MEDIAN_LENGTH = "its median", "its median length in words"
_FEW_CATEGORIES = 16  # More may stand for people or accounts.
_NOTABLE_SHARE = 0.25  # Of the rows, that a median must pass for it to tell the move.


def _shares(what: str, moved: Moved, bins: slice) -> Move:
    before, after = (float(x[bins].sum() / x.sum()) for x in (moved.before, moved.after))
    return {"measure": f"the share of rows {what}", "before": before, "after": after}


def _of_categories(attribute: Attribute, names: list[str], moved: Moved) -> Move:
    gains = moved.after / moved.after.sum() - moved.before / moved.before.sum()
    at, n_bins = int(gains.argmax()), gains.size - 2
    what = "without a value" if at > n_bins else "with a new or rare value"
    if at < n_bins:
        codes = moved.values[(moved.values % n_bins == at) & (moved.values <= moved.edges[-1])]
        counts = np.bincount(codes.astype(np.int64), minlength=1)
        name = names[int(counts.argmax())]
        is_common = counts.max() >= max(ENOUGH_ROWS_SEEN, 0.9 * codes.size)
        is_shown = (
            is_common and len(names) <= _FEW_CATEGORIES and may_be_shown(attribute.name, name)
        )
        what = f"with {quoted(name)}" if is_shown else "with some of its values"
    return _shares(what, moved, slice(at, at + 1))


def _own_bins(edges: Array) -> tuple[Array, Array]:
    """The different edges, and the bin of the values that equal each."""
    values = np.unique(edges)
    return values, edges.searchsorted(values) + edges.searchsorted(values, "right")


def _median(shares: Array, edges: Array) -> float:
    (values, bins), totals = _own_bins(edges), np.cumsum(shares)
    at = int(np.searchsorted(totals, 0.5))
    low, high = (
        values[bins <= at].max(initial=values[0]),
        values[bins >= at].min(initial=values[-1]),
    )
    return float(high - (high - low) * (totals[at] - 0.5) / shares[at])


def _rounded(value: float, scale: float) -> float:
    """To about a hundredth of the `scale`, so that it is seldom a row's own value."""
    return round(value, 2 - math.floor(math.log10(scale))) if 0 < scale < math.inf else value


def _of_numbers(attribute: Attribute, moved: Moved) -> Move:
    of_missing = _shares("without a value", moved, slice(-1, None))
    known, edges = moved.values[np.isfinite(moved.values)], moved.edges
    if not (known.size and moved.before[:-1].any() and np.isfinite(edges).all()):
        return of_missing
    before, after = (x[:-1] / x[:-1].sum() for x in (moved.before, moved.after))
    cuts = [
        (after[first:].sum() - before[first:].sum(), first, value, words)
        for value, own in zip(*(x.tolist() for x in _own_bins(edges)), strict=True)
        for first, words in ((own + 1, "over {}"), (own, "from {} up"))
    ]
    gain, first, value, words = max(cuts, key=lambda cut: abs(cut[0]))
    if abs(of_missing["after"] - of_missing["before"]) >= abs(gain):
        return of_missing
    old, new = _median(before, edges), float(np.median(known))
    scale = float(edges[-2] - edges[1] or edges[-1] - edges[0])
    old, new = (_rounded(x, max(scale, abs(new - old))) for x in (old, new))
    if abs(gain) >= _NOTABLE_SHARE and (new - old) * gain > 0:
        measure = _MEDIAN_LENGTH if attribute.event_kind == TEXT else _MEDIAN
        return {"measure": measure, "before": old, "after": new}
    return _shares(words.format(f"{_rounded(value, scale):.12g}"), moved, slice(first, -1))


def move_of(attribute: Attribute, moved: Moved) -> Move:
    """All is estimated from sampled rows. No rare or personal category is named."""
    if attribute.categories is not None:
        own = _of_categories(attribute, attribute.categories.names, moved)
    elif attribute.event_kind and attribute.event_kind != TEXT:
        own = _shares("without a value", moved, slice(-1, None))
    else:
        own = _of_numbers(attribute, moved)
    return {"column": attribute.name} | own


def in_words(move: Move) -> str:
    is_share = move["measure"] not in (_MEDIAN, _MEDIAN_LENGTH)
    before, after = (f"{move[x]:{'.0%' if is_share else '.12g'}}" for x in ("before", "after"))
    how = "rose" if move["after"] > move["before"] else "fell"
    return f"{quoted(move['column'])} moved: {move['measure']} {how} from about {before} to {after}"
