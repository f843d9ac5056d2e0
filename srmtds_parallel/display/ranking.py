"""Plots of how well scores rank rows: ROC, and precision against recall."""

from typing import Any

from .plots import GREY, shortened


def draw_ranking(
    roc: Any, precision: Any, curves: dict[str, dict[str, list[float]]], of_class: str | None = None
) -> None:
    """`curves` are named for the legend. They may all be of one class."""
    for at, curve in enumerate(curves.values()):
        roc.plot([0, *curve["false_positive_rate"]], [0, *curve["recall"]], color=f"C{at}")
        first = curve["recall"].count(0)  # Until a row is found, precision says nothing.
        precision.plot(curve["recall"][first:], curve["precision"][first:], color=f"C{at}")
        precision.axhline(curve["precision"][-1], color=GREY, linewidth=0.8, linestyle=":")
    roc.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ends = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    title = "ROC" if of_class is None else f"ROC of the class {shortened(of_class, 20)}"
    roc.set(title=title, xlabel="false positive rate", ylabel="recall", **ends)
    precision.set(title="precision against recall", xlabel="recall", ylabel="precision", **ends)
    # Named afterwards, since matplotlib can hide a label that starts with an underscore.
    legend = roc.legend(roc.lines[: len(curves)], ["class"] * len(curves), loc="lower right")
    for text, name in zip(legend.get_texts(), curves, strict=True):
        text.set_text(shortened(name))
