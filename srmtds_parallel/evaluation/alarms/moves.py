"""How a column has moved, in its own units: the words of an alarm."""

from typing import Any

import numpy as np

from ...model.rare_values import ENOUGH_ROWS_SEEN, may_be_shown
from ...streams.rows import TEXT, Attribute
from ...support import Array, quoted
from .columns import Moved

Move = dict[str, Any]  # The `column`, what was measured of it, and that `before` and `after`.
_MEDIAN, _MEDIAN_LENGTH = "its median", "its median length in words"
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
        is_shown = is_common and may_be_shown(attribute.name, name)
        what = f"with {quoted(name)}" if is_shown else "with some of its values"
    return _shares(what, moved, slice(at, at + 1))


def _median(counts: Array, edges: Array) -> float:
    """From a histogram whose bins lie under, on and over each edge in turn."""
    totals = np.cumsum(counts)
    at = int(np.searchsorted(totals, totals[-1] / 2))
    low, high = (float(edges[min(max(x, 0), edges.size - 1)]) for x in ((at - 1) // 2, at // 2))
    return high - (high - low) * float((totals[at] - totals[-1] / 2) / counts[at])


def _of_numbers(attribute: Attribute, moved: Moved) -> Move:
    of_missing = _shares("without a value", moved, slice(-1, None))
    known = moved.values[np.isfinite(moved.values)]
    before, after = (x[:-1] / max(x[:-1].sum(), 1) for x in (moved.before, moved.after))
    gaps = np.cumsum(before - after)[:-1]
    at = int(np.abs(gaps).argmax())
    if not known.size or abs(of_missing["after"] - of_missing["before"]) >= abs(gaps[at]):
        return of_missing
    medians = _median(before, moved.edges), float(np.median(known))
    if abs(gaps[at]) >= _NOTABLE_SHARE and (medians[1] - medians[0]) * gaps[at] > 0:
        measure = _MEDIAN_LENGTH if attribute.event_kind == TEXT else _MEDIAN
        before_and_after = (float(f"{x:.3g}") for x in medians)
        move = dict(zip(("before", "after"), before_and_after, strict=True))
        if move["before"] != move["after"]:
            return {"measure": measure} | move
    edge = f"{float(f'{moved.edges[at // 2]:.4g}'):,.10g}"
    return _shares(f"over {edge}" if at % 2 else f"from {edge} up", moved, slice(at + 1, -1))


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
    before, after = (f"{move[x]:{'.0%' if is_share else ',.10g'}}" for x in ("before", "after"))
    how = "rose" if move["after"] > move["before"] else "fell"
    return f"{quoted(move['column'])} moved: {move['measure']} {how} from about {before} to {after}"
