"""The learning curve of a test-then-train run, and its alarms."""

from collections.abc import Iterator
from typing import Any

from ..display import Report, Section, Table, count, left_out, table
from ..display.page import PROSE
from ..display.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, plot
from ..evaluation.alarms import COLUMNS, ERROR, describe
from ..tasks.base import Task

_MOST_ALARMS = 8  # In the terminal.


def alarm_headline(report: Report) -> tuple[str, str, str]:
    kinds = [alarm["kind"] for alarm in report["alarms"]]
    remark = f"the error rose: {kinds.count(ERROR):,}; columns moved: {kinds.count(COLUMNS):,}"
    return "Alarms", count(len(kinds)), remark if kinds else "no rise in the error, no column moved"


def _alarm_table(report: Report, task: Task) -> tuple[list[str], list[list[object]]]:
    measure = task.evaluator.measure
    rows: list[list[object]] = [[count(x["row"]), describe(x, measure)] for x in report["alarms"]]
    return ["at row", "alarm"], rows


def alarm_text(report: Report, task: Task) -> str:
    header, rows = _alarm_table(report, task)
    text = table(header, rows[-_MOST_ALARMS:], left=2)
    n_more = len(rows) - _MOST_ALARMS
    return text + (left_out(f"{n_more:,} earlier") if n_more > 0 else "")


def draw_curve(axes: Any, points: list[dict[str, Any]], task: Task, **style: Any) -> None:
    measure = task.evaluator.measure
    key, unit = measure.name, measure.unit
    shown = [point for point in points if point[key] is not None]
    rows, figures = [p["rows"] for p in shown], [unit * p[key] for p in shown]
    axes.plot(rows, figures, marker="." if len(points) < 30 else "", **style)
    axes.set(xlabel="rows", ylabel=measure.axis)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params(axis="x", nbins=4)


def _curve(report: Report, task: Task) -> Section:
    points, metrics, measure = report["curve"], report["metrics"], task.evaluator.measure
    legend = [("the model", BLUE)]
    with plot(height=3.1) as drawn:
        axes = drawn.axes[0]
        across = {"transform": axes.get_xaxis_transform(), "linewidth": 1}
        draw_curve(axes, points, task, color=BLUE, zorder=3)
        pairs = zip(task.presenter.curve_baselines, (GREY, GREEN), strict=False)
        for (key, name), colour in () if report["settings"]["horizon"] else pairs:
            if metrics.get(key) is not None:
                axes.axhline(measure.unit * metrics[key], color=colour, linestyle="--", linewidth=1)
                legend.append((f"baseline: {name}", colour))
        if drifts := [point for point in points if point["drifts"]]:
            most = max(point["drifts"] for point in drifts)
            heights = [0.02 + 0.1 * point["drifts"] / most for point in drifts]
            axes.vlines([point["rows"] for point in drifts], 0, heights, ORANGE, **across)
            legend.append(("trees that started afresh", ORANGE))
        marks = (ERROR, 0, RED, "the error rose"), (COLUMNS, 0.9, PURPLE, "columns moved")
        for kind, low, colour, name in marks:
            if rows := [alarm["row"] for alarm in report["alarms"] if alarm["kind"] == kind]:
                axes.vlines(rows, low, 1, colour, **across)
                legend.append((f"alarm: {name}", colour))
        if measure.has_sizes:
            axes.set_ylim(bottom=0)
        better = "Lower" if measure.has_sizes else "Higher"
        note = f"Each point is of the rows since the point before. {better} is better."
        return Section("Learning curve", note, drawn.image(), legend=legend)


def sections(report: Report, task: Task) -> Iterator[Section]:
    if report.get("curve"):
        yield _curve(report, task)
    if report["alarms"]:
        yield Section("Alarms", tables=[Table(*_alarm_table(report, task), layout=PROSE)])
