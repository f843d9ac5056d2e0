"""Plots of how well scores rank rows: ROC, and precision against recall."""

from collections.abc import Iterable
from typing import Any

from .plots import GREY, colour_at

Curve = dict[str, list[float]]


def draw_ranking(roc: Any, precision: Any, curves: Iterable[Curve]) -> None:
    """Each curve has the colour of its place. Dotted lines are chance."""
    for at, curve in enumerate(curves):
        roc.plot([0, *curve["false_positive_rate"]], [0, *curve["recall"]], color=colour_at(at))
        first = curve["recall"].count(0)  # Until a row is found, precision says nothing.
        precision.plot(curve["recall"][first:], curve["precision"][first:], color=colour_at(at))
        precision.axhline(curve["precision"][-1], color=GREY, linewidth=0.8, linestyle=":")
    roc.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ends = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    roc.set(title="ROC", xlabel="false positive rate", ylabel="recall", **ends)
    precision.set(title="precision against recall", xlabel="recall", ylabel="precision", **ends)
