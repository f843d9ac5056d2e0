"""What is wrong with a join's labels, in words that say what to do about it."""

from collections.abc import Sequence

import numpy as np

from ...support import plural, quoted
from .fairness import RECENT, USUAL
from .maturing import JoinState, is_too_young, is_unfair

_LEAST_HELD, _LEAST_MISSED = 3, 50


def problem_of(state: JoinState, classes: Sequence[str]) -> str | None:
    [totals] = state.totals
    if totals["is_by_arrival"] or not np.isnan(totals["default"]):  # No label is held as unfair.
        return _of_silence(state)
    return _of_unfair_labels(state, classes) or _of_first_labels(state) or _of_silence(state)


def _of_first_labels(state: JoinState) -> str | None:
    [totals] = state.totals
    if totals["held"] < _LEAST_HELD or not is_too_young(state):
        return None
    return (
        f"{plural(int(totals['held']), 'label')} cannot be learned yet, since most earlier "
        "rows have none, and theirs may only be slower. Learning begins when those come, or "
        "when the delays stop growing. If the sample is fair, pass --label-order arrival"
    )


def _of_silence(state: JoinState) -> str | None:
    """Rows get the default though no label at all came while they waited."""
    [totals] = state.totals
    n_silent = int(totals["tail"]) - int(totals["last_label_at"])
    n_labels = totals["learned"] - totals["defaulted"]
    share = max(totals["share_of_others"], n_labels / max(totals["last_label_at"], 1))
    if not totals["defaulted"] or n_silent * share < _LEAST_MISSED:
        return None
    return (
        f"the labels have stopped coming: {plural(n_silent, 'row')} got --label-default with "
        f"none at all since, where about {n_silent * share:,.0f} would be usual. The model is "
        "learning that. Check that the labels reach as far as the rows, and have the same ids"
    )


def _of_unfair_labels(state: JoinState, classes: Sequence[str]) -> str | None:
    [totals], samples = state.totals, state.samples
    n_unused = int(totals["held"] + totals["withheld"])
    is_stale = totals["n_events"] - totals["last_learned_at"] > totals["patience"]
    if n_unused < _LEAST_HELD or not is_unfair(samples):
        return None
    if not is_stale and n_unused <= totals["learned"]:
        return None
    shares = samples.counts / np.maximum(samples.counts.sum(axis=1, keepdims=True), 1e-9)
    has_usual = np.count_nonzero(shares[USUAL]) > 1
    code = int((shares[RECENT] - has_usual * shares[USUAL]).argmax())
    usually = f", where {shares[USUAL, code]:.1%} is usual" if has_usual else ""
    return (
        f"{plural(n_unused, 'label')} cannot be learned yet, since the labels are no fair "
        f"sample: many rows have none, and {shares[RECENT, code]:.1%} of the latest are "
        f"{quoted(classes[code])}{usually}. If the other rows' labels never come, "
        "pass --label-default with their class. If they come late, --label-ttl must be long "
        "enough. If the sample is fair after all, pass --label-order arrival"
    )
