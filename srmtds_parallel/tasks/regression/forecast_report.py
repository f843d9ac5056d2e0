"""What the report of a forecast has of its own: its baselines, and the plots of a few series."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...display import BLUE, GREY, Report, Section, Table, percent, plot
from ...display.plots import wrapped
from ...display.text import table
from ...evaluation.metrics import telling
from ..presenter import Figure, Headline
from .forecasts import FORECASTERS
from .verdict import best_naive

_LEAST_POINTS = 4  # Of a series, for a plot.


def _names(report: Report) -> list[str | None]:
    """Of the FORECASTERS. A step that implies no season has no such baseline."""
    seasons = report["entity_history"]["seasons"]
    seasonal = f"a {'week' if 'week' in seasons else seasons[0]} before" if seasons else None
    return ["the model", "the last known value", seasonal]


def _ratio(x: float | None) -> str:
    return "-" if x is None else f"{x:.3f}"


def _is_new(report: Report) -> bool:
    return telling(report["metrics"], report["settings"]) is not report["metrics"]


def headlines(report: Report) -> Iterator[Headline]:
    metrics, (_, last, seasonal) = report["metrics"], _names(report)
    if metrics["last_third"] is None:
        return
    parts = [("WAPE", metrics, "of all forecasts")]
    parts += [("WAPE, last third", metrics["last_third"], "of the latest")] * _is_new(report)
    for name, own, remark in parts:
        others = f"{last} has {percent(own['last_value_wape'])}"
        others += f", and {seasonal} {percent(own['seasonal_wape'])}" if seasonal else ""
        yield name, percent(own["wape"]), f"{remark}; {others}"
    remark = (
        f"the error over a series' usual change; {last} has {_ratio(metrics['last_value_mase'])}"
    )
    yield "MASE", _ratio(metrics["mase"]), remark


def figures(metrics: Report, settings: Report) -> Iterator[Figure]:
    scale = "The total error over the total of the true values. Lower is better."
    if (last := telling(metrics, settings)) is not metrics and last["wape"] is not None:
        naive = percent(best_naive(last)[1])
        yield Figure("WAPE, last third", percent(last["wape"]), naive, scale)
        scale = "The same, with the first forecasts too, for which the model had seen little."
    yield Figure("WAPE", percent(metrics["wape"]), percent(best_naive(metrics)[1]), scale)
    if metrics["mase"] is not None:
        naive = _ratio(min(metrics["last_value_mase"], metrics["seasonal_mase"]))
        scale = "Each error over its series' usual change, so small series count as much."
        yield Figure("MASE", _ratio(metrics["mase"]), naive, f"{scale} Lower is better.")


def _comparison(report: Report) -> tuple[list[str], list[list[object]]]:
    parts = [report["metrics"], *[report["metrics"]["last_third"]] * _is_new(report)]
    rows: list[list[object]] = [
        [
            name,
            *(x for own in parts for x in (percent(own[f"{key}wape"]), _ratio(own[f"{key}mase"]))),
        ]
        for name, key in zip(_names(report), FORECASTERS, strict=True)
        if name
    ]
    header = ["forecast", "WAPE", "MASE", "WAPE, last third", "MASE, last third"]
    return header[: 1 + 2 * len(parts)], rows


def tables(report: Report) -> Iterator[str]:
    if report["metrics"].get("last_third"):
        yield table(*_comparison(report), left=1)


def _draw(axes: Any, series: dict[str, Any], band: str) -> None:
    dates = importlib.import_module("matplotlib.dates")
    times = np.array(series["time"])
    if series["has_dates"]:
        times = times / 1440  # Days since 1970 are matplotlib's own unit.
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.plot(times, series["target"], ".-", color=GREY, linewidth=0.7, markersize=3)
    axes.plot(times, series["prediction"], color=BLUE, linewidth=1.3)
    if band:
        bounds = series["lower"], series["upper"]
        axes.fill_between(times, *bounds, color=BLUE, alpha=0.18, linewidth=0)
    axes.set(title=wrapped(series["name"]))
    axes.yaxis.set_major_formatter("{x:,.10g}")


def sections(report: Report, plots: Report, band: str) -> Iterator[Section]:
    """`band` names the bounds, if there are any."""
    if not plots.get("series"):
        return
    if max(len(series["time"]) for series in plots["series"]) < _LEAST_POINTS:
        yield Section("Forecasts", tables=[Table(*_comparison(report))])
        return
    with plot(len(plots["series"]), 2.7, most_across=2) as drawn:
        for axes, series in zip(drawn.axes, plots["series"], strict=True):
            _draw(axes, series, band)
        which = (
            "a few series, from large to small"
            if report["entity_history"]["entities"] > 1
            else "the series"
        )
        note = (
            f"The latest tested rows of {which}. Each forecast knew only what was known "
            f"{report['settings']['horizon']} before."
        )
        legend = [("true", GREY), ("forecast", BLUE), *([(band, f"{BLUE}50")] if band else [])]
        yield Section("Forecasts", note, drawn.image(), [Table(*_comparison(report))], legend)
