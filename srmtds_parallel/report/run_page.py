"""The report of a run, as a page."""

from collections.abc import Sequence
from typing import Any

from .._values import format_size
from ..settings import Settings
from .model import tree_text
from .page import Section, command_line, write_page
from .plots import BLUE, GREY, ORANGE, named_bars, numbered_bars, plot
from .regression import sample_section
from .run import Report, describe_data, headlines, is_regression, tree_table
from .text import count, percent

_MOST_CLASSES, _MOST_ATTRIBUTES = 60, 20


def _trees(report: Report) -> Section:
    trees, is_tested = report["trees"], report["best_tree"] is not None
    with plot(1 + is_tested) as drawn:
        numbered_bars(
            drawn.axes[-1], [t["train_seconds"] for t in trees], "training, CPU seconds", "tree"
        )
        if is_tested:
            axes = drawn.axes[0]
            unit, title = (1, "RMSE") if is_regression(report) else (100, "error, %")
            bars = numbered_bars(axes, [unit * t["error_rate"] for t in trees], title, "tree")
            bars[report["best_tree"]].set(color=ORANGE, label="best tree")
            vote = axes.axhline(unit * report["vote"]["error_rate"], color="black", label="vote")
            axes.margins(y=0.22)
            axes.legend(handles=[bars[report["best_tree"]], vote], ncols=2, loc="upper right")
        header, rows = tree_table(report)
        return Section("Trees", image=drawn.url(), header=header, rows=rows)


def _curve(report: Report) -> Section:
    points = report["curve"]
    key, unit, name = (
        ("rmse", 1, "RMSE") if is_regression(report) else ("accuracy", 100, "accuracy")
    )
    shown = [point for point in points if point[key] is not None]
    with plot() as drawn:
        axes = drawn.axes[0]
        rows, figures = [p["rows"] for p in shown], [unit * p[key] for p in shown]
        axes.plot(rows, figures, color=BLUE, marker="." if len(points) < 30 else "", label=name)
        if drifts := [point for point in points if point["drifts"]]:
            most = max(point["drifts"] for point in drifts)
            heights = [0.03 + 0.17 * point["drifts"] / most for point in drifts]
            places, transform = [point["rows"] for point in drifts], axes.get_xaxis_transform()
            axes.vlines(places, 0, heights, ORANGE, transform=transform, label="trees restarting")
        axes.set(xlabel="rows", ylabel="" if is_regression(report) else "%")
        if is_regression(report):
            axes.set_ylim(bottom=0)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        return Section("Learning curve", image=drawn.url())


def _confusion(metrics: dict[str, Any]) -> Section:
    classes, matrix = metrics["per_class"], metrics["confusion"]
    shown = sorted(range(len(classes)), key=lambda code: -classes[code]["rows"])[:_MOST_CLASSES]
    note = "Rows are true classes and columns are predictions, shaded by share of the row."
    if len(shown) < len(classes):
        note += f" These are the {len(shown)} largest of {len(classes)} classes."
    rows = [
        [
            classes[true]["class"],
            *(count(matrix[true][guess]) if matrix[true][guess] else "" for guess in shown),
            percent(classes[true]["recall"] if classes[true]["rows"] else None),
            percent(classes[true]["precision"] if any(row[true] for row in matrix) else None),
        ]
        for true in shown
    ]
    shades = [[matrix[t][guess] / max(classes[t]["rows"], 1) for guess in shown] for t in shown]
    header = ["", *(classes[code]["class"] for code in shown), "recall", "precision"]
    return Section("Confusion matrix", note, header=header, rows=rows, shades=shades)


def _memory(report: Report) -> Section:
    cap, workers = report["settings"]["max_memory"], report["workers"]
    owned = [
        [t["model_bytes"] for t in report["trees"] if t["worker"] == w["worker"]] for w in workers
    ]
    with plot(2, 2.5) as drawn:
        trees, processes = drawn.axes
        numbered_bars(trees, [sum(sizes) / 2**20 for sizes in owned], "trees, MB", "worker")
        places, caps = range(len(owned)), [len(sizes) * cap / 2**20 for sizes in owned]
        trees.bar(places, caps, fill=False, edgecolor=GREY, linestyle="--", label="cap")
        trees.set(yscale="log", ylim=(min(map(sum, owned)) / 2**20 / 10, 8 * max(caps)))
        trees.yaxis.set_major_formatter("{x:g}")
        trees.minorticks_off()
        trees.legend(loc="upper right")
        peaks = [worker["peak_memory_bytes"] / 2**20 for worker in workers]
        numbered_bars(processes, peaks, "whole process at its peak, MB", "worker")
        largest = format_size(max(map(max, owned)))
        return Section(
            "Memory", f"The largest member has {largest} of {format_size(cap)}.", drawn.url()
        )


def _importance(model: dict[str, Any]) -> Section:
    shares = list(model["importance"].items())[:_MOST_ATTRIBUTES]
    with plot(1, 0.4 + 0.21 * len(shares)) as drawn:
        named_bars(
            drawn.axes[0], [name for name, _ in shares], [100 * x for _, x in shares], "", "%.1f%%"
        )
        note = (
            f"The {len(shares)} most important." if len(shares) < len(model["importance"]) else ""
        )
        return Section("Attribute importance", note, drawn.url())


def write(report: Report, model: dict[str, Any], data: Sequence[str], settings: Settings) -> None:
    """`model` is the description of the trained model, with its best tree."""
    metrics = report["metrics"]
    sections = [sample_section(report, model["sample"])] if model["sample"].get("row") else []
    sections.append(_trees(report))
    sections += [_curve(report)] if report["curve"] else []
    sections += [_confusion(metrics)] if report["rows"]["test"] and metrics["confusion"] else []
    sections.append(_importance(model))
    if tree := model.get("tree"):
        top = tree_text(tree["nodes"], deepest=4)
        is_chain = "chain" in report["trees"][tree["tree"]].get("kind", "")
        what = "the newest of many trees in chain" if is_chain else "tree"
        sections.append(Section(f"The top of {what} {tree['tree']}", text=top))
    sections += [
        _memory(report),
        Section("To repeat this run", text=command_line("run", data, settings.as_given())),
    ]
    title = f"{report['settings']['learner']} on {', '.join(data)}"
    lead = describe_data(report)
    if report["interrupted"]:
        lead += "\nInterrupted: these are the rows read so far."
    write_page(str(settings.report), title, lead, headlines(report), sections, report["warnings"])
